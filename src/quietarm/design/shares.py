"""How a campaign's ε is shared between its learner, its money and its holdout.

The shares follow from public settings. Stored campaigns rely on these formulas, so a new one must
leave the old one in place for them.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quietarm.errors import InvalidInput
from quietarm.money.caps import ArmCaps
from quietarm.money.stop import PrivateStop, private_stop
from quietarm.money.terms import BudgetTerms, budget_terms
from quietarm.privacy.calibration import laplace
from quietarm.privacy.exact import epsilon_beside
from quietarm.privacy.settings import Privacy
from quietarm.settings.base import Settings
from quietarm.settings.contextual import ContextualSettings

# What a contextual campaign aims for, as shares of its budget: the money that the stop leaves, and
# the deviation of the released spend after about this many releases.
_STRANDED, _SPEND_ERROR, _SPEND_RELEASES = 0.045, 0.02, 8
# The stop's tests get this much for each part that its threshold has. All money gets at most this.
_TESTS, _MOST_FOR_MONEY = 0.4, 0.5
ON_THE_WAY = 0.28  # the part of a group's ε for the holdout's releases before the finish
# Parts of the learner's ε: for one metric, for all, and what a plain trial's comparison takes.
_FOR_A_METRIC, _MOST_FOR_METRICS, _FROM_FIXED = 0.13, 0.55, 0.5
_UNCAPPED_SPEND = 0.08  # what stands for a budget where there is none, as a share of the worst case


@dataclass(frozen=True)
class Shares:
    """Parts of ε: for the total that a holdout is compared with, for money, and for caps."""

    holdout: float = 0.0
    stop: float = 0.0
    spend: float = 0.0
    caps: float = 0.0
    tests: float = 0.0  # of the stop, where they need their own
    lists: float = 0.0
    metrics: float = 0.0  # for all their totals together
    # What composing the parts with care wins back: more ε for the learner, or the δ that it leaves.
    learner_gain: float = 1.0
    stop_delta: float = 0.5

    def parts(self, epsilon: float) -> tuple[float, ...]:
        """The ε of each mechanism beside the learner."""
        holdout = self.holdout * ON_THE_WAY, self.holdout * (1 - ON_THE_WAY)
        shares = *holdout, self.stop + self.tests, self.spend, self.caps, self.lists, self.metrics
        return tuple(share * epsilon for share in shares if share)

    def composed(self, privacy: Privacy, *, gaussian: bool, gains: bool) -> "Shares":
        """The same, with no ε or δ wasted. A learner that `gains` takes all the ε that is left."""
        rest = self.rest(privacy)
        if not gaussian:
            return replace(self, stop_delta=1 - bool(self.caps) / 4)
        if not (gains and rest.delta and (parts := self.parts(privacy.epsilon))):
            return self
        gain = epsilon_beside(privacy.epsilon, rest.delta, parts) / rest.epsilon
        return replace(self, learner_gain=gain)

    def rest(self, privacy: Any) -> Any:
        """What is left of a `privacy=` for the learner.

        Caps take a quarter of δ.
        """
        if not isinstance(privacy, Privacy):
            return privacy
        left = 1 - self.holdout - self.stop - self.spend - self.caps - self.tests - self.lists
        epsilon = privacy.epsilon * (left - self.metrics) * self.learner_gain
        return replace(
            privacy,
            epsilon=epsilon,
            delta=privacy.delta * (1 - bool(self.stop) * self.stop_delta - bool(self.caps) / 4),
        )


def learner_may_gain(settings: Settings) -> bool:
    """Not if someone in the holdout, who spends the rest of ε, can be in past rows too."""
    return not (settings.per_person and settings.holdout)


def holdout_share(settings: Settings) -> float:
    """Enough to keep the noise in the campaign's total below the holdout's sampling error."""
    privacy, held, people = settings.privacy, settings.holdout, settings.horizon
    if not held or not isinstance(privacy, Privacy):
        return 0.0
    epsilon = 35 * math.sqrt(held * people) / ((1 - held) * people) if people else math.inf
    return min(max(epsilon * privacy.visits / privacy.epsilon, 0.08), 0.2)


def metric_weights(settings: Settings) -> dict[str, float]:
    """The part of the learner's ε that each metric takes. One with a guardrail takes more."""
    guarded = settings.guardrails or ()
    wanted = {
        name: _FOR_A_METRIC * (3 if name in guarded else 1) for name in settings.metrics or ()
    }
    cut = min(_MOST_FOR_METRICS / (sum(wanted.values()) or 1), 1.0)
    return {name: part * cut for name, part in wanted.items()}


def with_trial_shares(shares: Shares, settings: Settings) -> Shares:
    """The shares, after metrics have taken theirs from the learner.

    Fixed shares do not depend on learning, so the comparison then takes half of the rest as well.
    """
    if not shares.holdout or not isinstance(privacy := settings.privacy, Privacy):
        return shares
    left = shares.rest(privacy).epsilon / privacy.epsilon
    metrics = left * sum(metric_weights(settings).values())
    more = 1 + settings.is_fixed * _FROM_FIXED * (left - metrics) / (shares.holdout + metrics)
    return replace(shares, holdout=shares.holdout * more, metrics=metrics * more)


def contextual_shares(settings: ContextualSettings) -> Shares:
    """The shares of a contextual bandit, whose learner pays for nothing but learning."""
    return with_trial_shares(_capped_shares(settings), settings)


