"""The result of a 2D detector, and its topics, JSON and picture."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from bev_perception.arrays import Array
from bev_perception.messages.kinds import IMAGE, New
from bev_perception.messages.sensors import raw_image
from bev_perception.results.instances.instances import Instance, Instances
from bev_perception.results.instances.messages import DETECTION_2D_ARRAY, detection_2d_array
from bev_perception.results.instances.overlay import CameraMosaic, overlay
from bev_perception.results.jsonl import format_line
from bev_perception.results.outputs import Outputs, OutputTopic
from bev_perception.sensors.assembly.images import CameraImage
from bev_perception.sensors.topics import CameraTopics, camera_names


class InstanceResult(NamedTuple):
    """The instances in one camera's image."""

    frame: CameraImage
    instances: Instances


class InstanceOutputs(Outputs[InstanceResult]):
    """The outputs of 2D instances, with topics of its own for each camera."""

    def __init__(self, cameras: Sequence[CameraTopics], *, masks: bool) -> None:
        self._image_topics = [camera.image for camera in cameras]
        self._masks = masks
        self._mosaic = CameraMosaic(len(cameras))

    def topics(self, queue: int) -> Sequence[OutputTopic[InstanceResult]]:
        prefix = f"~/{camera_names(self._image_topics)[queue]}"
        topics = [OutputTopic(f"{prefix}/detections", DETECTION_2D_ARRAY, _detections)]
        if self._masks:
            topics.append(OutputTopic(f"{prefix}/ids", IMAGE, _ids))
        # Recorded overlays would make a bag larger than the one that it came from.
        topics.append(OutputTopic(f"{prefix}/overlay", IMAGE, _overlay, recorded=False))
        return topics

    def json_line(self, result: InstanceResult) -> str:
        frame = result.frame
        return format_line(
            frame.stamp_ns,
            frame.frame_id,
            topic=self._image_topics[frame.camera],
            size=frame.image.size,
            instances=[_json_instance(instance) for instance in result.instances],
        )

    def picture(self, result: InstanceResult) -> Array:
        frame = result.frame
        return self._mosaic.show(frame.camera, overlay(frame.image, result.instances))


def _detections(result: InstanceResult, new: New) -> Any:
    return detection_2d_array(result.frame.stamp_ns, result.frame.frame_id, result.instances, new)


def _ids(result: InstanceResult, new: New) -> Any:
    frame, instances = result
    assert instances.ids is not None
    return raw_image(frame.stamp_ns, frame.frame_id, instances.ids, "mono8", new)


def _overlay(result: InstanceResult, new: New) -> Any:
    frame, instances = result
    return raw_image(frame.stamp_ns, frame.frame_id, overlay(frame.image, instances), "rgb8", new)


def _json_instance(instance: Instance) -> dict[str, object]:
    fields: dict[str, object] = {
        "id": instance.id,
        "label": instance.label,
        "score": round(instance.score, 6),
        "box": [round(side, 2) for side in instance.box],
    }
    if instance.attribute:
        fields["attribute"] = instance.attribute.label
        fields["attribute_score"] = round(instance.attribute.score, 6)
    return fields
