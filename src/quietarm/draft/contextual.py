"""The part of a first spec that learns to choose for each row of a table."""

from collections.abc import Sequence

from quietarm._checks import shown
from quietarm.draft import roles
from quietarm.draft.roles import Column
from quietarm.draft.sheet import Sheet, rounded_out
from quietarm.simulate.contextual.from_table import declared_features
from quietarm.tables import Table

# Noise grows with the length of the feature vector, and so does the time to simulate.
_MOST_WEIGHTS, _MOST_RATED = 120, 4
_FEWEST_DECISIONS, _MOST_DECISIONS = 50_000, 250_000


def _ratings(columns: Sequence[Column]) -> list[Column]:
    """The columns of a wide table that scores many things on one scale, if this is one."""
    scores = [column for column in columns if column.numeric and not column.unusable]
    alike = [column for column in scores if column.high == scores[-1].high]
    return alike if len(alike) >= max(3, 0.8 * len(scores)) else []


class ContextualDraft:
    """Which columns are the answer, the site and the features. `missing` names a role unfilled."""

    job = "contextual"

    def __init__(self, table: Table, columns: Sequence[Column], *, label: str | None) -> None:
        self._table, self._given = table, label is not None
        site = roles.named([c for c in columns if c.is_class and c.name != label], roles.SITES)
        self._site, columns = site, [column for column in columns if column != site]
        found = None if label else roles.likely_label(columns)
        self.label = table.column(label) if label else found and found.name
        ratings = [] if self.label else _ratings(columns)
        self._rated = ratings[-min(_MOST_RATED, max(len(ratings) // 2, 2)) :]
        self._rest = [c for c in columns if c.name != self.label and c not in self._rated]
        self.missing = None
        if not (self.label or self._rated):
            self.missing = "label"
        elif all(column.unusable for column in self._rest):
            self.missing = "features"

    def write_top(self, sheet: Sheet) -> None:
        """The keys above every section."""
        sheet.set("runs", 3, "more runs narrow the report's intervals")

    def write_problem(self, sheet: Sheet) -> None:
        """[problem], its features, and [sweep]."""
        sheet.set("kind", "table")
        if self.label:
            if not self._given:
                sheet.guess(f"{shown(self.label)} is each person's right choice, which earns 1.")
            sheet.set("label", self.label)
        else:
            sheet.guess(
                f"Many columns share a scale, so the last {len(self._rated)} are taken as what "
                "each option would earn, and the others as what is known beforehand."
            )
            sheet.set("rewards", [column.name for column in self._rated])
            span = rounded_out(min(column.low for column in self._rated), self._rated[0].high)
            sheet.set("reward_range", span, "read from the data: declare it before going live")
        sites = self._site.levels if self._site else 1
        if self._site:
            sheet.guess(f"{shown(self._site.name)} names {sites} sites that share no records.")
            sheet.set("site", self._site.name)
        else:
            sheet.set("sites", 1, "with more, the rows are dealt out to sites that learn together")
        decisions = min(max(self._table.rows, _FEWEST_DECISIONS), _MOST_DECISIONS)
        sheet.guess(
            f"You will make {decisions:,} decisions in all, for people like the table's "
            f"{self._table.rows:,}. Put in your own number, as privacy costs a small campaign more."
        )
        sheet.set("horizon", decisions // sites, "decisions at each site")
        self._write_features(sheet)
        sheet.section("sweep")
        sheet.set("syncs", [], "a list such as [3, 8, 20] plots the effect of learning more often")

    def _write_features(self, sheet: Sheet) -> None:
        sheet.section("problem.features")
        sheet.guess("The features listed are known before the choice. Remove any that are not.")
        sheet.comment(
            "Read from the data: replace with declared ranges and lists before going live."
        )
        weights, left_out = 0, dict[str, list[str]]()
        table = self._table.complete()
        for column in self._rest:
            width = 1 if column.numeric else column.levels
            full = weights + width > _MOST_WEIGHTS
            if why := column.unusable or ("there are enough features" if full else None):
                left_out.setdefault(why, []).append(shown(column.name))
                continue
            weights += width
            declared = declared_features(table, [column.name])[column.name]
            span = declared.get("range")
            sheet.set(column.name, rounded_out(*span) if span else declared["categories"])
        for why, names in left_out.items():
            more = f" and {len(names) - 10:,} more" if len(names) > 10 else ""
            sheet.guess(f"Left out, as {why}: {', '.join(names[:10])}{more}.")
