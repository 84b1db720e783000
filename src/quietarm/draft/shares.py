"""The arms' shares of the people: whether they changed with the date or site, and as was meant."""

from collections.abc import Mapping

import numpy as np
from scipy.special import chdtrc

from quietarm._checks import shown
from quietarm.draft import vocabulary as usual
from quietarm.draft.arms import ArmRows
from quietarm.draft.columns import DATES, FEWEST_ROWS, SURE, crossed, dependence
from quietarm.draft.roles import Roles
from quietarm.draft.vocabulary import is_just
from quietarm.errors import InvalidInput
from quietarm.tables import Table
from quietarm.tables.strata import strata_of
from quietarm.tables.table import renumbered

# Comparing within dates does little harm where it was not needed, so this is looser than SURE.
_UNEVEN = 1e-3
_MOST_LOST = 0.05  # the share of rows whose period may lack an arm by chance
_NEARLY_EVEN = 0.15


def _differ(groups: np.ndarray, given: np.ndarray, strata: np.ndarray) -> bool:
    """Whether the arms' shares differ between groups. Those too small to tell are joined."""
    groups = renumbered(groups)
    fewest = 5 * len(given) / max(np.bincount(given).min(), len(given) / 50)
    groups = np.where(np.bincount(groups)[groups] < fewest, -1, groups)
    return dependence(groups, given, strata)[1] < _UNEVEN


def find_within(roles: Roles, given: np.ndarray, time: str | None) -> dict[str, str]:
    """The date and the sites with which the arms' shares change. Dates are cut into days."""
    table, hints = roles.table.with_missing("skip"), roles.hints
    if hints.within:
        said = map(roles.given, hints.within)
        return {c.name: "day" if c.unusable == DATES else "value" for c in said}
    within, strata = {}, 0 * given
    if time is not None and (known := ~np.isnan(times := table.times(time, gaps=True))).any():
        days, arms = (times[known] // 86_400).astype(np.int64), given[known]
        fifths = np.searchsorted(np.quantile(days, [0.2, 0.4, 0.6, 0.8]), days)
        if any(_differ(groups, arms, strata[known]) for groups in (days, fifths)):
            within[time], strata[known] = "day", renumbered(days) + 1
    for column in roles.columns.values():
        is_stage = is_just(column.name, usual.STAGES) and column in roles.free
        if column.unusable == DATES or column.levels * FEWEST_ROWS > table.rows:
            continue
        if is_stage or (hints.site and column is roles.given(hints.site)):
            own = table.categories(column.name, gaps=True)[1]
            if _differ(own, given, strata):
                within[column.name], strata = "value", renumbered(strata * (own.max() + 1) + own)
    return within


def with_periods(table: Table, arms: ArmRows, within: Mapping[str, str]) -> dict[str, str]:
    """`within` with the shortest period that is nearly sure to hold every arm."""
    shares = (arms.sizes / table.rows)[arms.sizes >= min(FEWEST_ROWS, arms.sizes.max())]
    for period in ("day", "week", "month"):
        found = {name: unit if unit == "value" else period for name, unit in within.items()}
        sizes = np.bincount(strata_of(table, found))
        lacking = ((1 - shares) ** sizes[:, None]).sum(axis=1).clip(max=1)
        if lacking @ sizes <= _MOST_LOST * table.rows:
            break
    return found


def can_compare(table: Table, arms: ArmRows, within: Mapping[str, str]) -> bool:
    """Whether enough rows of every arm lie in strata that hold them all."""
    counts = crossed(strata_of(table, within), arms.given)[:, arms.sizes >= FEWEST_ROWS]
    return bool(counts.size and counts[counts.all(axis=1)].sum(axis=0).min() >= FEWEST_ROWS)


def _percents(arms: ArmRows, shares: np.ndarray) -> str:
    pairs = zip(arms.names, shares, strict=True)
    return ", ".join(f"{shown(name)} {100 * share:.3g}%" for name, share in pairs)


def _stated_shares(arms: ArmRows, split: Mapping[str, float]) -> np.ndarray:
    said = {arms.called(name, "--split"): share for name, share in split.items()}
    if said and (absent := [name for name in arms.names if name not in said]):
        raise InvalidInput(f"--split lacks the arm {shown(absent[0])}. Give each arm its share.")
    shares = np.array([said.get(name, 1.0) for name in arms.names])
    return shares / shares.sum()


def split_warning(arms: ArmRows, split: Mapping[str, float] | None) -> str | None:
    """A warning of a sample ratio mismatch. With no stated split, only of a nearly even one."""
    stated, seen = _stated_shares(arms, split or {}), arms.sizes / arms.sizes.sum()
    statistic = arms.sizes.sum() * ((seen - stated) ** 2 / stated).sum()
    chance = chdtrc(max(len(seen) - 1, 1), statistic)
    if split is None and (chance >= SURE or abs(seen / stated - 1).max() > _NEARLY_EVEN):
        return None
    if chance >= _UNEVEN:
        return None
    meant = "an even one (if another was meant, give --split)" if split is None else "the stated "
    return (
        f"The split is {_percents(arms, seen)}, which is too far for chance from {meant}"
        f"{_percents(arms, stated) * (split is not None)}. People were probably lost from an arm, "
        "which biases every comparison. Check how they were assigned, logged and exported."
    )


def propensity_warning(arms: ArmRows, chances: np.ndarray) -> str | None:
    """The same where each row states its chance: one over it should add up to all rows, by arm."""
    rows, weights = len(chances), 1 / chances.clip(1e-30)
    totals, variances = arms.totals(weights), arms.totals(weights**2)
    far = (abs(totals - rows) > 5 * np.sqrt(variances)) & (arms.sizes >= FEWEST_ROWS)
    if not far.any():
        return None
    place = int(far.argmax())
    return (
        f"The arm {shown(arms.names[place])} has {totals[place] / rows:.2g} times the rows that "
        "its propensities imply. Rows were lost, the arm was not always on offer, or the "
        "propensities are wrong, which biases every comparison. Check them (--propensity)."
    )
