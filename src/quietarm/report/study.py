"""What the reports on all studies share: the gain over the baselines first, the method last."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from quietarm._checks import shown
from quietarm.privacy.guarantee import Guarantee
from quietarm.report.formats import figure, listing
from quietarm.report.page import Report, source_note
from quietarm.simulate.baselines import TEST_SHARE, Gains
from quietarm.spec.campaign import CampaignSpec

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Each baseline in a sentence, and on a plot.
BASELINES = {
    "control": ("the control", "Control"),
    "random": ("choosing at random", "Random"),
    "best_fixed": ("the best plan that ignores features", "Best without features"),
    "predictions": ("following your predictions", "Your predictions"),
    "ab_test": ("an A/B test followed by its winner", "A/B test, then winner"),
}
HELD_OUT = (
    "Each run learns from half of the rows, drawn with replacement, and is judged on the other "
    "half, so that resampling cannot look like a gain. A campaign that is larger than the table "
    "may therefore do better than is shown."
)


def at(epsilon: float | None) -> str:
    """A setting's privacy, in the middle of a sentence."""
    return "without privacy" if epsilon is None else f"at ε = {epsilon:g}"


def capital(text: str) -> str:
    """Text that starts a sentence."""
    return text[0].upper() + text[1:]


def gains_summary(gains: Gains) -> dict[str, Any]:
    """The gains as `--json` gives them."""
    return {
        "worthwhile": gains.worthwhile,
        "reward_per_person": gains.reward,
        "baselines": gains.baselines,
        "gains": {name: gain._asdict() for name, gain in gains.over.items()},
    }


@dataclass(frozen=True)
class Verdict:
    """The gains in words. `best_arm` is the best single action, where the plan is only that."""

    gains: Gains
    epsilon: float | None
    best_arm: Any = None
    shares: bool = False  # whether a reward is a right answer, and so shown as a percentage

    def style(self, value: float) -> str:
        """A reward a person, with as many decimals as the reward and the main interval need."""
        _, low, high = self.gains.over[self.gains.rival]
        reward = max(map(abs, [self.gains.reward, *self.gains.baselines.values()]))
        size = np.clip(np.nan_to_num(2 * (high - low), nan=reward), reward / 100, reward)
        if not 1e-7 < size < 1e12:
            return figure(value)
        decimals = max(1 - math.floor(math.log10(size)), 2 - math.floor(math.log10(reward)), 0)
        value = round(value, decimals) + 0.0
        return f"{value:.{max(decimals - 2, 0)}%}" if self.shares else f"{value:,.{decimals}f}"

    def name(self, baseline: str) -> str:
        """A baseline, in the middle of a sentence."""
        if baseline == "best_fixed" and self.best_arm is not None:
            return f"giving everyone {shown(self.best_arm)}"
        return BASELINES[baseline][0]

    def _interval(self, baseline: str) -> str:
        _, low, high = self.gains.over[baseline]
        if not math.isfinite(high - low):
            return ""
        return f" (95% interval {self.style(low)} to {self.style(high)})"

    def claim(self) -> str:
        """The first paragraph, from just after the word that says whether it is worthwhile."""
        gains, style = self.gains, self.style
        rival = gains.rival if gains.worthwhile else gains.unbeaten()[0]
        gain, name = gains.over[rival].mean, self.name(rival)
        if gains.worthwhile:
            return (
                f"{at(self.epsilon)} the campaign earns {style(gains.reward)} a person, a gain of "
                f"{style(gain)} over {name}{self._interval(rival)}. That is "
                f"{figure(gain * gains.people)} more from {gains.people:,.0f} people."
            )
        verb = "earns less than" if gains.over[rival].high < 0 else "does not clearly beat"
        return (
            f"{at(self.epsilon)} the campaign {verb} {name}. It earns {style(gains.reward)} a "
            f"person against {style(gains.baselines[rival])}, a difference of "
            f"{style(gain)}{self._interval(rival)}."
        )

    def opening(self) -> str:
        """The first paragraph."""
        return f"{'Worthwhile' if self.gains.worthwhile else 'Not worthwhile'}: {self.claim()}"

    def alternatives(self, *, testable: bool = True) -> str:
        """What the other baselines earn, and whether they would do as well."""
        gains = self.gains
        said = gains.rival if gains.worthwhile else gains.unbeaten()[0]
        earn = {name: self.style(value) for name, value in gains.baselines.items()}
        rest = [name for name in ("control", "random") if name in earn and name != said]
        sentences = []
        for verb, beaten in (("beats", True), ("does not clearly beat", False)):
            if own := [f"{self.name(n)} ({earn[n]})" for n in rest if gains.beats(n) == beaten]:
                also = "also " * (beaten == gains.worthwhile)
                sentences.append(f"It {also}{verb} {(' and ' if beaten else ' or ').join(own)}.")
        for name in [n for n in ("predictions", "ab_test") if n in earn and testable]:
            outcome = "would do better" if gains.over[name].high < 0 else "would do as well"
            outcome = "would do worse" if gains.beats(name) else outcome
            private = ", though with no privacy" * (name == "ab_test" and not gains.beats(name))
            sentences.append(f"{capital(self.name(name))} {outcome} ({earn[name]}){private}.")
        return " ".join(sentences)

    def highlights(self) -> dict[str, str]:
        """The reward, and the gain over the strongest baseline."""
        gain = self.gains.over[self.gains.rival].mean
        return {
            "reward a person": self.style(self.gains.reward),
            f"against {self.name(self.gains.rival)}": "+" * (gain > 0) + self.style(gain),
        }


