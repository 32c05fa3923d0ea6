"""What there is in the world, and how it looks. Nothing in its look depends on its motion."""

from typing import NamedTuple

PAINT, TRIM = 0, 1
"""Two colours that each object draws at random."""
Colour = int | tuple[int, int, int]
_DARK, _GLASS, _WHITE = (28, 28, 30), (50, 70, 90), (245, 245, 225)
_RED, _SKIN, _ORANGE = (200, 20, 20), (205, 155, 125), (250, 110, 20)
_BARK, _LEAF, _WALL = (85, 60, 40), (55, 115, 50), (175, 165, 150)


class Slab(NamedTuple):
    """A tapered block. In its object's box, z runs from 0 to 1, and x and y from -1 to 1."""

    z: tuple[float, float]
    bottom: tuple[float, float, float]
    """Back, front and half width."""
    top: tuple[float, float, float]
    sides: Colour
    front: Colour | None = None
    back: Colour | None = None
    roof: Colour | None = None


class Kind(NamedTuple):
    size: tuple[float, float, float]
    slabs: tuple[Slab, ...]
    share: float
    """How often it is placed."""
    top_speed: float = 0
    on_road: float = 0
    """The chance that it is in a lane."""


_FULL, _WHEELS, _RIDER = (-1, 1, 1), (-0.8, 0.8, 0.92), (-0.45, 0.15, 0.75)
_BIKE, _HEAD, _TRUNK = (-1, 1, 0.25), (-0.4, 0.4, 0.35), (-0.15, 0.15, 0.15)

CLASSES = {
    "car": Kind(
        (4.4, 1.85, 1.55),
        (
            Slab((0, 0.18), _WHEELS, _WHEELS, _DARK),
            Slab((0.18, 0.4), _FULL, _FULL, PAINT),
            Slab((0.4, 0.6), _FULL, (-0.97, 0.93, 0.97), PAINT, _WHITE, _RED),
            Slab((0.6, 1), (-0.85, 0.45, 0.95), (-0.6, 0.12, 0.8), _GLASS, roof=PAINT),
        ),
        share=5,
        top_speed=11,
        on_road=0.65,
    ),
    "truck": Kind(
        (7.0, 2.4, 2.9),
        (
            Slab((0, 0.15), _WHEELS, _WHEELS, _DARK),
            Slab((0.15, 0.28), _FULL, _FULL, TRIM, _WHITE, _RED),
            Slab((0.28, 0.5), _FULL, _FULL, PAINT),
            Slab((0.5, 0.78), _FULL, (-1, 0.85, 1), PAINT, _GLASS),
            Slab((0.78, 1), (-1, 0.5, 1), (-1, 0.5, 1), PAINT),
        ),
        share=1.5,
        top_speed=9,
        on_road=0.7,
    ),
    "bicycle": Kind(
        (1.8, 0.65, 1.7),
        (
            Slab((0, 0.4), (-0.8, 0.8, 0.25), _BIKE, _DARK, _WHITE, _RED),
            Slab((0.4, 0.52), (-0.6, 0.7, 0.6), (-0.5, 0.7, 1), TRIM),
            Slab((0.52, 0.86), _RIDER, (-0.1, 0.35, 0.85), PAINT),
            Slab((0.86, 1), (0.05, 0.35, 0.35), (0.05, 0.35, 0.3), _WHITE, _SKIN),
        ),
        share=1.7,
        top_speed=6,
        on_road=0.3,
    ),
    "pedestrian": Kind(
        (0.55, 0.65, 1.72),
        (
            Slab((0, 0.48), (-0.8, 0.8, 0.75), (-0.6, 0.6, 0.7), TRIM),
            Slab((0.48, 0.85), (-0.8, 0.8, 0.85), _FULL, PAINT),
            Slab((0.85, 1), _HEAD, _HEAD, _SKIN, back=_DARK, roof=_DARK),
        ),
        share=2.2,
        top_speed=2,
    ),
    "traffic_cone": Kind(
        (0.45, 0.45, 0.8),
        (
            Slab((0, 0.45), _FULL, (-0.62, 0.62, 0.62), _ORANGE),
            Slab((0.45, 0.68), (-0.62, 0.62, 0.62), (-0.42, 0.42, 0.42), _WHITE),
            Slab((0.68, 1), (-0.42, 0.42, 0.42), _TRUNK, _ORANGE),
        ),
        share=1.2,
    ),
}
SCENERY = {
    "tree": Kind(
        (3, 3, 5.5),
        (Slab((0, 0.4), _TRUNK, _TRUNK, _BARK), Slab((0.4, 1), _FULL, _TRUNK, _LEAF)),
        share=1.5,
    ),
    "shed": Kind(
        (6, 5, 4),
        (Slab((0, 0.65), _FULL, _FULL, _WALL, TRIM), Slab((0.65, 1), _FULL, (-1, 1, 0.05), PAINT)),
        share=0.3,
    ),
}
"""It hides objects, and is not labelled."""
KINDS = CLASSES | SCENERY
