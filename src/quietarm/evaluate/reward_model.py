"""The doubly robust estimator's model of rewards, cross-fitted.

It is ridge regression: one linear model of the context for all actions, and a smaller correction
for each action. Each row is predicted by a fit to the other folds, so that its own reward cannot
flatter the prediction.
"""

import numpy as np

from quietarm.evaluate.intervals import parts
from quietarm.evaluate.logs import Log
from quietarm.evaluate.targets import Target

FOLDS = 5
_RIDGE = 10.0  # An action's correction counts half once it has this many rows.
_MOST_LEVELS, _MOST_FEATURES, _MOST_ACTIONS, _MOST_NUMBERS = 20, 200, 1000, 10**7


class _Features:
    """A constant, standardised numbers, and a flag for each common name. No reward is used."""

    def __init__(self, log: Log) -> None:
        self._columns: list[tuple[np.ndarray, np.ndarray | None]] = []
        self.width = 1
        for column in log.context:
            if self.width >= _MOST_FEATURES:
                break
            if log.table.is_numeric(column):
                values = np.clip(log.table.numbers(column, gaps=True), -1e100, 1e100)
                known = values[~np.isnan(values)]
                if len(known) and (spread := known.std()):
                    scaled = np.clip(np.nan_to_num((values - known.mean()) / spread), -4, 4)
                    self._columns.append((scaled, None))
                    self.width += 1
            else:
                _, codes = log.table.categories(column, gaps=True)
                common = np.argsort(-np.bincount(codes), kind="stable")[:_MOST_LEVELS]
                self._columns.append((codes, common))
                self.width += len(common)

    def of(self, part: slice) -> np.ndarray:
        blocks = [
            values[part, None] if levels is None else values[part, None] == levels
            for values, levels in self._columns
        ]
        return np.hstack([np.ones((part.stop - part.start, 1)), *blocks])


def _sums(
    x: np.ndarray, y: np.ndarray, groups: np.ndarray, grams: np.ndarray, moments: np.ndarray
) -> None:
    """Add x'x and x'y to the totals of each row's group."""
    if x.shape[1] == 1:
        grams[:, 0, 0] += np.bincount(groups, minlength=len(grams))
        moments[:, 0] += np.bincount(groups, y, len(grams))
        return
    order = np.argsort(groups, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        block = x[rows]
        grams[groups[rows[0]]] += block.T @ block
        moments[groups[rows[0]]] += block.T @ y[rows]


def _fit(grams: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Coefficients by fold and action, each from the sums of the other folds."""
    grams, moments = grams.sum(axis=0) - grams, (moments.sum(axis=0) - moments)[..., None]
    ridge = _RIDGE * np.eye(grams.shape[-1])
    shared_ridge = ridge.copy()
    shared_ridge[0, 0] = 1e-9
    shared = np.linalg.solve(grams.sum(axis=1) + shared_ridge, moments.sum(axis=1))[:, None]
    return (shared + np.linalg.solve(grams + ridge, moments - grams @ shared))[..., 0]


def predictions(
    log: Log, target: Target, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's predicted reward for the logged action, and on average under the target.

    If the target's chances of other actions are unknown, or the actions too many, the model uses
    the context alone. The estimate stays unbiased.
    """
    features, actions, chances = _Features(log), len(log.actions), target.chances
    width = features.width
    if chances is None or actions > _MOST_ACTIONS or FOLDS * actions * width**2 > _MOST_NUMBERS:
        actions, chances = 1, None
    folds = rng.integers(FOLDS, size=log.rows, dtype=np.int8)

    def groups(part: slice) -> np.ndarray:
        return folds[part].astype(np.int64) * actions + (log.chosen[part] if chances else 0)

    grams, moments = np.zeros((FOLDS * actions, width, width)), np.zeros((FOLDS * actions, width))
    for part in parts(log.rows, width):
        _sums(features.of(part), log.rewards[part], groups(part), grams, moments)
    fitted = _fit(grams.reshape(FOLDS, actions, width, width), moments.reshape(FOLDS, actions, -1))
    logged, expected = np.empty(log.rows), np.empty(log.rows)
    for part in parts(log.rows, max(actions, FOLDS * width)):
        x = features.of(part)
        logged[part] = np.einsum("ij,ij->i", x, fitted.reshape(-1, width)[groups(part)])
        if chances is not None:
            mixed = chances(part) @ fitted  # by fold, row (or just one) and feature
            own = mixed[folds[part], np.arange(mixed.shape[1])]
            expected[part] = np.einsum("ij,ij->i", x, own)
    return logged, logged if chances is None else expected
