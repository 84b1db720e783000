"""What a campaign earned, worked out from releases. Nothing here draws noise."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from quietarm.live.engine import Engine
from quietarm.live.holdout import HELD, Holdout
from quietarm.live.results import ArmResult, Interval, Readout
from quietarm.privacy.totals import Mean

LEAST_PEOPLE = 30  # in each group, for the normal approximation
_ALPHA = 0.05
_QUANTILES = np.array([NormalDist().inv_cdf((step + 0.5) / 200) for step in range(200)])

_AGAIN = (
    "The readout is not final, so the interval for the lift is widened to allow for looking "
    "again: all such intervals hold together with 95% confidence, however often you look."
)
_UNANSWERED = (
    "Those who have not answered may differ from those who have, so the lift's interval allows for "
    "anything that they might report. Answer or cancel their decisions, or set a deadline."
)
_MODELLED = (
    "An arm's reward is what a linear model expects if everyone got it. Where only some kinds of "
    "people did, that is an extrapolation, which can be out by more than its interval. The lift "
    "relies on no model."
)
_EARLY = (
    "The interval takes it that the time to finish was not chosen by looking at results. If it "
    "was, rely on the last readout before the finish."
)


def readout_of(engine: Engine, decisions: int, still_open: int) -> Readout:
    """The readout of a campaign that has made so many decisions, and has some still open."""
    holdout, budget, settings, finished = (
        engine.holdout,
        engine.budget,
        engine.settings,
        engine.finished,
    )
    arms = dict(zip(engine.places, engine.chooser.arm_means(), strict=True))
    controls, visits, planned = settings.controls, engine.guarantee.visits, engine.calendar.horizon
    spend = Interval(*budget.estimate()) if budget else None
    gain = _negated if settings.minimize else Interval._make
    lift, extra, each, notes = None, None, None, []
    if holdout is None:
        notes.append("There is no holdout, so no lift. For one, start with control= and holdout=.")
    else:
        # With a deadline, decisions close in order whatever their people did.
        unanswered = 0 if settings.deadline else still_open
        lift, covered = _lift(holdout, finished, still_open, unanswered, visits)
        if len(controls) == 1 and arms[controls[0]][1].value is None:
            arms[controls[0]] = arms[controls[0]][0], _control_mean(holdout, finished, visits)
        if unanswered:
            notes.append(_UNANSWERED)
        if lift.value is None:
            notes.append(_too_small(holdout, finished))
        else:
            extra = Interval(lift.value * covered, lift.low * covered, lift.high * covered)
            if not finished or still_open or decisions != planned:
                notes.append(_EARLY if finished and not still_open else _AGAIN)
            in_campaign = decisions * holdout.people()[0] / sum(holdout.people())
            each = _cost_per_extra(spend, gain(lift), in_campaign)
    if finished and still_open:
        notes.append(
            f"{still_open:,} decisions are still open, and will count once all have closed."
        )
    if unfunded := budget and budget.unfunded[0]:
        notes.append(
            f"{unfunded:,} people got the control for want of money. They count in the lift, and "
            "not under any arm."
        )
    if engine.chooser.private_arms and any(reward.value is not None for _, reward in arms.values()):
        notes.append(_MODELLED)
    best = chances_of_best([gain(reward) for _, reward in arms.values()])
    return Readout(
        final=finished and not still_open,
        decisions=decisions,
        held_out=holdout.people()[1] if holdout else 0,
        lift=lift,
        extra_reward=extra,
        spend=spend,
        cost_per_extra=each,
        arms=tuple(ArmResult(arm, *arms[arm], x) for arm, x in zip(arms, best, strict=True)),
        notes=tuple(notes),
        minimize=settings.minimize,
    )


def _negated(interval: Interval) -> Interval:
    return Interval(interval.value and -interval.value, -interval.high, -interval.low)


def _lift(
    holdout: Holdout, finished: bool, still_open: int, unanswered: int, visits: int
) -> tuple[Interval, int]:
    """The difference of the groups' means, and how many of the campaign's people it covers."""
    span, (campaign, held) = holdout.ends[1] - holdout.ends[0], holdout.means(final=finished)
    unknown = Interval(None, -span, span), 0
    if campaign is None or held is None or min(campaign.people, held.people) < LEAST_PEOPLE:
        return unknown
    # The k-th look on the way may miss with chance α/k(k + 1), and these add up to α.
    look = holdout.looks + finished
    alpha = _ALPHA if finished and not still_open else _ALPHA / (look * (look + 1))
    reach = math.hypot(*(_reach(mean, alpha, visits) for mean in (campaign, held)))
    reach += sum(unanswered / (closed + unanswered) for closed in holdout.people())
    if reach >= 1:
        return unknown
    difference = campaign.value - held.value
    value, low, high = (span * min(max(difference + x, -1), 1) for x in (0, -reach, reach))
    return Interval(value, low, high), campaign.people


def _control_mean(holdout: Holdout, finished: bool, visits: int) -> Interval:
    """The control's reward as the holdout shows it, for a policy that never chose it."""
    (low, high), held = holdout.ends, holdout.means(final=finished)[HELD]
    if held is None or held.people < LEAST_PEOPLE:
        return Interval(None, low, high)
    reach = _reach(held, _ALPHA, visits)
    value, *ends = (low + (high - low) * min(max(held.value + x, 0), 1) for x in (0, -reach, reach))
    return Interval(value, *ends)


