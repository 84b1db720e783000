"""The columns of a table that holds the arm that each person got, and what came of it."""

from collections.abc import Sequence

import numpy as np

from quietarm._checks import shown
from quietarm.draft import vocabulary as usual
from quietarm.draft.arms import ArmRows
from quietarm.draft.columns import DATES, FEWEST_ROWS, NEARLY_EMPTY, Column, named
from quietarm.draft.rewards import as_reward, named_rewards, said_reward, title, why_no_reward
from quietarm.draft.roles import Roles
from quietarm.draft.vocabulary import is_just, rank, words

_LIKELY, _CERTAIN, _SAID = 2, 4, 9  # scores of a column as the arm
_MOST_AMOUNTS = 8


def _arm_score(column: Column, reward: Column | None) -> int:
    """0 for a column that only its values could make the arm, and more for each telling sign."""
    values = [words(name) for name in column.names[:1000]]
    levels = column.levels + (not column.filled.all())
    few = column.is_class or column.levels == 1
    if levels < 2 or not column.levels or column.is_earlier or column.unusable == DATES:
        return 0
    has_control = any(map(usual.SURELY_CONTROL.fullmatch, values))
    if reward is not None and not has_control and only_with(column, reward):
        return 0
    if is_just(column.name, usual.ACTIONS):
        score = _CERTAIN * (few or column.levels * 3 < len(column.values))
    elif column.unusable == NEARLY_EMPTY and not has_control:
        return 0
    elif rank(column.name, usual.ACTIONS) is not None:
        score = _LIKELY * few
    elif column.numeric:
        is_amount = rank(column.name, usual.AMOUNTS) is not None and levels <= _MOST_AMOUNTS
        return _LIKELY if is_amount else int(few and is_just(column.name, ("group", "bucket")))
    else:
        score = int(rank(column.name, usual.SEGMENTS) is not None)
    if has_control:
        return score + _CERTAIN
    return score + _LIKELY * (score > 0 and any(map(usual.CONTROL.fullmatch, values)))


def only_with(column: Column, reward: Column) -> bool:
    """Whether a column has a value only in rows with a reward, far too often for chance."""
    rewarded, count = reward.marked, int(column.marked.sum())
    by_chance = rewarded.mean() ** count
    return bool(by_chance < 1e-9 and count >= FEWEST_ROWS and rewarded[column.marked].all())


