"""Costs that the user gives as amounts, where the table has no column of them."""

from collections.abc import Sequence
from contextlib import suppress

from quietarm._checks import not_negative, shown
from quietarm.draft.roles import Hints
from quietarm.errors import InvalidInput
from quietarm.spec.campaign import of_each_arm
from quietarm.tables import Table


def _parsed(text: str) -> tuple[str, float] | None:
    arm, _, amount = text.rpartition("=")
    with suppress(ValueError):
        return arm.strip(), float(amount)
    return None


def with_costs_sorted(table: Table, hints: Hints) -> Hints:
    """Hints that have either a `cost` column or `amounts`, whichever --cost gave."""
    if not hints.amounts:
        return hints
    columns = [text for text in hints.amounts if table.find(text) or not _parsed(text)]
    if not columns:
        return hints._replace(cost=None)
    if len(columns) < len(hints.amounts):
        raise InvalidInput(
            f"--cost gives both amounts and {shown(columns[0])}. Give one column, or each arm's "
            "cost as in --cost letter=0.5."
        )
    return hints._replace(amounts=())


def amounts_given(
    texts: Sequence[str], arms: Sequence[str], control: str | None
) -> dict[str, float]:
    """Each arm's cost. An amount with no arm is for all that are not named, but the control."""
    given = dict(filter(None, map(_parsed, texts)))
    others = given.pop("", None)
    free = {} if control is None else {control: 0.0}
    amounts = of_each_arm(free | given, arms, "--cost", others)
    return {arm: not_negative(x, "--cost") for arm, x in zip(arms, amounts, strict=True)}
