"""An earlier campaign's model, matched to a new campaign's arms and features by their names."""

from typing import Any

import numpy as np

from quietarm._checks import shown
from quietarm.algorithms.logistic.releases import CostModel, EarlierEvidence
from quietarm.errors import InvalidInput
from quietarm.live.contextual.model import Model
from quietarm.settings.contextual import ContextualSettings
from quietarm.settings.declarations import Feature
from quietarm.settings.inputs import Inputs

# Of a model that was saved without its evidence, each arm counts as learnt from so many people.
_ASSUMED_PEOPLE = 5000
_KINDS = {"range": "a number", "categories": "categories", "interaction": "an interaction"}


def earlier_evidence(
    settings: ContextualSettings, costs: CostModel | None
) -> EarlierEvidence | None:
    """What `start_from` says of this campaign's weights. What it never saw stays unknown."""
    if settings.start_from is None:
        return None
    try:
        model = Model.from_json(settings.start_from)
    except InvalidInput as error:
        raise InvalidInput(f"start_from: {error}") from None
    old, new = model._inputs, settings.inputs
    if conflict := _conflict(old, new):
        raise InvalidInput(f"start_from does not fit this campaign: {conflict}, or leave it out.")
    saved = model._evidence or _assumed(model)
    turn = saved["sign"] * settings.sign  # -1 if just one of the two sought less
    change, unseen = _change_of_features(old, new, turn)
    dropped, learnt = (
        _dropped(change, saved["mean"], saved["covariance"]),
        costs is not None and costs.span.any(),
    )
    precision = np.zeros((1 + learnt, new.shape.models, len(change), len(change)))
    pull, places = np.zeros(precision.shape[:-1]), {a: i for i, a in enumerate(_arms(old))}
    for arm, name in enumerate(_arms(new)):
        if (then := places.get(name)) is None:
            continue
        # A cost is learnt as a share of its range, so it is kept only if that is the same.
        ends = costs and [costs.fixed[arm], costs.span[arm]]
        same_costs = learnt and len(saved["pull"]) > 1 and saved["costs"][then].tolist() == ends
        for outcome, sign in enumerate([turn, 1][: 1 + same_costs]):
            own = _definite(saved["precision"][outcome, then]), sign * saved["pull"][outcome, then]
            precision[outcome, arm], pull[outcome, arm] = _moved(*own, change, dropped, old)
    mean = change[1:] @ np.append(1, saved["mean"])
    covariance = change[1:, 1:] @ _definite(saved["covariance"]) @ change[1:, 1:].T
    covariance += np.diag(_even_spread(new)[1] * np.where(unseen, 1, 1e-3))
    return EarlierEvidence(precision, pull, mean, covariance, _cells(new, mean), model._spent)


def _arms(inputs: Inputs) -> list[str]:
    return list(map(str, inputs.arms or [""]))


def _kinds(inputs: Inputs) -> dict[str, str]:
    """What each named feature is, in words."""
    described = inputs.features.describe() if inputs.features else {}
    return {
        name: next((_KINDS[key] for key in _KINDS if key in own), f"{own.get('vector')} numbers")
        for name, own in described.items()
    }


def _conflict(old: Inputs, new: Inputs) -> str | None:
    """The first difference that names cannot bridge, and its remedy."""
    then, now = _kinds(old), _kinds(new)
    forms = ["named features" if each.features else f"dim={each.dim}" for each in (old, new)]
    if forms[0] != forms[1]:
        return f"the model has {forms[0]}, and the campaign {forms[1]}. Declare the same"
    if not set(_arms(old)) & set(_arms(new)):
        theirs = shown(old.arms) if old.arms else "none, as it scores actions"
        return f"they have no arm in common. The model's arms are {theirs}. Use those names"
    if now and not then.keys() & now.keys():
        return f"they share no feature. The model's are {shown(list(then))}. Use those names"
    for name in [name for name in now if then.get(name, now[name]) != now[name]]:
        return (
            f"the feature {shown(name)} is {then[name]} in the model, and {now[name]} here. "
            "Give the feature a new name"
        )
    for key in ("reward_range", "predictions"):
        theirs, ours = ((each.settings() | vars(each))[key] for each in (old, new))
        if theirs != ours:
            return f"{key} is {shown(theirs)} in the model, and {shown(ours)} here. Set the same"
    return None


def _places(inputs: Inputs) -> dict[Any, tuple[int, float, float]]:
    """By what it means, each place of a row that varies: its number, its unit and its origin."""
    factor = inputs.scaling.feature_factor
    if (features := inputs.features) is None:
        return {place: (place, factor, 0.0) for place in range(inputs.dim)}
    units, found = features.per_unit() * factor, {}
    for part in features.parts:
        # A product of centred numbers means something else once their centres move.
        centres = () if isinstance(part, Feature) else tuple(map(_middle, part.parts))
        for place, label in enumerate(part.labels, part.start):
            middle = _middle(part) if place == part.start else 0.0
            if units[place]:
                found[part.name, label, centres] = place, units[place], middle
    return found


