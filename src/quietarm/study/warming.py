"""Filling the cache of compiled kernels, so that no later process has to compile."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from quietarm._checks import one_of
from quietarm.algorithms.budgeted.registry import POLICIES as BUDGETED
from quietarm.algorithms.contextual.registry import POLICIES as CONTEXTUAL
from quietarm.errors import InvalidInput
from quietarm.live.rehearsal import rehearse, usual_shapes
from quietarm.study import Study

_ARMS = ["a", "b", "c"]
_ROWS = {"arm": _ARMS * 100, "x": list(range(10)) * 30, "won": [0, 1] * 150}
_TRIAL = {"kind": "table", "arm": "arm", "reward": "won", "cost": 1, "reward_range": [0, 1]}
_SMALL = {"horizon": 300, "runs": 2, "privacy": {"epsilon": [10, 20]}}
_BUDGETED = _SMALL | {"job": "budgeted", "budget": 300, "problem": _TRIAL}
_CONTEXTUAL = _SMALL | {"job": "contextual", "sweep": {"sites": [], "syncs": []}}
_STUDIES: list[dict[str, Any]] = [
    _BUDGETED,
    _BUDGETED | {"calendar": {"arrivals": 100}},
    _BUDGETED | {"constraint": {"kind": "transversal", "slots": {arm: [1] for arm in _ARMS}}},
    _CONTEXTUAL | {"problem": {"kind": "sphere", "sites": 2, "dim": 2}},
    _CONTEXTUAL | {"problem": {"kind": "table", "label": "won", "features": ["x"], "sites": 2}},
    _CONTEXTUAL | {"budget": 300, "problem": _TRIAL, "warm_start": {}},
]


def _simulate(spec: dict[str, Any]) -> None:
    data = _ROWS if spec["problem"]["kind"] == "table" else None
    # A policy may refuse one of these settings, and will then never need its kernels.
    with warnings.catch_warnings(action="ignore"), suppress(InvalidInput):
        Study(spec, data=data).simulate(workers=1)


def steps(policies: Sequence[str] = (), *, studies: bool = True) -> Iterator[Callable[[], None]]:
    """Short runs that between them use every kernel of the default and the named policies."""
    named = ["auto", *(one_of(name, [*BUDGETED, *CONTEXTUAL], "--policy") for name in policies)]
    yield from (partial(rehearse, shape) for shape in usual_shapes(named))
    if studies:
        yield from (partial(_simulate, spec | {"policy": p}) for p in named for spec in _STUDIES)
