"""One conversion each for names, lists, mappings and arrays, as Python's data libraries make them.

pandas, Polars and SciPy are recognised by what their objects can do, so none has to be imported.
"""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import combinations, islice
from numbers import Real
from operator import ne
from typing import Any
from uuid import UUID

import numpy as np

from quietarm._checks import as_integer, scalar, shown, suggestion
from quietarm.errors import InvalidInput

Arm = str | int
MOST_NAMES = 2_500_000  # of arms, nodes or slots
_FLOAT = np.dtype(np.float64)


def is_gap(value: Any) -> bool:
    """Whether a table would call this value missing."""
    if isinstance(value, Real | Decimal):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def plain_name(name: Any) -> Arm | None:
    """The text or the integer that a name holds, or None. A table may hold the name 3 as 3.0."""
    name = scalar(name)
    return str.__str__(name) if isinstance(name, str) else as_integer(name)


def identifier(name: Any) -> Any:
    """A person's name or a key in its plain form. Anything else is left as it is."""
    if isinstance(name, UUID):
        return str(name)
    if isinstance(name, float) and abs(name) > 2**53:  # which has lost digits of the name
        return name
    return name if (plain := plain_name(name)) is None else plain


def listed(values: Any, place: str, *, keys: bool = False, most: int | None = None) -> list[Any]:
    """The items of a sequence, array, series or one-column table, or with `keys` of a mapping.

    A set is sorted, since its order changes between processes. Of more than `most` items, such as
    a vast range holds, no more are read.
    """
    if isinstance(values, set | frozenset):
        return sorted(values, key=lambda item: (0, item) if type(item) is int else (1, repr(item)))
    if hasattr(values, "columns") and len(values.columns) == 1:
        values = values[values.columns[0]]
    wrong = isinstance(values, str | bytes) or hasattr(values, "columns")
    if wrong or (isinstance(values, Mapping) and not keys) or not np.iterable(values):
        raise InvalidInput(f"{place} must be a list, not {shown(values)}.")
    end = None if most is None else most + 1
    items = values[:end].tolist() if isinstance(values, np.ndarray) else list(islice(values, end))
    if len(items) == end:
        raise InvalidInput(f"{place} has more than {most:,} items, which is the most. Use fewer.")
    return items


def columns(**given: Any) -> list[list[Any]]:
    """Sequences that must be equally long, as lists."""
    lists = [listed(values, name) for name, values in given.items()]
    if len(set(map(len, lists))) > 1:
        lengths = ", ".join(f"{len(got)} {name}" for name, got in zip(given, lists, strict=True))
        raise InvalidInput(f"There are {lengths}. Give equally many of each.")
    return lists


def check_rows(**given: Any) -> None:
    """Refuse arguments whose pandas indexes say that their rows do not line up.

    Rows are always paired by position. An index that merely counts from 0, or that has nothing to
    do with the others or with `ids` or `people`, says nothing against that.
    """
    indexes = [found for place, values in given.items() for found in _indexes(values, place)]
    if not indexes:
        return
    for (first, one), (second, other) in combinations(indexes, 2):
        if len(one) != len(other) or one.equals(other):
            continue
        if not (_counts(one) or _counts(other)) or set(one) == set(other):
            differ = list(map(ne, map(repr, one.tolist()), map(repr, other.tolist())))
            row = int(np.argmax(differ))
            raise InvalidInput(
                f"The indexes of {first} and {second} disagree: row {row} is "
                f"{shown(scalar(one[row]))} in one and {shown(scalar(other[row]))} in the other. "
                "Line them up with .loc, or pass .to_numpy() if the order is right as it is."
            )
    for key in ("ids", "people"):
        _check_labels(key, given.get(key), indexes)


def _indexes(values: Any, place: str) -> list[tuple[str, Any]]:
    """The index of a frame or of a series of rows, or those of the series in a dict of columns."""
    if type(values) is dict:
        return [(f"{place}[{k!r}]", x.index) for k, x in values.items() if hasattr(x, "iloc")]
    if not hasattr(values, "iloc"):
        return []
    # Unless it holds a list for each row, a series of allowed arms is about arms.
    by_arm = place == "allowed" and values.ndim == 1 and not any(map(np.ndim, values.iloc[:1]))
    return [] if by_arm else [(place, values.index)]