def _middle(part: Any) -> float:
    return float(np.mean(getattr(part, "range", None) or 0.0))


def _change_of_features(old: Inputs, new: Inputs, turn: int) -> tuple[np.ndarray, np.ndarray]:
    """The map from an earlier person's (1, features) to the new ones, and the places it lacks.

    They had no new category, and are taken to have been average in a new feature.
    """
    change = np.zeros((1 + len(new.layout.columns), 1 + len(old.layout.columns)))
    change[0, 0], unseen, then = 1, np.zeros(len(change) - 1, bool), _places(old)
    categorical = {name for name, kind in _kinds(old).items() if kind != _KINDS["interaction"]}
    for key, (place, unit, middle) in _places(new).items():
        if key in then:
            source, old_unit, old_middle = then[key]
            change[1 + place, [0, 1 + source]] = unit * (old_middle - middle), unit / old_unit
        else:
            unseen[place] = True
            change[1 + place, 0] = new.layout.centre[place] * (key[0] not in categorical)
    if new.predictions:
        change[-2:, -2:] = turn * np.eye(2)
    return change, unseen


def _dropped(change: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Further rows for `change`: each earlier place that is gone, less what the others foretell."""
    gone, rows = ~change[:, 1:].any(axis=0), np.eye(len(mean))
    kept = covariance[np.ix_(~gone, ~gone)]
    kept = kept + np.eye(len(kept)) * (0.01 * np.diag(covariance).mean() + 1e-12)
    rows[np.ix_(gone, ~gone)] = -covariance[np.ix_(gone, ~gone)] @ np.linalg.pinv(kept)
    return np.column_stack([-rows[gone] @ mean, rows[gone]])


def _moved(
    precision: np.ndarray, pull: np.ndarray, change: np.ndarray, dropped: np.ndarray, old: Inputs
) -> tuple[np.ndarray, np.ndarray]:
    """An arm's likelihood for the new weights, whatever those of the dropped places were.

    Setting those to 0 would credit the arm with the people at whom they had aimed it.
    """
    wide = np.eye(len(dropped)) * (old.layout.length / 3) ** 2
    cross = change @ precision @ dropped.T
    through = change - cross @ np.linalg.inv(dropped @ precision @ dropped.T + wide) @ dropped
    return through @ precision @ change.T, through @ pull


def _even_spread(inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
    """The means and variances of a row, for people spread evenly over what was declared."""
    layout, predicted = inputs.layout, int(inputs.predictions)
    variances = [layout.length**2 / inputs.dim] * inputs.dim + [1.0, 0.25] * predicted
    return np.append(layout.centre, [-1.5, 0.0] * predicted), np.array(variances)


def _assumed(model: Model) -> dict[str, Any]:
    """Evidence that would have led to a model's weights."""
    inputs, layout = model._inputs, model._inputs.layout
    mean, variances = _even_spread(inputs)
    weights, average = model._weights[:, [-1, *layout.columns]], np.append(1, mean)
    if model._link == "linear":  # The logistic curve that touches the line at the average person.
        weights[:, 0] += layout.constant * model._weights[:, -2]
        rates = np.clip(weights @ average, 0.02, 0.98)
        weights /= (rates * (1 - rates))[:, None]
        weights[:, 0] += np.log(rates / (1 - rates)) - weights @ average
    steepness = 0.25 * (1 - np.tanh(weights @ average / 2) ** 2) * weights.any(axis=1)
    moments = np.outer(average, average) + np.diag([0, *variances])
    precision = _ASSUMED_PEOPLE * steepness[:, None, None] * moments
    pull = (precision @ weights[..., None])[..., 0]
    spread = {"mean": mean, "covariance": np.diag(variances)}
    return {"sign": 1, "precision": precision[None], "pull": pull[None], **spread}


def _definite(matrix: np.ndarray) -> np.ndarray:
    """Without the negative eigenvalues that rounding or an edit may have left."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 0)) @ vectors.T


def _cells(inputs: Inputs, mean: np.ndarray) -> np.ndarray | None:
    """Each cell's share of people with these mean features, if the features are independent."""
    if (cells := inputs.layout.cells) is None or inputs.features is None:
        return None
    unit, shares = inputs.features.factor * inputs.scaling.feature_factor, np.ones(len(cells))
    for part in inputs.features.parts[: len(inputs.features.names)]:
        own = slice(part.start, part.start + len(part.labels))
        has, chances = cells[:, own] / unit, mean[own] / unit
        shares *= np.maximum(has @ chances + (1 - has.sum(axis=1)) * (1 - chances.sum()), 0.001)
    return shares / shares.sum()
