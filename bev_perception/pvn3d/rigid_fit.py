"""The pose that takes an object's landmarks to the voted ones."""

import numpy as np

from bev_perception.arrays import Array

_FLATTEST = 0.25
"""Of their true extent across their longest axis, what the voted landmarks must keep."""
_HALVING_MISFIT = 0.25
"""As a share of the landmarks' distance from their mean."""


def rigid_fit(model: Array, voted: Array) -> tuple[Array, Array]:
    """Least squares for each of [object, landmark, 3]: optical_from_object, and a rigidity.

    That is 1 for a perfect fit, and 0 if the votes lie on a line and so leave a rotation open.
    """
    model_mean, voted_mean = model.mean(axis=1, keepdims=True), voted.mean(axis=1, keepdims=True)
    model, voted = model - model_mean, voted - voted_mean
    u, shared, vt = np.linalg.svd(voted.swapaxes(1, 2) @ model)
    u[..., 2] *= np.sign(np.linalg.det(u @ vt))[:, None]
    rotation, poses = u @ vt, np.tile(np.eye(4), (len(model), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3:] = (
        rotation,
        voted_mean.swapaxes(1, 2) - rotation @ model_mean.swapaxes(1, 2),
    )

    true_spread = np.linalg.svd(model, compute_uv=False) ** 2
    misfit = np.square(model @ rotation.swapaxes(1, 2) - voted).sum(axis=(1, 2)) / true_spread.sum(
        axis=1
    )
    determined = shared[:, 1] > _FLATTEST * true_spread[:, 1]
    return poses, determined / (1 + misfit / _HALVING_MISFIT**2)
