"""A past trial as a row for each person: the rules that make it so, and what its arms earned."""

from typing import Any

import numpy as np

from quietarm._checks import shown
from quietarm.draft import vocabulary as usual
from quietarm.draft.arms import ArmRows
from quietarm.draft.blanks import loss_warning, meanings
from quietarm.draft.columns import FEWEST_ROWS, LARGEST, Column, describe, sampled
from quietarm.draft.dates import date_options, time_of_rows
from quietarm.draft.later import leave_out_outcomes, leave_out_uneven
from quietarm.draft.repeats import find_repeats, person_column
from quietarm.draft.roles import Roles
from quietarm.draft.shares import (
    can_compare,
    find_within,
    propensity_warning,
    split_warning,
    with_periods,
)
from quietarm.draft.trial import TrialColumns
from quietarm.draft.vocabulary import is_just
from quietarm.errors import InvalidInput
from quietarm.spec.rows import CHANCE, SKIP, ExportRules
from quietarm.tables import Table
from quietarm.tables.strata import strata_of

MOST_PERSONAL_ARMS, _MOST_COMPARED = 12, 1000
_NOT_RANDOM = (
    "The arms do not seem to have been given at random: other columns differ between them. A "
    "difference in reward may then be due to the people, and not to the arm. If each row's chance "
    "of its arm is known, name it with --propensity."
)


