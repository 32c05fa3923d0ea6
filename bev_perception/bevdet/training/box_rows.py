"""The true boxes of a batch, as rows of ten numbers, and the columns of such a row."""

import numpy as np

from bev_perception.arrays import Array, Transform

CENTRE = slice(0, 3)
SIZE = slice(3, 6)
YAW = 6
VELOCITY = slice(7, 9)
"""The columns of the velocity to regress, which is NaN where it is not to be learned."""
LABEL = 9

_NO_BOX = 0, 0, 0, 1, 1, 1, 0, 0, 0, -1.0
"""A row that only pads a frame's boxes. Its label is -1."""


def box_rows(boxes: Array, new_from_old: Transform, speed_factor: float, rows: int) -> Array:
    """Return BOX records as that many rows, turned or mirrored about the vehicle.

    Velocities are divided by the factor that inference would multiply the network's by.
    """
    rotation = new_from_old[:2, :2]
    ahead_x, ahead_y = rotation @ [np.cos(boxes["yaw"]), np.sin(boxes["yaw"])]
    columns = [
        boxes["center"] @ new_from_old[:3, :3].T,
        boxes["size"],
        np.arctan2(ahead_y, ahead_x),
        boxes["velocity"] @ rotation.T / speed_factor,
        boxes["label"],
    ]
    padded = np.full((rows, len(_NO_BOX)), _NO_BOX)
    padded[: len(boxes)] = np.column_stack(columns)
    return padded
