"""The ids of a batch of feedback, and which of its answers can be taken."""

from collections.abc import Callable, Container, Sequence
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np

from quietarm._checks import shown
from quietarm.errors import Conflict, InvalidInput, UnknownDecision

_MOST_NAMED = 20


def checked_id(id: Any) -> int:
    """A decision's id, as a Python integer."""
    if isinstance(id, bool) or not isinstance(id, Integral):
        raise UnknownDecision(f"A decision's id is an integer from decide(), not {shown(id)}.")
    return int(id)


def checked_ids(ids: Any) -> list[int]:
    """The same for a sequence or an array."""
    if isinstance(ids, np.ndarray) and ids.ndim == 1 and ids.dtype.kind in "iu":
        return ids.tolist()
    if type(ids) in (list, range) and set(map(type, ids)) <= {int}:
        return list(ids)
    try:
        return [id if type(id) is int else checked_id(id) for id in ids]
    except TypeError:
        raise InvalidInput(f"ids must be a sequence of integers, not {shown(ids)}.") from None


def sort_out(
    ids: Sequence[int],
    outcomes: Sequence[bytes | InvalidInput],
    waiting: Container[int],
    check_repeat: Callable[[int, bytes], None],
) -> tuple[dict[int, bytes], dict[int, InvalidInput]]:
    """By id, the outcomes to take and the errors to report. A harmless repeat is in neither."""
    fresh: dict[int, bytes] = {}
    refused: dict[int, InvalidInput] = {}
    for id, outcome in zip(ids, outcomes, strict=True):
        if isinstance(outcome, InvalidInput):
            refused.setdefault(id, outcome)
        elif id not in waiting:
            try:
                check_repeat(id, outcome)
            except InvalidInput as error:
                refused.setdefault(id, error.with_traceback(None))
        elif fresh.setdefault(id, outcome) != outcome:
            twice = Conflict(f"Decision {id} is in the batch twice, with different feedback.")
            refused.setdefault(id, twice)
    return {id: outcome for id, outcome in fresh.items() if id not in refused}, refused


def partial_refusal(refused: dict[int, InvalidInput]) -> InvalidInput:
    """One error for a batch's refusals. It has the class of the first."""
    first = next(iter(refused.values()))
    named = ", ".join(map(str, islice(refused, _MOST_NAMED)))
    if len(refused) > _MOST_NAMED:
        named += f" and {len(refused) - _MOST_NAMED:,} more"
    error = type(first)(
        f"{first} The batch was taken, except for {'ids' if len(refused) > 1 else 'id'} {named}."
    )
    error.refused = {id: str(each) for id, each in refused.items()}
    return error
