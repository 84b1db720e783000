"""A contextual bandit's declared inputs, and the checks that turn arguments into arrays."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from quietarm._checks import interval, place_of, positive, shown, whole
from quietarm.errors import InvalidInput
from quietarm.privacy.linear_sums import scaling_for
from quietarm.releases.linear import Shape
from quietarm.settings.features import Features, listed

Arm = str | int
_FLOAT = np.dtype(np.float64)


class Inputs:
    """What the features and rewards are, and whether each arm has a linear model of its own."""

    def __init__(
        self,
        dim: int | None,
        arms: Any,
        features: Any,
        reward_range: Any,
        max_norm: float,
        intercept: bool | None,
    ) -> None:
        if (dim is None) == (features is None):
            raise InvalidInput("Pass either dim= for feature vectors, or features= for named ones.")
        if intercept is not None and not isinstance(intercept, bool):
            raise InvalidInput(f"intercept must be True or False, not {shown(intercept)}.")
        self.features = None if features is None else Features(features)
        self.dim = len(self.features.labels) if self.features else whole(dim, "dim")
        self.arms = None if arms is None else arm_names(arms)
        self.intercept = features is not None if intercept is None else intercept
        self.scaling = scaling_for(
            self.dim,
            interval(reward_range, "reward_range"),
            positive(max_norm, "max_norm"),
            self.intercept,
        )
        self.shape = Shape(len(self.arms or [0]), self.dim + self.intercept)

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, as JSON values."""
        # Pairs, because the features' order is part of the model and a JSON object has none.
        pairs = self.features and [list(pair) for pair in self.features.describe().items()]
        return {
            "dim": None if self.features else self.dim,
            "arms": self.arms,
            "features": pairs,
            "reward_range": [self.scaling.low, self.scaling.high],
            "max_norm": self.scaling.max_norm,
            "intercept": self.intercept,
        }

    def given(self, context: Any, actions: Any, name: str = "context") -> Any:
        """Whichever of the two arguments this model takes."""
        if self.arms is None and (actions is None or context is not None):
            raise InvalidInput(
                "This bandit has no arms=, so pass actions=, with the features of each action."
            )
        if self.arms is not None and (context is None or actions is not None):
            raise InvalidInput(f"This bandit has a model for each arm, so pass {name}= only.")
        return actions if self.arms is None else context

    def one(self, value: Any) -> np.ndarray:
        """A context or a set of actions, as (1, rows, dim)."""
        if self.arms is None:
            rows = self.rows(value, "actions")
            if not len(rows):
                raise InvalidInput("actions is empty. Offer at least one action.")
            return rows[None]
        if self.features:
            return self.features.encode(value)[None, None]
        return self._vectors(value, "context", "one vector", 1)[None, None]

    def many(self, values: Any) -> np.ndarray:
        """Contexts or sets of actions, as (decisions, rows, dim)."""
        if self.arms is not None:
            return self.rows(values, "contexts")[:, None]
        if self.features:
            values = [self.rows(each, "actions") for each in listed(values, "actions")]
        raw = self._vectors(values, "actions", "a matrix of equal size for each decision", 3)
        if len(raw) and not raw.shape[1]:
            raise InvalidInput("actions is empty. Offer at least one action for each decision.")
        return raw

    def rows(self, values: Any, place: str) -> np.ndarray:
        """A table of features, as (rows, dim)."""
        if self.features:
            return self.features.encode_many(self.features.records(values))
        return self._vectors(values, place, "a matrix with a row for each", 2)

    def _vectors(self, values: Any, place: str, form: str, axes: int) -> np.ndarray:
        array = numbers(values, place)
        if array.shape == (0,) and axes > 1:
            return np.zeros((0, self.dim) if axes == 2 else (0, 1, self.dim))
        if array.ndim != axes or array.shape[-1] != self.dim:
            raise InvalidInput(
                f"{place} has shape {array.shape}. Pass {form}, with dim={self.dim} features."
            )
        return array


def numbers(values: Any, place: str) -> np.ndarray:
    """A writable C-ordered float64 array, so that kernels compile once. Text is refused."""
    if type(values) is np.ndarray and values.dtype is _FLOAT and values.flags.carray:
        return values
    try:
        array: Any = np.ma.asarray(values)
        words = array.dtype.kind == "O" and any(isinstance(v, str | bytes) for v in array.flat)
        if array.dtype.kind in "biufO" and not words:
            return np.array(array.astype(np.float64).filled(np.nan), order="C")
    except (TypeError, ValueError, OverflowError):
        pass
    raise InvalidInput(f"{place} must hold numbers, in rows of equal length, not {shown(values)}.")


def arm_names(arms: Any) -> list[Arm]:
    """Distinct strings or integers."""
    names = listed(arms, "arms")
    for name in names:
        if isinstance(name, bool) or not isinstance(name, str | Integral):
            raise InvalidInput(f"An arm's name must be text or an integer, not {shown(name)}.")
    names = [str(name) if isinstance(name, str) else int(name) for name in names]
    if not names or len(set(map(str, names))) < len(names):
        raise InvalidInput(f"arms must name at least one arm, and each only once: {shown(arms)}.")
    return sorted(names, key=str) if isinstance(arms, set | frozenset) else names


def allowed_mask(allowed: Any, places: Mapping[Arm, int], decisions: int | None) -> np.ndarray:
    """(1, actions), or in a batch (decisions, actions), from lists of arms or from booleans."""
    items: Sequence[Any] = allowed
    if not (isinstance(allowed, np.ndarray) and allowed.ndim == 2):
        items = listed(allowed, "allowed")
    if decisions is not None and len(items) and not np.isscalar(items[0]):
        if len(items) != decisions:
            raise InvalidInput(f"allowed has {len(items)} rows, for {decisions} decisions.")
        if isinstance(items, np.ndarray) and items.dtype == bool and len(items[0]) == len(places):
            return np.array(items, order="C")
        return np.concatenate([allowed_mask(row, places, None) for row in items])
    if len(items) and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != len(places):
            raise InvalidInput(f"allowed has {len(items)} booleans, for {len(places)} actions.")
        return np.array([items])
    mask = np.zeros((1, len(places)), bool)
    mask[0, [place_of(arm, places) for arm in items]] = True
    return mask
