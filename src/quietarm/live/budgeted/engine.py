"""The live driver: the simulator's kernels, with secure noise and state that can be stored."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from quietarm._random import new_stream
from quietarm.constraints import Arm, Constraint, constraint_from
from quietarm.constraints.structure import KIND, ORACLE, Structure
from quietarm.design.budgeted import Design
from quietarm.errors import InvalidInput
from quietarm.learners.budgeted import arm_sums
from quietarm.learners.budgeted.arm_sums import ArmSums
from quietarm.learners.budgeted.calibration import Exposure, Split
from quietarm.learners.budgeted.warm_start import past_rows_mechanism
from quietarm.live.budgeted.views import spend_bound
from quietarm.live.store.records import Entry
from quietarm.money import meter, units
from quietarm.money.budget import SPENDABLE, TERM, Budget
from quietarm.money.rounds import close_round, open_round
from quietarm.policies.budgeted.interface import choose
from quietarm.privacy.guarantee import Guarantee
from quietarm.privacy.noise import Noise, SecureNoise
from quietarm.privacy.settings import Privacy
from quietarm.releases.arms import COST, ArmReleases, no_releases

# A ticket is int64s: the term, then the arms in the order in which they joined the campaign.
_UNCOVERED = -1  # in place of the term, for a free visit that must reach no release


def _oracle_limits(design: Design, structure: Structure) -> list[tuple[np.ndarray, float]]:
    """Weights whose largest total the design relies on, where a user's oracle could belie it."""
    if ORACLE not in structure.parts[:, KIND]:
        return []
    span, largest_total = design.high - design.low, design.constraint.largest_total
    counted = design.largest_costs.astype(float), (span > 0).sum(axis=0).astype(float)
    limits = [(weights, largest_total(weights)) for weights in counted]
    return [*limits, (span[COST], largest_total(span[COST]) * (1 + 1e-13))]


