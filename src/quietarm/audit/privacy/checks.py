"""One check: an experiment on two neighbouring inputs, the claim it tests, and the outcome."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from quietarm._random import new_stream
from quietarm.audit.privacy.bounds import distinguish
from quietarm.privacy.seeded import SeededNoise
from quietarm.privacy.settings import Privacy

CUTS = (1 / 2, 1 / 4, 1 / 8, 1 / 16)
# A Gaussian mechanism hides much of its ε in far tails, so its inputs differ in more people.
GAUSSIAN_GROUP = 6.0


class AuditNoise(SeededNoise):
    """Seeded noise with `share` of the scale that is asked for."""

    def __init__(self, stream: np.ndarray, share: float = 1.0) -> None:
        super().__init__(stream)
        self.share = share

    def laplace(self, scale: float, size: int) -> np.ndarray:
        """Discrete Laplace draws."""
        return super().laplace(scale * self.share, size)

    def gaussian(self, scale: float, size: int) -> np.ndarray:
        """Discrete Gaussian draws."""
        return super().gaussian(scale * self.share, size)

    def generator(self) -> np.random.Generator:
        """A source for the randomness that is not noise, such as exploration."""
        return np.random.default_rng(np.abs(super().laplace(2.0**40, 4)).tolist())


# (which of the two inputs, runs, noise) -> what an outsider sees, a row a run
Experiment = Callable[[int, int, AuditNoise], np.ndarray]


class ClaimedPrivacy(NamedTuple):
    """What one mechanism claims, where that is only a part of a guarantee."""

    epsilon: float
    delta: float = 0.0


@dataclass(frozen=True)
class Check:
    """The two inputs differ in `people` people. `runs` is for each input, in a quick audit."""

    name: str
    sees: str
    experiment: Experiment
    claim: ClaimedPrivacy | Privacy
    _: KW_ONLY
    runs: int
    people: int = 1
    gaussian: bool = False
    expected: Literal["private", "leak"] = "private"


@dataclass(frozen=True, kw_only=True)
class CheckOutcome:
    """`caught_at` is the largest of CUTS at which the check fails when the noise is cut to it."""

    name: str
    expected: str
    epsilon_claimed: float
    epsilon_lower_bound: float
    epsilon_if_gaussian: float | None
    delta: float
    runs: int
    people: int
    sees: str
    caught_at: float | None = None

    @property
    def refuted(self) -> bool:
        """Whether the claim is shown to be false."""
        return max(self.epsilon_lower_bound, self.epsilon_if_gaussian or 0) > self.epsilon_claimed

    @property
    def as_expected(self) -> bool:
        """Whether a private mechanism passed, or a leak was caught."""
        return self.refuted == (self.expected == "leak")


def group_size(epsilon: float, together: float = 1.0) -> int:
    """How many people the inputs should differ in, for their ε to add up to about `together`."""
    return min(max(round(together / epsilon), 1), 10_000)


def checkpoint(engine: Any) -> Callable[[], None]:
    """Gives a function that puts an engine back as it is now, in the way that a store does."""
    saved = {name: array.copy() for name, array in engine.state().items()}
    return lambda: engine.restore({name: array.copy() for name, array in saved.items()})


def run_check(
    check: Check, *, effort: float = 1, seed: int = 0, noise: float = 1.0
) -> CheckOutcome:
    """Run both inputs `effort` times as often as a quick audit does, with this share of noise."""
    runs, claim = round(check.runs * effort), check.claim
    key = seed, *f"{check.name} {claim.epsilon:.3g}".encode()
    plain, gaussian = distinguish(
        *(
            np.asarray(
                check.experiment(side, runs, AuditNoise(new_stream(*key, side), noise)), float
            )
            for side in (0, 1)
        )
    )
    terms = claim.delta, check.people
    return CheckOutcome(
        name=check.name,
        expected=check.expected,
        epsilon_claimed=claim.epsilon,
        epsilon_lower_bound=plain.epsilon(*terms),
        epsilon_if_gaussian=gaussian.gaussian_epsilon(*terms) if check.gaussian else None,
        delta=claim.delta,
        runs=2 * runs,
        people=check.people,
        sees=check.sees,
    )


def run_with_power(check: Check, *, effort: float = 1, seed: int = 0) -> CheckOutcome:
    """Run a check. If it passes, also find how far the noise must be cut for it to fail."""
    outcome = run_check(check, effort=effort, seed=seed)
    if check.expected == "private" and not outcome.refuted:
        for cut in CUTS:
            if run_check(check, effort=effort, seed=seed, noise=cut).refuted:
                return replace(outcome, caught_at=cut)
    return outcome
