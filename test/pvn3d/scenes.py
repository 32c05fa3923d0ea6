import numpy as np

from bev_perception.sensors.poses import moved


def corner_error(pose, truth):
    corners = np.array(truth.object.corners_m)
    offsets = moved(pose.frame_from_object, corners) - moved(truth.frame_from_object, corners)
    return np.linalg.norm(offsets, axis=1).max()


def assert_found(poses, truth):
    """Each object once, within 4 mm at every corner, and nothing else."""
    assert sorted(pose.object.name for pose in poses) == sorted(each.object.name for each in truth)
    for each in truth:
        assert (
            min(corner_error(p, each) for p in poses if p.object.name == each.object.name) < 0.004
        )
    assert all(0.6 < pose.score <= 1 for pose in poses)
