"""What `init` understood of a table, for the user to hold against their own numbers."""

from typing import Any, NamedTuple

import numpy as np

from quietarm._checks import counted
from quietarm.draft.people import TrialPeople
from quietarm.draft.rewards import title
from quietarm.tables import Table

_MOST_SHOWN, _WIDEST = 20, 40


def _figure(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    text = f"{value:,}" if isinstance(value, int) else " ".join(value.split())
    return text if len(text) <= _WIDEST else f"{text[: _WIDEST - 3]}..."


class Account(NamedTuple):
    """`arms` holds each arm's figures, under the keys of `headings`."""

    rows: int
    people: Table
    headings: dict[str, str]
    arms: list[dict[str, Any]]
    control: str | None = None
    minimize: bool = False

    def as_dict(self) -> dict[str, Any]:
        """The same as JSON values."""
        left_out = [{"rows": each.rows, "why": each.why} for each in self.people.left_out]
        counts = {"rows": self.rows, "people": self.people.rows, "left_out": left_out}
        return counts | {"control": self.control, "minimize": self.minimize, "arms": self.arms}

    def lines(self) -> list[str]:
        """A small table of the arms, and then the rows that were left out."""
        shown = sorted(self.arms, key=lambda arm: -arm["people"])[:_MOST_SHOWN]
        shown.sort(key=lambda arm: (arm["arm"] != self.control, arm["arm"]))
        cells = [list(map(_figure, self.headings.values()))]
        cells += [[_figure(arm[key]) for key in self.headings] for arm in shown]
        marks = ["", *("  (the control)" * (arm["arm"] == self.control) for arm in shown)]
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        lines = [f"{self.people.name}: {counted(self.rows, 'row')}, {self.people.rows:,} people."]
        for (name, *figures), mark in zip(cells, marks, strict=True):
            lines.append(
                "  ".join(["", name.ljust(first), *map(str.rjust, figures, widths)]) + mark
            )
        if more := len(self.arms) - len(shown):
            lines.append(f"  and {more:,} more, which --json lists")
        lines += ["Less is better."] * self.minimize
        causes = [f"{counted(each.rows, 'row')} {each.why}" for each in self.people.left_out]
        return [*lines, f"Left out: {'; '.join(causes) or 'no rows'}."]


def _account(rows: int, people: Table, columns: dict[str, tuple[str, Any]]) -> Account:
    values = (np.asarray(column).tolist() for _, column in columns.values())
    arms = [dict(zip(columns, arm, strict=True)) for arm in zip(*values, strict=True)]
    return Account(rows, people, {key: heading for key, (heading, _) in columns.items()}, arms)


def trial_account(rows: int, trial: TrialPeople) -> Account:
    """Each arm's people, mean reward and mean cost."""
    arms, found = trial.arms, trial.found
    columns = {
        "arm": (" / ".join(arms.columns), arms.names),
        "people": ("People", arms.sizes),
        "mean_reward": (f"Mean {title(found.reward)}", arms.totals(trial.rewards) / arms.sizes),
    }
    if (weights := trial.weights) is not None:
        within = " and ".join(trial.rules.get("within", ()))
        means = arms.totals(weights * trial.rewards) / arms.totals(weights)
        columns["weighted_reward"] = f"Within {within}" if within else "By propensity", means
    if found.cost is not None and trial.costs is not None:
        columns["mean_cost"] = f"Mean {found.cost.name}", arms.totals(trial.costs) / arms.sizes
    return _account(rows, trial.table, columns)._replace(control=trial.control)


def label_account(rows: int, people: Table, label: str | None, rated: list[str]) -> Account:
    """For how many people each arm is right, or else what each earns."""
    if label is not None:
        names, codes = people.categories(label)
        return _account(
            rows, people, {"arm": (label, names), "people": ("People", np.bincount(codes))}
        )
    columns = {
        "arm": ("Arm", rated),
        "people": ("People", [people.rows] * len(rated)),
        "mean_reward": ("Mean reward", [people.numbers(column).mean() for column in rated]),
    }
    return _account(rows, people, columns)
