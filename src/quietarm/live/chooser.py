"""The part of a campaign that differs between the two bandits: how it chooses and learns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from quietarm._jit import generic, lean
from quietarm._values import Arm
from quietarm.algorithms.base import Learner
from quietarm.constraints import Constraint
from quietarm.constraints.structure import ARM
from quietarm.design.shares import Shares
from quietarm.live.order import AnswerOrder
from quietarm.live.results import Interval
from quietarm.live.tickets import DecisionRequest, Tickets
from quietarm.money.budget import Budget
from quietarm.money.pacer import Pacer
from quietarm.money.spend import Spend
from quietarm.money.terms import BudgetTerms
from quietarm.policies.interface import Policy
from quietarm.privacy.composition import Clause
from quietarm.releases.outcomes import ArmComparison
from quietarm.settings.costs import Costs

if TYPE_CHECKING:
    from quietarm.live.contextual.offers import Offers


@generic
def choose_ahead(
    arrays: Any,
    features: Any,
    predicted: Any,
    mask: np.ndarray,
    chances: np.ndarray,
    table: np.ndarray,
    first_id: int,
) -> int:
    """Write choices that change nothing into every row, and into any `chances`.

    In place of its role, a row gets the probability of the control. Gives the first row whose
    features are not finite, or -1.
    """
    raise NotImplementedError


@generic
def choose_now(arrays: Any, allowed: np.ndarray, ticket: np.ndarray, id: int, given: bool) -> bool:
    """Complete one choice, which is `given` unless the person is held out.

    False asks for `Chooser.prepare`, after which the call is repeated.
    """
    raise NotImplementedError


@lean
def best_predicted(predicted: Any, row: int, allowed: np.ndarray) -> int:
    """The first of the allowed actions that the user's own model likes best."""
    best = 0
    if predicted is not None:
        for action in range(len(allowed)):
            better = not allowed[best] or predicted[row, action] > predicted[row, best]
            best = action if allowed[action] and better else best
    return best


class ArmFindings(NamedTuple):
    """What releases say of each arm, in the user's units but for the `comparison`."""

    people: list[int | None]
    rewards: list[Interval]
    notes: list[str]  # whom they cover, and why any is missing
    comparison: ArmComparison | None = None
    released: list[int] | None = None
    costs: list[Interval] | None = None

    def explained(self) -> "ArmFindings":
        """With a note, if an arm is compared although little is known of it."""
        known = np.array([reward.value is not None for reward in self.rewards])
        if (
            self.comparison is None
            or not known.any()
            or np.isnan(self.comparison.means[~known]).all()
        ):
            return self
        note = "An arm whose reward is not known may still be the best, as nothing rules that out."
        return self._replace(notes=[*self.notes, note])


class Chooser(ABC):
    """A policy with its learner, as an `Engine` drives them.

    Attributes:
        private_arms: Whether the choice depends on the person, so that nothing may count it openly.
        ends_at_horizon: Whether decisions beyond the horizon are refused.
        slows_spending: Whether the policy can keep to a pace by choosing cheaper arms.
        arms: The arms' names. There are none where each request brings its own actions.
        reward_ends: The low and the high end of each arm's rewards, shaped (2, arms).
        whole_rewards: The least and the most that one decision can earn.
        lock: Held around every use of the learner, which several sites may share.
        offers: What prices a list as a whole, where arms are private and cost money.
        may_fail: Whether `prepare` asks a user's oracle, and so may end a batch early.
    """

    private_arms: bool
    ends_at_horizon: bool
    slows_spending: bool
    policy: Policy
    options: dict[str, Any]
    learner: Learner
    tickets: Tickets
    arms: list[Arm]
    constraint: Constraint | None
    costs: Costs | None
    terms: BudgetTerms | None
    reward_ends: np.ndarray
    whole_rewards: tuple[float, float]
    shares: Shares
    seed: int
    lock: AbstractContextManager[Any] = nullcontext()
    slow_noise = False
    offers: "Offers | None" = None
    may_fail = False

    @abstractmethod
    def spend(self, pacer: Pacer) -> Spend:
        """What its budget may know of the spend."""

    @abstractmethod
    def clipped_to(self) -> np.ndarray:
        """The ends to which rewards are clipped, with a column for each arm or one for all."""

    def cost_table(self) -> np.ndarray:
        """How kernels work out each arm's cost from an outcome."""
        return self.costs.table() if self.costs else np.zeros((3, 0))

    @abstractmethod
    def arrays(self) -> Any:
        """The first argument of `choose_ahead` and `choose_now`. It is asked for at every step."""

    def prepare(self, id: int, allowed: np.ndarray) -> None:  # noqa: B027
        """Do what `choose_now` could not."""

    @abstractmethod
    def with_notes(
        self,
        tickets: list[bytes],
        first_id: int,
        request: DecisionRequest,
        mask: np.ndarray,
        now: float,
    ) -> list[bytes]:
        """New tickets, with what the operator's log needs added to them."""

    def fitting(self, flags: np.ndarray) -> np.ndarray:
        """Those of these arms that fit in some set."""
        if self.constraint is None:
            return flags
        fits = np.zeros(len(flags), bool)
        fits[self.constraint.structure().members[ARM]] = True
        return flags & fits

    def offer(self, available: np.ndarray, budget: Budget | None) -> np.ndarray:
        """Take the arms that are neither paused nor capped, and flag those that it will give."""
        return available

    @abstractmethod
    def pace(self, budget: Budget, available: np.ndarray, decisions: int) -> None:
        """Plan afresh, as the money, the dates, the arms or the releases have changed."""

    @abstractmethod
    def learn(self, table: np.ndarray, outcomes: np.ndarray) -> bool:
        """Add closed decisions to the sums, release what is due, and say whether to `pace`."""

    def draw_noise_ahead(self, closing: int, still_open: int) -> None:  # noqa: B027
        """Where there is `slow_noise`, draw it. Callers hold no lock, so nobody else waits."""

    @abstractmethod
    def clauses(self, shared: list[Clause]) -> list[Clause]:
        """The clauses that every campaign has, with its own."""

    @property
    @abstractmethod
    def changes(self) -> tuple[int, ...]:
        """About how many decisions had closed when each clear change was noticed."""

    def warnings(self) -> list[str]:
        """What the operator should know, from public facts and releases."""
        return []

    @abstractmethod
    def arm_findings(self, order: AnswerOrder, *, final: bool) -> ArmFindings:
        """For each arm, how many of the campaign's people got it, and what it brought."""

    @abstractmethod
    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes, its learner's part included."""

    @abstractmethod
    def reshape(self, state: Mapping[str, np.ndarray]) -> bool:
        """Take on the arms of a stored state, and say whether they differ."""

    @abstractmethod
    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on the rest of it."""
