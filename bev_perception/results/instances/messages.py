"""One camera's instances as vision_msgs and images."""

from collections.abc import Callable, Iterator
from typing import Any

from bev_perception.arrays import Array
from bev_perception.instances.pipeline import Outcome
from bev_perception.messages.kinds import ATTRIBUTE, IMAGE, New
from bev_perception.messages.sensors import raw_image
from bev_perception.results.instances.overlay import overlay
from bev_perception.sensors.stamps import stamped

DETECTION_2D_ARRAY = "vision_msgs/msg/Detection2DArray"
_HYPOTHESIS = "vision_msgs/msg/ObjectHypothesisWithPose"


def instance_topics(prefix: str, *, masks: bool) -> Iterator[tuple[str, str, Callable[..., Any]]]:
    """Each topic of one camera, its type, and what makes its message."""
    yield f"{prefix}/detections", DETECTION_2D_ARRAY, detection_2d_array
    if masks:
        yield f"{prefix}/ids", IMAGE, lambda o, new: _image(o, o.instances.ids, "mono8", new)
    yield (
        f"{prefix}/overlay",
        IMAGE,
        lambda o, new: _image(o, overlay(o.frame.image, o.instances), "rgb8", new),
    )


def detection_2d_array(outcome: Outcome, new: New) -> Any:
    message = stamped(new(DETECTION_2D_ARRAY), outcome.frame.stamp_ns, outcome.frame.frame_id)
    for each in outcome.instances:
        detection, (left, top, right, bottom) = new("vision_msgs/msg/Detection2D"), each.box
        detection.header, detection.id, box = message.header, str(each.id), detection.bbox
        box.center.position.x, box.center.position.y = (left + right) / 2, (top + bottom) / 2
        box.size_x, box.size_y = right - left, bottom - top
        named = [(each.label, each.score)]
        if each.attribute:  # Scored jointly, so that the class stays the best hypothesis.
            named.append((ATTRIBUTE + each.attribute.label, each.score * each.attribute.score))
        for name, score in named:
            detection.results.append(result := new(_HYPOTHESIS))
            result.hypothesis.class_id, result.hypothesis.score = name, score
        message.detections.append(detection)
    return message


def _image(outcome: Outcome, pixels: Array, encoding: str, new: New) -> Any:
    return raw_image(outcome.frame.stamp_ns, outcome.frame.frame_id, pixels, encoding, new)