class BudgetedEngine:
    """One campaign's sums, releases and money. The tracker locks and stores it."""

    def __init__(self, design: Design, defaults: tuple[float, float], *, timed: bool) -> None:
        self._defaults, self._timed = np.array(defaults)[:, None], timed
        self.noise: Noise = SecureNoise()
        self.stream = new_stream()
        self.purse = Budget(design)
        count = len(design.constraint.arms)
        self.sums = arm_sums.no_sums(design.calibration.schedule, count)
        self.releases = no_releases(count)
        self.active = np.ones(count, np.bool_)
        self.closed_pulls = np.zeros(count, np.int64)  # in the present term
        self._adopt(design, list(design.constraint.arms), warm=False)

    def _adopt(self, design: Design, joined: list[Arm], *, warm: bool) -> None:
        """Derive all that follows from a design, and write the record from which it is rebuilt."""
        self.design, self.joined, self.warm = design, joined, warm
        constraint = design.constraint
        self.places = {arm: place for place, arm in enumerate(constraint.arms)}
        self.cost_ranges = dict(
            zip(constraint.arms, np.c_[design.low[COST], design.high[COST]].tolist(), strict=True)
        )
        self._places = np.array([self.places[arm] for arm in joined])
        self._numbers = self._places.argsort()
        self._structure = constraint.structure()
        self._limits = _oracle_limits(design, self._structure)
        self._chosen, self._due = np.zeros((2, constraint.max_size), np.int64)
        self._ticket = np.zeros(constraint.max_size + 1, np.int64)
        record = {
            "constraint": constraint.describe(),
            "ends": [design.low.tolist(), design.high.tolist()],
            "exposure": design.exposure and asdict(design.exposure),
            "split": design.split and asdict(design.split),
            "joined": joined,
            "warm": warm,
        }
        self._record = np.frombuffer(json.dumps(record).encode(), np.uint8)
        self._campaign = design.campaign()
        self.guarantee = self._guarantee()
        self.restart_policy()

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A copied structure would hold a handle to an oracle that is not its own.
        vars(self).update(state, _structure=state["design"].constraint.structure())

    def _guarantee(self) -> Guarantee:
        record, privacy = self.design.guarantee(), self.design.privacy
        if privacy is None:
            return record
        if not isinstance(privacy, Privacy):
            arrival = "whether and when a person answers, which the operator sees"
            return replace(record, not_covered=(*record.not_covered, arrival))
        if self.warm:
            note = "A past row counts as one of its person's visits. The number of rows is public."
            parts = (*record.mechanisms, past_rows_mechanism(privacy))
            record = replace(record, mechanisms=parts, notes=(*record.notes, note))
        if self._timed:
            note = "Whether and when feedback arrives is covered, as batches close on the clock."
            return replace(record, notes=(*record.notes, note))
        arrival = "the arrival of feedback, so answer every decision or set a deadline"
        return replace(record, not_covered=(*record.not_covered, arrival))

    def restart_policy(self) -> None:
        """Show the policy the present campaign, and drop what it has cached."""
        budget = units.coins(self.purse.public[SPENDABLE], self.design.per_coin)
        self.campaign = self._campaign._replace(active=self.active, budget=budget)
        self._policy = self.design.policy.start(self.campaign)

    @property
    def releases_made(self) -> int:
        """How many times an arm's sums have been published."""
        return int(self.releases.updates.sum())

    def _per_arm(self) -> dict[str, np.ndarray]:
        own = {"active": self.active, "closed_pulls": self.closed_pulls}
        return {**self.sums._asdict(), **self.releases._asdict(), **own}

    def _take_per_arm(self, arrays: dict[str, np.ndarray]) -> None:
        self.sums = ArmSums(*(arrays[name] for name in ArmSums._fields))
        self.releases = ArmReleases(*(arrays[name] for name in ArmReleases._fields))
        self.active, self.closed_pulls = arrays["active"], arrays["closed_pulls"]

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return {"design": self._record, **vars(self.purse), **self._per_arm()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on a stored state. Its split of ε holds, whatever this version would choose."""
        self.stream = new_stream()
        vars(self.purse).update({name: state[name] for name in vars(self.purse)})
        self._take_per_arm(state)
        if np.array_equal(state["design"], self._record):
            self.restart_policy()
            return
        record: dict[str, Any] = json.loads(state["design"].tobytes())
        design = replace(
            self.design,
            exposure=record["exposure"] and Exposure(**record["exposure"]),
            split=record["split"] and Split(**record["split"]),
        )
        constraint = design.constraint
        if record["constraint"] != constraint.describe():
            constraint = constraint_from(record["constraint"])
        design = design.extended(constraint, *np.array(record["ends"]))
        self._adopt(design, record["joined"], warm=record["warm"])

    def mark_warm(self) -> None:
        """Record that past rows have been released."""
        self._adopt(self.design, self.joined, warm=True)

    def extend(self, constraint: Constraint, new: list[Arm], ends: np.ndarray) -> None:
        """Move to a constraint with more arms, whose ranges `ends` are shaped (2, 2, new)."""
        places = {arm: place for place, arm in enumerate(constraint.arms)}
        kept = [places[arm] for arm in self.design.constraint.arms]
        all_ends = np.empty((2, 2, len(places)))
        all_ends[..., kept] = self.design.low, self.design.high
        all_ends[..., [places[arm] for arm in new]] = ends
        design = self.design.extended(constraint, *all_ends)
        book = self.purse.meter
        budget = units.coins(book[meter.BUDGET], design.per_coin)
        design.check_enough(budget, "With these arms, the budget", int(book[meter.THRESHOLDS]))
        arrays = {}
        for name, old in self._per_arm().items():
            axis = min(old.ndim - 1, 1)
            shape = (*old.shape[:axis], len(places), *old.shape[axis + 1 :])
            arrays[name] = np.full(shape, name == "active", old.dtype)
            arrays[name].swapaxes(0, axis)[kept] = old.swapaxes(0, axis)
        self._take_per_arm(arrays)
        meter.widen(book, design.worst_round, design.stop_scale)
        self._adopt(design, self.joined + new, warm=self.warm)

    def decide(self, round_number: int, *, covered: bool) -> bytes:
        """Admit a round, choose its arms and reserve their cost. Gives its ticket."""
        purse, chosen, ticket = self.purse, self._chosen, self._ticket
        purse.admit(self.noise, self._spend_bound)
        count = choose(
            self._policy,
            self._structure,
            self.campaign,
            self.releases,
            round_number,
            self.stream,
            chosen,
        )
        for weights, most in self._limits:
            if weights[chosen[:count]].sum() > most:
                raise InvalidInput(
                    "is_independent is not a matroid: it allows a set that is larger or dearer "
                    "than any that greedy finds, on which the cap and the noise rely. Fix it, or "
                    "join several matroids with AnyOf."
                )
        open_round(purse.meter, self.releases.pulls, self.design.largest_costs, chosen, count)
        ticket[0] = purse.public[TERM] if covered else _UNCOVERED
        ticket[1 : count + 1] = self._numbers[chosen[:count]]
        return ticket[: count + 1].tobytes()

    def _spend_bound(self) -> float:
        if self.design.exposure is None:
            return float(self.purse.meter[meter.SPENT])
        return spend_bound(self.campaign, self.releases, self.closed_pulls) * self.design.per_coin

    def arms_of(self, ticket: bytes) -> tuple[Arm, ...]:
        """The names of a decision's arms."""
        joined = self.joined
        return tuple([joined[number] for number in memoryview(ticket).cast("q")[1:]])

    def default(self, ticket: bytes) -> bytes:
        """The declared reward and cost, each moved into its arm's range."""
        arms = self._places[np.frombuffer(ticket, np.int64, offset=8)]
        low, high = self.design.low[:, arms], self.design.high[:, arms]
        return np.clip(self._defaults, low, high).tobytes()

    def _unpacked(self, ticket: bytes, outcome: bytes) -> tuple[int, np.ndarray, np.ndarray]:
        numbers = np.frombuffer(ticket, np.int64)
        arms = self._places[numbers[1:]]
        return numbers[0], arms, np.ndarray((2, len(arms)), np.float64, bytearray(outcome))

    def books_after(self, held: Sequence[Entry]) -> np.ndarray:
        """A meter over all terms, as it will stand once these answers are absorbed."""
        books, design = self.purse.meter + self.purse.retired, self.design
        for entry in held:
            _, arms, outcomes = self._unpacked(entry.ticket, entry.outcome)
            close_round(books, design.largest_costs, design.per_coin, arms, len(arms), outcomes)
        return books

    def absorb(self, ticket: bytes, outcome: bytes) -> None:
        """Settle a decision's money, add it to the sums, and make the releases that fall due."""
        term, arms, outcomes = self._unpacked(ticket, outcome)
        if term == _UNCOVERED:
            return
        design, purse, count = self.design, self.purse, len(arms)
        present = term == purse.public[TERM]
        book = purse.meter if present else purse.retired
        close_round(book, design.largest_costs, design.per_coin, arms, count, outcomes)
        if present:
            self.closed_pulls[arms] += 1
        parts = design.calibration.schedule, self.sums, self.releases
        span = self.campaign.span
        if due := arm_sums.add_round(*parts, design.low, span, arms, count, outcomes, self._due):
            try:
                self._release(self._due[:due])
            except KeyboardInterrupt:  # a hybrid counter must not skip an item's release
                self._release(self._due[:due])
                raise

    def _release(self, arms: np.ndarray) -> None:
        schedule, sums, releases = self.design.calibration.schedule, self.sums, self.releases
        draw = self.noise.gaussian if schedule.gaussian else self.noise.laplace
        for arm in arms:
            if sums.waiting[arm]:
                scale = arm_sums.release_scale(schedule, releases.counts[arm] + sums.waiting[arm])
                arm_sums.release(schedule, sums, releases, self.campaign.span, arm, draw(scale, 2))

    def absorb_many(self, tickets: Sequence[bytes], outcomes: Sequence[bytes]) -> None:
        """The same for several decisions, in order."""
        for ticket, outcome in zip(tickets, outcomes, strict=True):
            self.absorb(ticket, outcome)
