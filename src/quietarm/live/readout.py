"""What a campaign earned, worked out from releases. Nothing here draws noise.

The notes are shown to managers as they are, so they name no function or argument.
"""

import math

import numpy as np

from quietarm._display import figure
from quietarm.live.chooser import ArmFindings
from quietarm.live.engine import Engine
from quietarm.live.lift import Lift
from quietarm.live.ranking import alternatives, depends_on_person, ranked
from quietarm.live.results import ArmResult, Covered, Interval, OutcomeBasis, Readout, ReadoutBasis
from quietarm.privacy.settings import LocalPrivacy

_AGAIN = (
    "Its interval is widened to allow for looking again: all such intervals hold together with "
    "95% confidence, however often you look."
)
_EARLY = (
    "The interval takes it that the time to finish was not chosen by looking at results. If it "
    "was, rely on the last readout before the finish."
)
_AFTER_HALT = (
    "The intervals are widened, since results decided when the campaign halted. The rise that "
    "halted it is more likely to be overstated than understated."
)
_UNANSWERED = (
    "Many people had not answered at the last release, while later ones had, and they may differ. "
    "The lift {} Answer or cancel their decisions, or give the campaign a deadline."
)
_WAITING = (
    " The next release waits for people who have not answered while later ones have, or until a "
    "newer decision closes."
)
_NO_HOLDOUT = "There is no holdout, so no lift. That needs a group who are kept on a control."
_NO_SPEND = "The spend is not known until a release covers enough of the decisions."
_UNFUNDED = (
    "Some people got the control for want of money. They count in the lift, and not under any arm."
)
_BEST = (
    "The chance of being best is that of having the {} mean reward{}, whatever it costs. Arms are "
    "compared at the same times{}."
)
_NOT_ADVICE = "It is no advice to give everyone that arm: choosing for each person may do better."
_FIRST_VISITS = (
    "The arms' rewards are those of people's first visits, from which the policy learns."
)
_LATER_COSTS = " So are their costs, from which the spend on later visits is estimated."
_PERSONAL = "Different people do best with different arms, so none{} is called the best."
_TOGETHER = "Arms that can be given together are not alternatives, so they are not ranked."


def readout_of(engine: Engine, decisions: int, still_open: int, campaign: str) -> Readout:
    """The readout of a campaign that has made so many decisions, and has some still open."""
    holdout, budget, settings = engine.holdout, engine.budget, engine.settings
    final = engine.finished and not still_open
    spend = Interval(*engine.spend()) if engine.spends else None
    lift = extra = covered = each = profit = returned = None
    notes, overtaken = [_NO_HOLDOUT], 0 if settings.deadline else still_open
    halted = engine.has_halted
    lifts = {
        looks.totals.metric or "reward": looks.lift(
            finished=engine.finished, still_open=still_open, overtaken=overtaken, halted=halted
        )
        for looks in engine.compared
    }
    if found := lifts.get("reward"):
        lift, notes = found.interval, _lift_notes(engine, found, decisions, still_open)
        if lift.value is not None:
            extra = Interval(*(found.people * np.array(lift)).tolist())
            visits = (
                engine.guarantee.visits if settings.privacy and not settings.per_person else None
            )
            counts = found.people + found.held_out, found.held_out
            covered = Covered(*counts, spend if final else found.spend, visits)
            each = cost_of_extra(covered.spend, extra, minimize=settings.minimize)
            if settings.value_per_reward:
                worth = settings.value_per_reward * (-1 if settings.minimize else 1)
                profit, returned = profit_of(extra, worth, covered.spend)
            notes += counted_notes(engine, visits)
    notes += _metric_notes(engine, lifts, final=final)
    if engine.finished and still_open:
        notes.append(
            f"{still_open:,} decisions are still open. The final result comes when all have closed."
        )
    notes += [_NO_SPEND] * bool(spend and spend.value is None)
    notes += [_UNFUNDED] * bool(budget and budget.unfunded[0])
    arms, arm_notes = _arms(engine, final=final)
    return Readout(
        final=final,
        decisions=decisions,
        held_out=holdout.people()[1] if holdout else 0,
        lift=lift,
        extra_reward=extra,
        spend=spend,
        cost_per_extra=each,
        arms=arms,
        notes=(*halt_notes(engine), *silence_notes(engine), *notes),
        minimize=settings.minimize,
        covered=covered,
        next_release=holdout.next_release if holdout and not engine.finished else None,
        arm_notes=arm_notes,
        profit=profit,
        return_on_spend=returned,
        metrics={name: lifts[name].interval for name in settings.metrics or ()},
        guardrails=dict(settings.guardrails or {}),
        breached=engine.guardrails.breached if engine.guardrails else (),
        basis=_basis(engine, lifts, campaign) if lifts else None,
    )


