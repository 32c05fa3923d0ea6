"""The kinds of actor in the world: their shapes, their colours and their habits.

Nothing in an actor's look depends on its motion.
"""

from typing import NamedTuple

Colour = int | tuple[int, int, int]
"""An RGB colour, or the index of one of the two colours that each actor draws at random."""
PAINT = 0
TRIM = 1
_DARK = 28, 28, 30
_GLASS = 50, 70, 90
_WHITE = 245, 245, 225
_RED = 200, 20, 20
_SKIN = 205, 155, 125
_ORANGE = 250, 110, 20
_BARK = 85, 60, 40
_LEAF = 55, 115, 50
_WALL = 175, 165, 150

Section = tuple[float, float, float]
"""A level rectangle, given as the x of its back, the x of its front, and half of its width."""
_FULL = -1, 1, 1
_WHEELS = -0.8, 0.8, 0.92
_RIDER = -0.45, 0.15, 0.75
_BIKE = -1, 1, 0.25
_HEAD = -0.4, 0.4, 0.35
_TRUNK = -0.15, 0.15, 0.15


class Slab(NamedTuple):
    """A tapered block. In its actor's box, z runs from 0 to 1, and x and y from -1 to 1."""

    z: tuple[float, float]
    """The heights of its bottom and its top."""
    bottom: Section
    top: Section
    sides: Colour
    """The colour of every face that is given none of its own."""
    front: Colour | None = None
    back: Colour | None = None
    roof: Colour | None = None


class ActorKind(NamedTuple):
    """What all actors of one name, such as all cars, have in common."""

    size: tuple[float, float, float]
    """The usual length, width and height, in metres."""
    slabs: tuple[Slab, ...]
    """The shape, as a stack of slabs from the ground up."""
    share: float
    """The weight with which this kind is chosen among all kinds."""
    top_speed: float = 0
    """The highest mean speed, in m/s."""
    on_road: float = 0
    """The chance that a place which is tried for it is on the road."""


CLASSES = {
    "car": ActorKind(
        size=(4.4, 1.85, 1.55),
        slabs=(
            Slab((0, 0.18), _WHEELS, _WHEELS, _DARK),
            Slab((0.18, 0.4), _FULL, _FULL, PAINT),
            Slab((0.4, 0.6), _FULL, (-0.97, 0.93, 0.97), PAINT, front=_WHITE, back=_RED),
            Slab((0.6, 1), (-0.85, 0.45, 0.95), (-0.6, 0.12, 0.8), _GLASS, roof=PAINT),
        ),
        share=5,
        top_speed=11,
        on_road=0.65,
    ),
    "truck": ActorKind(
        size=(7.0, 2.4, 2.9),
        slabs=(
            Slab((0, 0.15), _WHEELS, _WHEELS, _DARK),
            Slab((0.15, 0.28), _FULL, _FULL, TRIM, front=_WHITE, back=_RED),
            Slab((0.28, 0.5), _FULL, _FULL, PAINT),
            Slab((0.5, 0.78), _FULL, (-1, 0.85, 1), PAINT, front=_GLASS),
            Slab((0.78, 1), (-1, 0.5, 1), (-1, 0.5, 1), PAINT),
        ),
        share=1.5,
        top_speed=9,
        on_road=0.7,
    ),
    "bicycle": ActorKind(
        size=(1.8, 0.65, 1.7),
        slabs=(
            Slab((0, 0.4), (-0.8, 0.8, 0.25), _BIKE, _DARK, front=_WHITE, back=_RED),
            Slab((0.4, 0.52), (-0.6, 0.7, 0.6), (-0.5, 0.7, 1), TRIM),
            Slab((0.52, 0.86), _RIDER, (-0.1, 0.35, 0.85), PAINT),
            Slab((0.86, 1), (0.05, 0.35, 0.35), (0.05, 0.35, 0.3), _WHITE, front=_SKIN),
        ),
        share=1.7,
        top_speed=6,
        on_road=0.3,
    ),
    "pedestrian": ActorKind(
        size=(0.55, 0.65, 1.72),
        slabs=(
            Slab((0, 0.48), (-0.8, 0.8, 0.75), (-0.6, 0.6, 0.7), TRIM),
            Slab((0.48, 0.85), (-0.8, 0.8, 0.85), _FULL, PAINT),
            Slab((0.85, 1), _HEAD, _HEAD, _SKIN, back=_DARK, roof=_DARK),
        ),
        share=2.2,
        top_speed=2,
    ),
    "traffic_cone": ActorKind(
        size=(0.45, 0.45, 0.8),
        slabs=(
            Slab((0, 0.45), _FULL, (-0.62, 0.62, 0.62), _ORANGE),
            Slab((0.45, 0.68), (-0.62, 0.62, 0.62), (-0.42, 0.42, 0.42), _WHITE),
            Slab((0.68, 1), (-0.42, 0.42, 0.42), _TRUNK, _ORANGE),
        ),
        share=1.2,
    ),
}
"""The kinds that the ground truth labels."""

SCENERY = {
    "tree": ActorKind(
        size=(3, 3, 5.5),
        slabs=(
            Slab((0, 0.4), _TRUNK, _TRUNK, _BARK),
            Slab((0.4, 1), _FULL, _TRUNK, _LEAF),
        ),
        share=1.5,
    ),
    "shed": ActorKind(
        size=(6, 5, 4),
        slabs=(
            Slab((0, 0.65), _FULL, _FULL, _WALL, front=TRIM),
            Slab((0.65, 1), _FULL, (-1, 1, 0.05), PAINT),
        ),
        share=0.3,
    ),
}
"""The kinds that hide other actors, and are not labelled."""

KINDS = CLASSES | SCENERY
