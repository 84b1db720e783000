"""The model that all sites learn."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import field_serializer, model_validator

from quietarm.algorithms.contextual.setup import Setup
from quietarm.algorithms.logistic.releases import CostModel
from quietarm.errors import InvalidInput
from quietarm.settings.inputs import Inputs
from quietarm.settings.ranges import cost_ends
from quietarm.spec.common import Count, Name, Pair, Positive
from quietarm.spec.load import Spec

# A manifest of format 1 has none of these.
LATER_KEYS = ("predictions", "cost_range", "minimize")


class ModelSection(Spec):
    """`[model]`: the arguments of `ContextualBandit` that must be the same at every site."""

    dim: Count | None = None
    arms: list[Name] | None = None
    features: dict[str, Any] | None = None
    reward_range: Pair = (0.0, 1.0)
    max_norm: Positive = 1.0
    intercept: bool | None = None
    predictions: bool | None = None
    minimize: bool | None = None
    cost_range: Pair | dict[str, Pair] | None = None

    @model_validator(mode="after")
    def _is_a_model(self) -> Self:
        self.setup()
        return self

    @field_serializer("reward_range", "cost_range", "minimize")
    def _as_given(self, pairs: Any) -> Any:
        return pairs

    @cached_property
    def built(self) -> Inputs:
        """The checked features, arms and rewards."""
        given = self.arguments().items()
        return Inputs(
            **{key: value for key, value in given if key not in ("cost_range", "minimize")}
        )

    def arguments(self) -> dict[str, Any]:
        """Keywords for `ContextualBandit`."""
        given = {name: getattr(self, name) for name in type(self).model_fields}
        return {name: value for name, value in given.items() if value or name not in LATER_KEYS}

    def terms(self) -> dict[str, Any]:
        """The model as messages are bound to it. Its features keep their order."""
        later = self.model_dump(mode="json", include=set(LATER_KEYS))
        return self.built.settings() | {key: value for key, value in later.items() if value}

    def setup(self, policy: str = "auto") -> Setup:
        """What a policy makes of this model, which fixes the length of the sites' vectors."""
        inputs, costs = self.built, None
        if self.cost_range is not None:
            if not inputs.arms:
                raise InvalidInput("cost_range says what arms cost. Add arms.")
            low, high = cost_ends(inputs.arms, self.cost_range)
            costs = CostModel(low, np.zeros_like(low), high - low)
        public: dict[str, Any] = {"privacy": None, "decisions": None, "remote": True}
        return Setup(shape=inputs.shape, layout=inputs.layout, policy=policy, costs=costs, **public)
