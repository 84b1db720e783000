"""The live learner of each arm's reward and cost: the simulator's kernels, with secure noise."""

from collections.abc import Mapping, Sequence

import numpy as np

from quietarm.algorithms.base import Learner
from quietarm.algorithms.budgeted import arm_sums
from quietarm.algorithms.budgeted.arm_sums import ArmSums
from quietarm.algorithms.budgeted.calibration import Calibration
from quietarm.algorithms.budgeted.warm_start import NO_WARM_START, release_past_rows
from quietarm.errors import InvalidInput
from quietarm.policies.interface import Policy
from quietarm.privacy.noise import Noise
from quietarm.releases.arms import ArmReleases, Measured, largest_variance, no_releases
from quietarm.releases.outcomes import ArmComparison, ArmOutcomes


class ArmLearner(Learner):
    """Sums for each arm, released when `schedule` says so. Ranges are shaped (2, arms)."""

    changes: tuple[int, ...] = ()  # it does not look for any

    def __init__(
        self, calibration: Calibration, low: np.ndarray, high: np.ndarray, noise: Noise
    ) -> None:
        self.noise = noise
        self.sums = arm_sums.no_sums(calibration.schedule, low.shape[1])
        self.releases = no_releases(low.shape[1])
        self.calibrate(calibration, low, high)

    def calibrate(self, calibration: Calibration, low: np.ndarray, high: np.ndarray) -> None:
        """Use this noise and these ranges from now on."""
        self.guarantee, self.schedule = calibration.guarantee, calibration.schedule
        self._low, self._span, self._due = low, high - low, np.zeros(low.shape[1], np.int64)

    @property
    def releases_made(self) -> int:
        """How many times an arm's sums have been published."""
        return int(self.releases.updates.sum())

    @property
    def arrays(self) -> ArmSums:
        """What a compiled driver adds rounds to."""
        return self.sums

    @property
    def pulls(self) -> np.ndarray:
        """How many decisions have held each arm. The driver counts them."""
        return self.releases.pulls

    def measured(self) -> Measured:
        """Each arm's estimates."""
        counts = np.maximum(self.releases.counts, 1)
        means, noise = self.releases.sums / counts, self.releases.noise_variance / counts**2
        sampling = largest_variance(means, np.sqrt(noise) + 1 / (counts + 1)) / counts
        return Measured(self.releases.counts, means, noise + sampling)

    def outcomes(self) -> ArmOutcomes:
        """The same, as it keeps no batches. They include any past rows."""
        releases, pulls = self.releases, self.pulls
        people, counts = np.maximum(releases.counts, 1), np.minimum(releases.counts, pulls)
        noise = np.tile(releases.noise_variance / people**2, (2, 1))
        closed = np.minimum(counts + self.sums.waiting, pulls)
        return ArmOutcomes(closed, counts, pulls - counts, releases.sums / people, noise)

    def compared(self, *, in_order: bool) -> ArmComparison | None:
        """Nothing: without batches, a late arm would get the credit for a later base rate."""
        return None

    def skip(self, arms: np.ndarray) -> None:
        """Expect no observation from these pulls."""

    def absorb_many(self, table: np.ndarray, outcomes: np.ndarray) -> None:
        """Add rounds in order, as `ClippedLearner.absorb_many` does."""
        for (role, *places), values in zip(table.tolist(), outcomes, strict=True):
            if role >= 0:
                self.absorb(np.array([place for place in places if place >= 0], np.int64), values)

    def absorb(self, arms: np.ndarray, outcomes: np.ndarray) -> None:
        """Add one round's rewards and costs, shaped (2, arms), and release what falls due."""
        parts = self.schedule, self.sums, self.releases, self._low, self._span
        if due := arm_sums.add_round(*parts, arms, len(arms), outcomes, self._due):
            self._release(self._due[:due])

    def flush(self) -> None:
        """Release what is waiting, though it is not yet due."""
        self._release(np.flatnonzero(self.sums.waiting))

    def _release(self, arms: np.ndarray) -> None:
        schedule, sums, releases = self.schedule, self.sums, self.releases
        draw = self.noise.gaussian if schedule.gaussian else self.noise.laplace
        for arm in arms:
            if sums.waiting[arm]:
                scale = arm_sums.release_scale(schedule, releases.counts[arm] + sums.waiting[arm])
                arm_sums.release(schedule, sums, releases, self._span, arm, draw(scale, 2))

    def planner(self, policy: Policy, options: Mapping[str, object]) -> None:
        """Its policies choose round by round, so they need no planner."""

    def release(self) -> None:
        """Nothing is ever left due: whoever adds a round to `sums` makes its releases too."""

    def check_warm_start(self) -> None:
        """Refuse, if these releases cannot take past rows in."""
        if self.schedule.mode not in (arm_sums.BATCHED, arm_sums.EXACT):
            raise InvalidInput(NO_WARM_START)

    def warm_start(self, arms: np.ndarray, values: np.ndarray, scale: float) -> None:
        """Release past rows once, with noise of this scale. `values` is shaped (2, rows)."""
        span = np.where(self._span, self._span, np.inf)
        scaled = (values - self._low[:, arms]) / span[:, arms]
        release_past_rows(self.releases, arms, scaled, scale, self.noise)

    def add_arms(self, kept: Sequence[int], count: int) -> None:
        """Make room for `count` arms, among which the present ones move to the places `kept`."""
        self.restore({name: widened(old, kept, count) for name, old in self.state().items()})

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return {**self.sums._asdict(), **self.releases._asdict()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self.sums = ArmSums(*(state[name] for name in ArmSums._fields))
        self.releases = ArmReleases(*(state[name] for name in ArmReleases._fields))


def widened(old: np.ndarray, kept: Sequence[int], count: int, fill: int = 0) -> np.ndarray:
    """An array over `count` arms from one over fewer. Arms are its only axis, or its second."""
    axis = min(old.ndim - 1, 1)
    new = np.full((*old.shape[:axis], count, *old.shape[axis + 1 :]), fill, old.dtype)
    new.swapaxes(0, axis)[list(kept)] = old.swapaxes(0, axis)[: len(kept)]
    return new
