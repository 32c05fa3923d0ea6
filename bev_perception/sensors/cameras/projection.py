"""The mapping between the rays of a camera and the pixels of its images, through any lens.

A ray (x, y, z) of the optical frame meets the plane z = 1 at (x / z, y / z). The lens moves that
point to its *bent* place, which the intrinsics then turn into a pixel.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.spatial.transform import Rotation

from bev_perception.arrays import Array
from bev_perception.sensors.cameras.lens import Lens

_WIDEST_PINHOLE = np.radians(89)
"""The largest angle from the optical axis at which a camera that is no fisheye may see."""
_TABLE_STEPS = 4096
"""The number of angles at which the radial distortion is tabulated, in order to invert it."""
_BENDING_COEFFICIENTS = 12
"""The number of OpenCV's coefficients that bend a ray. The two after them tilt the sensor."""
_CORRECTIONS = 6
"""The rounds in which `rays` removes the terms that are not radial. Being small, they need few."""
_TINY_DISTANCE = 1e-9
"""The least distance from the axis to divide by, so that a ray along the axis gives no NaN."""


@dataclass(frozen=True, eq=False)
class Projection:
    """A camera in one of OpenCV's models, which here also hold for rays from behind a fisheye."""

    size: tuple[int, int]
    """The width and the height of the images, in pixels."""
    intrinsics: Array
    """The 3x3 camera matrix."""
    lens: Lens | None
    """The distortion, or None for a pinhole camera."""

    @property
    def equidistant(self) -> bool:
        """Whether the lens is a fisheye."""
        return self.lens is not None and self.lens.equidistant

    @cached_property
    def coefficients(self) -> list[float]:
        """The first twelve coefficients in OpenCV's order. A fisheye has four, and then zeros."""
        if self.lens is None:
            return [0.0] * _BENDING_COEFFICIENTS
        given = list(self.lens.coefficients[:_BENDING_COEFFICIENTS])
        return given + [0.0] * (_BENDING_COEFFICIENTS - len(given))

    @cached_property
    def pixel_from_bent(self) -> Array:
        """The homography from bent places to pixels: the intrinsics, and any tilt of the sensor."""
        if self.lens is None:
            return self.intrinsics
        tilt = self.lens.coefficients[_BENDING_COEFFICIENTS:]
        if not any(tilt):
            return self.intrinsics
        rotation = Rotation.from_euler("xy", np.negative(tilt)).as_matrix()
        x, y, z = rotation[:, 2]
        onto_sensor = np.array([[z, 0, -x], [0, z, -y], [0, 0, 1]])
        return self.intrinsics @ onto_sensor @ rotation

    @cached_property
    def widest_cosine(self) -> float:
        """The cosine of the largest angle from the axis at which the lens sees.

        A ray farther from the axis is unseen, although the polynomial may fold it back in.
        """
        angles, _ = self._radial_table()
        return float(np.cos(angles[-1]))

    @property
    def field_of_view(self) -> float:
        """The angle in radians that the image spans from side to side, through its centre."""
        angles, radii = self._radial_table()
        focal, _, centre = self.intrinsics[0]
        width, _ = self.size
        edge_radii = np.array([centre + 0.5, width - 0.5 - centre]) / focal
        edge_angles = np.interp(edge_radii, radii, angles)
        return float(edge_angles.sum())

    def pixels(self, x: Array, y: Array, z: Array) -> tuple[Array, Array, Array]:
        """Return the column and the row of each ray, and whether the image shows it."""
        off_axis_squared = x * x + y * y
        in_field = z > self.widest_cosine * np.sqrt(off_axis_squared + z * z)
        if self.equidistant:
            off_axis = np.sqrt(off_axis_squared)
            bent_radius = self._bent_radius(np.arctan2(off_axis, z))
            scale = bent_radius / np.maximum(off_axis, _TINY_DISTANCE)
            bent_x = x * scale
            bent_y = y * scale
        else:
            depth = np.where(in_field, z, np.inf)
            bent_x, bent_y = self._bent(x / depth, y / depth)

        column, row = projected(self.pixel_from_bent, bent_x, bent_y)
        width, height = self.size
        inside = (column > -0.5) & (column < width - 0.5) & (row > -0.5) & (row < height - 0.5)
        return column, row, in_field & inside

    def rays(self, column: Array, row: Array) -> Array:
        """Return the unit ray [..., xyz] of each pixel, or NaN beyond the field of the lens."""
        pixels = np.stack(np.broadcast_arrays(column, row, 1.0), axis=-1)
        homogeneous = pixels @ np.linalg.inv(self.pixel_from_bent).T
        x, y, weight = np.moveaxis(homogeneous, -1, 0)
        # Places in the plane are complex numbers here, for their radius and their direction.
        bent = (x + 1j * y) / weight

        angles, radii = self._radial_table()
        radial = self._radial_part(bent, angles, radii)
        angle = np.interp(abs(radial), radii, angles, right=np.nan)
        sideways = np.sin(angle) * np.exp(1j * np.angle(radial))
        return np.stack([sideways.real, sideways.imag, np.cos(angle)], axis=-1)

    def _radial_part(self, bent: Array, angles: Array, radii: Array) -> Array:
        """Return where bent places, given as x + iy, would lie if the lens bent only radially."""
        if self.equidistant or not any(self.coefficients):
            return bent
        radial = bent
        for _ in range(_CORRECTIONS):
            angle = np.interp(abs(radial), radii, angles)
            unbent = np.tan(angle) * np.exp(1j * np.angle(radial))
            reached_x, reached_y = self._bent(unbent.real, unbent.imag)
            radial = radial + bent - (reached_x + 1j * reached_y)
        return radial

    def _radial_table(self) -> tuple[Array, Array]:
        """Return angles from the axis and their bent radii, for as long as the radius grows."""
        widest = np.pi if self.equidistant else _WIDEST_PINHOLE
        angles = np.linspace(0, widest, _TABLE_STEPS)
        radii = self._bent_radius(angles)
        growing = np.logical_and.accumulate(np.diff(radii, prepend=-1) > 0)
        return angles[growing], radii[growing]

    def _bent_radius(self, angle: Array) -> Array:
        """Return how far from the centre the radial terms put a ray at this angle from the axis."""
        if not self.equidistant:
            radius = np.tan(angle)
            return radius * self._radial_gain(radius**2)
        k1, k2, k3, k4 = self.coefficients[:4]
        square = angle * angle
        return angle * (1 + square * (k1 + square * (k2 + square * (k3 + square * k4))))

    def _radial_gain(self, square: Array) -> Array:
        """Return the factor by which the rational model scales a radius, given its square."""
        k1, k2, _, _, k3, k4, k5, k6 = self.coefficients[:8]
        numerator = 1 + square * (k1 + square * (k2 + square * k3))
        denominator = 1 + square * (k4 + square * (k5 + square * k6))
        return numerator / denominator

    def _bent(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Apply the radial, tangential (p) and thin-prism (s) terms to places in the plane."""
        if self.lens is None:
            return x, y
        p1, p2 = self.coefficients[2:4]
        s1, s2, s3, s4 = self.coefficients[8:]
        square = x * x + y * y
        gain = self._radial_gain(square) + 2 * (p1 * y + p2 * x)
        bent_x = x * gain + square * (p2 + s1 + s2 * square)
        bent_y = y * gain + square * (p1 + s3 + s4 * square)
        return bent_x, bent_y


def linear(line: Array, x: Array, y: Array) -> Array:
    """Apply one row of a matrix to (x, y, 1).

    Terms of zero are left out, which keeps a level view's rows and columns one-dimensional.
    """
    a, b, c = line.tolist()
    if not a:
        return b * y + c
    if not b:
        return a * x + c
    return a * x + (b * y + c)


def projected(matrix: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """Apply a homography to (x, y, 1)."""
    new_x = linear(matrix[0], x, y)
    new_y = linear(matrix[1], x, y)
    if matrix[2].tolist() == [0, 0, 1]:
        return new_x, new_y
    weight = linear(matrix[2], x, y)
    return new_x / weight, new_y / weight


def projection(size: tuple[int, int], intrinsics: Array, lens: Lens | None) -> Projection:
    """Return a calibration's projection.

    The same calibration gives the same object, so that what is derived from it is kept.
    """
    # The cache must not keep the lens itself, which holds megabytes of maps.
    distortion = None if lens is None else (lens.coefficients, lens.equidistant)
    return _shared_projection(size, tuple(intrinsics.ravel().tolist()), distortion)


@lru_cache(maxsize=64)
def _shared_projection(
    size: tuple[int, int],
    intrinsics: tuple[float, ...],
    distortion: tuple[tuple[float, ...], bool] | None,
) -> Projection:
    lens = None if distortion is None else Lens(size, intrinsics, *distortion)
    return Projection(size, np.reshape(intrinsics, (3, 3)), lens)
