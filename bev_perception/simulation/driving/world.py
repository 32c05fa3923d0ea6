"""A road, the vehicle on it, and actors that never touch one another.

A pose here is x, y and yaw in the odom frame. A track holds one pose for each step of time.
"""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from bev_perception.arrays import Array, Transform
from bev_perception.sensors.transforms import level_pose, tilted_pose
from bev_perception.simulation.driving.collisions import collides
from bev_perception.simulation.driving.kinds import CLASSES, KINDS
from bev_perception.simulation.driving.settings import DriveSettings

LANE_WIDTH = 3.6
"""The width in metres of each of the road's four lanes. The vehicle's is second from the right."""
REACH = 45
"""The distance in metres from the vehicle's path within which actors are placed."""
_STEP_SECONDS = 0.125
_SPARE_ROAD_METRES = 400.0
"""The length of road before and after the vehicle's path, for the actors that drive on it."""
_ANY_ANGLE = 7
"""The upper bound of a random phase or heading, in radians. It is a little over a full turn."""
_VEHICLE_FOOTPRINT = 5.5, 2.6
_PLACES_TRIED = 5
_MOVING_CHANCE = 0.7
_ONCOMING_CHANCE = 0.8
"""The chance that an actor on the left half of the road faces the other way."""
# Off the road, actors are placed at least this many metres to the side of the vehicle's path.
_NEAREST_LABELLED = 2.5
_NEAREST_SCENERY = 12


class Actor(NamedTuple):
    """Anything that stands or moves in the world, other than the vehicle."""

    name: str
    """The name of its kind, which is a key of `KINDS`."""
    size: Array
    """The length, width and height, in metres."""
    colours: Array
    """The RGB colours that PAINT and TRIM stand for."""