def _basis(engine: Engine, lifts: dict[str, Lift], campaign: str) -> ReadoutBasis:
    settings = engine.settings
    outcomes = {
        name: OutcomeBasis(*looks.totals.ends, lift.people + lift.held_out, lift.margin)
        for (name, lift), looks in zip(lifts.items(), engine.compared, strict=True)
    }
    given = "predictions" if settings.holdout_follows_predictions else None
    control = " and ".join(sorted(map(str, settings.controls)))
    arms = sorted(map(str, settings.arm_names or ()))
    weights = dict(settings.options or {}) if settings.is_fixed else {}
    protocol = {
        "shares": {str(k): round(x / sum(weights.values()), 9) for k, x in weights.items() if x},
        "deadline": settings.deadline,
        "default_reward": settings.silence.tolist(),
        "per_person": {k: x for k, x in (settings.per_person or {}).items() if k != "cost"},
    }
    return ReadoutBasis(campaign, arms, given or control, outcomes, protocol)


def halt_notes(engine: Engine) -> list[str]:
    """Why a guardrail has halted the campaign, or that it once did."""
    notes = engine.guardrails.notes() if engine.guardrails else []
    return notes and [*notes, "Decisions that were made while it was halted are in no figure."]


def _metric_notes(engine: Engine, lifts: dict[str, Lift], *, final: bool) -> list[str]:
    """What each metric's figure covers, where that is not what the lift does."""
    notes = []
    for name, looks in engine.metrics.looks.items() if engine.metrics else ():
        lift, totals = lifts[name], looks.totals
        low, high = map(figure, totals.ends)
        cap = f", and as at most {figure(totals.cap)} for one person in all" * bool(totals.cap)
        notes.append(f"A value of {name} counts as {low} to {high}{cap}. A missing one is 0.")
        coming = f" It is next released once {totals.next_release:,} have closed."
        coming *= not (engine.finished or engine.halted)
        if lift.interval.value is None:
            notes.append(f"Too few decisions have been released to say how {name} changed.{coming}")
        elif totals.guarded and not final:
            people = lift.people + lift.held_out
            notes.append(f"The change in {name} covers {people:,} decisions.{coming}")
    return notes


def _lift_notes(engine: Engine, lift: Lift, decisions: int, still_open: int) -> list[str]:
    """Up to when the lift goes, or why there is none, and when there will be more."""
    assert engine.holdout is not None
    if lift.interval.value is None and lift.overtaken:
        return [_UNANSWERED.format("is therefore not known yet.")]
    due, final = engine.holdout.next_release, engine.finished and not still_open
    running = not (engine.finished or engine.halted)
    coming = f" The next release comes once {due:,} have closed." * running
    if engine.looks and engine.looks.waits_until and running:
        coming = _WAITING
    if lift.interval.value is None:
        campaign, held = engine.holdout.people()
        return [
            f"Too few people have been released to say anything about the lift. Of the decisions "
            f"that have closed, the campaign has {campaign:,} and the holdout {held:,}.{coming}"
            + " A campaign needs more people, or a larger holdout."
            * final
        ]
    if final and engine.has_halted:
        return [_AFTER_HALT]
    if final:
        return [_EARLY] * (decisions != engine.calendar.horizon)
    people = lift.people + lift.held_out
    some = "all" if people == decisions else f"{people:,} of the"
    notes = [f"The lift covers {some} {decisions:,} decisions so far.{coming} {_AGAIN}"]
    if engine.budget and (lift.spend is None or lift.spend.value is None):
        notes.append("What those decisions cost is not known until the lift's next release.")
    if lift.overtaken > 0.001 * people:
        notes.append(_UNANSWERED.format("has an interval that allows for anything they report."))
    return notes


def counted_notes(engine: Engine, visits: int | None) -> list[str]:
    """What the lift leaves out. It follows from the settings, and not from what anyone did."""
    ends, notes = engine.chooser.reward_ends, []
    if visits:
        first = "visit" if visits == 1 else f"{visits:,} visits"
        notes.append(f"Of anyone known to have come back, only the first {first} can count.")
    elif engine.holdout and (cap := engine.holdout.cap):
        notes.append(f"All of a person's visits count, up to a reward of {figure(cap)} in all.")
    if not isinstance(engine.settings.privacy, LocalPrivacy):
        low, high = map(figure, (ends.min(), ends.max()))
        notes.append(f"A reward below {low} or above {high} counts as that end of the range.")
    if engine.settings.holdout_follows_predictions:
        notes.append("The holdout got the best arm by the predictions, so the lift is over those.")
    if engine.learner.among_sites:
        notes.append("The lift and the money are this site's alone.")
    return [" ".join(notes)] * bool(notes)


