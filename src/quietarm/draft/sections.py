"""The settings of a first spec, for each kind of table, with the reason for each guess."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quietarm._checks import shown
from quietarm.draft import vocabulary as usual
from quietarm.draft.account import Account, label_account, trial_account
from quietarm.draft.amounts import amounts_given
from quietarm.draft.columns import Column, named, sampled
from quietarm.draft.dates import time_of_rows
from quietarm.draft.labels import Labels
from quietarm.draft.people import TrialPeople
from quietarm.draft.rewards import is_unwanted, title
from quietarm.draft.roles import Roles
from quietarm.draft.sheet import Sheet, rounded_out, toml
from quietarm.errors import InvalidInput
from quietarm.simulate.contextual.from_table import declared_features
from quietarm.simulate.population import MOST_CELLS
from quietarm.tables import Table
from quietarm.tables.table import EMPTY_NAME

# A private learner needs many people, and a simulation of more than this is slow.
_PEOPLE = {"budgeted": (200_000, 2_000_000), "contextual": (50_000, 250_000)}
# Noise grows with the length of the feature vector, and so does the time to simulate.
_MOST_WEIGHTS, _MOST_WEIGHTS_AN_ARM = 120, 40
_MOST_LISTED = 1000  # arms
_RUNS = "more runs narrow the report's intervals"


def _names(columns: Sequence[Column], most: int = 6) -> str:
    more = f" and {len(columns) - most:,} more" if len(columns) > most else ""
    return ", ".join(shown(title(column)) for column in columns[:most]) + more


def _instead(flag: str, others: Sequence[Column]) -> str:
    return f" Others for {flag}: {_names(others)}." if others else f" If not, use {flag}."


def _people(sheet: Sheet, roles: Roles, rows: int, job: str, site: Column | None) -> int:
    """The people at each site. Unless the user said, a guess explains the number."""
    if roles.hints.horizon is not None:
        return roles.hints.horizon
    fewest, most = _PEOPLE[job]
    people = rows if roles.hints.date else min(max(rows, fewest), most)
    sheet.guess(
        f"The campaign will meet {people:,} people like the table's {rows:,}. Put in your own "
        "number (--horizon), as privacy costs a small campaign more."
    )
    return max(people // (site.levels if site else 1), 1)


def _write_unknown(sheet: Sheet) -> None:
    sheet.set("unknown_categories", "missing", "a new category counts as a gap, and stops nothing")


def _write_place_and_time(sheet: Sheet, roles: Roles, site: Column | None) -> None:
    if site is not None:
        if roles.hints.site is None:
            sheet.guess(
                f"{shown(site.name)} names {site.levels} sites that share no records (--site)."
            )
        sheet.set("site", site.name)
    if roles.hints.date is not None:
        sheet.set("date", roles.given(roles.hints.date).name, "rows are replayed in this order")
    elif time := time_of_rows(roles):
        sheet.comment(f"date = {toml(time.name)} would replay the rows in order (--date).")


def _write_features(
    sheet: Sheet, table: Table, roles: Roles, outcome: np.ndarray, most_weights: int
) -> None:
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
    for name, declared in declared_features(roles.table, [c.name for c in features]).items():
        # The sample might lack a rare category, or a cell that a study would refuse.
        if span := declared.get("range"):
            if roles.given(name).numeric:
                table.numbers(name, gaps=True, writable=False)
            sheet.set(name, rounded_out(*span))
        else:
            names = table.categories(name, gaps=True)[0]
            sheet.set(name, [each for each in names if each not in (EMPTY_NAME, "?")])
    for why, columns in left_out.items():
        sheet.guess(f"Left out, as {why}: {_names(columns, 10)}.")


class LabelSections:
    """A contextual spec for a table that holds every answer."""

    job = "contextual"

    def __init__(self, table: Table, found: Labels) -> None:
        self.found, self.roles, self._rows = found, found.roles, table.rows
        self._label = found.label.name if found.label else None
        self._rated = [column.name for column in found.rated]
        names = [column.name for column in (found.label, found.site) if column]
        self.table = table.complete(names=names, numbers=self._rated)
        self.warnings: list[str] = []

    def account(self) -> Account:
        """What was understood."""
        return label_account(self._rows, self.table, self._label, self._rated)

    def sample(self) -> Table:
        """Enough rows to check the spec on."""
        return sampled(self.table, self.table.categories(self._label)[1] if self._label else None)

    def write_data(self, sheet: Sheet) -> None:
        """Guessed keys of [data], of which there are none."""

    def write_top(self, sheet: Sheet) -> None:
        """The keys above every section."""
        if self._label and len(arms := self.table.categories(self._label)[0]) <= _MOST_LISTED:
            sheet.set("arms", arms)
        _write_unknown(sheet)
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
            every = [self.table.numbers(name) for name in self._rated]
            sheet.set("reward_range", rounded_out(np.min(every), np.max(every)))
            outcome = np.nan_to_num(values).argmax(axis=0)
        _write_place_and_time(sheet, roles, found.site)
        if found.site is None:
            sheet.set("sites", 1, "with more, the rows are dealt out to sites that learn together")
        people = _people(sheet, roles, self.table.rows, self.job, found.site)
        sheet.set("horizon", people, "decisions at each site")
        _write_features(sheet, self.table, roles, outcome, _MOST_WEIGHTS)
        sheet.section("sweep")
        sheet.set("syncs", [], "a list such as [3, 8, 20] plots the effect of learning more often")


class TrialSections:
    """A spec of either job, for a table of the arms given and what came of them."""

    def __init__(self, rows: int, trial: TrialPeople, job: str) -> None:
        self.trial, self.found, self.job, self._rows = trial, trial.found, job, rows
        self.table, self.roles, self.warnings = trial.table, trial.roles, trial.warnings
        self._hints, self._arms, costs = trial.roles.hints, trial.arms.names, trial.costs
        self._site = trial.site if job == "contextual" else None
        if (cost := trial.found.cost) is not None and not np.any(costs):
            raise InvalidInput(f"Every {shown(cost.name)} is 0. Name another column with --cost.")
        said, self._rates = self._hints.minimize, None
        self._minimize = is_unwanted(self.found.reward) if said is None else said
        if costs is not None and not self._minimize and len(self._arms) <= _MOST_LISTED:
            self._rates = trial.arms.rates(trial.rewards, costs)
        self._amounts, self._costs = None, costs
        if self._hints.amounts:
            self._amounts = amounts_given(self._hints.amounts, self._arms, trial.control)
            self._costs = np.array(list(self._amounts.values()))[trial.arms.given]
            if not self._costs.any():
                raise InvalidInput("--cost makes every arm free. Give an amount, or leave it out.")
        priced = self._costs is not None
        self._has_budget = job == "budgeted" or priced or self._hints.budget is not None
        if self._hints.value and priced:  # An offer is then given wherever it pays.
            self._has_budget = self._hints.budget is not None

    def account(self) -> Account:
        """What was understood."""
        return trial_account(self._rows, self.trial)._replace(minimize=self._minimize)

    def sample(self) -> Table:
        """Enough people to check the spec on."""
        return self.roles.table

    def _write_guessed(self, sheet: Sheet, keys: dict[str, Any]) -> None:
        for key, value in keys.items():
            for reason in self.trial.reasons.get(key, ()):
                sheet.guess(reason)
            sheet.set(key, value)

    def write_data(self, sheet: Sheet) -> None:
        """Guessed keys of [data]."""
        self._write_guessed(sheet, self.trial.options)

    def _cost_range(self, costs: np.ndarray) -> object:
        """One pair, or with a control a pair for each arm, since the control must be free."""
        if self.trial.control is None or len(self._arms) > _MOST_LISTED:
            return rounded_out(0, abs(costs).max())
        return {
            arm: [high, high] if low == high else rounded_out(0, high)
            for arm, low, high in zip(self._arms, *self.trial.arms.ends(abs(costs)), strict=True)
        }

    def write_top(self, sheet: Sheet) -> None:
        """The keys above every section."""
        found, control, costs = self.found, self.trial.control, self._costs
        if self.job == "contextual":
            sheet.set("arms", self._arms)
            _write_unknown(sheet)
        if self._minimize:
            if self._hints.minimize is None:
                sheet.guess(f"Less of {shown(title(found.reward))} is better (--no-minimize).")
            sheet.set("minimize", True)
        if control is not None:
            if self._hints.control is None:
                sheet.guess(f"{shown(control)} is what people get with no campaign (--control).")
            sheet.set("control", control)
            if self._hints.value:
                sheet.set("holdout", 0.1, "this share stays on the control, to measure the profit")
            else:
                sheet.comment(
                    "holdout = 0.1 would keep that share on the control, to measure the lift."
                )
        elif found.is_sure_of_arm:
            sheet.guess("No arm looks like what people get with no campaign (--control).")
        people = _people(sheet, self.roles, self.table.rows, self.job, self._site)
        some_free = costs is not None and self.trial.arms.free(costs)
        if (
            self.job == "contextual"
            or control
            or some_free
            or self._hints.horizon
            or self._minimize
            or self._hints.value
        ):
            sheet.set("horizon", people, "people at each site" if self._site else "people")
        if self._has_budget:
            self._write_budget(sheet, people)
        self._write_prices(sheet)
        self._write_waits(sheet)
        budgeted = 10 if self._why_cold() else 4  # a warm start needs the slower, live bandit
        sheet.set("runs", budgeted if self.job == "budgeted" else 5, _RUNS)
        has_range = found.cost is not None and not self._rates
        features = ["features"] * (self.job == "contextual")
        sheet.from_data(["reward_range", *["cost_range"] * has_range, *features])

    def _write_waits(self, sheet: Sheet) -> None:
        sheet.comment(
            "To send outcomes as files (quietarm feedback), set these before the first decision:"
        )
        sheet.comment("window = 1_209_600 # seconds; an outcome counts for 14 days")
        sheet.comment("deadline = 1_382_400 # and its file may take 2 more")

    def _write_budget(self, sheet: Sheet, people: int) -> None:
        found, budget = self.found, self._hints.budget
        if budget is None:
            each, unit, rate = 1.0, "people approached", "in full"
            if self._costs is not None:
                each, rate = float(abs(self._costs).mean()), "at the table's average cost"
                unit = f"the units of {shown(found.cost.name) if found.cost else '--cost'}"
            sheet.guess(f"The budget, in {unit}, pays for them {rate}. Put in your own (--budget).")
            budget = rounded_out(0, people * each)[1]
        sheet.set("budget", budget, "at each site" if self._site else "")

    def _write_prices(self, sheet: Sheet) -> None:
        found, verb = self.found, "avoiding" if self._minimize else "getting"
        meaning = f"the money that {verb} one unit of {shown(title(found.reward))} brings"
        if self._hints.value:
            sheet.comment(f"This is {meaning}. An offer is given only where it pays.")
            sheet.set("value_per_reward", self._hints.value)
        elif self._costs is not None:
            sheet.guess(
                "The campaign is judged by its reward, whether or not that pays. To judge it by "
                f"profit, set {meaning}, before the offer's cost (--value)."
            )
            sheet.comment("value_per_reward = 10")
        if self._rates and found.cost:
            sheet.guess(
                f"{shown(found.cost.name)} is paid only for each unit of "
                f"{shown(found.reward.name)}, at these rates (--cost)."
            )
            sheet.set("cost_per_reward", self._rates)

    def write_problem(self, sheet: Sheet) -> None:
        """[problem], the features or the constraint, and [warm_start]."""
        found, hints, trial = self.found, self._hints, self.trial
        if not hints.arm:
            others = _instead("--arm", [c for c in found.other_arms if c in found.roles.free])
            sheet.guess(
                f"The {len(self._arms):,} values of {shown(found.arm[0].name)} are the options "
                f"(arms).{others}"
            )
        sheet.set("arm", [c.name for c in found.arm], "with several, each combination is an arm")
        if hints.reward is None:
            others = _instead("--reward", found.other_rewards)
            wanted = "less" if self._minimize else "more"
            sheet.guess(f"{shown(title(found.reward))} is what you want {wanted} of.{others}")
        sheet.set("reward", found.reward.name)
        low, high = trial.rewards.min(), trial.rewards.max()
        span = rounded_out(low, high) if low < high else [min(low, 0), max(high, 1)]
        sheet.set("reward_range", span, "a narrower range needs less noise")
        self._write_cost(sheet)
        self._write_guessed(sheet, trial.rules)
        if found.propensity is not None:
            if hints.propensity is None:
                sheet.guess(f"{shown(found.propensity.name)} is the arm's chance (--propensity).")
            sheet.set(
                "propensity", found.propensity.name, "quietarm evaluate can read this table too"
            )
        _write_place_and_time(sheet, self.roles, self._site)
        if delays := named(self.roles.amounts(), usual.DELAYS):
            sheet.comment(f"delay = {toml(delays[0].name)} would make answers so many days late.")
        if self.job == "contextual":
            rewarded = self.roles.given(found.reward.name).values > trial.rewards.mean()
            outcome = 2 * trial.given + rewarded
            _write_features(sheet, self.table, self.roles, outcome, _MOST_WEIGHTS_AN_ARM)
        else:
            sheet.section("constraint")
            if len(self._arms) <= _MOST_LISTED:
                sheet.set("arms", self._arms)
            sheet.set("size", 1, "how many arms are chosen together in each round")
        self._write_warm_start(sheet)

    def _why_cold(self) -> str | None:
        """Why a start from the table would mislead the campaign or stop its study, if it would."""
        weighted = self.found.propensity is not None and self.job == "budgeted"
        if weighted or "within" in self.trial.rules:
            return "it does not allow for the arms' changing chances"
        if self.table.rows * len(self._arms) > MOST_CELLS:
            return "a study of it needs fewer rows or arms"
        return None

    def _write_warm_start(self, sheet: Sheet) -> None:
        if why := self._why_cold():
            sheet.gap()
            sheet.comment(f"[warm_start] would start the campaign from this table, but {why}.")
            return
        if self.job == "budgeted":
            sheet.section("sweep")
            sheet.set("epsilons", [], "a list such as [0.3, 3] plots the effect of ε, more slowly")
        sheet.section("warm_start")
        sheet.guess(
            "The campaign starts from this table. To start from nothing, delete the section."
        )
        if self._site is None:  # the sites of a federation cannot raise their ε
            sheet.set("overlap", True, "its people may come again, so the guarantee adds both up")

    def _write_cost(self, sheet: Sheet) -> None:
        cost = self.found.cost
        if self._amounts:
            sheet.set("cost", self._amounts, "paid for each person who gets the arm")
        elif cost is None and self._has_budget:
            sheet.guess(
                "No column looks like a cost, so each person approached costs 1. Name one with "
                "--cost, or give each arm's as --cost ARM=AMOUNT."
            )
            sheet.set("cost", 1)
        elif cost is None:
            sheet.guess(
                "No column looks like what an arm costs you (--cost), so every arm is free and "
                "there is no budget. If they have fixed costs, give them as here:"
            )
            paid = {arm: 1 for arm in self._arms if arm != self.trial.control}
            sheet.comment(f"cost = {toml(paid)}", whole=True)
        elif not self._rates:
            if self._hints.cost is None:
                sheet.guess(f"{shown(cost.name)} is what each person uses of the budget (--cost).")
            sheet.set("cost", cost.name)
            sheet.set("cost_range", self._cost_range(self.table.numbers(cost.name)))
            sheet.comment("cap_costs = true would cut any higher cost down to the range's top.")
