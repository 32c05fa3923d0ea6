"""Finding the vehicle's frame and the odometry frame in a TF tree."""

from collections.abc import Sequence
from itertools import pairwise

from bev_perception.sensors.tf.transform_tree import TransformError, TransformTree


def find_base_frame(tree: TransformTree, camera_frames: Sequence[str]) -> str:
    """`base_link`, or else the top of the rigid body that carries all the cameras."""
    lineages = [tree.lineage(frame) for frame in camera_frames]
    if any(lineage[-1] == tree.lineage("base_link")[-1] for lineage in lineages):
        return "base_link"
    shared = [frame for frame in lineages[0][1:] if all(frame in other for other in lineages)]
    if not shared:
        loose = [lineage[0] for lineage in lineages if len(lineage) == 1] or camera_frames
        raise TransformError(
            f"TF does not connect {', '.join(map(repr, loose))} to the vehicle: "
            "publish each camera's mounting on /tf_static"
        )
    return next((frame for frame in shared if tree.moves(frame)), shared[-1])


def find_odom_frame(tree: TransformTree, base_frame: str) -> str:
    """`odom`, or else the nearest frame in which the vehicle moves."""
    lineage = tree.lineage(base_frame)
    if "odom" in lineage:
        return "odom"
    for child, parent in pairwise(lineage):
        if tree.moves(child):
            return parent
    raise TransformError(
        f"/tf has no odometry for {base_frame!r} (if the rig stands still, set odom_frame to that)"
    )
