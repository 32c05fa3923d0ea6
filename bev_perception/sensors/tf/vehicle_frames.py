"""Finds the vehicle's frame and the odometry frame in a TF tree."""

from collections.abc import Sequence
from itertools import pairwise

from bev_perception.sensors.tf.transform_tree import TransformError, TransformTree

_USUAL_BASE = "base_link"
_USUAL_ODOM = "odom"


def find_base_frame(tree: TransformTree, camera_frames: Sequence[str]) -> str:
    """Return base_link if a camera is connected to it, or else the top of the cameras' body.

    That is the highest frame of the rigid body that carries all the cameras.
    """
    lineages = [tree.lineage(frame) for frame in camera_frames]
    camera_roots = [lineage[-1] for lineage in lineages]
    if tree.lineage(_USUAL_BASE)[-1] in camera_roots:
        return _USUAL_BASE

    ancestors = lineages[0][1:]
    shared = [frame for frame in ancestors if all(frame in lineage for lineage in lineages)]
    if not shared:
        orphans = [lineage[0] for lineage in lineages if len(lineage) == 1]
        names = ", ".join(map(repr, orphans or camera_frames))
        raise TransformError(
            f"TF does not connect {names} to the vehicle: "
            "publish each camera's mounting on /tf_static"
        )
    for frame in shared:
        if tree.moves(frame):
            return frame
    return shared[-1]


def find_odom_frame(tree: TransformTree, base_frame: str) -> str:
    """Return odom if the base lies under it, or else the nearest frame in which the base moves."""
    lineage = tree.lineage(base_frame)
    if _USUAL_ODOM in lineage:
        return _USUAL_ODOM
    for child, parent in pairwise(lineage):
        if tree.moves(child):
            return parent
    raise TransformError(
        f"/tf has no odometry for {base_frame!r} (if the rig stands still, set odom_frame to that)"
    )