def _counts(index: Any) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def _check_labels(key: str, names: Any, indexes: list[tuple[str, Any]]) -> None:
    """Refuse a column that is indexed by these ids or people, but in another order."""
    own = getattr(names, "index", None) if hasattr(names, "iloc") else None
    others = [(p, i) for p, i in indexes if not (_counts(i) or (own is not None and i.equals(own)))]
    if not others or not hasattr(names, "__len__") or np.ndim(names) != 1:
        return
    names = listed(names, key)
    for place, index in others:
        labels, is_named = index.tolist(), key == "ids" and index.name in ("id", "decision_id")
        if len(labels) != len(names) or labels == names:
            continue
        shuffled = set(labels) == set(names) != set(range(len(names)))
        if shuffled or (is_named and not set(labels).isdisjoint(names)):
            raise InvalidInput(
                f"{place} seems to be indexed by {key}, but not in their order. Pass "
                f"{place}.loc[{key}], or {place}.to_numpy() if the order is right as it is."
            )


def is_mapping(value: Any) -> bool:
    """Whether this is a mapping, or a pandas series, which maps its labels to its values."""
    return isinstance(value, Mapping) or (hasattr(value, "items") and np.ndim(value) == 1)


def mapping(items: Any, place: str, example: str) -> dict[Any, Any]:
    """A mapping or a labelled series, as a dict."""
    if not is_mapping(items):
        raise InvalidInput(f"{place} must be a dict such as {example}, not {shown(items)}.")
    return dict(items.items())


def numbers(values: Any, place: str) -> np.ndarray:
    """A writable C-ordered float64 array, so that kernels compile once. A gap becomes NaN."""
    if type(values) is np.ndarray and values.dtype is _FLOAT and values.flags.carray:
        return values
    try:
        dense = _dense(values)
        # NumPy takes ten times as long over a list if it must look for masks in it.
        kinds = set(map(type, dense)) if isinstance(dense, list) else {type(dense)}
        masked = any(issubclass(kind, np.ma.MaskedArray) for kind in kinds)
        array: Any = np.ma.asarray(dense) if masked else np.asarray(dense)
        if array.dtype.kind == "O" and not any(isinstance(v, str | bytes) for v in array.flat):
            flat = [np.nan if is_gap(value) else float(value) for value in array.flat]
            return np.reshape(flat, array.shape).copy()
        if array.dtype.kind in "biuf":
            return np.array(np.ma.filled(array.astype(np.float64), np.nan), order="C")
    except (TypeError, ValueError, OverflowError):
        pass
    raise InvalidInput(f"{place} must hold numbers, in rows of equal length, not {shown(values)}.")


def _dense(values: Any) -> Any:
    if hasattr(values, "toarray"):
        return values.toarray()
    if hasattr(values, "to_numpy"):
        array = values.to_numpy()
        # A column of lists holds a vector in each cell.
        return array.tolist() if array.dtype.kind == "O" and array.size else array
    if hasattr(values, "__array__") or isinstance(values, str | bytes | Mapping | set | frozenset):
        return values
    items = list(values) if isinstance(values, Iterable) else values
    nested = isinstance(items, list) and items and hasattr(items[0], "toarray")
    return [item.toarray() for item in items] if nested else items


def number_column(values: Any, place: str, *, gaps: bool = False) -> np.ndarray:
    """One number for each decision, which must be finite unless `gaps` are allowed."""
    array = numbers(values, place)
    if array.ndim != 1 and getattr(values, "shape", ())[1:] != (1,):
        raise InvalidInput(f"{place} has shape {array.shape}. Pass one number for each decision.")
    if not gaps and not (finite := np.isfinite(array)).all():
        raise InvalidInput(f"{place}[{finite.argmin()}] is not a finite number. Fix or drop it.")
    return array.reshape(-1)


def people_of(people: Any, count: int) -> list[Any]:
    """One name or None for each of `count` decisions, or an empty list if nobody is named."""
    names = [] if people is None else people if type(people) is list else listed(people, "people")
    if people is not None and len(names) != count:
        raise InvalidInput(
            f"people has {len(names)} names for {count} decisions. Give one each, or None."
        )
    if set(map(type, names)) <= {str, int}:
        return names
    names = [None if is_gap(name) else identifier(name) for name in names]
    return names if any(name is not None for name in names) else []


def arm_names(arms: Any, place: str) -> tuple[Arm, ...]:
    """At least one name, each a string or an integer, and no two alike even as text."""
    names: dict[str, Arm] = {}
    for given in listed(arms, place, keys=True, most=MOST_NAMES):
        if (name := plain_name(given)) is None:
            raise InvalidInput(
                f"{place} holds {shown(given)}. Name each arm by a string or integer."
            )
        if str(name) in names:
            raise InvalidInput(f"Arm {shown(name)} is repeated in {place}. List it only once.")
        names[str(name)] = name
    if not names:
        raise InvalidInput(f"{place} is empty, so no set is feasible. Give at least one arm.")
    return tuple(names.values())


def place_of(arm: Any, places: Mapping[Any, int]) -> int:
    """The position of an arm."""
    name = arm if type(arm) in (str, int) else plain_name(arm)
    if name not in places:
        raise InvalidInput(f"There is no arm {shown(arm)}. {suggestion(arm, places)}")
    return places[name]


