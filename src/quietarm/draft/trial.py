"""The roles in a table that holds the arm that each person got, and what came of it."""

from collections.abc import Sequence

import numpy as np

from quietarm._checks import shown, suggestion
from quietarm.draft import vocabulary as usual
from quietarm.draft.columns import IDENTIFIES, NEARLY_EMPTY, Column, named
from quietarm.draft.roles import FEWEST_ROWS, Roles
from quietarm.draft.vocabulary import rank, words
from quietarm.errors import InvalidInput
from quietarm.simulate.outcomes import arm_names
from quietarm.simulate.stack import Stack

_SURE = 1e-5  # a p-value below which a column does not go with the arm by chance
_MOST_COMPARED = 1000  # arms


def _is_earlier(column: Column) -> bool:
    return rank(column.name, usual.BEFOREHAND) is not None


def _arm_score(column: Column) -> int:
    """0 for a column that only its values could make the arm, and more for each telling sign."""
    values = [words(name) for name in column.names[:1000]]
    is_action = rank(column.name, usual.ACTIONS)
    is_segment = not column.numeric and rank(column.name, usual.SEGMENTS) is not None
    if column.levels < 2 or column.unusable == NEARLY_EMPTY or _is_earlier(column):
        return 0
    if is_action is not None and is_action < len(usual.ACTIONS):
        score = 4 if column.is_class or column.levels * 3 < len(column.values) else 0
    else:
        score = 2 * (is_action is not None and column.is_class) or int(is_segment)
    if any(map(usual.SURELY_CONTROL.fullmatch, values)):
        return score + 4
    return score + 2 * (score > 0 and any(map(usual.CONTROL.fullmatch, values)))


