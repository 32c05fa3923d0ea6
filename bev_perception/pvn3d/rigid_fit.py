"""The pose that takes an object's landmarks to the voted ones."""

import numpy as np

from bev_perception.arrays import Array

_FLATTEST = 0.25
"""The share of their true extent, across their longest axis, that voted landmarks must keep."""
_HALVING_MISFIT = 0.25
"""The misfit that halves the rigidity, as a share of the landmarks' distance from their mean."""


def rigid_fit(model: Array, voted: Array) -> tuple[Array, Array]:
    """Fit each object's landmarks to the voted ones, by least squares (the Kabsch algorithm).

    Both are [object, landmark, 3]. Return each object's optical_from_object, and its rigidity. That
    is 1 for a perfect fit, and 0 if the votes lie on a line and so leave a rotation open.
    """
    model_mean = model.mean(axis=1, keepdims=True)
    voted_mean = voted.mean(axis=1, keepdims=True)
    centred_model = model - model_mean
    centred_voted = voted - voted_mean

    u, shared_spread, vt = np.linalg.svd(centred_voted.swapaxes(1, 2) @ centred_model)
    u[..., 2] *= np.sign(np.linalg.det(u @ vt))[:, None]  # This rules out a reflection.
    rotation = u @ vt
    translation = voted_mean.swapaxes(1, 2) - rotation @ model_mean.swapaxes(1, 2)
    optical_from_object = np.tile(np.eye(4), (len(model), 1, 1))
    optical_from_object[:, :3, :3] = rotation
    optical_from_object[:, :3, 3:] = translation

    true_spread = np.linalg.svd(centred_model, compute_uv=False) ** 2
    residuals = centred_model @ rotation.swapaxes(1, 2) - centred_voted
    squared_misfit = np.square(residuals).sum(axis=(1, 2)) / true_spread.sum(axis=1)
    rigidity = 1 / (1 + squared_misfit / _HALVING_MISFIT**2)
    determined = shared_spread[:, 1] > _FLATTEST * true_spread[:, 1]
    return optical_from_object, np.where(determined, rigidity, 0)
