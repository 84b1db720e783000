"""From a table to a commented spec that is known to load and to make a problem."""

import tomllib
from pathlib import Path
from typing import NamedTuple

from quietarm._checks import one_of, positive, shown, whole
from quietarm.draft.account import Account
from quietarm.draft.amounts import with_costs_sorted
from quietarm.draft.columns import describe, sampled
from quietarm.draft.labels import Labels
from quietarm.draft.people import MOST_PERSONAL_ARMS, TrialPeople
from quietarm.draft.roles import Hints, Roles
from quietarm.draft.sections import LabelSections, TrialSections
from quietarm.draft.sheet import Sheet
from quietarm.draft.trial import TrialColumns
from quietarm.errors import InvalidInput
from quietarm.simulate.population import MOST_CELLS
from quietarm.spec.load import JOBS
from quietarm.spec.rows import CHANCE, ExportRules
from quietarm.study import Study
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
_FLAGS = (
    "For a past trial, name --arm and --reward, and any --cost, --control or --site. "
    "For a table of each person's right choice, name --label."
)


class Draft(NamedTuple):
    """A spec's text, the guesses in it, the reader's notes on the table, and any warnings."""

    job: str
    text: str
    guesses: list[str]
    notes: list[str]
    warnings: list[str]
    account: Account


def _check(hints: Hints) -> None:
    if hints.job is not None:
        one_of(hints.job, JOBS, "--job")
    if hints.horizon is not None:
        whole(hints.horizon, "--horizon")
    if hints.budget is not None:
        positive(hints.budget, "--budget")
    if hints.value is not None:
        positive(hints.value, "--value")
    if hints.label and _names_a_trial(hints):
        raise InvalidInput(
            "--arm, --reward, --cost, --control and the like describe a past trial, and --label a "
            "table of right choices. Give those of one job."
        )
    if hints.job == "budgeted" and (hints.site or hints.features):
        raise InvalidInput("--site and --feature are for --job contextual. Give those of one job.")


def _names_a_trial(hints: Hints) -> bool:
    amounts = hints.budget, hints.value
    said = (hints.reward, hints.cost, hints.control, hints.propensity, hints.person, *amounts)
    listed = hints.arm or hints.within or hints.blanks or hints.split is not None or hints.minimize
    return (
        bool(listed or hints.amounts)
        or hints.job == "budgeted"
        or any(each is not None for each in said)
    )


def _job_for(trial: TrialPeople, hints: Hints) -> str:
    """Contextual, if the table can show who responds to which of a few arms."""
    if hints.job or hints.site or hints.features:
        return hints.job or "contextual"
    few = len(trial.arms.names) <= MOST_PERSONAL_ARMS and len(trial.arms.columns) == 1
    asks_only_for_a_budget = hints.cost is not None and trial.control is None
    can = few and trial.randomised and trial.roles.features()
    return "contextual" if can and not asks_only_for_a_budget else "budgeted"


def _sections_for(table: Table, hints: Hints) -> LabelSections | TrialSections:
    if hints.reward and "=" in hints.reward and table.find(hints.reward) is None:
        column, _, values = hints.reward.partition("=")
        hints = hints._replace(reward=column, reward_when=tuple(map(str.strip, values.split(","))))
    hints, sample = with_costs_sorted(table, hints), sampled(table)
    columns = describe(sample, table.rows)
    labels = None if _names_a_trial(hints) else Labels(Roles.of(sample, hints, columns))
    found = None if hints.label else TrialColumns(Roles.of(sample, hints, columns))
    missing = labels and f"no column looks like the {labels.missing}."
    if found and (not labels or labels.missing or found.evident):
        if not (missing := found.missing):
            trial = TrialPeople(table, found)
            if (job := _job_for(trial, hints)) == "budgeted" or trial.roles.features():
                return TrialSections(table.rows, trial, job)
            missing = "no column looks like the features."
    elif labels and not labels.missing:
        return LabelSections(table, labels)
    raise InvalidInput(f"{table.name}: {missing} {table.listing()} {_FLAGS}")


def _check_runs(text: str, folder: Path, sample: Table) -> list[str]:
    """Refuse a spec that a study would. The sample's rows are already under the spec's rules."""
    Study(settings := tomllib.loads(text), folder=folder)
    problem = settings["problem"]
    problem |= {"propensity": CHANCE} if "within" in problem else {}
    for rule in ExportRules.model_fields.keys() - {"propensity"}:
        problem.pop(rule, None)
    return Study(settings, data=sample, folder=folder).check()


def _path_from(folder: Path, data: Path) -> str:
    """The data's path as a spec in this folder should give it."""
    data, folder = data.resolve(), folder.resolve()
    path = (data.relative_to(folder) if data.is_relative_to(folder) else data).as_posix()
    return path.replace("$", "$$")


def _drafted(data: Path, spec: Path, hints: Hints, options: ReadOptions, skips: bool) -> Draft:
    table = read_table(data, options).complete()
    draft, sheet = _sections_for(table, hints), Sheet()
    sheet.comment(f"A first spec for {shown(table.name)}. Check each guess, then run:")
    sheet.comment(f"  quietarm simulate {spec.name} --out report")
    for warning in (doubts := [WARNING, *draft.roles.doubts]):
        sheet.comment(f"WARNING: {warning}")
    sheet.gap()
    if not (hints.job or hints.label):
        other = next(job for job in _JOBS if job != draft.job)
        sheet.guess(f"The job is to {_JOBS[draft.job]}. To {_JOBS[other]}, use --job {other}.")
    sheet.set("job", draft.job)
    sheet.set("title", f"A campaign from {table.name}")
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
    draft.write_data(sheet)
    sheet.section("problem")
    sheet.set("kind", "table")
    draft.write_problem(sheet)
    notes = _check_runs(sheet.text(), spec.parent, sample := draft.sample())
    notes = notes if sample.rows == draft.table.rows else draft.table.notes
    warnings, account = [*doubts, *draft.warnings, *draft.table.warnings], draft.account()
    if (most := MOST_CELLS // len(account.arms)) < draft.table.rows:
        warnings.append(
            f"With these arms, a study that plays a live bandit takes at most {most:,} people. If "
            "simulate refuses the table, give it a sample of them."
        )
    return Draft(draft.job, sheet.text(), sheet.guesses, notes, warnings, account)


def draft_spec(data: Path, spec: Path, hints: Hints, options: ReadOptions) -> Draft:
    """The text to save at `spec`. If only gaps stand in its way, it skips them, and says so."""
    _check(hints)
    hints = hints._replace(guess_blanks="missing" not in options.model_fields_set)
    try:
        return _drafted(data, spec, hints, options, skips=False)
    except InvalidInput as error:
        if "missing" in options.model_fields_set or setting("missing", "skip") not in str(error):
            raise
    return _drafted(data, spec, hints, options.model_copy(update={"missing": "skip"}), skips=True)
