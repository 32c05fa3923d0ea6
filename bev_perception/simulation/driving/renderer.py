"""Paints what a level camera sees: sky, ground, shadows, and then actors from far to near."""

from functools import lru_cache

import cv2
import numpy as np

from bev_perception.arrays import Array, Transform
from bev_perception.drawing.projection import NEAR, SUBPIXEL_BITS, clipped, pixels
from bev_perception.sensors.transforms import inverse, level_pose, moved
from bev_perception.simulation.driving.canvas import Canvas
from bev_perception.simulation.driving.look import Look
from bev_perception.simulation.driving.meshes import Mesh, mesh_of
from bev_perception.simulation.driving.occlusion import FARTHEST, far_to_near
from bev_perception.simulation.driving.world import World

_VISIBILITY = 150
"""The distance in metres over which haze takes 63 % of a face's colour."""
_ZENITH_SLOPE = 0.25
"""The slope above the horizon from which the sky has the zenith's colour."""


class Renderer:
    """Paints a world at any moment, as level pinhole cameras see it."""

    def __init__(self, world: World, seed: int) -> None:
        self._world = world
        self._look = Look(world, seed)
        self._meshes = [mesh_of(actor) for actor in world.actors]
        half_footprints = [actor.size[:2] / 2 for actor in world.actors]
        self._half_footprints = np.array(half_footprints).reshape(-1, 2)
        self._backdrop = lru_cache(maxsize=16)(self._paint_backdrop)

    def render(
        self, seconds: float, canvas: Canvas, odom_from_camera: Transform
    ) -> tuple[Array, Array]:
        """Return an RGB image, and its map of owners.

        The map is half as wide and half as high. It holds the index plus one of the actor that
        each pixel shows, and zero where there is none.
        """
        camera_from_odom = inverse(odom_from_camera)
        intrinsics = canvas.intrinsics
        placed = self._place_actors(seconds, canvas, odom_from_camera)

        image = self._paint_sky_and_ground(canvas, odom_from_camera)
        self._cast_shadows(image, placed, intrinsics, camera_from_odom)
        owners = blank_owners(image)
        for actor, odom_from_actor in placed.items():
            faces = self._faces(self._meshes[actor], odom_from_actor, intrinsics, camera_from_odom)
            for outline, colour in faces:
                cv2.fillConvexPoly(image, outline, colour, cv2.LINE_AA, SUBPIXEL_BITS)
                # One more bit of shift halves the outline.
                cv2.fillConvexPoly(owners, outline, (actor + 1,), shift=SUBPIXEL_BITS + 1)
        return image, owners

    def pixels_of_actors(self, owners: Array) -> Array:
        """Count each actor's pixels in the full image, from the half-sized map of `render`."""
        counts = np.bincount(owners.ravel(), minlength=len(self._meshes) + 1)
        return 4 * counts[1:]

    def _place_actors(
        self, seconds: float, canvas: Canvas, odom_from_camera: Transform
    ) -> dict[int, Transform]:
        """Return odom_from_actor for each actor in view, in the order of painting."""
        poses = self._world.poses(seconds)
        placed = {}
        for actor in far_to_near(poses, self._half_footprints, canvas, odom_from_camera):
            x, y, yaw = poses[actor]
            placed[actor] = level_pose(yaw, (x, y, 0))
        return placed

    def _paint_backdrop(self, canvas: Canvas, camera_height: float) -> tuple[Array, Array]:
        """Return the sky with the haze, and how much of the ground shows through, from 0 to 255."""
        width, height = canvas.size
        rows = np.arange(height)[:, None, None]
        downward_slope = (rows - canvas.principal_point[1]) / canvas.focal[1]
        ground_distance = camera_height / np.maximum(downward_slope, 1e-6)
        clearness = np.exp(-np.square(ground_distance / FARTHEST))

        zenith_share = np.clip(-downward_slope / _ZENITH_SLOPE, 0, 1)
        sky = self._look.haze + (self._look.zenith - self._look.haze) * zenith_share
        backdrop = _image_of_rows(sky * (1 - clearness), width)
        ground_share = _image_of_rows(255 * clearness, width)
        return backdrop, ground_share

    def _paint_sky_and_ground(self, canvas: Canvas, odom_from_camera: Transform) -> Array:
        camera_height = round(odom_from_camera[2, 3], 3)  # Rounding lets backdrops be reused.
        backdrop, ground_share = self._backdrop(canvas, camera_height)
        image = backdrop.copy()

        # Only the rows below the horizon can show the ground.
        first_row = int(np.clip(canvas.principal_point[1] + 2, 0, canvas.size[1] - 1))
        below = image[first_row:]
        below_height, below_width = below.shape[:2]
        # The ground has z = 0, so dropping that column leaves a homography.
        below_from_odom = canvas.intrinsics @ inverse(odom_from_camera)[:3, [0, 1, 3]]
        below_from_odom[1] -= first_row * below_from_odom[2]
        ground = cv2.warpPerspective(
            self._look.ground.picture,
            below_from_odom @ self._look.ground.odom_from_picture,
            (below_width, below_height),
            borderMode=cv2.BORDER_REPLICATE,
        )
        faded_ground = cv2.multiply(ground, ground_share[first_row:], scale=1 / 255)
        cv2.add(below, faded_ground, dst=below)
        return image

    def _cast_shadows(
        self,
        image: Array,
        placed: dict[int, Transform],
        intrinsics: Array,
        camera_from_odom: Transform,
    ) -> None:
        """Darken the image wherever one of the placed actors shades the ground."""
        in_shadow = np.zeros(image.shape[:2], np.uint8)
        for actor, odom_from_actor in placed.items():
            shadow = self._shadow(self._meshes[actor], odom_from_actor)
            outline = clipped(moved(camera_from_odom, shadow))
            if len(outline):
                outline_pixels = pixels(outline, intrinsics)
                cv2.fillConvexPoly(in_shadow, outline_pixels, (1,), shift=SUBPIXEL_BITS)
        darkened = cv2.convertScaleAbs(image, alpha=self._look.shade)
        cv2.copyTo(darkened, in_shadow, image)

    def _shadow(self, mesh: Mesh, odom_from_actor: Transform) -> Array:
        """Return the convex outline of an actor's shadow, as points in the odom frame."""
        sun = self._look.sun
        corners = moved(odom_from_actor, mesh.corners.reshape(-1, 3))
        on_ground = corners - corners[:, 2:] * sun / sun[2]
        hull = cv2.convexHull(on_ground[:, :2].astype(np.float32), returnPoints=False)
        return on_ground[hull.ravel().astype(int)]

    def _faces(
        self, mesh: Mesh, odom_from_actor: Transform, intrinsics: Array, camera_from_odom: Transform
    ) -> list[tuple[Array, list[float]]]:
        """Return the outline and colour of each face turned to the camera, in painting order."""
        camera_from_actor = camera_from_odom @ odom_from_actor
        eye = inverse(camera_from_actor)[:3, 3]
        order = _painting_order(mesh, eye)

        normals_in_odom = mesh.normals[order] @ odom_from_actor[:3, :3].T
        colours = self._look.lit(mesh.colours[order], normals_in_odom)
        haze_share = 1 - np.exp(-np.linalg.norm(eye) / _VISIBILITY)
        colours += (self._look.haze - colours) * haze_share

        corners = moved(camera_from_actor, mesh.corners[order])
        if (corners[..., 2] > NEAR).all():  # With nothing to clip, one projection serves all faces.
            return list(zip(pixels(corners, intrinsics), colours.tolist(), strict=True))
        faces = []
        for face_corners, colour in zip(corners, colours.tolist(), strict=True):
            outline = clipped(face_corners)
            if len(outline):
                faces.append((pixels(outline, intrinsics), colour))
        return faces


def blank_owners(image: Array) -> Array:
    """Return a half-sized map of owners for an image, in which no pixel shows an actor."""
    return np.zeros(image[::2, ::2].shape[:2], np.uint16)


def _image_of_rows(row_values: Array, width: int) -> Array:
    """Return an RGB image whose rows each have one colour or grey, given as [row, 1, channel]."""
    column = np.broadcast_to(row_values.clip(0, 255), (len(row_values), 1, 3))
    return cv2.repeat(column.astype(np.uint8), 1, width)


def _painting_order(mesh: Mesh, eye: Array) -> Array:
    """Return the faces that are turned to an eye in the actor's frame, the hindmost first."""
    towards_eye = eye - mesh.corners[:, 0]
    facing = np.flatnonzero((towards_eye * mesh.normals).sum(axis=1) > 0)
    # Slabs are stacked, so the one at eye level hides the others.
    bottoms, tops = mesh.heights[facing].T
    gap_to_eye_level = np.maximum(bottoms - eye[2], eye[2] - tops)
    return facing[np.argsort(-gap_to_eye_level, kind="stable")]