def by_arm(given: Any, arms: Sequence[Arm], place: str, *, rest: Any = ...) -> list[Any]:
    """A mapping's values in the order of `arms`. Arms left out get `rest`, if that is given.

    TOML, JSON and a table's header can only hold text, so the key "7" names the arm 7.
    """
    if not is_mapping(given):
        raise InvalidInput(f"{place} must map each arm to its value, not {shown(given)}.")
    known, values = set(map(str, arms)), {}
    for arm, value in given.items():
        if (name := plain_name(arm)) is None or str(name) not in known:
            raise InvalidInput(
                f"{place} names arm {shown(arm)}, which does not belong. {suggestion(arm, arms)}"
            )
        if str(name) in values:
            raise InvalidInput(f"{place} names arm {shown(arm)} twice. Give each arm one value.")
        values[str(name)] = value
    for arm in arms:
        if rest is ... and str(arm) not in values:
            raise InvalidInput(f"{place} lacks arm {shown(arm)}. Give a value for each arm.")
    return [values.get(str(arm), rest) for arm in arms]


def allowed_mask(allowed: Any, places: Mapping[Arm, int], decisions: int | None) -> np.ndarray:
    """Which arms may be given: shaped (1, arms), or in a batch of `decisions` a row for each.

    `allowed` lists arms, or holds a boolean for each: in their order, or labelled by their names
    as in a mapping, a series or a table.

    >>> allowed_mask({"card": [True, True], "loan": [False, True]}, {"loan": 0, "card": 1}, 2)
    array([[False,  True],
           [ True,  True]])
    """
    if not isinstance(allowed, Mapping) and is_mapping(allowed) and _are_flags(allowed, places):
        allowed = dict(allowed.items())
    if (labelled := labelled_flags(allowed)) is not None:
        # Without labels of its own, a table or a series numbers the arms by their order.
        if list(labelled) == list(range(len(places))) and labelled.keys() != places.keys():
            labelled = dict(zip(places, labelled.values(), strict=True))
        allowed = _booleans(by_arm(labelled, list(places), "allowed")).T
    elif hasattr(allowed, "toarray"):
        allowed = _booleans(allowed)
    is_table = isinstance(allowed, np.ndarray) and allowed.ndim == 2
    items: Any = np.asarray(allowed) if is_table else listed(allowed, "allowed")
    if len(items) and np.iterable(items[0]) and not isinstance(items[0], str):
        if len(items) != (count := 1 if decisions is None else decisions):
            raise InvalidInput(f"allowed has {len(items)} rows, for {count} decisions.")
        if is_table and items.dtype == bool and items.shape[1] == len(places):
            return np.array(items, order="C")
        return np.concatenate([allowed_mask(row, places, None) for row in items])
    if _are_flags(items, places):
        if len(items) != len(places):
            raise InvalidInput(f"allowed has {len(items)} booleans, for {len(places)} actions.")
        return np.array([items], bool)
    mask = np.zeros((1, len(places)), bool)
    mask[0, [place_of(arm, places) for arm in items]] = True
    return mask


def by_action(actions: Any, predicted: Any, allowed: Any) -> Any:
    """`allowed` for one decision among a table's rows. A column of that table goes by position."""
    check_rows(actions=actions, predicted=predicted)
    if not (hasattr(allowed, "iloc") and allowed.ndim == 1 and allowed.dtype.kind == "b"):
        return allowed
    check_rows(actions=actions, allowed=allowed.to_frame())
    return allowed.to_numpy() if _indexes(actions, "actions") else allowed


def labelled_flags(allowed: Any) -> dict[Any, Any] | None:
    """{label: its booleans}, if `allowed` is a mapping, a table or a series of booleans."""
    if hasattr(allowed, "columns"):
        return {name: allowed[name].to_list() for name in allowed.columns}
    if isinstance(allowed, Mapping) or (is_mapping(allowed) and _are_flags(allowed, {0: 0})):
        return dict(allowed.items())
    return None


def _are_flags(items: Any, places: Mapping[Arm, int]) -> bool:
    """Whether these are booleans, or zeros and ones that cannot be the names of arms."""
    values = list(map(scalar, items))
    if 0 in places or 1 in places:
        return bool(values) and all(isinstance(value, bool) for value in values)
    return bool(values) and all(isinstance(value, Real) and value in (0, 1) for value in values)


def _booleans(values: Any) -> np.ndarray:
    if isinstance(values, list):
        values = [numbers(column, "allowed") for column in values]
    array = numbers(values, "allowed")
    if not np.isin(array, (0, 1)).all():
        raise InvalidInput("allowed has a gap, or a value that is not True or False. Fill it in.")
    return array.astype(bool)
