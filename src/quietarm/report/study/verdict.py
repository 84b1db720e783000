"""The gains over what a user could do instead, and the names of variants, in words."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from quietarm._checks import shown
from quietarm.algorithms.budgeted.registry import policy_named
from quietarm.algorithms.contextual.registry import LABELS
from quietarm.report.formats import compact, figure
from quietarm.simulate.baselines import Gains
from quietarm.simulate.comparison import Comparison
from quietarm.simulate.intervals import mean_of
from quietarm.simulate.scenario import ALONE, GRAPH, PLAIN, SECURE, Variant

FEDERATE, GO_ALONE, UNCLEAR = "federate", "go alone", "too close to call"
WAYS = {ALONE: "alone", PLAIN: "federated", SECURE: "federated, secure", GRAPH: "on the graph"}
# Each baseline in a sentence, and on a plot.
BASELINES = {
    "control": ("the control", "Control"),
    "nothing": ("having no campaign", "No campaign"),
    "random": ("choosing at random", "Random"),
    "best_fixed": ("the best plan that ignores features", "Best without features"),
    "predictions": ("following your predictions", "Your predictions"),
    "uplift": ("an uplift model that is fitted to the export and frozen", "Frozen uplift model"),
    "ab_test": ("an A/B test followed by its winner", "A/B test, then winner"),
}


def at(epsilon: float | None) -> str:
    """A setting's privacy, in the middle of a sentence."""
    return "without privacy" if epsilon is None else f"at ε = {epsilon:g}"


def capital(text: str) -> str:
    """Text that starts a sentence."""
    return text[0].upper() + text[1:]


def policy_label(runs: Comparison, variant: Variant) -> str:
    """The name of a variant's policy, and whether it leaks."""
    played = runs.results.get(variant)
    name = played[0]["policy"] if played else variant.policy
    name = LABELS.get(name, capital(name)) if runs.scenario.contextual else policy_named(name).label
    return f"{name} (leaks)" if played and played[0]["guarantee"].leaks else name


def label(runs: Comparison, variant: Variant, *but: str) -> str:
    """What sets a variant apart from the others, leaving out the fields named in `but`."""
    main, every, parts = runs.main, [*runs.results, *runs.refused], {}
    if main.sites == 1 or variant.policy != main.policy:
        parts["policy"] = policy_label(runs, variant)
    if any(each.sites > 1 for each in every):
        parts["way"] = WAYS[variant.way]
    if variant.policy != "random":
        parts["privacy"] = "no privacy" if variant.epsilon is None else f"ε = {variant.epsilon:g}"
    if variant.budget and any(each.budget != main.budget for each in every):
        parts["budget"] = f"budget {compact(variant.budget)}"
    if variant.sites != main.sites:
        parts["sites"] = f"{variant.sites:,} site{'s' * (variant.sites > 1)}"
    if variant.cold and variant.policy != "random":
        parts["cold"] = "cold start"
    if variant.syncs:
        parts["syncs"] = f"{variant.syncs:,} syncs"
    return capital(", ".join(text for field, text in parts.items() if field not in but))


def on_federating(gains: np.ndarray) -> str:
    """What paired runs' gains from federating say, at 95% confidence if there are several."""
    gain = mean_of(gains)
    if gain.mean == 0 or gain.low <= 0 <= gain.high:
        return UNCLEAR
    return FEDERATE if gain.mean > 0 else GO_ALONE