def _reach(mean: Mean, alpha: float, visits: int) -> float:
    """Sampling error is normal. Noise is taken as one Laplace draw, whose tails are the longest."""
    sampling = NormalDist().inv_cdf(1 - alpha / 2) * mean.sampling * math.sqrt(visits)
    return math.hypot(sampling, -math.log(alpha) / math.sqrt(2) * mean.noise)


def _too_small(holdout: Holdout, finished: bool) -> str:
    campaign, held = holdout.people()
    remedy = "A campaign needs more people, or a larger holdout."
    if not finished:
        remedy = "Wait for more, or call finish() to release those who are waiting."
    return (
        f"Too few people have been released to say anything about the lift. So far {campaign:,} "
        f"decisions have closed in the campaign, and {held:,} in the holdout. {remedy}"
    )


def _cost_per_extra(spend: Interval | None, lift: Interval, people: float) -> Interval | None:
    """It has no upper end, and so is left out, unless the lift is clearly above zero."""
    if spend is None or spend.value is None or lift.value is None or lift.low <= 0:
        return None
    pairs = (spend.value, lift.value), (spend.low, lift.high), (spend.high, lift.low)
    value, low, high = (money / (people * gain) for money, gain in pairs)
    return Interval(value, low, high)


def chances_of_best(rewards: Sequence[Interval]) -> list[float | None]:
    """Each arm's chance of having the highest mean, if its interval is that of a normal."""
    from scipy.special import log_ndtr

    if all(reward.value is None for reward in rewards):
        return [None] * len(rewards)
    means = np.array([reward.guess() for reward in rewards])
    reach = np.array([max(r.high - m, m - r.low) for r, m in zip(rewards, means, strict=True)])
    deviations = np.maximum(reach / 2, 1e-9 * (np.abs(means).max() + reach.max()) or 1.0)
    # Only arms that can pass the best lower end matter, and a few hundred of them are enough.
    tops = means + 5 * deviations
    rivals = np.argsort(-tops)[: min((tops >= (means - 5 * deviations).max()).sum(), 300)]
    chances = np.zeros(len(rewards))
    for arm in rivals:
        others, draws = rivals[rivals != arm], means[arm] + deviations[arm] * _QUANTILES[:, None]
        beaten = log_ndtr((draws - means[others]) / deviations[others]).sum(axis=1)
        chances[arm] = np.exp(beaten).mean()
    return (chances / chances.sum()).tolist()
