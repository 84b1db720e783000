"""The releases and the stop of any budgeted design, through the kernels that both drivers use."""

import numpy as np

from quietarm._jit import kernel
from quietarm.algorithms.budgeted import arm_sums
from quietarm.algorithms.budgeted.arm_sums import ArmSums, Schedule
from quietarm.audit.privacy.checks import (
    GAUSSIAN_GROUP,
    AuditNoise,
    Check,
    ClaimedPrivacy,
    group_size,
)
from quietarm.audit.privacy.clipped import clipped_check
from quietarm.design.budgeted import Design
from quietarm.money import meter
from quietarm.money.meter import BUDGET, SCALE, WORST_ROUND, admit, draws_needed, reserve, settle
from quietarm.money.units import cost_units
from quietarm.privacy.seeded import discrete_gaussian, discrete_laplace
from quietarm.privacy.settings import Privacy
from quietarm.releases.arms import COST, ArmReleases, no_releases
from quietarm.simulate.budgeted.optimum import heaviest_set

# The values that one input of a quick check may process.
_WORK = 16_000_000


@kernel
def _releases(
    schedule: Schedule,
    sums: ArmSums,
    releases: ArmReleases,
    low: np.ndarray,
    span: np.ndarray,
    earlier: int,
    rounds: np.ndarray,
    stream: np.ndarray,
    share: float,
    seen: np.ndarray,
) -> None:
    """Play every arm through `rounds` once a run, and keep the last rounds' released sums.

    A run starts with `earlier` observations waiting, all at the low end, where they add nothing.
    """
    arms, draws = np.arange(low.shape[1]), np.zeros(2, np.int64)
    due = arms.copy()
    for run in range(len(seen)):
        sums.waiting.fill(earlier)
        releases.counts.fill(0)
        sums.pending.fill(0)
        sums.counters.fill(0)
        for step in range(len(rounds)):
            outcomes = rounds[step]
            for place in range(
                arm_sums.add_round(
                    schedule, sums, releases, low, span, arms, len(arms), outcomes, due
                )
            ):
                arm = due[place]
                count = releases.counts[arm] + sums.waiting[arm]
                scale = share * arm_sums.release_scale(schedule, count)
                for row in range(2):
                    if schedule.gaussian:
                        draws[row] = discrete_gaussian(stream, scale)
                    else:
                        draws[row] = discrete_laplace(stream, scale)
                arm_sums.release(schedule, sums, releases, span, arm, draws)
            kept = step + seen.shape[1] - len(rounds)
            if kept >= 0:
                for arm in arms:
                    for row in range(2):
                        seen[run, kept, row, arm] = releases.sums[row, arm]
        releases.sums.fill(0)


def _exposed(design: Design, weights: np.ndarray) -> np.ndarray:
    """The arms of the protected unit that carries most weight."""
    assert isinstance(design.privacy, Privacy)
    if design.privacy.unit == "person":
        return np.array(heaviest_set(design.constraint, weights.astype(float)))
    return np.array([weights.argmax()])


def releases_check(name: str, design: Design) -> Check:
    """One input has the protected values far below their ranges, and the other far above."""
    privacy, schedule, guarantee = design.privacy, design.calibration.schedule, design.guarantee()
    assert isinstance(privacy, Privacy)
    arms = _exposed(design, (design.high > design.low).sum(axis=0))
    if design.policy.releases == "clipped":
        return clipped_check(name, design, arms)
    low, span = (np.ascontiguousarray(x[:, arms]) for x in (design.low, design.high - design.low))
    varied = span > 0
    if privacy.unit == "value" and varied.all():
        varied[COST] = False
    parts = [part for part in guarantee.mechanisms if part.noise != "geometric"]
    epsilon = sum(part.epsilon for part in parts)
    earlier, first, people, kept = 0, 0, 1, 1
    if schedule.mode == arm_sums.HYBRID:
        # The fifth item is in two nodes of a tree, and then in the step from 4 to 8.
        first, length, kept = 4, max(8, 4 + privacy.visits), 5
    else:
        room = schedule.first_batch // privacy.visits
        people = max(min(group_size(epsilon, GAUSSIAN_GROUP if schedule.gaussian else 1), room), 1)
        length = people * privacy.visits
        earlier = max(schedule.first_batch - length, 0)

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        rounds = np.tile(low, (length, 1, 1))
        rounds[first : first + people * privacy.visits] += varied * span * (3 if side else -2)
        state = arm_sums.no_sums(schedule, len(arms)), no_releases(len(arms))
        seen = np.zeros((runs, kept, *low.shape))
        _releases(schedule, *state, low, span, earlier, rounds, noise.stream, noise.share, seen)
        steps = seen[:, 1:] - seen[:, :1] if kept > 1 else seen
        columns = steps[:, :, varied].reshape(runs, -1)
        # Very many values are alike and nearly Gaussian together, so their sums lose little.
        return np.add.reduceat(columns, range(0, columns.shape[1], columns.shape[1] // 16 + 1), 1)

    return Check(
        name,
        "the released sums",
        experiment,
        ClaimedPrivacy(epsilon, sum(part.delta for part in parts)),
        runs=int(
            np.clip(
                _WORK / (length * low.size * kept), 200, 20_000 if schedule.gaussian else 50_000
            )
        ),
        people=people,
        gaussian=schedule.gaussian,
    )


@kernel
def _stops(start: np.ndarray, stream: np.ndarray, share: float, rounds: np.ndarray) -> None:
    """For each run, how many of the dearest rounds the meter still admits."""
    draws, worst = np.zeros(2, np.int64), start[WORST_ROUND]
    for run in range(len(rounds)):
        book = start.copy()
        while True:
            for place in range(draws_needed(book)):
                draws[place] = discrete_laplace(stream, share * book[SCALE])
            if not admit(book, draws):
                break
            reserve(book, worst)
            settle(book, worst, worst)
            rounds[run] += 1


def stop_check(name: str, design: Design) -> Check:
    """Near the end of the money, after people who cost least in one input and most in the other.

    The claim is the stop's own share of ε. An exact stop is held to the whole of it, and must leak.
    """
    privacy, guarantee = design.privacy, design.guarantee()
    assert isinstance(privacy, Privacy)
    arms = _exposed(design, design.high[COST] - design.low[COST])
    least, most = (
        sum(cost_units(cost, design.terms.per_coin) for cost in ends[COST, arms])
        for ends in (design.low, design.high)
    )
    own = [part for part in guarantee.mechanisms if part.noise == "geometric"]
    epsilon, delta = (own[0].epsilon, own[0].delta) if own else (privacy.epsilon, privacy.delta)
    people = group_size(epsilon) if own else 1

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        book = design.terms.new_meter()
        budget, moved = int(book[BUDGET]), (most - least) * privacy.visits * people
        # One entry stands for all the earlier rounds, which used up the opening grant.
        left = meter.margin(book) + 4 * book[SCALE] + book[WORST_ROUND] + moved - 1
        reserve(book, budget)
        settle(book, budget, max(budget - left, 0) + side * moved)
        rounds = np.zeros(runs, np.int64)
        _stops(book, noise.stream, noise.share, rounds)
        return rounds[:, np.newaxis]

    length = 4 + 6 * design.terms.stop_scale / design.terms.worst_round
    return Check(
        name,
        "the round in which the campaign stops",
        experiment,
        ClaimedPrivacy(epsilon, delta),
        runs=int(np.clip(_WORK / length, 200, 50_000)),
        people=people,
        expected="private" if own else "leak",
    )
