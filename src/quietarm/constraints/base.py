"""What every constraint can do, given the matroids that it is made of."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from quietarm._checks import flag, shown
from quietarm._values import Arm, listed, numbers, place_of
from quietarm.constraints import search
from quietarm.constraints.greedy import part_greedy
from quietarm.constraints.oracle import lend
from quietarm.constraints.structure import (
    BELOW,
    CANDIDATE,
    LEFT,
    PARTITION,
    TRANSVERSAL,
    Structure,
)
from quietarm.errors import InvalidInput


@dataclass(frozen=True, kw_only=True)
class Part:
    """One matroid, in the terms of `Structure` but with arms by name."""

    kind: int
    bases: bool
    rank: int
    members: Sequence[tuple[Arm, int, int]]
    links: Sequence[int] = ()
    places: int = 0  # nodes or slots
    oracle: Callable[[Iterable[Arm]], bool] | None = None

    def __post_init__(self) -> None:
        flag(self.bases, "bases")


class Constraint(ABC):
    """Which sets of arms may be played together. `arms` holds their names, in a fixed order."""

    def __init__(self, arms: tuple[Arm, ...], parts: Sequence[Part]) -> None:
        self.arms = arms
        self._parts = tuple(parts)
        self._numbers: dict[Hashable, int] = {arm: number for number, arm in enumerate(arms)}
        self._all = np.ones(len(arms), np.bool_)
        self._idle: list[Structure] = []

    @cached_property
    def max_size(self) -> int:
        """The most arms that one feasible set holds."""
        return max(part.rank for part in self._parts)

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The constraint as JSON values, from which `constraint_from` rebuilds it."""

    def best_ratio(self, values: ArrayLike, costs: ArrayLike) -> tuple[Arm, ...]:
        """The feasible set with the largest Σ values / Σ costs. Arrays and result follow `arms`.

        Values may be negative; costs may not. A set that costs nothing has the ratio +∞, 0 or -∞,
        by the sign of its value.

        Args:
            values: A number for each arm.
            costs: A number for each arm.
        """
        values, costs = self._array(values, "values"), self._array(costs, "costs")
        try:  # scratch space is reused between calls, but never shared between threads
            structure = self._idle.pop()
        except IndexError:
            structure = self.structure()
        chosen = np.empty(self.max_size, np.int64)
        count = search.checked_best_ratio(*structure, values, costs, self._all, chosen)
        self._idle.append(structure)
        if count < 0:
            self._check(values, "values", least=-search.LARGEST)
            self._check(costs, "costs", least=0)
        arms = self.arms
        return tuple([arms[arm] for arm in chosen[:count].tolist()])

    def is_feasible(self, arms: Iterable[Arm]) -> bool:
        """Whether exactly these arms may be played together, when none is paused.

        Args:
            arms: Their names.
        """
        names = listed(arms, "arms", keys=True)
        asked = np.zeros(len(self.arms), np.bool_)
        for name in names:
            asked[place_of(name, self._numbers)] = True
        structure, chosen = self.structure(), np.empty(self.max_size, np.int64)
        return bool(names) and any(
            (len(names) == part.rank or not part.bases)
            and part_greedy(structure, number, asked.astype(float), asked, chosen) == len(names)
            for number, part in enumerate(self._parts)
        )

    def largest_total(self, weights: ArrayLike) -> float:
        """The largest sum of non-negative weights over any set that can be played.

        Pausing arms cannot raise it, since every independent set lies within a basis.

        Args:
            weights: A number for each arm.
        """
        weights = self._array(weights, "weights")
        self._check(weights, "weights", least=0)
        chosen = np.empty(self.max_size, np.int64)
        count = search.greedy(self.structure(), weights, self._all, chosen)
        return float(weights[chosen[:count]].sum())

    def structure(self) -> Structure:
        """The constraint as kernels take it, with scratch space of its own."""
        parts = np.zeros((len(self._parts), 7), np.int64)
        blocks, links, start = [], list[int](), 0
        for row, part in zip(parts, self._parts, strict=True):
            block = np.array([(self._numbers[arm], *ends) for arm, *ends in part.members], np.int64)
            first, last = 0, part.places
            if part.kind == PARTITION:
                first, last = len(links), len(links) + len(part.links)
            elif part.kind == TRANSVERSAL:
                block[:, LEFT:] += len(links)
            elif part.oracle is not None:
                first = lend(partial(_ask_by_number, part.oracle, self.arms), parts)
            row[:] = part.kind, part.bases, part.rank, start, start + len(block), first, last
            blocks.append(block)
            links += part.links
            start += len(block)
        width = 1 + max(len(self.arms), *(part.places for part in self._parts))
        return Structure(
            parts,
            np.concatenate(blocks).T.copy(),
            np.array(links, np.int64),
            np.zeros((CANDIDATE + 1, width), np.int64),
            np.zeros((BELOW + 1, width)),
            any(part.kind != PARTITION for part in self._parts) or None,
        )

    def _array(self, given: ArrayLike, place: str) -> np.ndarray:
        with suppress(InvalidInput):
            if (array := numbers(given, place)).shape == self._all.shape:
                return array
        raise InvalidInput(
            f"{place} must be {len(self.arms)} numbers, one for each arm in the order of `arms`, "
            f"not {shown(given)}."
        )

    def _check(self, array: np.ndarray, place: str, *, least: float) -> None:
        for arm in np.flatnonzero(~((array >= least) & (array <= search.LARGEST)))[:1]:
            raise InvalidInput(
                f"{place} holds {array[arm]:g} for arm {shown(self.arms[arm])}. "
                f"Give a finite number from {least:g} to {search.LARGEST:g}."
            )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_idle": []}  # an oracle's handle means nothing in another process

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: up to {self.max_size} of {len(self.arms)} arms>"


def _ask_by_number(
    oracle: Callable[[Iterable[Arm]], bool], arms: tuple[Arm, ...], numbers: list[int]
) -> bool:
    return oracle(map(arms.__getitem__, numbers))
