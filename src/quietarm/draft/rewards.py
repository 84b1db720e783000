"""Which columns could be the reward: numbers, or the names and dates of what happened."""

from dataclasses import replace

import numpy as np

from quietarm._checks import shown
from quietarm.draft import vocabulary as usual
from quietarm.draft.columns import DATES, Column, named
from quietarm.draft.roles import Roles
from quietarm.draft.vocabulary import is_just, rank, words
from quietarm.errors import InvalidInput


def _flag(column: Column, rows: np.ndarray, when: str | tuple[str, ...]) -> Column:
    return replace(column, numeric=True, values=1.0 * rows, levels=2, unusable=None, when=when)


def _outcomes_in(column: Column) -> list[str]:
    """The column's values that name an outcome, the likeliest reward first."""
    said = [name for name in column.names if not usual.NEGATED.fullmatch(words(name))]
    ranks = {name: at for name in said if (at := rank(name, usual.REWARDS)) is not None}
    return sorted(ranks, key=ranks.__getitem__)


def as_reward(column: Column) -> Column | None:
    """The column as numbers. A lone mark, a date or the name of an outcome counts as 1."""
    if column.unusable == DATES or (column.levels == 1 and not column.numeric):
        return None if column.filled.all() else _flag(column, column.filled, "filled")
    if column.numeric:
        return column if column.levels > 1 or 0 < column.marked.mean() < 1 else None
    if not (column.is_class and (outcomes := _outcomes_in(column))):
        return None
    return _flag(column, column.values == column.names.index(outcomes[0]), (outcomes[0],))


def title(reward: Column) -> str:
    """A reward as --reward takes it."""
    return reward.name + (f"={','.join(reward.when)}" if isinstance(reward.when, tuple) else "")


def _meaning(reward: Column) -> str:
    return reward.when[0] if isinstance(reward.when, tuple) else reward.name


def is_unwanted(reward: Column) -> bool:
    """Whether the reward is named like something that a campaign would reduce."""
    name = _meaning(reward)
    return rank(name, usual.UNWANTED) is not None and not usual.NEGATED.fullmatch(words(name))


def named_rewards(roles: Roles) -> list[Column]:
    """The free columns that are named like a reward or list events, as numbers, the best first."""
    later = [column for column in roles.free if not column.is_earlier]
    listing = [c for c in later if is_just(c.name, usual.EVENTS) and not c.numeric]
    usable = [c for c in named(later, usual.REWARDS) if not c.numeric or c in roles.amounts()]
    dated = [column for column in named(later, usual.REWARDS) if column.unusable == DATES]
    found = filter(None, map(as_reward, dict.fromkeys(usable + dated + listing)))
    ranks = {column: rank(_meaning(column), usual.REWARDS) for column in found}
    return sorted((c for c in ranks if ranks[c] is not None), key=lambda c: ranks[c] or 0)


def said_reward(roles: Roles, name: str) -> Column:
    """The reward that the user named, as numbers."""
    column = roles.given(name)
    if when := roles.hints.reward_when:
        flags = roles.table.as_flag(name, when).numbers(name)
        return _flag(column, flags > 0, when)
    if (reward := as_reward(column)) is None and not column.numeric:
        raise InvalidInput(f"{roles.table.name}: {why_no_reward(column)}")
    return reward or column


def why_no_reward(column: Column) -> str:
    """Why a column that is named like the reward is not taken, and what to do."""
    name = shown(column.name)
    if not column.levels:
        return f"{name} is empty. Export it again, or name another --reward."
    if column.numeric:
        return f"{name} never varies. Export it again, or name another --reward."
    common = np.argsort(-np.bincount(column.values[column.filled].astype(int)), kind="stable")
    names = [column.names[place] for place in common[: min(column.levels, 4)]]
    return (
        f"{name} holds words such as {', '.join(map(shown, names))}. Say which of them count, as "
        f"in --reward {shown(f'{column.name}={names[-1]}')}, or name another --reward."
    )
