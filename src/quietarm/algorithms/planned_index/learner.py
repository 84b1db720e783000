"""The default's learner: when `clipped_sums` are released, and what is made of them."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from quietarm.algorithms.base import Learner
from quietarm.algorithms.budgeted.arm_sums import GRID, LOCAL
from quietarm.algorithms.budgeted.calibration import Calibration
from quietarm.algorithms.budgeted.warm_start import NO_WARM_START, release_past_rows
from quietarm.algorithms.planned_index import sums
from quietarm.algorithms.planned_index.history import ArmBatches, ArmHistory, no_history
from quietarm.algorithms.planned_index.ledger import ArmLedger, ledger_from, no_ledger
from quietarm.algorithms.planned_index.planner import Planner
from quietarm.algorithms.planned_index.releases import IDENTITY, ArmEvidence, BatchRequest, inverse
from quietarm.errors import InvalidInput
from quietarm.policies.interface import Policy
from quietarm.privacy.noise import Noise
from quietarm.releases.arms import COST, REWARD, ArmReleases, Measured, no_releases
from quietarm.releases.outcomes import ArmComparison, ArmOutcomes

# When one arm's batch is full, those that are this share full are released with it.
_NEARLY_FULL = 0.7
# Clipping leaves about this share of the noise in what the choice turns on.
_CLIPPED_NOISE = 0.4
# The share of people's weight that clipping should take, and how closely it is measured.
_SHRINKAGE, _SHRINKAGE_ERROR = 0.15, 0.12
_SURPRISE_BIAS = 0.6
_FIRST_SIZE, _SIZES = 0.3, (0.1, 2.0)
# After a change, an arm's past counts for at most this share of itself, and of the least batch.
_KEPT, _KEPT_BATCHES = 0.1, 0.25
_MIDDLING_VARIANCE = 0.1

# The rows of `_counts`: decisions that held an arm, those that are done with, and what is released.
_PULLS, _DONE, _OBSERVED, _UPDATES = range(4)
# The entries of `_notes`.
_EVENTS, _LAST_EVENT, _MEASURED_SHRINKAGE, _GAP = range(4)
# The columns of `_folded`. The open batch's sums are expected to be GAIN · means - OFFSET.
_GAIN, _OFFSET, _WEIGHTS, _VARIANCES = slice(0, 4), slice(4, 6), slice(6, 9), slice(9, 11)


class ClippedLearner(Learner):
    """Batches for each arm, shaped by the policy's `BatchRequest`. Ranges are shaped (2, arms).

    The simulator adds people to `arrays` itself, and calls `release` when that says to.
    """

    def __init__(
        self,
        calibration: Calibration,
        low: np.ndarray,
        high: np.ndarray,
        noise: Noise,
        half_life: float | None = None,
    ) -> None:
        arms, self.noise, self._half_life = low.shape[1], noise, half_life or math.inf
        self._parameters, self._notes = np.zeros(sums.EXPOSED + 1), np.zeros(_GAP + 1)
        self._parameters[sums.SIZE], self._notes[_MEASURED_SHRINKAGE] = _FIRST_SIZE, _SHRINKAGE
        self._shapes = np.zeros((arms, sums.BATCH + 1))
        self._tallies = np.zeros((arms, sums.LOCAL_VARIANCE + 1))
        self._pending = np.zeros((arms + 1, 2), np.int64)
        self._folded = np.zeros((arms, _VARIANCES.stop))
        self._counts = np.zeros((_UPDATES + 1, arms), np.int64)
        self._history, self._changes = no_history(arms), np.zeros(0, np.int64)
        self._ledger = no_ledger(arms)
        self.calibrate(calibration, low, high)

    def calibrate(self, calibration: Calibration, low: np.ndarray, high: np.ndarray) -> None:
        """Use this noise and these ranges from now on."""
        self.guarantee, self.schedule = calibration.guarantee, calibration.schedule
        schedule, local = self.schedule, self.schedule.mode == LOCAL
        self._tied = (high[COST] > low[COST]) & calibration.tied
        self._low, self._span = low, (high - low) * [np.ones_like(self._tied), ~self._tied]
        self._varying = self._span.T > 0
        self._scale = 0.0 if local else schedule.scale
        self._deviation = self._scale / GRID * (1 if schedule.gaussian else math.sqrt(2))
        self._plain = sums.plain_matrices(self._varying, paired=schedule.paired)
        self._sensitivity = calibration.sensitivity
        self._whole_round = bool(self._scale) and self.guarantee.unit == "person"
        self._clips = self._whole_round and calibration.values > 2
        self._parameters[[sums.SENSITIVITY, sums.GAUSSIAN]] = self._sensitivity, schedule.gaussian
        self._parameters[sums.WHOLE_ROUND] = self._whole_round
        self._parameters[sums.LOCAL_SCALE] = local * schedule.scale / GRID
        self._shapes[:, : sums.CENTRE] = np.vstack([low, self._span]).T

    @property
    def arrays(self) -> sums.ClippedSums:
        """What a compiled driver adds people to."""
        return sums.ClippedSums(self._parameters, self._shapes, self._tallies, self._pending)

    @property
    def releases(self) -> ArmReleases:
        """The `pulls`, in the form that a driver counts them in. The policy reads `evidence`."""
        return no_releases(len(self._shapes))._replace(pulls=self.pulls)

    @property
    def pulls(self) -> np.ndarray:
        """How many decisions have held each arm. The driver counts them."""
        return self._counts[_PULLS]

    @property
    def releases_made(self) -> int:
        """How many times an arm's sums have been published."""
        return int(self._counts[_UPDATES].sum())

    @property
    def events(self) -> int:
        """How many times the evidence has changed."""
        return int(self._notes.item(_EVENTS))

    @property
    def changes(self) -> tuple[int, ...]:
        """The numbers of closed decisions at which a clear change was noticed."""
        return tuple(self._changes.tolist())

    def absorb_many(self, table: np.ndarray, outcomes: np.ndarray) -> None:
        """Add rounds in order, and make the releases that fall due.

        A row of `table` starts with a number that is negative if the round must be left out. Then
        come its arms, with -1 for none. `outcomes` is shaped (rounds, 2, arms).
        """
        arrays, done = (self._parameters, self._shapes, self._tallies, self._pending), 0
        while done := sums.add_people(*arrays, table, outcomes, done):
            self.release()

    def skip(self, arms: np.ndarray) -> None:
        """Expect no observation from these pulls."""
        np.add.at(self._counts[_DONE], arms, 1)

    def follow(self, request: BatchRequest) -> None:
        """Shape the observations that come from now on."""
        self._fold()
        self._ledger = self._timed()
        matrices = self._plain * (1 - 4 / GRID if self._scale else 1)  # which allows for rounding
        self._shapes[:, sums.BATCH] = request.batches
        if self._clips:
            self._shapes[:, sums.CENTRE : sums.MATRIX] = request.means * self._varying
            sizes = {"noise": self._deviation, "radius": self._sensitivity / 2}
            matrices = sums.focused_matrices(self._plain, self._varying, request, **sizes)
        sums.set_matrices(
            self._shapes, slice(None), matrices, request.variances, self.schedule.gaussian
        )
        self._notes[_GAP] = request.gap
        # With equal variances, exact batches merge into their plain mean.
        self._folded[:, _VARIANCES] = request.variances if self._scale else _MIDDLING_VARIANCE

    def _fold(self) -> None:
        """Note what the present shapes have made of the open batches, so that they can change."""
        weights = self._tallies[:, sums.WEIGHT : sums.CLIPPABLE + 1]
        matrices = self._shapes[:, sums.MATRIX : sums.MATRIX + 4]
        gain = matrices * weights[:, :1]
        centres = self._shapes[:, None, sums.CENTRE : sums.CENTRE + 2]
        size = np.hypot(matrices[:, :1], matrices[:, 1:2])
        self._folded[:, _GAIN] += gain
        self._folded[:, _OFFSET] += (gain.reshape(-1, 2, 2) * centres).sum(axis=2)
        self._folded[:, _WEIGHTS] += weights * size ** np.array([1, 2, 1])
        weights[:] = 0

    def release(self) -> None:
        """Publish the batches that are full or nearly so."""
        waiting, full = self._tallies[:, sums.WAITING], self._shapes[:, sums.BATCH]
        self._publish(np.flatnonzero((waiting >= _NEARLY_FULL * full) & (waiting > 0)))

    def flush(self) -> None:
        """Publish everything that is waiting."""
        if len(arms := np.flatnonzero(self._tallies[:, sums.WAITING])):
            self._publish(arms)

    def _publish(self, arms: np.ndarray) -> None:
        notes, closed, history = self._notes, self._parameters[sums.CLOSED], self._history
        self._measure_shrinkage()
        batches = self._batches(arms, self.noisy_sums(arms))
        least = self._shapes[:, sums.BATCH].min()
        if self._half_life < math.inf:
            history.forget(0.5 ** ((closed - notes[_LAST_EVENT]) / self._half_life))
        if len(changed := history.changed(batches)):
            kept = np.minimum(_KEPT, _KEPT_BATCHES * least / (history.remembered + 1))
            kept[changed] = 0
            history.forget(kept)
            self._changes = np.append(self._changes, int(closed))
        history.merge(batches)
        self._counts[_DONE : _OBSERVED + 1, arms] += self._tallies[arms, sums.WAITING].astype(int)
        self._counts[_UPDATES, arms] += 1
        self._ledger = self._timed().entered(batches, (self.pulls - self._counts[_DONE])[arms])
        self._pending[arms] = self._tallies[arms] = self._folded[arms, : _WEIGHTS.stop] = 0
        # Until the next request, which may be long in coming, batches double and weigh plainly.
        self._shapes[arms, sums.BATCH] *= 2
        if self._clips:
            sums.set_matrices(
                self._shapes, arms, self._plain, self._folded[:, _VARIANCES], self.schedule.gaussian
            )
        self._parameters[sums.NEXT_RELEASE] = closed + self._notes[_GAP]
        notes[[_EVENTS, _LAST_EVENT]] = notes[_EVENTS] + 1, closed

    def noisy_sums(self, arms: np.ndarray) -> np.ndarray:
        """These arms' open batches with fresh noise. It is for their one release, and audits."""
        return self._pending[arms] + self._draw(2 * len(arms)).reshape(-1, 2)

    def _draw(self, count: int) -> np.ndarray:
        if not self._scale:
            return np.zeros(count, np.int64)
        draw = self.noise.gaussian if self.schedule.gaussian else self.noise.laplace
        return draw(self._scale, count)

    def _measure_shrinkage(self) -> None:
        """Release how much people were shrunk, if enough could be, and resize the ball to suit."""
        most = self._parameters[sums.EXPOSED] * sums.SHRINKAGE_SHARE * self._sensitivity / 2
        if most * _SHRINKAGE_ERROR > self._deviation:
            share = min(max((self._pending[-1, 0] + self._draw(1)[0]) / GRID / most, 0.0), 0.9)
            size = self._parameters[sums.SIZE] * (1 - _SHRINKAGE) / (1 - share)
            self._parameters[[sums.SIZE, sums.EXPOSED]] = np.clip(size, *_SIZES), 0
            self._notes[_MEASURED_SHRINKAGE], self._pending[-1] = share, 0

    def _batches(self, arms: np.ndarray, noisy: np.ndarray) -> ArmBatches:
        """The means that these arms' noisy sums stand for."""
        self._fold()
        folded, tallies, varying = self._folded[arms], self._tallies[arms], self._varying[arms]
        weight, squares, clippable = folded[:, _WEIGHTS].T
        shrinkage, exposed = self._notes[_MEASURED_SHRINKAGE], (clippable / weight)[:, None]
        undone, kept = inverse(folded[:, _GAIN].reshape(-1, 2, 2)), 1 - shrinkage * exposed
        centres = (undone * folded[:, None, _OFFSET]).sum(axis=2)
        means = centres + (undone * noisy[:, None]).sum(axis=2) / (GRID * kept)
        spread = undone * (self._deviation / kept)[:, :, None]
        noise = spread @ spread.swapaxes(1, 2)
        noise[:, REWARD, REWARD] += tallies[:, sums.LOCAL_VARIANCE] / tallies[:, sums.WAITING] ** 2
        # What was taken from people lay somewhere in the range, and was counted as the mean. An arm
        # that was far from its centre lost more than the average.
        bias = max(shrinkage, _SHRINKAGE) * np.maximum(centres, 1 - centres)
        bias = exposed * (bias + _SURPRISE_BIAS * np.abs(means - centres))
        counts, variances = weight**2 / squares, folded[:, _VARIANCES]
        return ArmBatches(arms, means * varying, noise, counts, variances, bias)

    def planner(self, policy: Policy, options: Mapping[str, object]) -> Planner:
        """What keeps the plan of this learner's policy current."""
        return Planner(policy, options, self)

    def check_warm_start(self) -> None:
        """Refuse under local privacy, where no raw row may reach the operator."""
        if self.schedule.mode == LOCAL:
            raise InvalidInput(NO_WARM_START)

    def warm_start(self, arms: np.ndarray, values: np.ndarray, scale: float) -> None:
        """Release past rows once, with noise of this scale. `values` is shaped (2, rows)."""
        past, span = no_releases(len(self._shapes)), np.where(self._span, self._span, np.inf)
        scaled = (values - self._low[:, arms]) / span[:, arms]
        release_past_rows(past, arms, scaled, scale, self.noise)
        seen = np.flatnonzero(past.counts)
        counts = past.counts[seen]
        means = (past.sums[:, seen] / counts).T * self._varying[seen]
        noise = (past.noise_variance[seen] / counts**2)[:, None, None] * IDENTITY
        variances = np.full_like(means, _MIDDLING_VARIANCE)
        self._history.merge(ArmBatches(seen, means, noise, counts, variances, 0 * means))
        self._counts[[_OBSERVED, _UPDATES]] += past.counts, past.updates
        self._notes[_EVENTS] += 1

    def evidence(self) -> ArmEvidence:
        """What the policy may know."""
        means, errors = self._history.for_choice()
        if (tied := self._tied).any():
            means[tied, COST] = means[tied, REWARD]
            errors[:, tied] = errors[:, tied, :1, :1] * (1 + 1e-4 * IDENTITY)
        paired = self.schedule.paired and self._varying.all(axis=1).any()
        noise = self._deviation / (math.sqrt(2) if paired else 1)
        counts = self._history.remembered, self.pulls, self.pulls - self._counts[_DONE]
        noises = noise * (_CLIPPED_NOISE if self._clips else 1), noise
        return ArmEvidence(means, errors[0], errors[1], *counts, *noises, self._half_life)

    def measured(self) -> Measured:
        """Each arm's estimates. Without noise, they include what is waiting."""
        history, counts = self._history, self._counts[_OBSERVED]
        if not self._scale and len(arms := np.flatnonzero(self._tallies[:, sums.WAITING])):
            history = ArmHistory(*(array.copy() for array in history))
            history.merge(self._batches(arms, self._pending[arms]))
            counts = counts + self._tallies[:, sums.WAITING].astype(int)
        table = np.transpose(history.for_estimates(), (0, 2, 1))
        table[:, COST, self._tied] = table[:, REWARD, self._tied]
        return Measured(counts, table[0], table[1] + table[2])

    def outcomes(self) -> ArmOutcomes:
        """The plain means of the campaign's own people."""
        found = self._entered().outcomes()
        found.means[COST, self._tied] = found.means[REWARD, self._tied]
        found.noise[COST, self._tied] = found.noise[REWARD, self._tied]
        return found._replace(closed=self._counts[_DONE] + self._tallies[:, sums.WAITING])

    def compared(self, *, in_order: bool) -> ArmComparison | None:
        """The arms' rewards at like times, since the last change."""
        since = self._changes.max(initial=0) * in_order
        return self._entered().compared(self._span[REWARD], since, in_order=in_order)

    def _timed(self) -> ArmLedger:
        return self._ledger.timed(self._parameters[sums.CLOSED], self._tallies[:, sums.WAITING])

    def _entered(self) -> ArmLedger:
        """The ledger up to now. Without noise, it includes what is waiting."""
        waiting = self._tallies[:, sums.WAITING]
        if self._scale or not len(arms := np.flatnonzero(waiting)):
            return self._timed()
        awaited = self.pulls - self._counts[_DONE] - waiting
        return self._timed().entered(self._batches(arms, self._pending[arms]), awaited[arms])

    def add_arms(self, kept: Sequence[int], count: int) -> None:
        """Make room for `count` arms, among which the present ones move to the places `kept`."""

        def moved(old: np.ndarray) -> np.ndarray:
            new = np.zeros((count, *old.shape[1:]), old.dtype)
            new[list(kept)] = old[: len(kept)]
            return new

        self._shapes, self._tallies, self._folded = map(
            moved, (self._shapes, self._tallies, self._folded)
        )
        self._pending = np.vstack([moved(self._pending), self._pending[-1]])
        self._counts = moved(self._counts.T).T.copy()
        self._history = ArmHistory(*map(moved, self._history))
        self._ledger = ArmLedger(*map(moved, self._ledger))

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        state = {name: getattr(self, field) for name, field in _STORED.items()}
        return state | self._history._asdict() | dict(zip(_LEDGER, self._ledger, strict=True))

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        vars(self).update({field: state[name] for name, field in _STORED.items()})
        self._history = ArmHistory(*(state[name] for name in ArmHistory._fields))
        self._ledger = ArmLedger(*(state[name] for name in _LEDGER))


def first_ledger(old: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays that the state of version 0.2 lacks."""
    counts, history = old["counts"], ArmHistory(*(old[name] for name in ArmHistory._fields))
    ledger = ledger_from(counts[_DONE : _OBSERVED + 1].min(0), history, old["dials"][sums.CLOSED])
    return dict(zip(_LEDGER, ledger, strict=True))


_LEDGER = [f"ledger.{name}" for name in ArmLedger._fields]
# Each array's name in a store, and its field here.
_STORED = {"dials": "_parameters"} | {
    name: f"_{name}"
    for name in ("notes", "shapes", "tallies", "pending", "folded", "counts", "changes")
}