def silence_notes(engine: Engine) -> list[str]:
    if not (values := engine.settings.silence).any():
        return []
    counts = " to ".join(map(figure, np.unique(values[[0, -1]])))
    who = "is not answered in time" if engine.settings.deadline else "is cancelled"
    return [f"Every decision that {who} counts as a reward of {counts}, and not as 0."]


def cost_of_extra(spend: Interval | None, extra: Interval, *, minimize: bool) -> Interval | None:
    """It has no upper end, and so is left out, unless the gain is clearly above zero."""
    value, low, high = extra
    if spend is None or spend.value is None or value is None:
        return None
    if minimize:
        value, low, high = -value, -high, -low
    return Interval(spend.value / value, spend.low / high, spend.high / low) if low > 0 else None


def profit_of(
    extra: Interval, worth: float, spend: Interval | None
) -> tuple[Interval | None, Interval | None]:
    """The value of the extra reward less the spend, and that for each unit of money spent.

    The two errors are taken to be unrelated. Sales and their costs go together, which only helps.
    """
    brought, spend = Interval.of(*(worth * np.array(extra))), spend or Interval(0.0, 0.0, 0.0)
    if brought.value is None or spend.value is None:
        return None, None
    value = brought.value - spend.value
    below = math.hypot(brought.value - brought.low, spend.high - spend.value)
    above = math.hypot(brought.high - brought.value, spend.value - spend.low)
    if spend.low <= 0:
        return Interval(value, value - below, value + above), None
    ratios = np.divide.outer(brought[1:], spend[1:]) - 1
    returned = Interval.of(value / spend.value, ratios.min(), ratios.max())
    return Interval(value, value - below, value + above), returned


def _arms(engine: Engine, *, final: bool) -> tuple[tuple[ArmResult, ...], tuple[str, ...]]:
    """Each arm's result, and the notes that go with them."""
    found, control = engine.chooser.arm_findings(engine.order, final=final), engine.control
    chances, groups, notes = _chances(engine, found)
    rewards = list(found.rewards)
    unknown = len(control) == 1 and rewards[control[0]].value is None
    unknown &= not engine.settings.holdout_follows_predictions
    mean = engine.looks.control_mean(final=final) if engine.looks and unknown else None
    if mean and mean.value is not None:
        rewards[control[0]] = mean
        notes.append("The control's reward is that of the holdout.")
    nothing = [None] * len(rewards)
    own = found.released or nothing, found.costs or nothing
    if engine.settings.per_person and engine.settings.privacy:
        notes.append(_FIRST_VISITS + _LATER_COSTS * bool(found.costs))
    columns = found.people, rewards, chances, *own, groups
    return tuple(map(ArmResult, engine.places, *columns)), (*found.notes, *notes)


def _chances(
    engine: Engine, found: ArmFindings
) -> tuple[list[float | None], list[str | None], list[str]]:
    """Each arm's chance of being best, the group within which that is, and what it means."""
    chooser, comparison, notes = engine.chooser, found.comparison, []
    chances: list[float | None] = [None] * len(chooser.arms)
    names: list[str | None] = [None] * len(chooser.arms)
    if comparison is None:
        return chances, names, []
    groups = alternatives(chooser.constraint, chooser.arms)
    for name, members in groups.items():
        places = [place for place in members if np.isfinite(comparison.means[place])]
        for place in members:
            names[place] = name
        if len(places) < 2 or all(found.rewards[place].value is None for place in places):
            continue
        if depends_on_person(comparison, places):
            notes.append(_PERSONAL.format("" if name is None else f" in {name}"))
            continue
        for place, chance in zip(places, ranked(comparison, places), strict=True):
            chances[place] = chance
    if any(chance is not None for chance in chances):
        among = " in its group" * (None not in groups) + ", of the arms that were given" * any(
            np.isnan(comparison.means)
        )
        since = ", since rewards last changed" * bool(chooser.changes and engine.order.in_order)
        best = _BEST.format("lowest" if engine.settings.minimize else "highest", among, since)
        notes.append(f"{best} {_NOT_ADVICE}" if chooser.private_arms else best)
    return chances, names, notes + [_TOGETHER] * (sum(map(len, groups.values())) < len(chances))
