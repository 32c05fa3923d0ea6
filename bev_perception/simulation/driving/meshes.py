"""Turns an actor's slabs into the faces that are painted."""

from typing import NamedTuple

import numpy as np

from bev_perception.arrays import Array
from bev_perception.simulation.driving.kinds import KINDS, Slab
from bev_perception.simulation.driving.world import Actor

_CORNERS_OF_FACES = [
    [0, 1, 5, 4],  # Left
    [1, 2, 6, 5],  # Back
    [2, 3, 7, 6],  # Right
    [3, 0, 4, 7],  # Front
    [4, 5, 6, 7],  # Roof
]
"""The faces of a slab, as indices into the result of `_slab_corners`."""


class Mesh(NamedTuple):
    """An actor's faces, which are quadrilaterals in its own frame."""

    corners: Array
    """The corners [face, corner, xyz], in metres."""
    normals: Array
    """The outward unit normals [face, xyz]."""
    colours: Array
    """The unlit colours [face, rgb]."""
    heights: Array
    """The heights of the bottom and the top of each face's slab."""


def mesh_of(actor: Actor) -> Mesh:
    """Return the faces of an actor, in its own size and colours."""
    slabs = KINDS[actor.name].slabs
    corners = np.concatenate([_slab_corners(slab)[_CORNERS_OF_FACES] for slab in slabs])
    corners *= actor.size * [0.5, 0.5, 1]

    # The cross product of a quadrilateral's diagonals is normal to it.
    normals = np.cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)

    colours = np.concatenate([_face_colours(slab, actor) for slab in slabs])
    slab_heights = [slab.z for slab in slabs]
    heights = np.repeat(slab_heights, len(_CORNERS_OF_FACES), axis=0) * actor.size[2]
    return Mesh(corners, normals, colours, heights)


def _slab_corners(slab: Slab) -> Array:
    """Return the bottom corners and then the top ones, counter-clockwise from the front left."""
    corners = []
    for z, (back, front, half_width) in zip(slab.z, (slab.bottom, slab.top), strict=True):
        corners += [
            (front, half_width, z),
            (back, half_width, z),
            (back, -half_width, z),
            (front, -half_width, z),
        ]
    return np.array(corners, float)


def _face_colours(slab: Slab, actor: Actor) -> Array:
    """Return the RGB colours of a slab's faces, in the order of `_CORNERS_OF_FACES`."""
    colours = []
    for colour in (slab.sides, slab.back, slab.sides, slab.front, slab.roof):
        if colour is None:
            colour = slab.sides
        colours.append(actor.colours[colour] if isinstance(colour, int) else colour)
    return np.array(colours, float)
