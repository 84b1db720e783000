"""The model that all sites learn."""

from functools import cached_property
from typing import Any, Self

from pydantic import field_serializer, model_validator

from quietarm.settings.inputs import Inputs
from quietarm.spec.common import Count, Name, Pair, Positive
from quietarm.spec.load import Spec


class ModelSection(Spec):
    """`[model]`: the arguments of `ContextualBandit` that must be the same at every site."""

    dim: Count | None = None
    arms: list[Name] | None = None
    features: dict[str, Any] | None = None
    reward_range: Pair = (0.0, 1.0)
    max_norm: Positive = 1.0
    intercept: bool | None = None

    @model_validator(mode="after")
    def _is_a_model(self) -> Self:
        self.built  # noqa: B018
        return self

    @field_serializer("reward_range")
    def _as_list(self, pair: tuple[float, float]) -> list[float]:
        return list(pair)

    @cached_property
    def built(self) -> Inputs:
        """The checked model."""
        return Inputs(**self.arguments())

    def arguments(self) -> dict[str, Any]:
        """Keywords for `ContextualBandit`."""
        return {name: getattr(self, name) for name in type(self).model_fields}
