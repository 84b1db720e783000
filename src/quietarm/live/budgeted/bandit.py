"""`BudgetedBandit`: choose a set of arms for one person after another, until the money is spent."""

import json
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from quietarm._checks import number, positive, shown, whole
from quietarm.constraints import Arm, Constraint
from quietarm.design.budgeted import design_campaign
from quietarm.errors import (
    HorizonReached,
    QuietarmError,
    QuietarmWarning,
    UnsafeUse,
    VisitsUsed,
)
from quietarm.live.budgeted import arguments, saved
from quietarm.live.budgeted.arguments import Range
from quietarm.live.budgeted.changes import Changeable
from quietarm.live.budgeted.engine import BudgetedEngine
from quietarm.live.budgeted.views import (
    ArmEstimate,
    Decision,
    OperatorView,
    Progress,
    interval_of,
)
from quietarm.live.tracker import DecisionTracker, Name, Store
from quietarm.money import meter, units
from quietarm.policies.budgeted.registry import policy_named
from quietarm.privacy.guarantee import Guarantee
from quietarm.privacy.settings import LocalPrivacy, Privacy
from quietarm.releases.arms import COST, REWARD

if TYPE_CHECKING:
    import polars as pl


class BudgetedBandit(Changeable):
    """Learns which set of arms earns most for its money, and never spends past the budget.

    Ranges are declared, as one pair or as {arm: pair}. A `horizon` is the number of rounds there
    will be, over which the money is then spread. With a `deadline` in seconds, a decision that is
    not answered settles to `default_reward` and `default_cost`, as a cancelled one does. `store`
    is a SQLite path or a database URL. `log=True` keeps raw feedback for the operator.

    >>> import quietarm as qa
    >>> bandit = qa.BudgetedBandit(
    ...     qa.Uniform(["mail", "text", "call"], size=2), budget=50_000, privacy=qa.Privacy(1.0),
    ...     reward_range=(0, 12), cost_range=(0, 3))
    >>> decision = bandit.decide()
    >>> bandit.feedback(decision.id, rewards=dict.fromkeys(decision.arms, 4.0),
    ...                 costs=dict.fromkeys(decision.arms, 0.1))
    >>> bandit.operator_view().spent
    0.2
    """

    def __init__(
        self,
        constraint: Constraint,
        *,
        budget: float,
        privacy: Privacy | LocalPrivacy | None,
        reward_range: Range,
        cost_range: Range,
        horizon: int | None = None,
        stop: str = "private",
        policy: str = "auto",
        store: Store | None = None,
        deadline: float | None = None,
        default_reward: float = 0.0,
        default_cost: float = 0.0,
        max_open: int | None = None,
        log: bool = False,
        allow_leaks: bool = False,
        clock: Callable[[], float] = time.time,
    ) -> None:
        arms = arguments.checked_constraint(constraint).arms
        low, high = arguments.ranges_of(arms, reward_range, cost_range)
        defaults = number(default_reward, "default_reward"), number(default_cost, "default_cost")
        design = design_campaign(
            constraint,
            low,
            high,
            budget=positive(budget, "budget"),
            horizon=None if horizon is None else whole(horizon, "horizon"),
            privacy=privacy,
            stop=stop,
            policy=policy_named(saved.policy_in_use(store, policy)),
        )
        self._engine = BudgetedEngine(design, defaults, timed=deadline is not None)
        if (leaks := self._engine.guarantee.leaks) and allow_leaks is not True:
            raise UnsafeUse(
                f"policy {shown(policy)} breaks the guarantee: {leaks[0]} "
                'Use policy="auto", or pass allow_leaks=True.'
            )
        self._stored = store is not None
        self.tracker = DecisionTracker(
            self._engine,
            kind="budgeted",
            settings=saved.settings_of(design, policy, defaults),
            visits=None if privacy is None else self._engine.guarantee.visits,
            store=store,
            deadline=deadline,
            max_open=max_open,
            log=log,
            public_tickets=True,
            clock=clock,
        )
        if warning := design.warning():
            warnings.warn(warning, QuietarmWarning, stacklevel=2)

    @classmethod
    def reopen(cls, store: Store, **overrides: Any) -> Self:
        """Resume a store without repeating its arguments. An oracle must be passed again."""
        return cls(**saved.arguments_from(store, overrides), store=store)

    @property
    def guarantee(self) -> Guarantee:
        """What is promised, and what is not. `str()` explains it."""
        with self.tracker:
            return self._engine.guarantee

    @property
    def constraint(self) -> Constraint:
        """The present constraint, with any arms that have been added."""
        with self.tracker:
            return self._engine.design.constraint

    def decide(self, *, key: Name | None = None, person: Name | None = None) -> Decision:
        """Choose arms for one person, and reserve the most that they can cost.

        Repeating a `key` gives the first decision again. A `person` is counted against `visits`.
        Raises BudgetExhausted or HorizonReached, which are final, or BudgetReserved, which is not.
        """
        if key is not None or person is not None:
            return self.decide_many(1, key=key, people=[person])[0]
        with self.tracker:
            self.tracker.check_room(1)
            ticket = self._ticket(self.tracker.issued + 1, covered=True)
            return Decision(self.tracker.open(ticket), self._engine.arms_of(ticket))

    def decide_many(
        self, count: int, *, key: Name | None = None, people: Iterable[Name | None] | None = None
    ) -> list[Decision]:
        """Up to `count` decisions at once: fewer if the money or the horizon runs out midway."""
        count, tracker = whole(count, "count"), self.tracker
        names = arguments.people_of(people, count)
        request = json.dumps([count, [str(name) for name in names]]).encode()
        with tracker:
            if key is not None and (known := tracker.replay(key, request)):
                return [Decision(id, tuple(arms)) for id, arms in json.loads(known[1])]
            tracker.check_room(count)
            covered = tracker.covered(names) if names else [True] * count
            if self._engine.design.worst_round and not all(covered):
                raise VisitsUsed(
                    "A person has had all the visits that the guarantee covers, and another would "
                    "spend money on them. Leave them out, or start with more Privacy(visits=...)."
                )
            tickets: list[bytes] = []
            try:
                for round_number, is_covered in enumerate(covered, tracker.issued + 1):
                    tickets.append(self._ticket(round_number, covered=is_covered))
            except QuietarmError:  # the rounds before it have reserved their money
                if not tickets:
                    raise
            arms = map(self._engine.arms_of, tickets)
            decisions = list(map(Decision, tracker.open_many(tickets), arms))
            if names:
                tracker.count_visits(names[: len(decisions)])
            if key is not None:
                tracker.remember(key, request, decisions[0].id, json.dumps(decisions).encode())
            return decisions

    def _ticket(self, round_number: int, *, covered: bool) -> bytes:
        if (horizon := self._engine.design.horizon) and round_number > horizon:
            raise HorizonReached(f"All {horizon:,} rounds of the horizon have been used.")
        return self._engine.decide(round_number, covered=covered)

    def feedback(
        self, id: int, *, rewards: Mapping[Any, float], costs: Mapping[Any, float]
    ) -> None:
        """Report what each arm of a decision earned and cost, in any order of decisions.

        A reward outside its range is clipped, and such a cost is refused. The same feedback again
        does nothing; different feedback is refused.
        """
        with self.tracker:
            self.tracker.settle(id, self._outcome(self.tracker.ticket(id), rewards, costs))

    def feedback_many(
        self,
        ids: Iterable[int],
        *,
        rewards: Iterable[Mapping[Any, float]],
        costs: Iterable[Mapping[Any, float]],
    ) -> None:
        """Feedback for several decisions, taken all together or not at all."""
        ids, rewards, costs = arguments.columns(ids=ids, rewards=rewards, costs=costs)
        with self.tracker:
            outcomes = list(map(self._outcome, self.tracker.tickets(ids), rewards, costs))
            self.tracker.settle_many(ids, outcomes)

    def _outcome(self, ticket: bytes, rewards: Any, costs: Any) -> bytes:
        engine = self._engine
        return arguments.packed_feedback(engine.arms_of(ticket), rewards, costs, engine.cost_ranges)

    def estimates(self) -> dict[Arm, ArmEstimate]:
        """What has been learnt about each arm. It comes from releases, so it is safe to share."""
        with self.tracker:
            campaign, releases = self._engine.campaign, self._engine.releases
            return {
                arm: ArmEstimate(
                    reward=interval_of(campaign, releases, REWARD, place),
                    cost=interval_of(campaign, releases, COST, place),
                    observations=int(releases.counts[place]),
                    pulls=int(releases.pulls[place]),
                    paused=not campaign.active[place],
                )
                for arm, place in self._engine.places.items()
            }

    def progress(self) -> Progress:
        """How far the campaign has come, from public facts and releases."""
        with self.tracker:
            engine = self._engine
            budget = units.coins(engine.purse.total(meter.BUDGET), engine.design.per_coin)
            spend = sum(arm.pulls * arm.cost.guess() for arm in self.estimates().values())
            return Progress(
                decisions=self.tracker.issued,
                open=self.tracker.open_count,
                budget=budget,
                estimated_spend=min(spend, budget),
                horizon=engine.design.horizon,
                stopped=bool(engine.purse.meter[meter.STOPPED]),
                releases=engine.releases_made,
            )

    def operator_view(self) -> OperatorView:
        """The exact books, for the operator alone: no guarantee covers them."""
        with self.tracker:
            engine, held = self._engine, self.tracker.held()
            books = engine.books_after(held)
            spent, reserved, budget = (
                units.coins(books[field], engine.design.per_coin)
                for field in (meter.SPENT, meter.RESERVED, meter.BUDGET)
            )
            settled = self.tracker.closed + len(held)
            return OperatorView(self.tracker.issued, settled, spent, reserved, budget)

    def operator_log(self) -> "pl.DataFrame":
        """With `log=True`, a row for each arm of each closed decision. It is raw, not private."""
        import polars as pl

        with self.tracker:
            rows = [
                (entry.id, str(arm), reward, cost, entry.answered)
                for entry in self.tracker.log()
                for arm, reward, cost in zip(
                    self._engine.arms_of(entry.ticket),
                    *np.frombuffer(entry.outcome).reshape(2, -1).tolist(),
                    strict=True,
                )
            ]
        schema = {"id": int, "arm": str, "reward": float, "cost": float, "answered": bool}
        return pl.DataFrame(rows, schema, orient="row")
