"""Finds which actors a level camera has in view, and which of them hide which.

Actors stand on the ground and never overlap, so rays along the ground decide this. Points and
directions on the ground are complex numbers, x + iy, which a product turns.
"""

from graphlib import TopologicalSorter

import numpy as np

from bev_perception.arrays import Array, Transform
from bev_perception.simulation.driving.canvas import Canvas

FARTHEST = 80
"""The distance in metres from which an actor is no longer painted."""
_COLUMNS_PER_RAY = 2
_TO_COMPLEX = np.array([1, 1j])


def far_to_near(
    poses: Array, half_footprints: Array, canvas: Canvas, odom_from_camera: Transform
) -> list[int]:
    """Return the actors in view, each before those that a ray along the ground meets sooner.

    For each actor, `poses` holds x, y and yaw, and `half_footprints` half its length and width.
    """
    right, _, forward, eye = odom_from_camera[:2].T
    columns = np.arange(0, canvas.size[0], _COLUMNS_PER_RAY)
    slopes = (columns - canvas.principal_point[0]) / canvas.focal[0]
    rays = (forward + slopes[:, None] * right) @ _TO_COMPLEX

    eye_offsets = (eye - poses[:, :2]) @ _TO_COMPLEX
    nearby = np.flatnonzero(abs(eye_offsets) < FARTHEST)
    actor_from_odom = np.exp(-1j * poses[nearby, 2:])
    local_eyes = eye_offsets[nearby, None] * actor_from_odom
    local_rays = rays * actor_from_odom
    depths = _entry_depths(local_eyes, local_rays, half_footprints[nearby])

    in_view = ~np.isnan(depths).all(axis=1)
    actors = nearby[in_view]
    depths = depths[in_view]
    # hides[a, b] says that some ray meets a and then b.
    hides = np.asarray((depths[:, None] < depths).any(axis=2))
    actors_behind = {
        int(actor): actors[hidden].tolist() for actor, hidden in zip(actors, hides, strict=True)
    }
    return list(TopologicalSorter(actors_behind).static_order())


def _entry_depths(eyes: Array, rays: Array, half_footprints: Array) -> Array:
    """Return the depth [actor, ray] at which a ray enters a footprint, or NaN if it misses.

    The eye [actor, 1] and the rays [actor, ray] are given in each actor's own frame.
    """
    enter = np.zeros(rays.shape)
    leave = np.full(rays.shape, np.inf)
    for axis, component in enumerate((np.real, np.imag)):
        half_size = half_footprints[:, axis, None]
        start = component(eyes)
        step = component(rays) + 1e-12  # A ray may run parallel to the walls.
        one_wall = (-half_size - start) / step
        other_wall = (half_size - start) / step
        enter = np.maximum(enter, np.minimum(one_wall, other_wall))
        leave = np.minimum(leave, np.maximum(one_wall, other_wall))
    return np.where(enter < leave, enter, np.nan)