def study_report(
    spec: CampaignSpec,
    title: str,
    verdict: Verdict,
    guarantee: Guarantee,
    *,
    answer: Iterable[str],
    summary: Mapping[str, Any],
    highlights: Mapping[str, str],
    warnings: Iterable[str],
) -> Report:
    """A report as far as the end of its first section, which shows the baselines."""
    gains, seeds = verdict.gains, spec.all_seeds()
    shared = {"job": spec.job, "computed_from_raw_data": True, **gains_summary(gains)}
    shared |= {**summary, "seeds": seeds, "guarantee": guarantee.as_dict()}
    report = Report(spec.title or title, [*filter(None, answer), guarantee.headline()], shared)
    report.highlights(verdict.highlights() | dict(highlights)).note(source_note(spec))
    for warning in (*warnings, *spec_warnings(spec)):
        report.warning(warning)
    if len(seeds) == 1:
        report.warning("One run gives no intervals, so it cannot show a gain. Raise runs.")
    names = [name for name in BASELINES if name in gains.baselines]
    table = pl.DataFrame(
        [(capital(verdict.name(n)), gains.baselines[n], *gains.over[n]) for n in names],
        schema=["instead", "reward a person", "the campaign's gain", "at least", "at most"],
        orient="row",
    )
    money = " with the same money, spread over the horizon if there is one" * bool(spec.budget)
    report.section("Against the alternatives").text(
        f"Each meets the same people{money}, and has no privacy. The A/B test takes the first "
        f"{TEST_SHARE:.0%} of the campaign."
    )
    report.figure(
        partial(_gains_plot, gains, names),
        caption="The campaign's gain over each. Lines are 95% intervals, which allow for the luck "
        "of a run and, with a table, for its being only a sample.",
    )
    formats = dict.fromkeys(table.columns[1:], verdict.style)
    return report.table(table, caption="The same in figures.", name="baselines", formats=formats)


def spec_warnings(spec: CampaignSpec) -> list[str]:
    """What a spec says of itself that a reader must know."""
    found, declared = [], spec.declared()
    if spec.from_data:
        found.append(
            f"The values of {listing(spec.from_data)} were read from the data, which is not "
            "private. Before going live, declare them without looking at any record, and delete "
            "from_data."
        )
    dated = spec.calendar or "ends" in declared or getattr(spec.problem, "date", None)
    if spec.budget and "deadline" in declared and not dated:
        found.append(
            "Every answer comes at once here, so no money is held until the deadline. To see "
            "whether reservations would choke the campaign, add arrivals and delay under "
            "[calendar]."
        )
    return found


def add_method(
    report: Report, spec: CampaignSpec, guarantee: Guarantee | None, lines: Sequence[str]
) -> Report:
    """The last sections: the guarantee, and what was simulated."""
    if guarantee is not None:
        report.section("The guarantee").guarantee(guarantee)
    report.section("What was simulated")
    if spec.about:
        report.text(spec.about)
    runs = f"Runs of each setting: {len(spec.all_seeds()):,}, on the same seeds for all settings."
    return report.bullets([*lines, runs])


def _gains_plot(gains: Gains, names: Sequence[str]) -> "Figure":
    from quietarm.report.figures import COLOURS, GREY, INK, bars

    mean, low, high = np.transpose([gains.over[name] for name in names])
    plot = bars(
        [BASELINES[name][1] for name in names],
        {"Gain": mean},
        x_label="Gain in reward a person",
        intervals={"Gain": (low, high)},
        colours=[[COLOURS[0] if gains.beats(name) else GREY for name in names]],
    )
    plot.axes[0].axvline(0, color=INK, linewidth=0.8)
    plot.axes[0].locator_params(axis="x", nbins=5)
    plot.set_figheight(plot.get_figheight() + 0.12 * len(names))
    return plot
