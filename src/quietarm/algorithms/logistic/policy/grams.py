"""The likely value of ΣWzzᵀ, given its noisy release.

Noise gives that matrix eigenvalues of about its deviation times the root of the number of features,
which can be many times the true ones. So each model's people are taken to be like everyone, and
everyone to be as was expected, but for the differences that stand out from the noise.
"""

import numpy as np


def likely_grams(
    grams: np.ndarray, noise: np.ndarray, mean: np.ndarray, covariance: np.ndarray
) -> np.ndarray:
    """Each model's ΣWzzᵀ, where `noise` is the variance of the noise in its ΣWy.

    `mean` and `covariance` are those of u over all models' people.
    """
    people = np.maximum(grams[:, 0, 0], 0)
    mean, covariance = likely_moments(grams, noise, mean, covariance)
    z = np.insert(mean, 0, 1, axis=1)
    second = z[:, :, None] * z[:, None]
    second[:, 1:, 1:] += covariance
    return people[:, None, None] * second


def likely_moments(
    gram: np.ndarray, noise: np.ndarray, mean: np.ndarray, covariance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of u, drawn towards the given ones by James and Stein's rule."""
    dim, noise = len(mean), np.asarray(noise)[..., None]
    people = np.maximum(gram[..., :1, 0], np.sqrt(2 * noise) + 1e-9)
    apart = gram[..., 0, 1:] - people * mean
    mean = mean + _signal((apart**2).mean(axis=-1, keepdims=True), noise) * apart / people
    second = covariance + mean[..., :, None] * mean[..., None, :]
    values, vectors = np.linalg.eigh(gram[..., 1:, 1:] - people[..., None] * second)
    # The squares of pure noise's eigenvalues reach up to this edge, and average a quarter of it.
    # One beyond the edge is a signal, which the noise has turned and enlarged by a known amount.
    edge = 2 * (dim + 1) * noise
    bulk = _signal(np.minimum(values**2, edge).mean(axis=-1, keepdims=True), edge / 4)
    values = values * np.maximum(bulk, np.sqrt(_signal(values**2, edge))) / people
    return mean, covariance + (vectors * values[..., None, :]) @ vectors.mT


def _signal(square: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The share of a square that the noise does not explain."""
    return np.maximum(square - noise, 0) / np.maximum(square, 1e-300)
