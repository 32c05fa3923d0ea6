"""The light of a drive, and with it the colours of the sky, the ground and every face."""

from typing import NamedTuple

import cv2
import numpy as np

from bev_perception.arrays import Array
from bev_perception.simulation.driving.kinds import KINDS, Slab
from bev_perception.simulation.driving.world import LANE_WIDTH, REACH, Actor, World

_PIXELS_PER_METRE = 8
# A slab's corners are its bottom and then its top, each counter-clockwise from the front left.
_SIDES = [[0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7], [4, 5, 6, 7]]


class Mesh(NamedTuple):
    """Quadrilaterals in the actor's own frame."""

    corners: Array
    normals: Array
    colours: Array
    heights: Array
    """The bottom and top of each face's slab."""


def mesh(actor: Actor) -> Mesh:
    slabs = KINDS[actor.name].slabs
    corners = np.concatenate([_slab_corners(slab)[_SIDES] for slab in slabs])
    corners *= actor.size * [0.5, 0.5, 1]
    normals = np.cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1])
    colours = [
        actor.colours[colour] if isinstance(colour, int) else colour
        for slab in slabs
        for special in (None, slab.back, None, slab.front, slab.roof)
        for colour in [slab.sides if special is None else special]
    ]
    heights = np.repeat([slab.z for slab in slabs], len(_SIDES), axis=0) * actor.size[2]
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return Mesh(corners, normals, np.array(colours, float), heights)


def _slab_corners(slab: Slab) -> Array:
    return np.array(
        [
            (x, y, z)
            for z, (back, front, half) in zip(slab.z, (slab.bottom, slab.top), strict=True)
            for x, y in ((front, half), (back, half), (back, -half), (front, -half))
        ],
        float,
    )


class Look:
    def __init__(self, world: World, seed: int) -> None:
        self._random = random = np.random.default_rng([seed, 1])
        azimuth, elevation = random.uniform([0, 0.5], [2 * np.pi, 1.3])
        self.sun = np.cos(elevation) * np.array(
            [np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]
        )
        self._sunshine = random.uniform(0.1, 0.55)
        self._light = random.uniform(0.55, 1.15) * random.uniform(0.88, 1.08, 3)
        self.shade = 0.9 - self._sunshine / 2
        self.haze = self._light * (200, 208, 215)
        self.zenith = self.haze - self._light * self._sunshine * (260, 150, 10)
        self.ground, self.odom_from_ground = self._paint_ground(world.centre_line)

    def lit(self, colours: Array, normals: Array) -> Array:
        direct = np.maximum(normals @ self.sun, 0)[:, None]
        return colours * self._light * (0.95 - self._sunshine * (0.7 - direct))

    def _paint_ground(self, centre_line: Array) -> tuple[Array, Array]:
        """A picture from above, and the map from its pixels to metres."""
        random, corner = self._random, centre_line[:, :2].min(axis=0) - REACH
        width, height = (
            (np.ptp(centre_line[:, :2], axis=0) + 2 * REACH) * _PIXELS_PER_METRE
        ).astype(int)
        soil, asphalt = random.uniform((70, 90, 50), (150, 140, 100)), random.uniform(65, 125)
        ground = np.full((height, width, 3), soil * self._light, np.uint8)
        normal = np.column_stack([-np.sin(centre_line[:, 2]), np.cos(centre_line[:, 2])])

        def edge(left: float) -> Array:
            metres = centre_line[:, :2] + left * LANE_WIDTH * normal - corner
            return (metres * _PIXELS_PER_METRE * 16).astype(np.int32)

        for lanes, grey in ((2.7, 150), (2.1, asphalt)):
            strip = np.stack([edge(0.5 - lanes), edge(0.5 + lanes)], axis=1)
            for piece in zip(strip[:-1], strip[1:, ::-1], strict=True):
                colour = (grey * self._light).tolist()
                cv2.fillConvexPoly(ground, np.concatenate(piece), colour, shift=4)
        dashes = [
            line[i : i + 4]
            for line in (edge(-0.5), edge(1.5))
            for i in range(0, len(centre_line), 8)
        ]
        lines = [edge(-1.5), edge(0.5), edge(2.5), *dashes]
        cv2.polylines(ground, lines, False, (215 * self._light).tolist(), 1, cv2.LINE_AA, 4)

        tile = np.zeros((512, 512), np.float32)
        for cells, strength in ((8, 9), (40, 6), (256, 5)):
            noise = random.normal(0, strength, (cells, cells)).astype(np.float32)
            tile += cv2.resize(noise, tile.shape, interpolation=cv2.INTER_CUBIC)
        pattern = cv2.cvtColor((tile + 128).clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2RGB)
        pattern = cv2.copyMakeBorder(pattern, 0, height, 0, width, cv2.BORDER_REFLECT)
        ground = cv2.addWeighted(ground, 1, pattern[:height, :width], 1, -128)
        odom_from_ground = np.diag([1 / _PIXELS_PER_METRE, 1 / _PIXELS_PER_METRE, 1])
        odom_from_ground[:2, 2] = corner
        return ground, odom_from_ground
