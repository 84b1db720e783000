"""From a budgeted campaign's settings to the noise and the meter that both drivers run on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quietarm._checks import one_of, shown
from quietarm.algorithms.budgeted import calibration
from quietarm.algorithms.budgeted.calibration import Calibration, Exposure, Split
from quietarm.algorithms.budgeted.learner import ArmLearner
from quietarm.algorithms.planned_index.learner import ClippedLearner
from quietarm.constraints import Arm, Constraint
from quietarm.errors import InvalidInput
from quietarm.money.stop import STOPS, private_stop, stop_share
from quietarm.money.terms import BudgetTerms, budget_terms
from quietarm.policies.interface import Policy
from quietarm.privacy.composition import Clause, compose
from quietarm.privacy.guarantee import Guarantee
from quietarm.privacy.noise import Noise
from quietarm.privacy.settings import LocalPrivacy, Privacy, any_privacy
from quietarm.releases.arms import COST, REWARD, Campaign
from quietarm.settings.ladders import checked_ladders

AnyArmLearner = ArmLearner | ClippedLearner
# The default loses about this share as much to noise as the others, so its stop gets more of ε.
# It loses less still where most arms are on ladders.
_CLIPPED_NEED, _LADDERS_NEED = 0.5, 0.2


@dataclass(frozen=True, eq=False)
class Design:
    """A campaign's public settings, checked and calibrated. Ranges are shaped (2, arms)."""

    constraint: Constraint
    low: np.ndarray
    high: np.ndarray
    horizon: int | None
    privacy: Privacy | LocalPrivacy | None
    stop: str
    policy: Policy
    options: dict[str, Any]
    terms: BudgetTerms
    calibration: Calibration
    exposure: Exposure | None
    split: Split | None
    ladders: list[list[Arm]]

    def learner(self, noise: Noise, half_life: float | None = None) -> AnyArmLearner:
        """The learner whose releases the policy reads, before any observation."""
        if self.policy.plan:
            return ClippedLearner(self.calibration, self.low, self.high, noise, half_life)
        if half_life:
            raise InvalidInput(
                f'policy {shown(self.policy.name)} cannot forget. Use policy="auto", or drop '
                "half_life."
            )
        return ArmLearner(self.calibration, self.low, self.high, noise)

    def campaign(self) -> Campaign:
        """What the policy is told. Its budget is the part that can be expected to be spent."""
        return Campaign(
            np.ascontiguousarray(self.low),  # one layout, so that kernels compile once
            np.ascontiguousarray(self.high - self.low),
            np.ones(self.low.shape[1], np.bool_),
            self.terms.budget - self.terms.stranded(),
            self.horizon or 0,
            self.calibration.value_epsilon,
        )

    @property
    def exact(self) -> bool:
        """Whether its noise was set by exact composition."""
        return self.split is not None and self.split.learner_gain > 1

    def guarantee(self) -> Guarantee:
        """What learning and the stop promise together."""
        clauses = Clause(leaks=self.policy.leaks, exact=self.exact), self.terms.clause()
        return compose(self.privacy, self.calibration.guarantee, clauses)

    def extended(self, constraint: Constraint, low: np.ndarray, high: np.ndarray) -> "Design":
        """The same campaign over more arms. The people seen so far stay covered."""
        return design_campaign(
            constraint,
            low,
            high,
            budget=self.terms.budget if self.terms.capped else None,
            horizon=self.horizon,
            privacy=self.privacy,
            stop=self.stop,
            policy=self.policy,
            options=self.options,
            tied=self.calibration.tied,
            ladders=self.ladders,
            extending=self,
        )


def design_campaign(
    constraint: Constraint,
    low: np.ndarray,
    high: np.ndarray,
    *,
    budget: float | None,
    horizon: int | None,
    privacy: Privacy | LocalPrivacy | None,
    stop: str,
    policy: Policy,
    options: Mapping[str, Any] | None = None,
    tied: bool = False,
    cost_cap: float = 0.0,
    beside: tuple[float, ...] | None = (),
    ladders: Any = None,
    extending: Design | None = None,
) -> Design:
    """Check and calibrate. When `extending` a design, its people stay covered as well.

    Costs are `tied` if each is its arm's price times its reward. People who come back at will may
    be given arms whose largest costs add up to `cost_cap`. The default policy's noise is composed
    exactly with the ε that the campaign spends `beside` this `privacy`, unless that is None.
    """
    one_of(stop, STOPS, "stop")
    if any_privacy(privacy) is not None and policy.releases == "exact":
        raise InvalidInput(
            f'policy {shown(policy.name)} has no privacy. Pass privacy=None, or use policy="auto".'
        )
    earlier = extending.terms if extending else None
    terms = budget_terms(budget, low[COST], high[COST], constraint.largest_total, earlier)
    stops = stop == "private" and terms.capped
    exposure = split = None
    clipped = policy.releases == "clipped"
    tied &= clipped
    ladders = checked_ladders(() if ladders is None else ladders, constraint.arms)
    if isinstance(privacy, Privacy):
        spans = np.array([high[REWARD] - low[REWARD], terms.spans])
        exposure = calibration.exposure_of(constraint, spans, privacy, tied)
        exposure = replace(exposure, money=max(exposure.money, cost_cap * bool(exposure.money)))
        if extending and extending.exposure and extending.split:
            exposure, split = exposure.covering(extending.exposure), extending.split
        else:
            ordered = 2 * sum(map(len, ladders)) > len(constraint.arms)
            need = (_LADDERS_NEED if ordered else _CLIPPED_NEED) if clipped else 1.0
            share = stop_share(privacy, exposure.money, terms.budget, need) if stops else 0.0
            split = calibration.choose_split(privacy, exposure, share, policy.releases)
            if clipped and beside is not None:
                split = calibration.composed(privacy, split, beside)
        noise = calibration.calibrate(privacy, exposure, split, policy.releases)
        terms = replace(terms, exposed=exposure.money)
        if stops and exposure.money:
            spent = split.stop_share, privacy.delta - noise.guarantee.delta
            noisy = private_stop(privacy, exposure.money, *spent, cut_off=clipped)
            terms = replace(terms, stop=noisy)
    else:
        noise = calibration.without_central_noise(privacy)
    if extending is None:
        terms.check_enough(terms.budget, "budget")
    noise, chosen = replace(noise, tied=tied), (policy, policy.checked(options))
    return Design(
        constraint,
        low,
        high,
        horizon,
        privacy,
        stop,
        *chosen,
        terms,
        noise,
        exposure,
        split,
        ladders,
    )
