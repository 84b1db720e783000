"""A contextual bandit's declared inputs, and the checks that turn arguments into arrays."""

from functools import cached_property
from typing import Any

import numpy as np

from quietarm._checks import flag, interval, positive, whole
from quietarm._values import arm_names, listed, numbers
from quietarm.algorithms.linear.sums import scale_rows, scaling_for
from quietarm.algorithms.logistic.releases import RowLayout
from quietarm.errors import InvalidInput
from quietarm.releases.linear import ModelShape
from quietarm.settings.declarations import within_limit
from quietarm.settings.features import Features
from quietarm.settings.layout import layout_of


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
        *,
        unknown_categories: str = "refuse",
        predictions: bool = False,
    ) -> None:
        if (dim is None) == (features is None):
            raise InvalidInput("Pass either dim= for feature vectors, or features= for named ones.")
        self.features = None if features is None else Features(features, unknown_categories)
        self.dim = len(self.features.labels) if self.features else whole(dim, "dim")
        within_limit(self.dim, "dim")
        self.arms = None if arms is None else list(arm_names(arms, "arms"))
        self.intercept = features is not None if intercept is None else flag(intercept, "intercept")
        self.scaling = scaling_for(
            self.dim,
            interval(reward_range, "reward_range"),
            positive(max_norm, "max_norm"),
            self.intercept,
        )
        self.shape = ModelShape(len(self.arms or [0]), self.dim + self.intercept)
        self.predictions, self.unknown_categories = predictions, unknown_categories

    @cached_property
    def layout(self) -> RowLayout:
        """What a learner needs to know of all this."""
        per_arm, predictions = self.arms is not None, self.predictions
        return layout_of(
            self.scaling, self.dim, self.features, per_arm=per_arm, predictions=predictions
        )

    def settings(self) -> dict[str, Any]:
        """The model as stores and manifests keep it, in JSON values."""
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

    def one(self, context: Any, actions: Any) -> tuple[list[Any], np.ndarray]:
        """One call's context or actions: in a list as they were given, and as (1, rows, dim)."""
        value = self.given(context, actions)
        if self.arms is None:
            value = self.features.records(value) if self.features else value
            if not len(rows := self.rows(value, "actions")):
                raise InvalidInput("actions is empty. Offer at least one action.")
            return [value], rows[None]
        if self.features:
            return [value], self.features.encode(value)[None, None]
        return [value], self._vectors(value, "context", "one vector", 1)[None, None]

    def many(self, contexts: Any, actions: Any, *, records: bool = False) -> tuple[Any, np.ndarray]:
        """The same for a batch, as (decisions, rows, dim). Named contexts may become `records`."""
        values = self.given(contexts, actions, "contexts")
        if self.arms is not None:
            values = self.features.records(values) if self.features and records else values
            return values, self.rows(values, "contexts")[:, None]
        rows = values
        if self.features:
            values = [self.features.records(each) for each in listed(values, "actions")]
            rows = [self.rows(each, "actions") for each in values]
        raw = self._vectors(rows, "actions", "a matrix of equal size for each decision", 3)
        if len(raw) and not raw.shape[1]:
            raise InvalidInput("actions is empty. Offer at least one action for each decision.")
        return values, raw

    def rows(self, values: Any, place: str) -> np.ndarray:
        """A table of features, as (rows, dim)."""
        if self.features:
            return self.features.encode_table(values)
        return self._vectors(values, place, "a matrix with a row for each", 2)

    def scaled(self, raw: np.ndarray, place: str) -> np.ndarray:
        """What `rows` gave, as learners take it: with `max_norm` as 1, and with any intercept."""
        rows, scaling = np.empty((len(raw), self.shape.dim)), self.scaling
        if not scale_rows(raw, scaling.max_norm, scaling.constant, rows, not self.features):
            raise InvalidInput(f"{place} hold NaN or an infinity. Fill them in, or drop them.")
        return rows

    def _vectors(self, values: Any, place: str, form: str, axes: int) -> np.ndarray:
        array = numbers(values, place)
        if axes == 1 and array.shape == (1, self.dim):  # one row of a table or a sparse matrix
            return array[0]
        if array.shape == (0,) and axes > 1:
            return np.zeros((0, self.dim) if axes == 2 else (0, 1, self.dim))
        if array.ndim != axes or array.shape[-1] != self.dim:
            raise InvalidInput(
                f"{place} has shape {array.shape}. Pass {form}, with dim={self.dim} features."
            )
        return array
