"""A road, the vehicle on it, and objects that never touch one another."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from bev_perception.arrays import Array, Transform
from bev_perception.sensors.transforms import level_pose, tilted_pose
from bev_perception.simulation.driving.kinds import CLASSES, KINDS, Kind
from bev_perception.simulation.driving.settings import DriveSettings

LANE_WIDTH = 3.6
REACH = 45
"""Objects are placed within this many metres of the vehicle's path."""
_STEP = 0.125
_PLACES_TRIED = 5
_CLEARANCE = 0.6
_VEHICLE_SIZE = 5.5, 2.6


class Actor(NamedTuple):
    name: str
    size: Array
    colours: Array
    """PAINT and TRIM."""


class World:
    """Everything follows from the seed, the duration and the vehicle's motion, not from the rig."""

    def __init__(self, settings: DriveSettings) -> None:
        self._random = random = np.random.default_rng([settings.seed, 0])
        self._body_pitch, self._sway = np.radians([settings.body_pitch, settings.sway])
        self._times = np.arange(-0.5, settings.seconds + 1, _STEP)
        cruising = random.uniform(0, 12) if settings.speed is None else settings.speed
        self._travelled = self._distances(cruising, steady=settings.speed is not None)

        metres = np.arange(-400.0, self._travelled[-1] + 400)
        bends = random.uniform(0, 0.03) * np.sin(
            metres / random.uniform(15, 40) + random.uniform(0, 7)
        )
        heading = metres / settings.turn_radius if settings.turn_radius else np.cumsum(bends)
        self._road = CubicSpline(metres, _path(metres, heading + random.uniform(0, 7)))
        self.centre_line = self._beside_road(np.arange(-REACH, self._travelled[-1] + REACH), 0)

        self.actors: list[Actor] = []
        tracks, footprints = [self._road(self._travelled)], [np.array(_VEHICLE_SIZE)]
        shares = np.array([kind.share for kind in KINDS.values()])
        attempts = random.uniform(0.3, 0.6) * (
            self._travelled[-1] + 2 * REACH + 3 * settings.seconds
        )
        for name in random.choice(list(KINDS), round(attempts), p=shares / shares.sum()):
            kind = KINDS[name]
            size = random.uniform(0.9, 1.1) * random.uniform(0.95, 1.05, 3) * kind.size
            actor = Actor(str(name), size, random.uniform(20, 235, (2, 3)))
            speed = kind.top_speed * random.uniform(0.1, 1) * (random.random() < 0.7)
            for _ in range(_PLACES_TRIED):
                track = self._track(kind, speed, nearest=2.5 if name in CLASSES else 12)
                if not _collides(track, size[:2], np.array(tracks), np.array(footprints)):
                    self.actors.append(actor)
                    tracks.append(track)
                    footprints.append(size[:2])
                    break
        self._poses = CubicSpline(self._times, np.stack(tracks, axis=1))

    def odom_from_base(self, seconds: float) -> Transform:
        """Return the pose of the body, which dips as it brakes and leans out of bends."""
        x, y, yaw = self._poses(seconds)[0]
        forward, leftward = self._poses(seconds, 2)[0, :2] @ level_pose(yaw)[:2, :2]
        tilt = tilted_pose(self._body_pitch - self._sway * forward, self._sway * leftward)
        return level_pose(yaw, (x, y, 0)) @ tilt

    def poses(self, seconds: float) -> Array:
        """Each actor's x, y and yaw."""
        return self._poses(seconds)[1:]

    def velocities(self, seconds: float) -> Array:
        return self._poses(seconds, 1)[1:, :2]

    def _distances(self, mean_speed: float, *, steady: bool = False) -> Array:
        swing, period, phase = self._random.uniform([0, 10, 0], [0.3, 20, 7])
        wave = 0 if steady else swing * np.sin(2 * np.pi * self._times / period + phase)
        return np.cumsum(np.broadcast_to(mean_speed * (1 + wave) * _STEP, self._times.shape))

    def _beside_road(self, metres: Array, left: float) -> Array:
        x, y, heading = self._road(metres).T
        return np.column_stack([x - left * np.sin(heading), y + left * np.cos(heading), heading])

    def _track(self, kind: Kind, speed: float, nearest: float) -> Array:
        """Poses over time. Things also stand in lanes, so that no place means a speed."""
        random = self._random
        meeting = random.integers(len(self._times))
        distances = self._distances(speed)
        distances -= distances[meeting]
        along = self._travelled[meeting] + random.uniform(-REACH, REACH)
        if random.random() < kind.on_road:
            left = LANE_WIDTH * random.integers(-1, 3) + random.normal(0, 0.25)
            oncoming = left > LANE_WIDTH / 2 and random.random() < 0.8
            track = self._beside_road(along + distances * (-1 if oncoming else 1), left)
            return track + np.array([0, 0, np.pi * oncoming])
        left = random.choice([-1, 1]) * random.triangular(nearest, nearest, 0.75 * REACH)
        start = self._beside_road(np.array([along]), left)[0]
        track = _path(distances, random.uniform(0, 2 * np.pi) + random.normal(0, 0.01) * distances)
        track[:, :2] += start[:2] - track[meeting, :2]
        return track


def _path(distances: Array, headings: Array) -> Array:
    """x, y and heading of a curve from the origin."""
    steps = np.diff(distances) * np.exp(0.5j * (headings[1:] + headings[:-1]))
    points = np.cumsum([0, *steps])
    return np.column_stack([points.real, points.imag, headings])


def _collides(track: Array, footprint: Array, tracks: Array, footprints: Array) -> bool:
    """Whether at any time no axis of either rectangle leaves a gap between them."""
    gaps = tracks[..., :2] - track[:, :2]
    reach = (np.hypot(*footprint) + np.hypot(*footprints.T)) / 2 + 2 * _CLEARANCE
    others, times = np.nonzero(gaps[..., 0] ** 2 + gaps[..., 1] ** 2 < reach[:, None] ** 2)
    offset = gaps[others, times] @ np.array([1, 1j])
    own_yaw, other_yaw = track[times, 2], tracks[others, times, 2]
    half, halves = footprint / 2, footprints[others].T / 2
    cosine, sine = abs(np.cos(other_yaw - own_yaw)), abs(np.sin(other_yaw - own_yaw))
    touching = np.ones(len(others), bool)
    for yaw, a, b in ((own_yaw, half, halves), (other_yaw, halves, half)):
        local = offset * np.exp(-1j * yaw)
        touching &= abs(local.real) < a[0] + cosine * b[0] + sine * b[1] + _CLEARANCE
        touching &= abs(local.imag) < a[1] + sine * b[0] + cosine * b[1] + _CLEARANCE
    return bool(touching.any())
