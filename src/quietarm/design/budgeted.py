"""From a campaign's settings to the noise, the meter and the arrays that both drivers run on."""

import math
from dataclasses import dataclass, replace

import numpy as np

from quietarm._checks import one_of, shown
from quietarm.constraints import Constraint
from quietarm.errors import InvalidInput
from quietarm.learners.budgeted import calibration
from quietarm.learners.budgeted.calibration import REMEDIES, STOPS, Calibration, Exposure, Split
from quietarm.money import meter, units
from quietarm.policies.budgeted.interface import Policy
from quietarm.privacy.guarantee import Guarantee
from quietarm.privacy.settings import LocalPrivacy, Privacy, checked_privacy
from quietarm.releases.arms import COST, Campaign

_BUDGETS = (1e-100, 1e100)


@dataclass(frozen=True, eq=False)
class Design:
    """A campaign's public settings, checked and calibrated. Ranges are shaped (2, arms)."""

    constraint: Constraint
    low: np.ndarray
    high: np.ndarray
    budget: float
    horizon: int | None
    privacy: Privacy | LocalPrivacy | None
    stop: str
    policy: Policy
    per_coin: float
    largest_costs: np.ndarray  # each arm's, in money units
    worst_round: int
    calibration: Calibration
    exposure: Exposure | None
    split: Split | None

    @property
    def stop_scale(self) -> int:
        """The scale of the stop's noise, in money units."""
        return math.ceil(self.calibration.stop_scale * self.per_coin)

    def new_meter(self) -> np.ndarray:
        """The meter at the start of the campaign."""
        budget = units.budget_units(self.budget, self.per_coin)
        return meter.new_meter(
            budget, self.worst_round, self.stop_scale, self.calibration.stop_tail
        )

    def stranded(self, thresholds_drawn: int = 0) -> float:
        """The money that the stop is expected to leave."""
        last_round = units.coins(self.worst_round, self.per_coin) * 0.75
        return self.calibration.stranded(thresholds_drawn) + last_round

    def campaign(self) -> Campaign:
        """What the policy is told. Its budget is the part that can be expected to be spent."""
        return Campaign(
            self.low,
            self.high - self.low,
            np.ones(self.low.shape[1], np.bool_),
            self.budget - self.stranded(),
            self.horizon or 0,
            self.calibration.value_epsilon,
        )

    def guarantee(self) -> Guarantee:
        """The calibration's record, with the policy's own leaks and the price of the stop."""
        record = self.calibration.guarantee
        if self.privacy is not None:
            record = replace(record, leaks=record.leaks + self.policy.leaks)
        if not self.stop_scale:
            return record
        share = self.stranded() / self.budget
        note = f"The private stop is expected to leave about {share:.2%} of the budget unspent."
        notes = (*record.notes, self.warning() or note)
        return replace(record, expected_unspent=share, notes=notes)

    def warning(self) -> str | None:
        """What to do, if the private stop will strand more than a tenth of the money."""
        share = self.stranded() / self.budget
        if not self.stop_scale or share <= 0.1:
            return None
        return (
            f"The private stop is expected to leave {share:.0%} of the budget unspent. {REMEDIES}"
        )

    def extended(self, constraint: Constraint, low: np.ndarray, high: np.ndarray) -> "Design":
        """The same campaign over more arms. The people seen so far stay covered."""
        return design_campaign(
            constraint,
            low,
            high,
            budget=self.budget,
            horizon=self.horizon,
            privacy=self.privacy,
            stop=self.stop,
            policy=self.policy,
            extending=self,
        )

    def check_enough(self, amount: float, place: str, thresholds_drawn: int = 0) -> None:
        """Refuse an amount of money that a fresh meter could not start on."""
        worst = units.coins(self.worst_round, self.per_coin)
        if amount < worst:
            worst = self.constraint.largest_total(self.high[COST])
            raise InvalidInput(
                f"{place} is {amount:g}, but one round can cost {worst:g}. "
                "Raise it, or narrow cost_range."
            )
        if self.stop_scale and amount <= (margin := self.stranded(thresholds_drawn)):
            raise InvalidInput(
                f"{place} is {amount:g}, but the private stop needs a margin of about "
                f"{margin:.4g}. {REMEDIES}"
            )


def design_campaign(
    constraint: Constraint,
    low: np.ndarray,
    high: np.ndarray,
    *,
    budget: float,
    horizon: int | None,
    privacy: Privacy | LocalPrivacy | None,
    stop: str,
    policy: Policy,
    extending: Design | None = None,
) -> Design:
    """Check and calibrate. When `extending` a design, its people stay covered as well."""
    one_of(stop, STOPS, "stop")
    if not isinstance(privacy, LocalPrivacy):
        checked_privacy(privacy)
    if not _BUDGETS[0] <= budget <= _BUDGETS[1]:
        raise InvalidInput(f"budget is {budget:g}, too extreme to count in. Use other units.")
    if privacy is not None and policy.releases == "exact":
        raise InvalidInput(
            f'policy {shown(policy.name)} has no privacy. Pass privacy=None, or use policy="auto".'
        )
    per_coin = units.units_per_coin(budget)
    least, largest = (
        np.array([units.cost_units(cost, per_coin) for cost in ends[COST]]) for ends in (low, high)
    )
    exposure = split = None
    if isinstance(privacy, Privacy):
        # The meter counts rounded costs, so their range is what one person can move it by.
        span = np.array([high[0] - low[0], (largest - least) / per_coin])
        span[COST] = np.maximum(span[COST], high[COST] - low[COST])
        exposure = calibration.exposure_of(constraint, span, privacy)
        if extending and extending.exposure and extending.split:
            exposure, split = exposure.covering(extending.exposure), extending.split
        else:
            split = calibration.choose_split(
                privacy, exposure, budget=budget, releases=policy.releases, stop=stop
            )
        noise = calibration.calibrate(privacy, exposure, split, releases=policy.releases, stop=stop)
    else:
        noise = calibration.without_central_noise(privacy)
    worst = min(int(constraint.largest_total(largest.astype(float))), units.MOST_UNITS)
    settings = constraint, low, high, budget, horizon, privacy, stop, policy
    design = Design(*settings, per_coin, largest, worst, noise, exposure, split)
    if extending is None:
        design.check_enough(budget, "budget")
    return design
