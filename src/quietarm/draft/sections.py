"""The settings of a first spec, for each kind of table, with the reason for each guess."""

from collections.abc import Sequence

import numpy as np

from quietarm._checks import shown
from quietarm.draft import vocabulary as usual
from quietarm.draft.columns import DATES, Column, named
from quietarm.draft.labels import Labels
from quietarm.draft.roles import Roles
from quietarm.draft.sheet import Sheet, rounded_out, toml
from quietarm.draft.trial import Trial
from quietarm.errors import InvalidInput
from quietarm.simulate.contextual.from_table import declared_features

# A private learner needs many people, and a simulation of more than this is slow.
_PEOPLE = {"budgeted": (200_000, 2_000_000), "contextual": (50_000, 250_000)}
# Noise grows with the length of the feature vector, and so does the time to simulate.
_MOST_WEIGHTS, _MOST_WEIGHTS_AN_ARM = 120, 40
_MOST_LISTED = 1000  # arms
_RUNS = "more runs narrow the report's intervals"


def _names(columns: Sequence[Column], most: int = 6) -> str:
    more = f" and {len(columns) - most:,} more" if len(columns) > most else ""
    return ", ".join(shown(column.name) for column in columns[:most]) + more


def _instead(flag: str, others: Sequence[Column]) -> str:
    return f" Others for {flag}: {_names(others)}." if others else f" If not, use {flag}."


