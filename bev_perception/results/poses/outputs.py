"""The result of a pose estimator, and its topics, JSON and picture."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from bev_perception.arrays import Array
from bev_perception.messages.kinds import DETECTION_ARRAY, TF, New
from bev_perception.messages.markers import MARKER_ARRAY
from bev_perception.results.jsonl import format_line
from bev_perception.results.outputs import Outputs, OutputTopic
from bev_perception.results.poses.messages import pose_array, pose_markers, pose_transforms
from bev_perception.results.poses.picture import pose_picture
from bev_perception.results.poses.poses import Pose, Poses
from bev_perception.sensors.rgbd import RgbdFrame

_DECIMALS = 6


class PoseResult(NamedTuple):
    """The poses of one frame."""

    frame: RgbdFrame
    poses: Poses


class PoseOutputs(Outputs[PoseResult]):
    """The outputs of poses, which include a TF frame for each object if that is asked for."""

    def __init__(self, publish_tf: bool, tf_prefix: str) -> None:
        self._publish_tf = publish_tf
        self._tf_prefix = tf_prefix

    def topics(self, queue: int) -> Sequence[OutputTopic[PoseResult]]:
        topics: list[OutputTopic[PoseResult]] = [
            OutputTopic(
                "~/detections", DETECTION_ARRAY, lambda result, new: pose_array(result.poses, new)
            ),
            OutputTopic(
                "~/markers", MARKER_ARRAY, lambda result, new: pose_markers(result.poses, new)
            ),
        ]
        if self._publish_tf:
            topics.append(OutputTopic("/tf", TF, self._transforms))
        return topics

    def json_line(self, result: PoseResult) -> str:
        stamp_ns, frame_id, poses = result.poses
        return format_line(stamp_ns, frame_id, poses=[_json_pose(pose) for pose in poses])

    def picture(self, result: PoseResult) -> Array:
        return pose_picture(result.frame, result.poses.poses)

    def _transforms(self, result: PoseResult, new: New) -> Any:
        return pose_transforms(self._tf_prefix, result.poses, new)


def _json_pose(pose: Pose) -> dict[str, object]:
    return {
        "label": pose.object.name,
        "id": pose.id,
        "score": round(pose.score, _DECIMALS),
        "position": [round(value, _DECIMALS) for value in pose.position],
        "orientation": [round(value, _DECIMALS) for value in pose.orientation],
        "symmetric": pose.object.symmetric,
    }
