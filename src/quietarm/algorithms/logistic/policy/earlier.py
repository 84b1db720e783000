"""How far an earlier campaign's evidence is believed.

It is a likelihood of the weights as they were then. Since then each arm's level and slopes have
moved by unknown amounts, whose sizes are estimated from how well it foretells the new evidence.
"""

import numpy as np

from quietarm.algorithms.logistic.policy.evidence import WeightEvidence
from quietarm.algorithms.logistic.policy.pooling import Prior, linearised, log_evidence, pool

# Standard deviations of a move, in log odds: those tried, and the usual one of a level.
_MOVES = np.geomspace(0.005, 5, 9)
_USUAL = 0.01
# Slopes are taken to move by about this share of the levels' move, which is far easier to see.
_SLOPES = 0.7
_TAIL, _POWER = 4.0, 0.25


def with_earlier(
    prior: Prior, precision: np.ndarray, pull: np.ndarray, evidence: WeightEvidence
) -> Prior:
    """The prior with an earlier likelihood, loosened as far as the new `evidence` asks."""
    pull = pull - precision @ prior.mean

    def loosened(level: float, slopes: float) -> tuple[np.ndarray, np.ndarray]:
        variances = np.where(np.arange(len(prior.mean)), slopes, level) ** 2
        inverse = np.linalg.inv(np.eye(len(variances)) + precision * variances)
        return inverse @ precision, (inverse @ pull[..., None])[..., 0]

    usual = prior._replace(earlier=loosened(_USUAL, _SLOPES * _USUAL))
    if not evidence.precision.any():
        return usual
    first = pool(evidence, usual)
    new = linearised(evidence, first.mean, prior.mean)

    def foretold(level: float, slopes: float) -> float:
        old = loosened(level, slopes)
        both = log_evidence(old[0] + new[0], old[1] + new[1], prior, first.sizes)
        return both - log_evidence(*old, prior, first.sizes)

    level = _estimated([foretold(move, _SLOPES * move) for move in _MOVES], _USUAL)
    slopes = _estimated([foretold(level, move) for move in _MOVES], _SLOPES * level)
    return prior._replace(earlier=loosened(level, slopes))


def _estimated(scores: list[float], usual: float) -> float:
    """A move's typical size. The prior's tail is a power's, so strong evidence overrules it."""
    total = scores - _TAIL * np.log1p(np.log(_MOVES / usual) ** 2 / 4)
    chances = np.exp(total - total.max())
    return float(chances @ _MOVES**_POWER / chances.sum()) ** (1 / _POWER)
