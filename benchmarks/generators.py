"""Made-up campaigns with rare rewards, whose true chances are known. Each seed is a new problem."""

from typing import NamedTuple

import numpy as np

FEATURES = 8
COUPON_WORTHS = (0.0, 2.0, 4.0, 8.0)
_POOL = 20_000


class Population(NamedTuple):
    """People to draw from, and each one's chance of a reward of 1 under each arm."""

    features: np.ndarray  # (people, features)
    chances: np.ndarray  # (people, arms)


def messages(
    seed: int, rate: float = 0.1, personal: float = 0.5, features: np.ndarray | None = None
) -> Population:
    """Four messages. `personal` is how much a message's appeal varies by person, in log odds.

    The features are uniform on (-1, 1), unless a table of them is given.

    >>> messages(0, rate=0.02).chances.shape
    (20000, 4)
    """
    generator = np.random.default_rng([seed, 11])
    people = _people(generator, features)
    scores = _scores(generator, people, 5)
    logits = 0.5 * scores[:, :1] + personal * scores[:, 1:] + generator.normal(0, 0.2, 4)
    return Population(people, _chances(rate, logits))


def clicks(seed: int, items: int = 34, segments: int = 4, rate: float = 0.005) -> Population:
    """Items shown to equally common segments. The one feature is the segment's number.

    >>> round(float(clicks(0).chances.mean()), 9)
    0.005
    """
    generator = np.random.default_rng([seed, 12])
    appeal = np.exp(generator.normal(0, 0.5, items) + generator.normal(0, 0.4, (segments, items)))
    return Population(np.arange(segments, dtype=float)[:, None], appeal * rate / appeal.mean())


def coupons(seed: int, features: np.ndarray | None = None) -> Population:
    """Coupons of `COUPON_WORTHS`, paid on a sale. Who buys and who is swayed are unrelated."""
    generator = np.random.default_rng([seed, 13])
    people = _people(generator, features)
    scores = _scores(generator, people, 2)
    swayed = np.maximum(0.3 + 1.2 * scores[:, 1:], 0) * np.divide(COUPON_WORTHS, 8)
    return Population(people, _chances(0.08, 0.5 * scores[:, :1] + swayed))


def coupon_budget(population: Population, share: float = 0.3) -> float:
    """Money a person: `share` of what giving everyone the largest coupon would cost."""
    return share * COUPON_WORTHS[-1] * float(population.chances[:, -1].mean())


def _people(generator: np.random.Generator, features: np.ndarray | None) -> np.ndarray:
    return generator.uniform(-1, 1, (_POOL, FEATURES)) if features is None else features


def _scores(generator: np.random.Generator, people: np.ndarray, count: int) -> np.ndarray:
    """Random linear functions of the features, each with mean 0 and standard deviation 1."""
    spread = people.std(axis=0)
    standard = (people - people.mean(axis=0)) / np.where(spread > 0, spread, 1)
    scores = standard @ generator.standard_normal((people.shape[1], count))
    return scores / scores.std(axis=0)


def _chances(rate: float, logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + (1 / rate - 1) * np.exp(-logits))