class Trial:
    """The arm, reward, cost and control. `missing` names a role that no column fills."""

    def __init__(self, roles: Roles) -> None:
        self.roles, hints = roles, roles.hints
        chances = [c for c in named(roles.amounts(), usual.PROPENSITIES) if _are_chances(c)]
        self.propensity = roles.take(hints.propensity, chances)
        outcomes = [c for c in roles.amounts() if not _is_earlier(c) and c.levels > 1]
        by_name = named(outcomes, usual.REWARDS)
        self._find_arm(avoid=by_name[:1])
        self.missing = None if self.arm else "arm"
        if not self.arm:
            return
        self.control = self._control()
        by_name = [column for column in by_name if column in roles.free]
        self.cost = roles.take(hints.cost, self._costs(by_name))
        self._settle_control()
        outcomes = [column for column in outcomes if column in roles.free]
        by_name = named(outcomes, usual.REWARDS) or named(outcomes, usual.LOOSE_REWARDS)
        by_name.sort(key=lambda column: self.rates(column) is None)
        last = sorted(outcomes, key=lambda column: (column.levels > 2, -outcomes.index(column)))
        if (reward := roles.take(hints.reward, by_name or last)) is None:
            self.missing = "reward"
            return
        self.reward = reward
        self.other_rewards = [c for c in named(outcomes, usual.AFTERWARDS) if c is not reward]
        sure_arm, sure_reward = self._arm_score >= 2, bool(hints.reward or by_name)
        self.unclear = not (sure_arm and sure_reward)
        signs = (self._arm_score > 0) + sure_reward + (self.cost is not None)
        self.evident = signs >= 2 or self._arm_score >= 4
        self.site = roles.take_site()
        self.randomised = self._leave_out_later_columns()

    def _find_arm(self, avoid: Sequence[Column]) -> None:
        roles = self.roles
        free = [c for c in roles.free if c not in avoid]
        text = [c for c in free if c.is_class and not c.numeric and not c.unusable]
        text.sort(
            key=lambda c: (c.levels * FEWEST_ROWS <= roles.table.rows, c.levels), reverse=True
        )
        scores = {column: _arm_score(column) for column in free}
        telling = [c for c in named(free, usual.ACTIONS + usual.SEGMENTS) + free if scores[c]]
        guesses = list(dict.fromkeys(sorted(telling, key=lambda c: -scores[c]) + text))
        self.arm = list(map(roles.given, roles.hints.arm))
        self._arm_score, self.other_arms = 9, guesses[1:]
        if not self.arm and (guess := roles.take(None, guesses)):
            self.arm, self._arm_score = [guess], scores[guess]
        if self.arm:
            lenient = Stack([roles.table.with_missing("zero")])
            rows = arm_names(lenient, [column.name for column in self.arm])
            self._filled = ~np.any([np.isnan(c.values) for c in self.arm], axis=0)
            if roles.table.options.missing == "zero":
                self._filled[:] = True
            names, self.given = np.unique(rows.astype(str), return_inverse=True)
            self._names: list[str] = names.tolist()
            self.arms = [self._names[place] for place in np.unique(self.given[self._filled])]

    def rows_of(self, arm: str) -> np.ndarray:
        """Which rows got this arm."""
        return self.given == self._names.index(arm)

    def _control(self) -> str | None:
        if (said := self.roles.hints.control) is None:
            found = [arm for arm in self.arms if usual.SURELY_CONTROL.fullmatch(words(arm))]
            found = found or [arm for arm in self.arms if usual.CONTROL.fullmatch(words(arm))]
            numbered = found == ["0"] and self.arm[0].unusable == IDENTIFIES
            return found[0] if len(found) == 1 and self._arm_score and not numbered else None
        for arm in sorted(self.arms, key=lambda arm: arm != said):
            if arm.casefold() == said.strip().casefold():
                return arm
        raise InvalidInput(
            f"--control {shown(said)} is not an arm in column {shown(self.arm[0].name)}. "
            f"{suggestion(said, self.arms)}"
        )

    def is_free(self, arm: str, cost: Column) -> bool:
        """Whether no row of this arm cost anything."""
        return not np.nan_to_num(cost.values[self.rows_of(arm)]).any()

    def _costs(self, rewards: Sequence[Column]) -> list[Column]:
        """Columns that could be the cost. A customer's own spend is none: the control has it too,
        or it comes only with a reward."""
        amounts = [
            c for c in self.roles.amounts() if not _is_earlier(c) and np.nansum(abs(c.values))
        ]
        if self.control is not None:
            free = [column for column in amounts if self.is_free(self.control, column)]
            return named(amounts, usual.COSTS) + named(free, usual.GIVEAWAYS + usual.LOOSE_COSTS)
        loose = named(amounts, usual.LOOSE_COSTS)
        if not (rewards or self.roles.hints.reward):
            loose = [column for column in loose if column not in named(loose, usual.LOOSE_REWARDS)]
        mostly_paid = [column for column in loose if np.mean(column.values > 0) > 0.5]
        return named(amounts, usual.COSTS) + mostly_paid

    def _settle_control(self) -> None:
        """A guessed control must be free, and the one arm that is free is the control."""
        if (
            self.cost is None
            or self.roles.hints.control is not None
            or len(self.arms) > _MOST_COMPARED
        ):
            return
        free = [arm for arm in self.arms if self.is_free(arm, self.cost)]
        if self.control not in free:
            self.control = free[0] if len(free) == 1 else None

    def rates(self, reward: Column) -> dict[str, float] | None:
        """Each arm's cost for a unit of this reward, if every cost is exactly that."""
        if self.cost is None or len(self.arms) > _MOST_COMPARED or np.nanmin(reward.values) < 0:
            return None
        known = ~np.isnan(reward.values + self.cost.values)
        rates = {}
        for arm in self.arms:
            rows = self.rows_of(arm) & known
            rewards, costs = reward.values[rows], self.cost.values[rows]
            rates[arm] = float(f"{costs.sum() / (rewards.sum() or 1):.9g}")
            if not np.allclose(costs, rates[arm] * rewards, rtol=1e-6, atol=0):
                return None
        return rates if (reward.values == 0).any() else None

    def _leave_out_later_columns(self) -> bool:
        """Leave out what was recorded after the choice. Gives whether the arms look random."""
        roles, why = self.roles, "it seems to be recorded after the choice"
        rewarded = self.reward.values != 0
        for column in roles.free:
            by_name = rank(column.name, usual.AFTERWARDS + usual.DELAYS) is not None
            marked = (
                np.nan_to_num(column.values) != 0 if column.numeric else ~np.isnan(column.values)
            )
            follows = (
                marked.sum() >= FEWEST_ROWS and rewarded[marked].all() and rewarded.mean() < 0.5
            )
            if follows or (by_name and not _is_earlier(column)):
                roles.left_out.setdefault(column, why)
        features = [column for column in roles.features() if column in roles.free]
        if self.propensity is not None or len(self.arms) > _MOST_COMPARED:
            return self.propensity is not None
        uneven = [column for column in features if column.dependence(self.given)[1] < _SURE]
        randomised = len(uneven) <= max(len(features) / 3, self._arm_score >= 4)
        if randomised:
            roles.left_out |= dict.fromkeys(uneven, f"it differs between the arms, so {why}")
        return randomised


def _are_chances(column: Column) -> bool:
    return np.nanmin(column.values) > 0 and np.nanmax(column.values) <= 1
