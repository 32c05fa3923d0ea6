"""Results as the messages of their node, to be recorded at their stamps."""

from collections.abc import Iterator, Sequence

from bev_perception.bevdet import settings as bevdet
from bev_perception.instances import settings as instances
from bev_perception.instances.pipeline import Outcome
from bev_perception.messages.sensors import Entry, tf, transform
from bev_perception.messages.typestore import blank
from bev_perception.pvn3d import settings as pvn3d
from bev_perception.replay.loop import Result
from bev_perception.results.boxes.messages import detected_objects, detection_array, marker_array
from bev_perception.results.instances.messages import instance_topics
from bev_perception.results.poses.messages import pose_topics
from bev_perception.results.poses.poses import Poses
from bev_perception.sensors.topics import camera_names

_BOX_TOPICS = {"objects": detected_objects, "detections": detection_array, "markers": marker_array}


def box_entries(result: Result) -> Iterator[Entry]:
    """With the TF that a viewer needs."""
    frame, stamp = result.frame, result.frame.stamp_ns
    parent, pose = frame.output or (frame.odom_frame_id, frame.odom_from_base)
    if pose is not None and parent != frame.frame_id:
        yield stamp, "/tf", tf(transform(stamp, parent, frame.frame_id, pose))
    for name, convert in _BOX_TOPICS.items():
        yield stamp, f"/{bevdet.NODE_NAME}/{name}", convert(result.detections, blank)


def pose_entries(found: Poses, settings: pvn3d.PoseSettings) -> Iterator[Entry]:
    for topic, _, convert in pose_topics(f"/{pvn3d.NODE_NAME}", settings):
        if message := convert(found, blank):
            yield found.stamp_ns, topic, message


def instance_entries(outcome: Outcome, image_topics: Sequence[str]) -> Iterator[Entry]:
    """Without the overlay, which would make the bag larger than the one it came from."""
    prefix = f"/{instances.NODE_NAME}/{camera_names(image_topics)[outcome.frame.camera]}"
    *outputs, _ = instance_topics(prefix, masks=outcome.instances.ids is not None)
    for topic, _kind, convert in outputs:
        yield outcome.frame.stamp_ns, topic, convert(outcome, blank)