class TrialPeople:
    """`table` has a row for each person, under `rules`, which are keys of the spec's [problem].

    `options` are further keys of [data], and `reasons` explain those of either that are guesses.
    `roles` describes a sample of the people.
    """

    def __init__(self, table: Table, found: TrialColumns) -> None:
        self.table, self.found, self._hints = table.complete(), found, found.roles.hints
        self.rules: dict[str, Any] = {}
        self.options: dict[str, Any] = {}
        self.reasons: dict[str, list[str]] = {}
        self.warnings: list[str] = []
        self._arm = [column.name for column in found.arm]
        self._person, self._time = person_column(found), time_of_rows(found.roles)
        self._settle_dates()
        self._merge()
        self._fill_blanks()
        self._read()
        self._compare_within()
        self._judge()

    def _apply(self, **rules: Any) -> None:
        """Rules must come in the order in which a spec applies them."""
        rules, cost = {key: rule for key, rule in rules.items() if rule}, self.found.cost
        self.rules |= rules
        self.table = ExportRules(**rules).applied(
            self.table, self._arm, self.found.reward.name, cost and cost.name
        )

    def _warn(self, warning: str | None) -> None:
        self.warnings += [warning] if warning else []

    def _settle_dates(self) -> None:
        if self._time is not None:
            self.options, reason = date_options(self.table, self._time)
            self.reasons |= {key: [reason] for key in self.options}
            self.table = self.table.with_options(**self.options)

    def _merge(self) -> None:
        found, when, merge = self.found, self.found.reward.when, None
        if self._person is not None and self._hints.merge:
            merge, warning = find_repeats(self.table, found, self._person, self._time)
            self._warn(warning)
        if merge:
            verb = {"sum": "sum", "max": "greatest"}[merge["reward"]]
            self.reasons["merge"] = [
                f"Rows with the same {shown(merge['person'])} are one person, who has their first "
                f"arm and the {verb} of their rewards (--person, --no-merge)."
            ]
        if found.held_out:
            self.reasons["held_out"] = [
                f"People with {shown(found.held_out.name)} set got nothing, whatever their arm."
            ]
        self._apply(
            reward_when=list(when) if isinstance(when, tuple) else when,
            held_out=found.held_out and found.held_out.name,
            merge=merge,
        )

    def _fill_blanks(self) -> None:
        blanks = {}
        for column, value, reason in meanings(self.table, self.found):
            blanks[column] = value
            self.reasons.setdefault("blanks", []).extend([reason] if reason else [])
            if value == SKIP and reason:
                self._warn(loss_warning(self.table, self.found, column, reason))
        if self.table.options.missing == "skip" and not self._hints.guess_blanks:
            for column in {self.found.reward.name, *self._arm} - blanks.keys():
                remedy = f"To keep them, say what a blank means, as in --blank {shown(column)}=0."
                self._warn(loss_warning(self.table, self.found, column, remedy))
        self._apply(blanks=blanks)

    def _read(self) -> None:
        """Take the arms and the amounts from every row, and describe the rest from a sample."""
        found, hints = self.found, self._hints
        amounts = [c.name for c in (found.reward, found.cost, found.propensity) if c]
        table = self.table.complete(
            names=self._arm, numbers=amounts, times=filter(None, [hints.date])
        )
        for column in self._arm:
            table.categories(column)  # This refuses a blank that no rule has explained.
        for column in amounts:
            for row in np.flatnonzero(abs(table.numbers(column, writable=False)) > LARGEST)[:1]:
                raise InvalidInput(
                    f"{table.place(int(row), column)} is past the limit of {LARGEST:g}. Fix it."
                )
        self.table, self.arms = table, ArmRows(table, self._arm)
        self.rewards = table.numbers(found.reward.name, writable=False)
        self.costs = table.numbers(found.cost.name, writable=False) if found.cost else None
        self.control = self._control()
        sample = self._sample()
        self.roles = Roles.of(sample, hints, describe(sample, table.rows))
        free = {column.name for column in found.roles.free}
        self.roles.free = [column for column in self.roles.free if column.name in free]
        self.roles.drop(self._person if "merge" in self.rules else None)
        self.given = ArmRows(sample, self._arm).given

    def _sample(self) -> Table:
        """The same people each time. The spec is checked on them, so they hold any odd cost."""
        extremes = []
        if self.costs is not None:
            in_control = (np.array(self.arms.names) == self.control)[self.arms.given]
            extremes = [int(self.costs.argmin()), int((self.costs * in_control).argmax())]
        return sampled(self.table, self.arms.given, extremes)

    def _control(self) -> str | None:
        """A guessed control must be free, and the one arm that is free is the control."""
        if self._hints.control is not None:
            return self.arms.called(self._hints.control, "--control")
        control = self.found.marked_control
        if control not in self.arms.names:
            control = self.arms.named_control() if self.found.arm_score else None
        if self.costs is None or control in (free := self.arms.free(self.costs)):
            return control
        return free[0] if len(free) == 1 else None

    def _compare_within(self) -> None:
        found, said = self.found, bool(self._hints.within)
        few = len(self.arms.names) <= MOST_PERSONAL_ARMS
        if found.propensity is not None:
            self._warn(propensity_warning(self.arms, self.table.numbers(found.propensity.name)))
        assigned = found.is_sure_of_arm and found.propensity is None
        within = {}
        if said or (assigned and len(self.arms.names) <= _MOST_COMPARED):
            within = find_within(self.roles, self.given, getattr(self._time, "name", None))
        if self._hints.split is not None or (assigned and few and not within):
            self._warn(split_warning(self.arms, self._hints.split))
        if not within:
            return
        names = " and ".join(map(shown, within))
        fact = f"The arms' shares change with {names}, so plain means mix up the arm with that."
        dated = self.table.complete(times=[c for c, unit in within.items() if unit != "value"])
        arms = self.arms if dated.rows == self.table.rows else ArmRows(dated, self._arm)
        within = with_periods(dated, arms, within)
        if not (said or (few and can_compare(dated, arms, within))):
            self._warn(
                f"{fact} Too few rows lie where every arm was given, so this is not corrected, and "
                "a gain may be none. Export only the arms that ran side by side, or use --within."
            )
            return
        if not said:
            self.reasons["within"] = [f"{fact} Arms are compared within them (--within)."]
            self._warn(f"{fact} The spec compares the arms within them, as a study then does.")
        people = self.table.rows
        self._apply(within=within)
        if self.table.rows < people:
            self._read()
        else:
            self.roles.table = self._sample()

    def _judge(self) -> None:
        """Settle the sites and the features, and whether the arms look random."""
        found, roles = self.found, self.roles
        self.site = roles.take_site()
        reward = roles.given(found.reward.name)
        self.warnings += leave_out_outcomes(roles, reward)
        self.randomised = found.propensity is not None
        if not self.randomised and len(self.arms.names) <= _MOST_COMPARED:
            strata = strata_of(roles.table, self.rules.get("within", {}))
            self.randomised = leave_out_uneven(roles, self.given, strata, found.arm_score >= 4)
        roles.doubts = found.roles.doubts + [_NOT_RANDOM] * (not self.randomised)
        always = self.arms.totals(self.rewards != 0) == self.arms.sizes
        if (always & (self.arms.sizes >= FEWEST_ROWS)).any() and np.mean(self.rewards != 0) < 0.9:
            self._warn(
                f"Everyone with {shown(self.arms.names[always.argmax()])} has a reward. If "
                f"{shown(self._arm[0])} says what people used, and not what they were offered, "
                "every gain is false. Name what was offered with --arm."
            )
        for column in filter(_lists_experiments, found.roles.free):
            self._warn(
                f"{shown(column.name)} names {column.levels} experiments, whose arms are pooled "
                "here as if they were one. Export one experiment, or add it as another --arm."
            )

    @property
    def weights(self) -> np.ndarray | None:
        """One over each row's chance of its arm, if the chances differ."""
        column = CHANCE if "within" in self.rules else getattr(self.found.propensity, "name", None)
        return None if column is None else 1 / self.table.numbers(column).clip(1e-30)


def _lists_experiments(column: Column) -> bool:
    return column.is_class and not column.is_flag and is_just(column.name, usual.EXPERIMENTS)