def _capped_shares(settings: ContextualSettings) -> Shares:
    shares = _money_shares(settings)
    if not settings.arm_caps or not (whole := caps_stop(settings, 1.0)):
        return shares
    least = min(cap or math.inf for cap in settings.arm_caps.values())
    most = min(
        0.25, 0.8 - shares.holdout - shares.stop - shares.spend - shares.tests - shares.lists
    )
    return replace(shares, caps=min(max(whole.stranded() / (_STRANDED * least), 0.02), most))


def caps_stop(settings: Settings, share: float) -> PrivateStop | None:
    """The noise for the counts of capped arms. One choice leaves some arms, and takes others."""
    if not isinstance(privacy := settings.privacy, Privacy) or not settings.arm_caps:
        return None
    if not privacy.delta:
        raise InvalidInput("delta is 0, but arm_caps with features needs one, such as 1e-6.")
    together = settings.largest(np.ones(len(settings.arm_names or ())))
    moved = min(len(settings.arm_caps), 2 * together) * privacy.visits
    return private_stop(privacy, moved, share, privacy.delta / 4)


def arm_caps(settings: Settings, shares: Shares, *, private: bool) -> ArmCaps | None:
    """The counters of the capped arms, if there are any. A `private` choice needs noise."""
    if not (caps := settings.arm_caps):
        return None
    names, stop = list(map(str, settings.arm_names or ())), None
    if private and len(caps) == len(names):
        raise InvalidInput("arm_caps caps every arm. Leave one without a cap, such as a control.")
    if private and (stop := caps_stop(settings, shares.caps)):
        stop = replace(stop, mechanism=replace(stop.mechanism, purpose="the caps on arms"))
    return ArmCaps(np.array(list(map(names.index, caps))), np.array([*caps.values()]), stop)


def _money_shares(settings: ContextualSettings) -> Shares:
    privacy, holdout = settings.privacy, holdout_share(settings)
    if not isinstance(privacy, Privacy) or (terms := contextual_terms(settings, None)) is None:
        return Shares(holdout)
    if not (exposed := terms.exposed):
        return Shares(holdout)
    moved = spend_exposure(settings, terms) * terms.worst_cost
    money = settings.budget or _UNCAPPED_SPEND * (settings.horizon or 50_000) * terms.worst_cost
    error = moved * math.sqrt(2 * _SPEND_RELEASES) / (privacy.epsilon * money)
    stop, spend = 0.0, min(max(error / _SPEND_ERROR, 0.02), 0.1)
    if not terms.capped:
        return Shares(holdout, spend=spend)
    if settings.stop == "private":
        stranded = private_stop(privacy, exposed, 1.0, privacy.delta / 2).stranded() / terms.budget
        stop = min(max(stranded / _STRANDED, 0.03), 0.4)
    if settings.hold == "flat" and not settings.per_person:
        return Shares(holdout, stop, spend)
    tests = _TESTS * stop * math.sqrt(_fall(settings, terms) / exposed)
    if tests:
        stop *= 0.85
    lists = 0.03 * (settings.hold != "flat")
    if settings.expects_costs:  # The cap then rests on these totals.
        spend = min(spend * (3 if settings.deadline else 1.5), 0.12)
        lists = lists and max(0.8 * spend, lists)
    cut = min(_MOST_FOR_MONEY / (stop + spend + tests + lists), 1.0)
    return Shares(holdout, stop * cut, spend * cut, tests=tests * cut, lists=lists * cut)


def spend_exposure(settings: ContextualSettings, terms: BudgetTerms) -> float:
    """How far one person can move the totals of costs, in dearest rounds.

    A cap counts twice: a person's costs may fall in one batch, and their neighbour's in another.
    """
    visits = settings.privacy.visits if settings.privacy else 1
    return max(visits, 2 * settings.cost_cap / (terms.worst_cost or 1))


def _holds_in_meter(settings: ContextualSettings) -> bool:
    """Whether the meter's sum has private holds that may come back."""
    return settings.hold != "flat" and settings.reserve == "worst" and not settings.known_costs


def _fall(settings: ContextualSettings, terms: BudgetTerms) -> float:
    """How far the gap that one person makes in the meter can fall after it has risen."""
    assert terms.exposed is not None
    holds = _holds_in_meter(settings)  # A hold comes back, and the neighbour's may then be taken.
    if settings.per_person:
        return max(terms.exposed, settings.cost_cap * (1 + holds))
    return terms.exposed * holds


def contextual_terms(settings: ContextualSettings, shares: Shares | None) -> BudgetTerms | None:
    """A contextual bandit's budget, with the stop that its `shares` allow.

    The chosen arm is private, so one person can move the spend by the whole of the dearest round.
    """
    if (costs := settings.costs) is None:
        return None
    terms = budget_terms(settings.budget, np.zeros_like(costs.high), costs.high, settings.largest)
    terms = replace(terms, known_costs=settings.known_costs)
    if isinstance(privacy := settings.privacy, Privacy):
        exposed = max(terms.coins(terms.worst_round), terms.worst_cost) * privacy.visits
        terms = replace(terms, exposed=max(exposed, settings.cost_cap * bool(exposed)))
        if shares and shares.stop and terms.exposed:
            stop = private_stop(
                privacy, terms.exposed, shares.stop, privacy.delta * shares.stop_delta
            )
            terms = replace(terms, stop=stop)
        if shares and shares.tests:
            fall, epsilon = _fall(settings, terms), privacy.epsilon * shares.tests
            tests = laplace("the stop's tests", fall, epsilon, on_grid=False)
            again = bool(settings.per_person) and _holds_in_meter(settings)
            terms = replace(terms, tests=replace(tests, noise="geometric"), one_term=again)
    terms.check_enough(terms.budget, "budget")
    return terms
