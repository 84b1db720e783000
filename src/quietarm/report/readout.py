"""What a campaign earned, on one page."""

from typing import TYPE_CHECKING

import polars as pl

from quietarm.live.results import ArmResult, OperatorReadout
from quietarm.report.answers import metric_answers, pace_answer, result_answer
from quietarm.report.campaign import CampaignView
from quietarm.report.page import Report
from quietarm.report.phrases import chance, known, per_hundred, with_ends

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PLOTTED = 12
EXACT_TABLE = (
    "Each outcome's mean for one person. A value is cut if it is outside its range, or past a "
    "person's cap. The last column has the difference had none been."
)


def readout_report(view: CampaignView, *, plot: bool = True) -> Report:
    """The result, what it cost, and each arm's part. A `plot` takes a second to draw."""
    readout, guarantee = view.readout, view.status.guarantee
    result, pace = result_answer(view), pace_answer(view)
    stage = "Final readout" if readout.final else "Readout so far"
    stage = "Exact readout, not to be shared" if isinstance(readout, OperatorReadout) else stage
    caution = readout.notes[0] if isinstance(readout, OperatorReadout) else None
    answer = [
        " ".join([result.question, f"{result.verdict}.", *result.lines[:1]]),
        " ".join(result.lines[1:]),
        *map(str, metric_answers(view)),
        str(pace) if pace.lines else "",
        f"As of {view.date}: {view.activity()[0]}",
        " ".join(note for note in (*result.notes, *pace.notes) if note != caution),
    ]
    labels = {"title": view.status.title, "date": view.date, "guarantee": guarantee.as_dict()}
    title = ": ".join(filter(None, [view.status.title, stage]))
    report = Report(title, [*filter(None, answer)], readout.as_dict() | labels)
    for warning in view.warning_facts:
        report.warning(warning)
    if isinstance(readout, OperatorReadout):
        report.warning(readout.notes[0]).section("Each outcome")
        return report.table(text_frame(readout.table()), caption=EXACT_TABLE)
    if readout.arms:
        report.section("Each arm")
        if plot and (plotted := [each for each in _best_first(view) if known(each.reward)]):
            report.figure(lambda: _plot(view, plotted), caption="Each arm's result.")
        report.table(arms_table(view), caption=" ".join(readout.arm_notes))
    terms = [guarantee.headline(), *guarantee.explanation()]
    return report.section("Privacy").text(view.privacy()).folded("The guarantee in full", terms)


def text_frame(rows: list[list[str]]) -> pl.DataFrame:
    """A table from its headings and then its rows."""
    return pl.DataFrame(rows[1:], dict.fromkeys(rows[0], pl.String), orient="row")


def arms_table(view: CampaignView) -> pl.DataFrame:
    """Each arm's result as text, with the best estimate first."""
    arms = _best_first(view)
    table = {
        "arm": [f"{x.arm} in {x.group}" if x.group else str(x.arm) for x in arms],
        "given to": ["–" if each.people is None else f"{each.people:,}" for each in arms],
        _reward_label(view): [with_ends(each.reward, per_hundred, view.absent) for each in arms],
    }
    if any(each.chance_of_best is not None for each in arms):
        table["chance of being best"] = [chance(each.chance_of_best) for each in arms]
    return pl.DataFrame(table)


def arms_frame(arms: tuple[ArmResult, ...]) -> pl.DataFrame:
    """The same as numbers."""
    rows = [(str(each.arm), each.people, *each.reward, each.chance_of_best) for each in arms]
    numbers = dict.fromkeys(("reward", "reward_low", "reward_high", "chance_of_best"), float)
    return pl.DataFrame(rows, {"arm": str, "people": int} | numbers, orient="row")


def _reward_label(view: CampaignView) -> str:
    return f"{view.units.reward} for every 100 {view.units.people}"


def _best_first(view: CampaignView) -> list[ArmResult]:
    sign = 1 if view.readout.minimize else -1
    return sorted(view.readout.arms, key=lambda x: (not known(x.reward), sign * x.reward.guess()))


def _plot(view: CampaignView, arms: list[ArmResult]) -> "Figure":
    from quietarm.report.figures import bars

    arms = arms[:_MOST_PLOTTED]
    rewards = ((each.reward.guess(), *each.reward[1:]) for each in arms)
    values, lows, highs = ([100 * x for x in column] for column in zip(*rewards, strict=True))
    return bars(
        [str(each.arm) for each in arms],
        {"reward": values},
        x_label=_reward_label(view),
        intervals={"reward": (lows, highs)},
    )