class World:
    """The road, the vehicle and the actors of one drive.

    Everything follows from the seed, the duration and the vehicle's motion, and not from the rig.
    It also depends on the order of the random draws.
    """

    def __init__(self, settings: DriveSettings) -> None:
        self._random = np.random.default_rng([settings.seed, 0])
        self._body_pitch = np.radians(settings.body_pitch)
        self._sway = np.radians(settings.sway)
        self._times = np.arange(-0.5, settings.seconds + 1, _STEP_SECONDS)

        if settings.speed is None:
            self._travelled = self._draw_distances(mean_speed=self._random.uniform(0, 12))
        else:
            self._travelled = self._draw_distances(settings.speed, steady=True)
        self._road = self._draw_road(settings.turn_radius)
        metres_in_reach = np.arange(-REACH, self._travelled[-1] + REACH)
        self.centre_line = self._beside_road(metres_in_reach, left=0)
        """The poses along the vehicle's path, a metre apart, and `REACH` beyond either end."""

        self.actors, tracks = self._populate(settings.seconds)
        self._poses = CubicSpline(self._times, np.stack(tracks, axis=1))
        """The pose of the vehicle and then of each actor, as a function of time."""

    def odom_from_base(self, seconds: float) -> Transform:
        """Return the pose of the body, which dips as it brakes and leans out of bends."""
        x, y, yaw = self._poses(seconds)[0]
        acceleration = self._poses(seconds, nu=2)[0, :2]
        forward, leftward = acceleration @ level_pose(yaw)[:2, :2]
        pitch = self._body_pitch - self._sway * forward
        roll = self._sway * leftward
        return level_pose(yaw, (x, y, 0)) @ tilted_pose(pitch, roll)

    def poses(self, seconds: float) -> Array:
        """Return each actor's x, y and yaw."""
        return self._poses(seconds)[1:]

    def velocities(self, seconds: float) -> Array:
        """Return each actor's velocity along the odom frame's x and y, in m/s."""
        return self._poses(seconds, nu=1)[1:, :2]

    def _draw_distances(self, mean_speed: float, *, steady: bool = False) -> Array:
        """Return the metres covered by each step of time, at a speed that swings unless steady."""
        swing, period, phase = self._random.uniform([0, 10, 0], [0.3, 20, _ANY_ANGLE])
        if steady:
            swing = 0
        wave = swing * np.sin(2 * np.pi * self._times / period + phase)
        speeds = mean_speed * (1 + wave)
        return np.cumsum(speeds * _STEP_SECONDS)

    def _draw_road(self, turn_radius: float | None) -> CubicSpline:
        """Return the pose on the vehicle's path, as a function of the metres along it."""
        metres = np.arange(-_SPARE_ROAD_METRES, self._travelled[-1] + _SPARE_ROAD_METRES)
        # The bends are drawn even if a radius replaces them, so that later draws stay the same.
        greatest_curvature = self._random.uniform(0, 0.03)
        metres_per_radian = self._random.uniform(15, 40)
        phase = self._random.uniform(0, _ANY_ANGLE)
        curvatures = greatest_curvature * np.sin(metres / metres_per_radian + phase)
        headings = metres / turn_radius if turn_radius else np.cumsum(curvatures)
        orientation = self._random.uniform(0, _ANY_ANGLE)
        return CubicSpline(metres, _curve(metres, headings + orientation))

    def _beside_road(self, metres: Array, left: float) -> Array:
        """Return the poses that lie `left` metres to the left of these places on the path."""
        x, y, heading = self._road(metres).T
        return np.column_stack([x - left * np.sin(heading), y + left * np.cos(heading), heading])

    def _populate(self, seconds: float) -> tuple[list[Actor], list[Array]]:
        """Return the actors that found a free track, and all tracks, with the vehicle's first."""
        actors = []
        tracks = [self._road(self._travelled)]
        footprints = [np.array(_VEHICLE_FOOTPRINT)]
        for name in self._draw_names(seconds):
            actor = self._draw_actor(name)
            speed = self._draw_speed(name)
            footprint = actor.size[:2]
            for _ in range(_PLACES_TRIED):
                track = self._draw_track(name, speed)
                if not collides(track, footprint, np.array(tracks), np.array(footprints)):
                    actors.append(actor)
                    tracks.append(track)
                    footprints.append(footprint)
                    break
        return actors, tracks

    def _draw_names(self, seconds: float) -> list[str]:
        """Return the kind of each actor to be placed. Farther and longer drives get more."""
        actors_per_metre = self._random.uniform(0.3, 0.6)
        metres = self._travelled[-1] + 2 * REACH + 3 * seconds
        count = round(actors_per_metre * metres)
        shares = np.array([actor_kind.share for actor_kind in KINDS.values()])
        return self._random.choice(list(KINDS), count, p=shares / shares.sum()).tolist()

    def _draw_actor(self, name: str) -> Actor:
        scale = self._random.uniform(0.9, 1.1)
        proportions = self._random.uniform(0.95, 1.05, 3)
        colours = self._random.uniform(20, 235, (2, 3))
        return Actor(name, scale * proportions * KINDS[name].size, colours)

    def _draw_speed(self, name: str) -> float:
        speed = KINDS[name].top_speed * self._random.uniform(0.1, 1)
        is_moving = self._random.random() < _MOVING_CHANCE
        return speed if is_moving else 0.0

    def _draw_track(self, name: str, speed: float) -> Array:
        """Return a track that is near the vehicle at some moment.

        Actors also stand still on the road, so that no place gives away a speed.
        """
        meeting_step = int(self._random.integers(len(self._times)))
        distances = self._draw_distances(speed)
        distances -= distances[meeting_step]
        meeting_metres = self._travelled[meeting_step] + self._random.uniform(-REACH, REACH)
        if self._random.random() < KINDS[name].on_road:
            return self._draw_road_track(meeting_metres, distances)

        nearest = _NEAREST_LABELLED if name in CLASSES else _NEAREST_SCENERY
        meeting_place = self._draw_place_aside(meeting_metres, nearest)
        heading = self._random.uniform(0, 2 * np.pi)
        curvature = self._random.normal(0, 0.01)
        track = _curve(distances, heading + curvature * distances)
        track[:, :2] += meeting_place - track[meeting_step, :2]
        return track

    def _draw_road_track(self, meeting_metres: float, distances: Array) -> Array:
        """Return a track that follows the road, at these distances from a place along it."""
        left = LANE_WIDTH * self._random.integers(-1, 3) + self._random.normal(0, 0.25)
        on_left_half = left > LANE_WIDTH / 2
        if on_left_half and self._random.random() < _ONCOMING_CHANCE:
            oncoming_track = self._beside_road(meeting_metres - distances, left)
            oncoming_track[:, 2] += np.pi
            return oncoming_track
        return self._beside_road(meeting_metres + distances, left)

    def _draw_place_aside(self, metres: float, nearest: float) -> Array:
        """Return an x and a y on either side of a place on the path. Nearer ones are likelier."""
        side = self._random.choice([-1, 1])
        distance = self._random.triangular(nearest, nearest, 0.75 * REACH)
        return self._beside_road(np.array([metres]), side * distance)[0, :2]


def _curve(distances: Array, headings: Array) -> Array:
    """Return the poses of a curve from the origin that has these headings at these distances."""
    # Each step is a complex x + iy, along the mean of the headings at its ends.
    steps = np.diff(distances) * np.exp(0.5j * (headings[1:] + headings[:-1]))
    points = np.cumsum([0, *steps])
    return np.column_stack([points.real, points.imag, headings])
