"""From the rays of a camera to the pixels of its images, through any lens."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.spatial.transform import Rotation

from bev_perception.arrays import Array
from bev_perception.sensors.cameras.lens import Lens

_WIDEST_PINHOLE = np.radians(89)
_TABLE_STEPS = 4096


@dataclass(frozen=True, eq=False)
class Projection:
    """OpenCV's camera models, which here also hold for a fisheye's rays from behind the lens."""

    size: tuple[int, int]
    intrinsics: Array
    lens: Lens | None

    @property
    def equidistant(self) -> bool:
        return self.lens is not None and self.lens.equidistant

    @cached_property
    def coefficients(self) -> list[float]:
        """The first twelve in OpenCV's order. A fisheye has four, and the rest are zero."""
        given = self.lens.coefficients[:12] if self.lens else ()
        return [*given, *[0.0] * (12 - len(given))]

    @cached_property
    def pixel_from_bent(self) -> Array:
        """The intrinsics, together with the tilt of the sensor that OpenCV's last two describe."""
        tilt = self.lens.coefficients[12:] if self.lens else ()
        if not any(tilt):
            return self.intrinsics
        turn = Rotation.from_euler("xy", np.negative(tilt)).as_matrix()
        x, y, z = turn[:, 2]
        return self.intrinsics @ np.array([[z, 0, -x], [0, z, -y], [0, 0, 1]]) @ turn

    @cached_property
    def widest_cosine(self) -> float:
        """A ray farther from the axis is unseen, although the polynomial may fold it back in."""
        return float(np.cos(self._radial_table()[0][-1]))

    @property
    def field_of_view(self) -> float:
        """The angle that the image spans from side to side, through its centre."""
        angles, radii = self._radial_table()
        (focal, _, centre), width = self.intrinsics[0], self.size[0]
        return float(
            np.interp(np.array([centre + 0.5, width - 0.5 - centre]) / focal, radii, angles).sum()
        )

    def pixels(self, x: Array, y: Array, z: Array) -> tuple[Array, Array, Array]:
        """Return the column and the row of each ray, and whether the image shows it."""
        off_axis = x * x + y * y
        in_field = z > self.widest_cosine * np.sqrt(off_axis + z * z)
        if self.equidistant:
            from_axis = np.sqrt(off_axis)
            scale = self._bent_radius(np.arctan2(from_axis, z)) / np.maximum(from_axis, 1e-9)
            bent_x, bent_y = x * scale, y * scale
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
        x, y, weight = np.moveaxis(pixels @ np.linalg.inv(self.pixel_from_bent).T, -1, 0)
        bent = radial = (x + 1j * y) / weight
        angles, radii = self._radial_table()
        # The terms that are not radial are small, so a few corrections remove them.
        for _ in range(6 if not self.equidistant and any(self.coefficients) else 0):
            flat = np.tan(np.interp(abs(radial), radii, angles)) * np.exp(1j * np.angle(radial))
            reached_x, reached_y = self._bent(flat.real, flat.imag)
            radial = radial + bent - (reached_x + 1j * reached_y)
        angle = np.interp(abs(radial), radii, angles, right=np.nan)
        sideways = np.sin(angle) * np.exp(1j * np.angle(radial))
        return np.stack([sideways.real, sideways.imag, np.cos(angle)], axis=-1)

    def _radial_table(self) -> tuple[Array, Array]:
        """Angles from the axis and their radii in the image, for as long as the radius grows."""
        angles = np.linspace(0, np.pi if self.equidistant else _WIDEST_PINHOLE, _TABLE_STEPS)
        radii = self._bent_radius(angles)
        growing = np.logical_and.accumulate(np.diff(radii, prepend=-1) > 0)
        return angles[growing], radii[growing]

    def _bent_radius(self, angle: Array) -> Array:
        if not self.equidistant:
            return np.tan(angle) * self._radial_gain(np.tan(angle) ** 2)
        (k1, k2, k3, k4), square = self.coefficients[:4], angle * angle
        return angle * (1 + square * (k1 + square * (k2 + square * (k3 + square * k4))))

    def _radial_gain(self, square: Array) -> Array:
        k1, k2, _, _, k3, k4, k5, k6 = self.coefficients[:8]
        numerator = 1 + square * (k1 + square * (k2 + square * k3))
        return numerator / (1 + square * (k4 + square * (k5 + square * k6)))

    def _bent(self, x: Array, y: Array) -> tuple[Array, Array]:
        if self.lens is None:
            return x, y
        (p1, p2), (s1, s2, s3, s4) = self.coefficients[2:4], self.coefficients[8:]
        square = x * x + y * y
        gain = self._radial_gain(square) + 2 * (p1 * y + p2 * x)
        return x * gain + square * (p2 + s1 + s2 * square), y * gain + square * (
            p1 + s3 + s4 * square
        )


def linear(line: Array, x: Array, y: Array) -> Array:
    """Apply one row of a matrix to (x, y, 1).

    Terms of zero are left out, which keeps a level view's rows and columns one-dimensional.
    """
    a, b, c = line.tolist()
    if a and b:
        return a * x + (b * y + c)
    return a * x + c if a else b * y + c


def projected(matrix: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """Apply a homography to (x, y, 1)."""
    first, second = linear(matrix[0], x, y), linear(matrix[1], x, y)
    if matrix[2].tolist() == [0, 0, 1]:
        return first, second
    weight = linear(matrix[2], x, y)
    return first / weight, second / weight


def projection(size: tuple[int, int], intrinsics: Array, lens: Lens | None) -> Projection:
    """Return the same object for the same calibration, so that what follows from it is kept."""
    # The cache must not keep the lens itself, which holds megabytes of maps.
    distortion = lens and (lens.coefficients, lens.equidistant)
    return _shared(size, tuple(intrinsics.ravel().tolist()), distortion)


@lru_cache(maxsize=64)
def _shared(
    size: tuple[int, int],
    intrinsics: tuple[float, ...],
    distortion: tuple[tuple[float, ...], bool] | None,
) -> Projection:
    lens = distortion and Lens(size, intrinsics, *distortion)
    return Projection(size, np.reshape(intrinsics, (3, 3)), lens)
