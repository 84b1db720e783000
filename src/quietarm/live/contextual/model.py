"""`Model`: what a contextual bandit has learnt, to be scored anywhere."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from quietarm._display import Displayed, Summary
from quietarm._values import Arm, check_rows, numbers
from quietarm.algorithms.logistic.policy.pooling import expit
from quietarm.errors import InvalidInput
from quietarm.settings.inputs import Inputs
from quietarm.settings.predictions import checked_predictions

_FORMAT = 1
_LINKS = ("logistic", "linear")
# The arrays of an `EarlierEvidence` that a model keeps.
EVIDENCE = ("precision", "pull", "mean", "covariance")


class Model(Displayed):
    """Each arm's expected reward, as a function of a person's features.

    `ContextualBandit.model()` makes one from releases alone, so it can be shared as freely as the
    campaign's guarantee allows. It can be the next campaign's `start_from=`.

    >>> import quietarm as qa
    >>> site = qa.ContextualBandit(features={"age": (18, 90)}, arms=["a", "b"], privacy=None)
    >>> model = qa.Model.from_json(site.model().to_json())
    >>> model.arms, model.predict([{"age": 40}]).round(2).tolist()
    (('a', 'b'), [[0.5, 0.5]])
    """

    def __init__(
        self,
        declared: Mapping[str, Any],
        link: str,
        weights: np.ndarray,
        privacy: str,
        more: Mapping[str, Any] | None = None,
    ) -> None:
        features = declared["features"] and dict(declared["features"])
        self._inputs = Inputs(**{**declared, "features": features})
        self._declared, self._link, self._weights, self._privacy = declared, link, weights, privacy
        self._more = more = dict(more or {})  # which version 0.2 did not write
        self._evidence = _checked(more["evidence"], self._inputs) if "evidence" in more else None
        self._spent = _spent(more["spent"] if "spent" in more else _stated(privacy))

    @property
    def arms(self) -> tuple[Arm, ...] | None:
        """The arms, in the order of the columns of `predict`. None if one model scores actions."""
        return (self._inputs.arms and tuple(self._inputs.arms)) or None

    @property
    def features(self) -> dict[str, Any] | None:
        """The named features that it reads, as they were declared. None if it takes vectors."""
        return self._inputs.features.describe() if self._inputs.features else None

    def predict(self, contexts: Any, predicted: Any = None) -> np.ndarray:
        """Expected rewards, within the reward's range: a row a person, and a column an arm.

        Args:
            contexts: People's features, in any form that `decide_many` takes. Named features that
                the model lacks are ignored. For a model without arms these are rows of actions,
                and the result has one number for each.
            predicted: The predictions that the model corrects, if its campaign had any.
        """
        inputs, arms = self._inputs, self._inputs.arms or []
        check_rows(contexts=contexts, predicted=predicted)
        if (features := inputs.features) and isinstance(contexts, list):
            contexts = [_only(features.names, each) for each in contexts]
        rows = inputs.scaled(inputs.rows(contexts, "contexts"), "The contexts")
        scores = rows @ self._weights[:, : rows.shape[1]].T + self._weights[:, -1]
        shape = (len(arms), len(rows)) if arms else (len(rows), None)
        if (odds := checked_predictions(inputs, predicted, arms, *shape)) is not None:
            mean = odds.mean(axis=1, keepdims=True)
            own = self._weights[:, -3] * mean + self._weights[:, -2] * (odds - mean)
            scores += own.reshape(scores.shape)
        shares = expit(scores) if self._link == "logistic" else scores.clip(0, 1)
        rewards = inputs.scaling.low + shares * (inputs.scaling.high - inputs.scaling.low)
        return rewards if arms else rewards[:, 0]

    def to_json(self) -> str:
        """The model as JSON text, with all that scoring needs, and the evidence behind it."""
        record = {"quietarm_model": _FORMAT, "privacy": self._privacy, "inputs": self._declared}
        record |= {"link": self._link, "weights": self._weights.tolist()}
        return json.dumps(record | self._more, ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `to_json` wrote.

        Args:
            text: The JSON itself, and not a file's name.
        """
        try:
            record = json.loads(text)
            if record["quietarm_model"] != _FORMAT:
                raise InvalidInput("It is from a later version of quietarm, so upgrade.")
            weights = numbers(record["weights"], "weights")
            more = {key: record[key] for key in ("spent", "evidence") if key in record}
            model = cls(record["inputs"], record["link"], weights, str(record["privacy"]), more)
            shape = model._inputs.shape.models, model._inputs.layout.width + 1
            if (
                record["link"] not in _LINKS
                or weights.shape != shape
                or not np.isfinite(weights).all()
            ):
                raise InvalidInput("Its weights or its link do not fit its inputs.")
        except (ValueError, TypeError, LookupError, RecursionError) as error:
            cause = f" {error}" if isinstance(error, InvalidInput) else ""
            raise InvalidInput(
                f"This text is not a quietarm model.{cause} Pass what model.to_json() gave."
            ) from None
        return model

    def _summary(self) -> Summary:
        inputs = self._inputs
        reads = ", ".join(inputs.features.names) if inputs.features else f"{inputs.dim} numbers"
        scored = ", ".join(map(str, inputs.arms)) if inputs.arms else "an action"
        more = ", and predictions" * inputs.predictions
        return Summary(
            f"Model, {self._link}", [f"Scores {scored} from {reads}{more}.", self._privacy]
        )


def _checked(saved: Mapping[str, Any], inputs: Inputs) -> dict[str, Any]:
    """Saved evidence, as arrays that fit the inputs."""
    found = {key: numbers(saved[key], key) for key in (*EVIDENCE, "costs")}
    models, dim, outcomes = inputs.shape.models, len(inputs.layout.columns), len(found["pull"])
    pull, costs = (outcomes, models, 1 + dim), (models, 2) if outcomes == 2 else (0,)
    shapes = [(*pull, 1 + dim), pull, (dim,), (dim, dim), costs]
    fits = [each.shape for each in found.values()] == shapes and saved["sign"] in (-1, 1)
    if not (fits and outcomes and all((abs(each) < 1e100).all() for each in found.values())):
        raise InvalidInput("Its evidence does not fit its inputs.")
    return found | {"sign": saved["sign"]}


def _stated(privacy: str) -> Sequence[str] | None:
    """The ε and δ in a guarantee's first sentence, if it was delivered."""
    found = re.match(r"Gives \(ε = (\S+), δ = (\S+)\)", privacy)
    return found.groups() if found else None


def _spent(saved: Any) -> tuple[float, float]:
    """The ε and δ of all the campaigns behind a model. ε is infinite if one had no privacy."""
    epsilon, delta = map(float, saved or (math.inf, 0))
    if not (epsilon > 0 and 0 <= delta < math.inf):
        raise InvalidInput("Its ε or its δ is impossible.")
    return epsilon, delta


def _only(names: Sequence[str], context: Any) -> Any:
    known = isinstance(context, Mapping)
    return {name: context[name] for name in names if name in context} if known else context
