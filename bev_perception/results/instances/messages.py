"""One camera's instances as a message of vision_msgs."""

from collections.abc import Iterator
from typing import Any

from bev_perception.messages.kinds import ATTRIBUTE, New
from bev_perception.results.instances.instances import Instance, Instances
from bev_perception.sensors.stamps import stamped

DETECTION_2D_ARRAY = "vision_msgs/msg/Detection2DArray"


def detection_2d_array(stamp_ns: int, frame_id: str, instances: Instances, new: New) -> Any:
    """Return a Detection2DArray. An instance's attribute is its second hypothesis."""
    message = stamped(new(DETECTION_2D_ARRAY), stamp_ns, frame_id)
    for instance in instances:
        detection = new("vision_msgs/msg/Detection2D")
        detection.header = message.header
        detection.id = str(instance.id)
        left, top, right, bottom = instance.box
        box = detection.bbox
        box.center.position.x = (left + right) / 2
        box.center.position.y = (top + bottom) / 2
        box.size_x = right - left
        box.size_y = bottom - top
        detection.results.append(_hypothesis(instance.label, instance.score, new))
        if attribute := instance.attribute:
            # The score is the joint one, so that the class stays the best hypothesis.
            score = instance.score * attribute.score
            detection.results.append(_hypothesis(ATTRIBUTE + attribute.label, score, new))
        message.detections.append(detection)
    return message


def read_detection_2d_array(message: Any) -> Iterator[Instance]:
    """Yield the boxes of a Detection2DArray, each with the class of its best hypothesis."""
    for number, detection in enumerate(message.detections, start=1):
        hypotheses = [result.hypothesis for result in detection.results]
        best = max(hypotheses, key=lambda hypothesis: hypothesis.score, default=None)
        label, score = (best.class_id, best.score) if best else ("unknown", 0.0)
        centre = detection.bbox.center.position
        across = detection.bbox.size_x / 2
        down = detection.bbox.size_y / 2
        box = [centre.x - across, centre.y - down, centre.x + across, centre.y + down]
        yield Instance(number, label, score, box, None)


def _hypothesis(name: str, score: float, new: New) -> Any:
    result = new("vision_msgs/msg/ObjectHypothesisWithPose")
    result.hypothesis.class_id = name
    result.hypothesis.score = score
    return result
