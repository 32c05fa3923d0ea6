"""The light of a drive, and with it the colours of the sky, the ground and every face."""

import numpy as np

from bev_perception.arrays import Array
from bev_perception.simulation.driving.ground import paint_ground
from bev_perception.simulation.driving.world import World

_HAZE_RGB = 200, 208, 215
_ZENITH_LOSS_RGB = 260, 150, 10
"""What each unit of sunshine takes from the haze's colour overhead, which leaves a blue sky."""


class Look:
    """The sun, the sky and the ground of one drive, all drawn from its seed."""

    def __init__(self, world: World, seed: int) -> None:
        random = np.random.default_rng([seed, 1])
        azimuth, elevation = random.uniform([0, 0.5], [2 * np.pi, 1.3])
        towards_sun = np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)])
        self.sun = np.cos(elevation) * towards_sun
        """The unit vector towards the sun, in the odom frame."""

        self._sunshine = random.uniform(0.1, 0.55)
        """The strength of direct light, which sets the contrast of faces and shadows."""
        brightness = random.uniform(0.55, 1.15)
        tint = random.uniform(0.88, 1.08, 3)
        self._light = brightness * tint
        """The factor on the red, green and blue of everything."""

        self.shade = 0.9 - self._sunshine / 2
        """The share of its brightness that the ground keeps in a shadow."""
        self.haze = self._light * _HAZE_RGB
        """The colour of the horizon, into which distant things fade."""
        self.zenith = self.haze - self._light * self._sunshine * _ZENITH_LOSS_RGB
        """The colour of the sky overhead."""
        self.ground = paint_ground(world.centre_line, self._light, random)

    def lit(self, colours: Array, normals: Array) -> Array:
        """Return the colours that faces have in this light, given their normals in odom."""
        facing_sun = np.maximum(normals @ self.sun, 0)[:, None]
        brightness = 0.95 - self._sunshine * (0.7 - facing_sun)
        return colours * self._light * brightness
