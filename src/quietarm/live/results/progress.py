"""How far a campaign has got: in public facts, and in exact counts for the operator."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from quietarm._values import Arm


@dataclass(frozen=True)
class BudgetedProgress:
    """Public facts. `estimated_spend` comes from releases, and is None until they measure it.

    `changes` has the numbers of closed decisions at which rewards or costs were seen to change.

    Attributes:
        planned_spend: What an even pace has spent by now: by the clock if there is an end, or by
            the share of the horizon if that is more.
        last_decision: When the latest decision was made, as ISO text.
        closes_by: With a deadline, when all the decisions so far will have closed.
        unfunded: How many people got the control for want of money.
        refused: Without a control, how many requests for a decision were refused for want of it.
        halted: Whether a guardrail has everyone get what the holdout gets.
        breached: The metrics for which it does.
        for_profit: Whether it has a `value_per_reward`, and so need not use up a budget.
    """

    decisions: int
    open: int
    budget: float | None
    estimated_spend: float | None
    horizon: int | None
    stopped: bool
    releases: int
    paused: tuple[Arm, ...] = ()
    finished: bool = False
    warnings: tuple[str, ...] = ()
    changes: tuple[int, ...] = ()
    _: KW_ONLY
    ends: str | None = None
    planned_spend: float | None = None
    capped: tuple[Arm, ...] = ()
    last_decision: str | None = field(default=None, compare=False)
    closes_by: str | None = field(default=None, compare=False)
    unfunded: int = 0
    refused: int = 0
    halted: bool = False
    breached: tuple[str, ...] = ()
    for_profit: bool = False


@dataclass(frozen=True)
class ContextualProgress:
    """Public facts. `next_release` is a number of closed decisions, over all sites in process."""

    decisions: int
    closed: int
    horizon: int | None
    releases: int
    next_release: int | None
    paused: tuple[Arm, ...]
    _: KW_ONLY
    open: int = 0
    budget: float | None = None
    estimated_spend: float | None = None
    stopped: bool = False
    finished: bool = False
    unlike: bool = False  # whether a federation's model was found to choose badly for this site
    changes: tuple[int, ...] = ()  # the closed decisions after which rewards were seen to change
    warnings: tuple[str, ...] = ()
    ends: str | None = None
    planned_spend: float | None = None
    capped: tuple[Arm, ...] = ()
    last_decision: str | None = field(default=None, compare=False)
    closes_by: str | None = field(default=None, compare=False)
    unfunded: int = 0
    refused: int = 0
    halted: bool = False
    breached: tuple[str, ...] = ()
    for_profit: bool = False


@dataclass(frozen=True)
class SiteProgress(ContextualProgress):
    """A bandit's progress, with the latest sync that is due and the latest that is learnt."""

    sync_due: int
    sync_learnt: int
    unreachable: int


@dataclass(frozen=True)
class PersonalData:
    """A person's counted `visits`, and the ids of their `open` and their `logged` decisions.

    Attributes:
        events: How many of their events are remembered, so that none is taken twice.
        lists: How many named lists they are on.
    """

    visits: int
    open: tuple[int, ...]
    logged: tuple[int, ...]
    events: int = field(default=0, kw_only=True)
    lists: int = field(default=0, kw_only=True)

    def printed(self) -> dict[str, Any]:
        """The fields as commands print them, with events and lists only where there are any."""
        return {k: x for k, x in vars(self).items() if x or k not in ("events", "lists")}


@dataclass(frozen=True)
class EventReceipt:
    """What became of some events. It is exact, so it is for the operator only.

    Attributes:
        taken: How many were credited to a decision.
        repeated: How many had been taken before, and were ignored.
        strangers: How many name nobody, or someone for whom no decision is known.
        outside: How many came before their person's first decision, or after the window.
        late: How many were reported after their decision's deadline.
        answered: How many belong to a decision that was answered by its id, or cancelled.
        clipped: How many decisions these events took to a total outside `reward_range`. Such a
            total counts as the nearest end.
        unbooked: What the events that were taken cost beyond what their decisions can. The budget
            does not know of it until it is given to `book_cost`.
        rows: For each of the five reasons that left any event out, those events' positions.
    """

    taken: int
    repeated: int
    strangers: int
    outside: int
    late: int
    answered: int
    clipped: int
    unbooked: float
    rows: dict[str, tuple[int, ...]] = field(repr=False)


@dataclass(frozen=True)
class BudgetedOperatorView:
    """Exact figures, which are not private. `spent` is the cost of the `settled` decisions.

    Attributes:
        reserved: The money that the other decisions hold.
        worst_case: The most that they can cost. It is above `reserved` where reserves are expected.
        unfunded: How many people got the control for want of money.
        choked: How many of those got it only because open decisions held the money.
        rationed: How many people were in lists that got fewer offers for that reason.
        returned: How many visits got the control because their people had used up their visits.
        at_own_cap: At how many visits a person's own cap on cost ruled out some offer.
        clipped: How many rewards of closed decisions were outside their range.
        unlearnt: How many closed visits taught nothing, as their people had come too often.
        over_own_cap: How many visits counted for less in the lift, by a person's cap on reward.
    """

    decisions: int
    settled: int
    spent: float
    reserved: float
    budget: float | None
    worst_case: float = 0.0
    unfunded: int = 0
    choked: int = 0
    rationed: int = 0
    returned: int = 0
    at_own_cap: int = 0
    clipped: int = 0
    unlearnt: int = 0
    over_own_cap: int = 0


@dataclass(frozen=True)
class ContextualOperatorView:
    """Exact figures, which are not private: `settled` shows answers before their deadline."""

    decisions: int
    settled: int
    open: int
    spent: float | None = None
    reserved: float | None = None
    budget: float | None = None
    worst_case: float | None = None
    unfunded: int = 0
    choked: int = 0
    rationed: int = 0
    returned: int = 0
    at_own_cap: int = 0
    clipped: int = 0
    unlearnt: int = 0
    over_own_cap: int = 0