class TrialColumns:
    """The arm, reward and cost, guessed from rows as they stand in the file.

    `missing` says which role no column fills. `marked_control` is the arm that a flag marks, and
    `held_out` a flag that marks people whatever their arm.
    """

    def __init__(self, roles: Roles) -> None:
        self.roles, hints = roles, roles.hints
        chances = [c for c in named(roles.amounts(), usual.PROPENSITIES) if _are_chances(c)]
        self.propensity = roles.take(hints.propensity, chances)
        by_name = [said_reward(roles, hints.reward)] if hints.reward else named_rewards(roles)
        self.held_out: Column | None = None
        self.marked_control: str | None = None
        self._find_arm(by_name[0] if by_name else None)
        self.missing = None if self.arm else "no column looks like the arm."
        self.evident = self.arm_score >= _CERTAIN
        if self.arm:
            self._arms = ArmRows(roles.table, [column.name for column in self.arm])
            self._read_flag()
            self.cost = roles.take(hints.cost, [] if hints.amounts else self._costs(bool(by_name)))
            self._find_reward()

    @property
    def is_sure_of_arm(self) -> bool:
        """Whether the arm's name or values show that it was assigned."""
        return self.arm_score >= _LIKELY

    def _find_arm(self, reward: Column | None) -> None:
        roles = self.roles
        free = [c for c in roles.free if reward is None or c.name != reward.name]
        self._flags = [c for c in free if c.is_flag and usual.CONTROL_FLAG.fullmatch(words(c.name))]
        text = [c for c in free if c.is_class and not c.numeric and not c.unusable]
        text.sort(
            key=lambda c: (c.levels * FEWEST_ROWS <= roles.table.rows, c.levels), reverse=True
        )
        scores = {column: _arm_score(column, reward) for column in free}
        others = [score for column, score in scores.items() if column not in self._flags]
        scores |= dict.fromkeys(self._flags, _CERTAIN * (max(others, default=0) < _LIKELY))
        telling = [c for c in named(free, usual.ACTIONS + usual.SEGMENTS) + free if scores[c]]
        guesses = list(dict.fromkeys(sorted(telling, key=lambda c: -scores[c]) + text))
        self.arm = list(map(roles.given, roles.hints.arm))
        self.arm_score, self.other_arms = _SAID * bool(self.arm), guesses[1:]
        if self.arm or not (guess := roles.take(None, guesses)):
            return
        self.arm, self.arm_score = [guess], scores[guess]
        rivals = [c for c in guesses[1:] if scores[c] >= min(scores[guess], _CERTAIN)]
        rivals = [c for c in rivals if not _same_groups(c, guess)]
        if not self.is_sure_of_arm:
            roles.doubts.append(
                f"No column is named like the arm, so {shown(guess.name)} is taken. If it is not "
                "the option that each person got, name that with --arm."
            )
        elif rivals:
            roles.doubts.append(
                f"{shown(guess.name)} is taken as the arm, but {shown(rivals[0].name)} could be "
                "too. Name one with --arm, or repeat the flag to compare their combinations."
            )

    def _read_flag(self) -> None:
        """Beside a column of arms, a flag for the control marks one of them, or overrules them."""
        if (flag := self.roles.take(None, [c for c in self._flags if c not in self.arm])) is None:
            return
        marked, said = self._arms.totals(flag.marked), self._arms.totals(flag.filled)
        place = int(marked.argmax())
        blank = ~self.arm[0].filled[flag.marked]
        unmarked = (said if flag.levels > 1 else self._arms.sizes)[place] - marked[place]
        if marked[place] == marked.sum() and not unmarked and not blank.any():
            self.marked_control = self._arms.names[place]
        else:
            self.held_out = flag

    def _costs(self, has_reward: bool) -> list[Column]:
        """Columns that could be the cost. A customer's own spend is none: the control has it too,
        or it comes only with a reward."""
        amounts = [c for c in self.roles.amounts() if not c.is_earlier and c.marked.any()]
        said = self.roles.hints.control
        control = self.marked_control or (self._arms.named_control() if self.arm_score else None)
        control = next((a for a in self._arms.names if said and words(a) == words(said)), control)
        if control is not None:
            free = [c for c in amounts if control in self._arms.free(c.values)]
            free = [column for column in free if (column.marked & self.arm[0].filled).any()]
            return named(amounts, usual.COSTS) + named(free, usual.GIVEAWAYS + usual.LOOSE_COSTS)
        loose = named(amounts, usual.LOOSE_COSTS)
        if not has_reward:
            loose = [column for column in loose if column not in named(loose, usual.LOOSE_REWARDS)]
        mostly_paid = [column for column in loose if np.mean(column.values > 0) > 0.5]
        return named(amounts, usual.COSTS) + mostly_paid

    def _find_reward(self) -> None:
        roles, said, cost = self.roles, self.roles.hints.reward, self.cost
        outcomes = [c for c in roles.amounts() if not c.is_earlier and as_reward(c)]
        by_name = named_rewards(roles) or named(outcomes, usual.LOOSE_REWARDS)
        if cost is not None:
            by_name.sort(key=lambda column: self._arms.rates(column.values, cost.values) is None)
        unusable = [c for c in roles.free if is_just(c.name, usual.REWARDS) and not as_reward(c)]
        last = sorted(outcomes, key=lambda column: (column.levels > 2, -outcomes.index(column)))
        signs = (self.arm_score > 0) + bool(said or by_name or unusable) + (cost is not None)
        self.evident |= signs >= 2
        if unusable and not (said or by_name):
            self.missing = why_no_reward(unusable[0])
            return
        if not (reward := said_reward(roles, said) if said else roles.take(None, by_name or last)):
            self.missing = "no column looks like the reward."
            return
        self.reward = reward
        others = [*by_name, *named(outcomes, usual.AFTERWARDS)]
        self.other_rewards = [c for c in dict.fromkeys(others) if c.name != reward.name]
        if not (said or by_name):
            roles.doubts.append(
                f"No column is named like a reward, so {shown(reward.name)} is taken. If it is "
                "not what the campaign should change, name that with --reward. If less of it is "
                "better, add --minimize."
            )
        elif unusable and not said:
            roles.doubts.append(
                f"{shown(title(reward))} is taken as the reward, since {why_no_reward(unusable[0])}"
            )


def _same_groups(first: Column, second: Column) -> bool:
    """Whether two columns sort the rows alike, as an arm's name and its id do."""
    pairs: Sequence[np.ndarray] = [column.groups(1) for column in (first, second)]
    together = len(np.unique(pairs[0] * (pairs[1].max() + 1) + pairs[1]))
    return together == pairs[0].max() + 1 == pairs[1].max() + 1


def _are_chances(column: Column) -> bool:
    return np.nanmin(column.values) > 0 and np.nanmax(column.values) <= 1