@dataclass(frozen=True)
class Verdict:
    """The gains in words. `best_arm` is the best single action, where the plan is only that."""

    gains: Gains
    epsilon: float | None
    best_arm: Any = None
    shares: bool = False  # whether a reward is a right answer, and so shown as a percentage

    @staticmethod
    def of(runs: Comparison) -> "Verdict":
        """The verdict on the main variant."""
        scenario, best = runs.scenario, runs.results[runs.main][0]["best_arm"]
        arm = None if best is None else scenario.population.arms[best]
        return Verdict(runs.gains(), runs.main.epsilon, arm, scenario.labelled)

    def style(self, value: float) -> str:
        """A score a person, with the decimals that it and the main interval need. A profit is
        given for all the people."""
        if self.gains.without:
            return figure(float(f"{value * self.gains.people:.3g}") + 0.0)
        _, low, high = self.gains.over[self.gains.rival]
        reward = max(map(abs, [self.gains.score, *self.gains.baselines.values()]))
        size = np.clip(np.nan_to_num(2 * (high - low), nan=reward), reward / 100, reward)
        if not 1e-7 < size < 1e12:
            return figure(value)
        decimals = max(1 - math.floor(math.log10(size)), 2 - math.floor(math.log10(reward)), 0)
        value = round(value, decimals) + 0.0
        return f"{value:.{max(decimals - 2, 0)}%}" if self.shares else f"{value:,.{decimals}f}"

    def said(self, value: float) -> str:
        """A score with what it is."""
        if self.gains.without:
            return f"a profit of {self.style(value)}"
        return self.style(value) + (" right" if self.shares else " a person")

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
        if gains.without:
            return self._claim_of_profit(rival, gains.without)
        if gains.sign < 0:
            verb = "does worse than" if gains.loses_to(rival) else "does not clearly beat"
            avoided = (
                f" That is {figure(-gain * gains.people)} less from {gains.people:,.0f} people."
            )
            return (
                f"{at(self.epsilon)} the campaign {'beats' if gains.worthwhile else verb} {name}. "
                f"Less is better, and it has {style(gains.reward)} a person against "
                f"{style(gains.baselines[rival])}, a difference of {style(gain)}"
                f"{self._interval(rival)}.{avoided * gains.worthwhile}"
            )
        if gains.worthwhile:
            return (
                f"{at(self.epsilon)} the campaign earns {style(gains.reward)} a person, a gain of "
                f"{style(gain)} over {name}{self._interval(rival)}. That is "
                f"{figure(gain * gains.people)} more from {gains.people:,.0f} people."
            )
        verb = "earns less than" if gains.loses_to(rival) else "does not clearly beat"
        return (
            f"{at(self.epsilon)} the campaign {verb} {name}. It earns {style(gains.reward)} a "
            f"person against {style(gains.baselines[rival])}, a difference of "
            f"{style(gain)}{self._interval(rival)}."
        )

    def _claim_of_profit(self, rival: str, without: str) -> str:
        gains, name = self.gains, self.name(rival)
        said = (
            f"{at(self.epsilon)} the campaign makes {self.said(gains.score)}"
            f"{self._interval(without)} from {gains.people:,.0f} people."
        )
        if gains.spent:
            said += f" That is {gains.money()['return_on_spend']:,.2f} for each 1 spent."
        verb = "does worse than" if gains.loses_to(rival) else "does not clearly beat"
        said += f" It {'beats' if gains.worthwhile else verb} {name}"
        if gains.baselines[rival] == 0:
            return f"{said}."
        return (
            f"{said}, which makes {self.style(gains.baselines[rival])}: the difference is "
            f"{self.style(gains.over[rival].mean)}{self._interval(rival)}."
        )

    def alternatives(self, *, testable: bool = True) -> str:
        """What the other baselines earn, and whether they would do as well."""
        gains = self.gains
        said = gains.rival if gains.worthwhile else gains.unbeaten()[0]
        earn = {name: self.style(value) for name, value in gains.baselines.items()}
        plain = (
            ["control"] * (not gains.without)
            + ["random"]
            + ["best_fixed"] * (said == "predictions")
        )
        rest = [name for name in plain if name in earn and name != said]
        sentences = []
        for verb, beaten in (("beats", True), ("does not clearly beat", False)):
            if own := [f"{self.name(n)} ({earn[n]})" for n in rest if gains.beats(n) == beaten]:
                also = "also " * (beaten == gains.worthwhile)
                sentences.append(f"It {also}{verb} {(' and ' if beaten else ' or ').join(own)}.")
        for name in ("predictions", "uplift", "ab_test"):
            if name not in earn or name == said or not testable:
                continue
            outcome = "would do better" if gains.loses_to(name) else "would do as well"
            outcome = "would do worse" if gains.beats(name) else outcome
            private = ", though with no privacy" * (name != "predictions" and not gains.beats(name))
            sentences.append(f"{capital(self.name(name))} {outcome} ({earn[name]}){private}.")
        return " ".join(sentences)

    def highlights(self) -> dict[str, str]:
        """The reward, and the gain over the strongest baseline."""
        gain = self.gains.over[self.gains.rival].mean
        what = "reward a person" + " (less is better)" * (self.gains.sign < 0)
        return {
            "profit" if self.gains.without else what: self.style(self.gains.score),
            f"against {self.name(self.gains.rival)}": "+" * (gain > 0) + self.style(gain),
        }
