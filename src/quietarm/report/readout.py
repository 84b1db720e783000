"""What a campaign earned, on one page."""

from typing import TYPE_CHECKING

import polars as pl

from quietarm.live.results import ArmResult, Interval, Readout
from quietarm.privacy.guarantee import Guarantee
from quietarm.report.formats import figure
from quietarm.report.page import Report
from quietarm.report.status import with_interval

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PLOTTED = 12


def readout_report(readout: Readout, guarantee: Guarantee, *, features: bool) -> Report:
    """The lift, what it cost, and each arm's result. With `features`, an arm's is the model's."""
    title = "Final readout" if readout.final else "Readout so far"
    summary = readout.as_dict() | {"guarantee": guarantee.as_dict()}
    report = Report(title, readout_answer(readout), summary)
    totals = {
        "lift a person": readout.lift,
        "extra reward": readout.extra_reward,
        "spent": readout.spend,
        f"for each {_unit(readout)}": readout.cost_per_extra,
    }
    known = {name: each.value for name, each in totals.items() if each and each.value is not None}
    report.highlights(
        {name: figure(value) for name, value in known.items()}
        | {"decisions": f"{readout.decisions:,}"}
    )
    if not guarantee.private:
        report.warning("No guarantee holds, so these figures may reveal what a person did.")
    if readout.arms:
        _add_arms(report, readout, features)
    report.section("The guarantee").note(
        "Every figure comes from releases, and the 95% intervals include their noise."
    )
    return report.guarantee(guarantee)


def readout_answer(readout: Readout) -> list[str]:
    """The result in words, and then how to read it."""
    answer = [readout.headline()]
    if extra := _known(readout.extra_reward):
        answer.append(
            f"In all, the extra reward is {extra}. Of {readout.decisions:,} people, "
            f"{readout.held_out:,} were held out to measure it."
        )
    if spend := _known(readout.spend):
        each = _known(readout.cost_per_extra)
        answer.append(
            f"It cost {spend}" + (f", or {each} for each {_unit(readout)}." if each else ".")
        )
    return [*answer, *readout.notes]


def arms_table(arms: tuple[ArmResult, ...]) -> pl.DataFrame:
    """Each arm's result as text, with the likeliest to be best first."""
    rows = [
        (
            str(each.arm),
            "–" if each.people is None else f"{each.people:,}",
            with_interval(*each.reward),
            "–" if each.chance_of_best is None else chance(each.chance_of_best),
        )
        for each in _best_first(arms)
    ]
    return pl.DataFrame(rows, ["arm", "people", "reward", "chance of being best"], orient="row")


def chance(value: float) -> str:
    """A probability, which is never shown as certain."""
    return "under 1%" if value < 0.01 else "over 99%" if value > 0.99 else f"{value:.0%}"


def _unit(readout: Readout) -> str:
    return "unit avoided" if readout.minimize else "extra unit"


def _known(interval: Interval | None) -> str | None:
    return with_interval(*interval) if interval and interval.value is not None else None


def _best_first(arms: tuple[ArmResult, ...]) -> list[ArmResult]:
    return sorted(
        arms, key=lambda each: (-round(each.chance_of_best or 0, 2), -each.reward.guess())
    )


def _add_arms(report: Report, readout: Readout, features: bool) -> None:
    arms, best = readout.arms, "lowest" if readout.minimize else "highest"
    meaning = "if everyone got it" if features else "among those who got it"
    report.section("Each arm")
    if plotted := [each for each in _best_first(arms) if each.reward.value is not None]:
        caption = f"Each arm's mean reward {meaning}."
        report.figure(lambda: _plot(plotted[:_MOST_PLOTTED]), caption=caption)
    counts = (
        "People are those for whom the policy chose, outside any holdout and while it had money."
        + " Who got which arm is private, so their numbers are noisy." * features
    )
    caption = f"The best arm has the {best} mean reward {meaning}, whatever it costs. {counts}"
    report.table(arms_table(arms), caption=caption)
    rows = [(str(each.arm), each.people, *each.reward, each.chance_of_best) for each in arms]
    numbers = dict.fromkeys(("reward", "reward_low", "reward_high", "chance_of_best"), float)
    report.export(pl.DataFrame(rows, {"arm": str, "people": int} | numbers, orient="row"), "arms")


def _plot(arms: list[ArmResult]) -> "Figure":
    from quietarm.report.figures import bars

    values, lows, highs = zip(*(each.reward for each in arms), strict=True)
    return bars(
        [str(each.arm) for each in arms],
        {"reward": values},
        x_label="mean reward",
        intervals={"reward": (lows, highs)},
    )