def _people(sheet: Sheet, roles: Roles, job: str, site: Column | None) -> int:
    """The people at each site. Unless the user said, a guess explains the number."""
    if roles.hints.horizon is not None:
        return roles.hints.horizon
    rows, (fewest, most) = roles.table.rows, _PEOPLE[job]
    people = rows if roles.hints.date else min(max(rows, fewest), most)
    sheet.guess(
        f"The campaign will meet {people:,} people like the table's {rows:,}. Put in your own "
        "number (--horizon), as privacy costs a small campaign more."
    )
    return max(people // (site.levels if site else 1), 1)


def _write_place_and_time(sheet: Sheet, roles: Roles, site: Column | None) -> None:
    if site is not None:
        if roles.hints.site is None:
            sheet.guess(
                f"{shown(site.name)} names {site.levels} sites that share no records (--site)."
            )
        sheet.set("site", site.name)
    if roles.hints.date is not None:
        sheet.set("date", roles.given(roles.hints.date).name, "rows are replayed in this order")
    elif dates := [column for column in roles.free if column.unusable == DATES]:
        sheet.comment(f"date = {toml(dates[0].name)} would replay the rows in order (--date).")


def _write_features(sheet: Sheet, roles: Roles, outcome: np.ndarray, most_weights: int) -> None:
    """If there are too many features, those stay that say most about the outcome."""
    sheet.section("problem.features")
    features, left_out = roles.features(), dict[str, list[Column]]()
    if not roles.hints.features:
        sheet.guess("These are known before the choice. Remove any that are not, or use --feature.")
        for column in [column for column in roles.free if column not in features]:
            left_out.setdefault(column.unusable or roles.left_out[column], []).append(column)
        widths = {column: 1 if column.numeric else column.levels for column in features}
        if sum(widths.values()) > most_weights:
            room, why = most_weights, "there are enough features that say more about the reward"
            for column in sorted(features, key=lambda c: (-c.dependence(outcome)[0], c.name)):
                if widths[column] <= room or room == most_weights:
                    room -= widths[column]
                else:
                    features.remove(column)
                    left_out.setdefault(why, []).append(column)
    table = roles.table.complete()
    for name, declared in declared_features(table, [c.name for c in features]).items():
        span = declared.get("range")
        sheet.set(name, rounded_out(*span) if span else declared["categories"])
    for why, columns in left_out.items():
        sheet.guess(f"Left out, as {why}: {_names(columns, 10)}.")


class LabelSections:
    """A contextual spec for a table that holds every answer."""

    job = "contextual"

    def __init__(self, found: Labels) -> None:
        self.found = found

    def write_top(self, sheet: Sheet) -> None:
        """The keys above every section."""
        if (label := self.found.label) and label.levels <= _MOST_LISTED:
            table = self.found.roles.table.complete(names=[label.name])
            sheet.set("arms", table.categories(label.name)[0])
        sheet.set("runs", 3, _RUNS)
        sheet.from_data(["features"] + ["reward_range"] * bool(self.found.rated))

    def write_problem(self, sheet: Sheet) -> None:
        """[problem], its features, and [sweep]."""
        found, roles = self.found, self.found.roles
        if found.label:
            if roles.hints.label is None:
                sheet.guess(
                    f"{shown(found.label.name)} is the right choice, which earns 1 (--label)."
                )
            sheet.set("label", found.label.name)
            outcome = found.label.groups(1)
        else:
            sheet.guess(
                f"Many columns share a scale, so the last {len(found.rated)} are taken as what "
                "each option would earn, and the others as what is known beforehand."
            )
            sheet.set("rewards", [column.name for column in found.rated])
            values = np.array([column.values for column in found.rated])
            sheet.set("reward_range", rounded_out(np.nanmin(values), np.nanmax(values)))
            outcome = np.nan_to_num(values).argmax(axis=0)
        _write_place_and_time(sheet, roles, found.site)
        if found.site is None:
            sheet.set("sites", 1, "with more, the rows are dealt out to sites that learn together")
        sheet.set("horizon", _people(sheet, roles, self.job, found.site), "decisions at each site")
        _write_features(sheet, roles, outcome, _MOST_WEIGHTS)
        sheet.section("sweep")
        sheet.set("syncs", [], "a list such as [3, 8, 20] plots the effect of learning more often")


class TrialSections:
    """A spec of either job, for a table of the arms given and what came of them."""

    def __init__(self, found: Trial, job: str) -> None:
        self.found, self.job, self._hints = found, job, found.roles.hints
        self._site = found.site if job == "contextual" else None
        cost = found.cost
        if cost is not None and not np.nansum(abs(cost.values)):
            raise InvalidInput(f"Every {shown(cost.name)} is 0. Name another column with --cost.")
        self._rates = found.rates(found.reward)
        self._has_budget = job == "budgeted" or cost is not None or self._hints.budget is not None

    def _cost_range(self, cost: Column) -> object:
        """One pair, or with a control a pair for each arm, since the control must be free."""
        found = self.found
        if found.control is None or len(found.arms) > _MOST_LISTED:
            return rounded_out(0, np.nanmax(abs(cost.values)))
        paid = {arm: cost.values[found.rows_of(arm)] for arm in found.arms}
        ends = {
            arm: (np.nanmin(c, initial=np.inf), np.nanmax(abs(c), initial=0))
            for arm, c in paid.items()
        }
        return {
            arm: [high, high] if low == high else rounded_out(0, high)
            for arm, (low, high) in ends.items()
        }

    def write_top(self, sheet: Sheet) -> None:
        """The keys above every section."""
        found = self.found
        if self.job == "contextual":
            sheet.set("arms", found.arms)
        if found.control is not None:
            if self._hints.control is None:
                sheet.guess(
                    f"{shown(found.control)} is what people get with no campaign (--control)."
                )
            sheet.set("control", found.control)
            sheet.comment(
                "holdout = 0.1 would keep that share on the control, to measure the lift."
            )
        people = _people(sheet, found.roles, self.job, self._site)
        some_free = found.cost is not None and any(
            found.is_free(arm, found.cost) for arm in found.arms[:_MOST_LISTED]
        )
        if self.job == "contextual" or found.control or some_free or self._hints.horizon:
            sheet.set("horizon", people, "people at each site" if self._site else "people")
        if self._has_budget:
            self._write_budget(sheet, people)
        sheet.set("runs", 10 if self.job == "budgeted" else 5, _RUNS)
        has_range = found.cost is not None and not self._rates
        features = ["features"] * (self.job == "contextual")
        sheet.from_data(["reward_range", *["cost_range"] * has_range, *features])

    def _write_budget(self, sheet: Sheet, people: int) -> None:
        found, budget = self.found, self._hints.budget
        if budget is None:
            each = float(np.nanmean(abs(found.cost.values))) if found.cost else 1.0
            unit = f"the units of {shown(found.cost.name)}" if found.cost else "people approached"
            rate = "at the table's average cost" if found.cost else "in full"
            sheet.guess(f"The budget, in {unit}, pays for them {rate}. Put in your own (--budget).")
            budget = rounded_out(0, people * each)[1]
        sheet.set("budget", budget, "at each site" if self._site else "")
        if self._rates and found.cost:
            sheet.guess(
                f"{shown(found.cost.name)} is paid only for each unit of "
                f"{shown(found.reward.name)}, at these rates (--cost)."
            )
            sheet.set("cost_per_reward", self._rates)

    def write_problem(self, sheet: Sheet) -> None:
        """[problem], and the features or the constraint."""
        found, hints = self.found, self._hints
        if not hints.arm:
            others = _instead("--arm", [c for c in found.other_arms if c in found.roles.free])
            sheet.guess(
                f"The {len(found.arms):,} values of {shown(found.arm[0].name)} are the options "
                f"(arms).{others}"
            )
        sheet.set("arm", [c.name for c in found.arm], "with several, each combination is an arm")
        if hints.reward is None:
            others = _instead("--reward", found.other_rewards)
            sheet.guess(f"{shown(found.reward.name)} is what you want more of.{others}")
        sheet.set("reward", found.reward.name)
        low, high = np.nanmin(found.reward.values), np.nanmax(found.reward.values)
        span = rounded_out(low, high) if low < high else [min(low, 0), max(high, 1)]
        sheet.set("reward_range", span, "a narrower range needs less noise")
        self._write_cost(sheet)
        if found.propensity is not None:
            if hints.propensity is None:
                sheet.guess(f"{shown(found.propensity.name)} is the arm's chance (--propensity).")
            sheet.set(
                "propensity", found.propensity.name, "quietarm evaluate can read this table too"
            )
        _write_place_and_time(sheet, found.roles, self._site)
        if delays := named(found.roles.amounts(), usual.DELAYS):
            sheet.comment(f"delay = {toml(delays[0].name)} would make answers so many days late.")
        if self.job == "contextual":
            rewarded = found.reward.values > np.nanmean(found.reward.values)
            _write_features(sheet, found.roles, 2 * found.given + rewarded, _MOST_WEIGHTS_AN_ARM)
            return
        sheet.section("constraint")
        if len(found.arms) <= _MOST_LISTED:
            sheet.set("arms", found.arms)
        sheet.set("size", 1, "how many arms are chosen together in each round")

    def _write_cost(self, sheet: Sheet) -> None:
        cost = self.found.cost
        if cost is None and self._has_budget:
            sheet.guess("No column looks like a cost (--cost), so each person approached costs 1.")
            sheet.set("cost", 1)
        elif cost is None:
            sheet.guess(
                "No column looks like what an arm costs you (--cost), so there is no budget."
            )
        elif not self._rates:
            if self._hints.cost is None:
                sheet.guess(f"{shown(cost.name)} is what each person uses of the budget (--cost).")
            sheet.set("cost", cost.name)
            sheet.set("cost_range", self._cost_range(cost))
            sheet.comment("cap_costs = true would cut any higher cost down to the range's top.")
