"""From a table to a commented spec that is known to load and to make a problem."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from quietarm._checks import one_of, shown
from quietarm.draft.budgeted import BudgetedDraft
from quietarm.draft.contextual import ContextualDraft
from quietarm.draft.roles import describe
from quietarm.draft.sheet import Sheet
from quietarm.errors import InvalidInput
from quietarm.simulate.budgeted import from_spec as budgeted
from quietarm.simulate.contextual import from_spec as contextual
from quietarm.spec.budgeted import BudgetedSpec
from quietarm.spec.contextual import ContextualSpec
from quietarm.spec.load import JOBS, validated
from quietarm.tables import ReadOptions, Table, read_table
from quietarm.tables.options import setting

WARNING = (
    "The ranges and lists in this spec were read from the data, which is not private. Before going "
    "live, replace them with declared ones: limits that you know without looking at any record."
)
_JOBS = {
    "budgeted": "share a budget among a few options, learning which pay best",
    "contextual": "learn which choice suits each person, from what is known about them",
}
_READERS: dict[str, tuple[Any, Any]] = {
    "budgeted": (BudgetedSpec, budgeted),
    "contextual": (ContextualSpec, contextual),
}


class Hints(NamedTuple):
    """What the user said, so that it need not be guessed."""

    job: str | None = None
    arm: Sequence[str] = ()
    reward: str | None = None
    cost: str | None = None
    label: str | None = None


class Draft(NamedTuple):
    """A spec's text, the guesses in it, and the reader's notes on the table."""

    job: str
    text: str
    guesses: list[str]
    notes: list[str]


def _job_for(table: Table, hints: Hints) -> BudgetedDraft | ContextualDraft:
    asked = {one_of(hints.job, JOBS, "--job")} if hints.job else set()
    asked |= {"budgeted"} if hints.arm or hints.reward or hints.cost else set()
    asked |= {"contextual"} if hints.label else set()
    if len(asked) > 1:
        raise InvalidInput(
            "--arm, --reward and --cost are for the budgeted job, and --label is for the "
            "contextual one. Give those of one job."
        )
    columns = describe(table)
    money = BudgetedDraft(table, columns, arm=hints.arm, reward=hints.reward, cost=hints.cost)
    choice = ContextualDraft(table, columns, label=hints.label)
    ranked: list[BudgetedDraft | ContextualDraft]
    ranked = [money, choice] if money.evident else [choice, money]
    ranked = [draft for draft in ranked if draft.job in asked or not asked]
    for draft in ranked:
        if not draft.missing:
            return draft
    raise InvalidInput(
        f"{table.name}: no column looks like the {ranked[0].missing}. {table.listing()} "
        "Name --arm and --reward to share a budget among options, or --label to learn each "
        "person's right choice from the other columns."
    )


def _path_from(folder: Path, data: Path) -> str:
    """The data's path as a spec in this folder should give it."""
    data, folder = data.resolve(), folder.resolve()
    path = (data.relative_to(folder) if data.is_relative_to(folder) else data).as_posix()
    return path.replace("$", "$$")


def _drafted(data: Path, spec: Path, hints: Hints, options: ReadOptions, skips: bool) -> Draft:
    table = read_table(data, options)
    draft, sheet = _job_for(table, hints), Sheet()
    sheet.comment(f"A first spec for {shown(table.name)}. Check each guess, then run:")
    sheet.comment(f"  quietarm simulate {spec.name} --out report")
    sheet.comment(f"WARNING: {WARNING}")
    sheet.gap()
    if not any(hints):
        other = next(job for job in _JOBS if job != draft.job)
        sheet.guess(f"The job is to {_JOBS[draft.job]}. To {_JOBS[other]}, use --job {other}.")
    sheet.set("job", draft.job)
    sheet.set("title", f"What privacy costs on {table.name}")
    draft.write_top(sheet)
    sheet.section("privacy")
    sheet.set("epsilon", 1, "smaller is more private; a list such as [1, 0.5] compares several")
    sheet.section("data")
    sheet.set("path", _path_from(spec.parent, data))
    for key, value in options.model_dump(exclude_unset=True).items():
        if key == "missing" and skips:
            sheet.guess(
                "Rows with an empty or unreadable cell are skipped; the report counts them."
            )
        sheet.set(key, value)
    sheet.section("problem")
    draft.write_problem(sheet)
    settings = tomllib.loads(sheet.text())
    model, module = _READERS[draft.job]
    problem = module.problem_from(validated(settings, model, source=spec.name, folder=spec.parent))
    return Draft(draft.job, sheet.text(), sheet.guesses, list(problem.notes))


def draft_spec(data: Path, spec: Path, hints: Hints, options: ReadOptions) -> Draft:
    """The text to save at `spec`. If only gaps stand in its way, it skips them, and says so."""
    try:
        return _drafted(data, spec, hints, options, skips=False)
    except InvalidInput as error:
        if "missing" in options.model_fields_set or setting("missing", "skip") not in str(error):
            raise
    return _drafted(data, spec, hints, options.model_copy(update={"missing": "skip"}), skips=True)
