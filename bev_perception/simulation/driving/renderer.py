"""Paints what a level camera sees: sky, ground, shadows, and then objects from far to near."""

from functools import lru_cache
from graphlib import TopologicalSorter
from typing import NamedTuple

import cv2
import numpy as np

from bev_perception.arrays import Array, Transform
from bev_perception.drawing.projection import NEAR, SUBPIXEL_BITS, clipped, pixels
from bev_perception.sensors.transforms import inverse, level_pose, moved
from bev_perception.simulation.driving.look import Look, mesh
from bev_perception.simulation.driving.world import World

_VISIBILITY = 150
"""Metres over which haze takes 63 % of a colour."""
_FARTHEST = 80


class Canvas(NamedTuple):
    """The size and the intrinsics of a level pinhole picture."""

    size: tuple[int, int]
    focal: tuple[float, float]
    principal_point: tuple[float, float]

    @classmethod
    def of(cls, size: tuple[int, int], intrinsics: Array) -> "Canvas":
        (fx, _, cx), (_, fy, cy), _ = intrinsics.tolist()
        return cls(size, (fx, fy), (cx, cy))

    @property
    def intrinsics(self) -> Array:
        (fx, fy), (cx, cy) = self.focal, self.principal_point
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


class Renderer:
    def __init__(self, world: World, seed: int) -> None:
        self._world, self._look = world, Look(world, seed)
        self._meshes = [mesh(actor) for actor in world.actors]
        self._halves = np.array([actor.size[:2] / 2 for actor in world.actors]).reshape(-1, 2)
        self._backdrop = lru_cache(maxsize=16)(self._paint_backdrop)

    def render(
        self, seconds: float, canvas: Canvas, odom_from_camera: Transform
    ) -> tuple[Array, Array]:
        """Return an RGB image, and a half-sized map that holds each pixel's actor plus one."""
        camera_from_odom, poses = inverse(odom_from_camera), self._world.poses(seconds)
        image, intrinsics = self._sky_and_ground(canvas, odom_from_camera), canvas.intrinsics
        owners = np.zeros(image[::2, ::2].shape[:2], np.uint16)
        placed = {
            actor: level_pose(poses[actor, 2], (*poses[actor, :2], 0))
            for actor in self._far_to_near(poses, canvas, odom_from_camera)
        }
        self._cast_shadows(image, placed, intrinsics, camera_from_odom)
        for actor, odom_from_actor in placed.items():
            faces = self._faces(actor, odom_from_actor, intrinsics, camera_from_odom)
            for outline, colour in faces:
                cv2.fillConvexPoly(image, outline, colour, cv2.LINE_AA, SUBPIXEL_BITS)
                cv2.fillConvexPoly(owners, outline, (actor + 1,), shift=SUBPIXEL_BITS + 1)
        return image, owners

    def pixels_of_actors(self, owners: Array) -> Array:
        """Count each actor's pixels in the full image, from the half-sized map of `render`."""
        return 4 * np.bincount(owners.ravel(), minlength=len(self._meshes) + 1)[1:]

    def _paint_backdrop(self, canvas: Canvas, camera_height: float) -> tuple[Array, Array]:
        """Return the sky with the haze, and the share of the ground that shows through the haze."""
        width, height = canvas.size
        slope = ((np.arange(height) - canvas.principal_point[1]) / canvas.focal[1])[:, None, None]
        clear = np.exp(-np.square(camera_height / np.maximum(slope, 1e-6) / _FARTHEST))
        sky = self._look.haze + (self._look.zenith - self._look.haze) * np.clip(-4 * slope, 0, 1)
        backdrop, showing = (
            cv2.repeat(np.broadcast_to(rows.clip(0, 255), (height, 1, 3)).astype("u1"), 1, width)
            for rows in (sky * (1 - clear), 255 * clear)
        )
        return backdrop, showing

    def _sky_and_ground(self, canvas: Canvas, odom_from_camera: Transform) -> Array:
        backdrop, clear = self._backdrop(canvas, round(odom_from_camera[2, 3], 3))
        horizon = int(np.clip(canvas.principal_point[1] + 2, 0, canvas.size[1] - 1))
        image, below = backdrop.copy(), slice(horizon, None)
        image_from_odom = canvas.intrinsics @ inverse(odom_from_camera)[:3, [0, 1, 3]]
        image_from_odom[1] -= horizon * image_from_odom[2]
        ground = cv2.warpPerspective(
            self._look.ground,
            image_from_odom @ self._look.odom_from_ground,
            image[below].shape[1::-1],
            borderMode=cv2.BORDER_REPLICATE,
        )
        cv2.add(image[below], cv2.multiply(ground, clear[below], scale=1 / 255), image[below])
        return image

    def _cast_shadows(
        self,
        image: Array,
        placed: dict[int, Transform],
        intrinsics: Array,
        camera_from_odom: Transform,
    ) -> None:
        mask, sun = np.zeros(image.shape[:2], np.uint8), self._look.sun
        for actor, odom_from_actor in placed.items():
            points = moved(odom_from_actor, self._meshes[actor].corners.reshape(-1, 3))
            points -= points[:, 2:] * sun / sun[2]
            hull = cv2.convexHull(points[:, :2].astype(np.float32), returnPoints=False).ravel()
            if len(outline := clipped(moved(camera_from_odom, points[hull.astype(int)]))):
                cv2.fillConvexPoly(mask, pixels(outline, intrinsics), (1,), shift=SUBPIXEL_BITS)
        cv2.copyTo(cv2.convertScaleAbs(image, alpha=self._look.shade), mask, image)

    def _faces(
        self, actor: int, odom_from_actor: Transform, k: Array, camera_from_odom: Transform
    ) -> list[tuple[Array, list[float]]]:
        """The outlines and colours of the faces turned to the camera, in painting order."""
        shape, camera_from_actor = self._meshes[actor], camera_from_odom @ odom_from_actor
        eye = inverse(camera_from_actor)[:3, 3]
        facing = np.flatnonzero(((eye - shape.corners[:, 0]) * shape.normals).sum(axis=1) > 0)
        # Slabs are stacked, so the one at eye level hides the others.
        level_gap = np.maximum(shape.heights[facing, 0] - eye[2], eye[2] - shape.heights[facing, 1])
        order = facing[np.argsort(-level_gap, kind="stable")]
        colours = self._look.lit(
            shape.colours[order], shape.normals[order] @ odom_from_actor[:3, :3].T
        )
        colours += (self._look.haze - colours) * (1 - np.exp(-np.linalg.norm(eye) / _VISIBILITY))
        corners = moved(camera_from_actor, shape.corners[order])
        if (corners[..., 2] > NEAR).all():
            return list(zip(pixels(corners, k), colours.tolist(), strict=True))
        cut = zip(map(clipped, corners), colours.tolist(), strict=True)
        return [(pixels(outline, k), colour) for outline, colour in cut if len(outline)]

    def _far_to_near(self, poses: Array, canvas: Canvas, odom_from_camera: Transform) -> list[int]:
        """The actors in view. One comes before another if a ray along the ground meets it later."""
        (right, _, forward, eye), to_complex = odom_from_camera[:2].T, np.array([1, 1j])
        offsets = (eye - poses[:, :2]) @ to_complex
        near = np.flatnonzero(abs(offsets) < _FARTHEST)
        turn = np.exp(-1j * poses[near, 2:])
        slopes = (np.arange(0, canvas.size[0], 2) - canvas.principal_point[0]) / canvas.focal[0]
        starts, rays = (
            offsets[near, None] * turn,
            (forward + slopes[:, None] * right) @ to_complex * turn,
        )
        enter, leave = np.zeros(rays.shape), np.full(rays.shape, np.inf)
        for axis, half in zip((np.real, np.imag), self._halves[near].T[..., None], strict=True):
            walls = [(side * half - axis(starts)) / (axis(rays) + 1e-12) for side in (-1, 1)]
            enter, leave = (
                np.maximum(enter, np.minimum(*walls)),
                np.minimum(leave, np.maximum(*walls)),
            )
        seen = (enter < leave).any(axis=1)
        actors, depths = near[seen], np.where(enter < leave, enter, np.nan)[seen]
        hides = np.asarray((depths[:, None] < depths).any(axis=2))
        behind = {
            int(actor): actors[row].tolist() for actor, row in zip(actors, hides, strict=True)
        }
        return list(TopologicalSorter(behind).static_order())
