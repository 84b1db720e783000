"""The comparison with the holdout, from exact sums. Only `operator_readout` may call this."""

import numpy as np

from quietarm.errors import InvalidInput
from quietarm.live.engine import Engine
from quietarm.live.holdout import CLIPPED, COUNT, REMOVED, SUM, GroupTotals
from quietarm.live.readout import cost_of_extra, counted_notes, halt_notes, profit_of, silence_notes
from quietarm.live.results import Covered, ExactOutcome, Interval, OperatorReadout

NOT_TO_BE_SHARED = (
    "These figures are exact, so no guarantee covers them. Do not share them: two of them can show "
    "what one person did."
)
_ONE_LOOK = (
    "Each interval is a 95% one for a single look. Whoever looks again and again needs a stopping "
    "rule that allows for it. What is done because of these figures can reveal something of them."
)


def exact_readout(engine: Engine, decisions: int, still_open: int) -> OperatorReadout:
    """The readout of all closed decisions."""
    settings, holdout = engine.settings, engine.holdout
    if holdout is None:
        raise InvalidInput(
            "This campaign has no holdout, so there is no exact lift. Start one with holdout=. The "
            "exact spend is in operator_view()."
        )
    compared = {looks.totals.metric or "reward": looks for looks in engine.compared}
    lifts = {name: looks.exactly(engine.order.overtaken) for name, looks in compared.items()}
    found, counted = lifts.pop("reward"), int(holdout.exact[:, COUNT].sum())
    visits = engine.guarantee.visits if settings.privacy and not settings.per_person else None
    spend = Interval(*[engine.budget.exact()[0]] * 3) if engine.budget and engine.spends else None
    extra = covered = each = profit = returned = None
    notes = [NOT_TO_BE_SHARED, *halt_notes(engine), *silence_notes(engine)]
    notes.append(f"The figures cover {counted:,} closed decisions, of the {decisions:,} made.")
    if whole := counted == sum(holdout.people()):
        notes += ["Their intervals allow for those not yet answered."] * bool(found.overtaken)
    else:
        notes.append("Exact sums were not kept before this store was upgraded.")
    if found.interval.value is None:
        notes.append("Too few of them have answered in one of the groups to give a difference.")
    else:
        extra = Interval(*(found.people * np.array(found.interval)).tolist())
        covered = Covered(
            found.people + found.held_out, found.held_out, spend if whole else None, visits
        )
        each = cost_of_extra(covered.spend, extra, minimize=settings.minimize)
        if settings.value_per_reward and whole:
            worth = settings.value_per_reward * (-1 if settings.minimize else 1)
            profit, returned = profit_of(extra, worth, spend)
    return OperatorReadout(
        final=engine.finished and not still_open,
        decisions=decisions,
        held_out=holdout.people()[1],
        lift=found.interval,
        extra_reward=extra,
        spend=spend,
        cost_per_extra=each,
        arms=(),
        notes=(*notes, *counted_notes(engine, visits), _ONE_LOOK),
        minimize=settings.minimize,
        covered=covered,
        profit=profit,
        return_on_spend=returned,
        metrics={name: lift.interval for name, lift in lifts.items()},
        guardrails=dict(settings.guardrails or {}),
        breached=engine.guardrails.breached if engine.guardrails else (),
        outcomes={name: _outcome(looks.totals) for name, looks in compared.items()},
    )


def _outcome(totals: GroupTotals) -> ExactOutcome:
    (low, high), sums = totals.ends, totals.exact
    counts, removed = sums[:, COUNT], sums[:, REMOVED]
    means = low + (high - low) * sums[:, SUM] / np.maximum(counts, 1)
    campaign, held = (
        mean.item() if count else None for mean, count in zip(means, counts, strict=True)
    )
    unclipped = -np.diff(means + removed / counts).item() if counts.all() else None
    return ExactOutcome(
        campaign, held, int(sums[:, CLIPPED].sum()), removed.item(0), removed.item(1), unclipped
    )
