"""The kinds of constraint that users build.

Each matroid takes `bases`. If true, only full sets are played: those to which no arm can be added.
If false, any non-empty independent set may be.
"""

import random
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from quietarm._checks import one_of, shown, suggestion, whole
from quietarm._values import MOST_NAMES, Arm, arm_names, listed, mapping
from quietarm.constraints.base import Constraint, Part
from quietarm.constraints.greedy import part_greedy
from quietarm.constraints.names import json_labels, numbered
from quietarm.constraints.structure import GRAPHIC, ORACLE, PARTITION, TRANSVERSAL
from quietarm.errors import InvalidInput


class _OneMatroid(Constraint):
    def __init__(self, arms: tuple[Arm, ...], part: Part, *, if_empty: str) -> None:
        if not part.members:
            raise InvalidInput(f"No set of arms is feasible: {if_empty}")
        super().__init__(arms, [part])
        self.bases = bool(part.bases)

    def _measure_rank(self) -> None:
        """Replace an upper bound on the rank by the size of a basis."""
        ones, chosen = np.ones(len(self.arms)), np.empty(len(self.arms), np.int64)
        rank = part_greedy(self.structure(), 0, ones, self._all, chosen)
        self._parts = (replace(self._parts[0], rank=rank),)

    def _described(self, **details: Any) -> dict[str, Any]:
        return {"kind": type(self).__name__.lower(), **details, "bases": self.bases}


def _grouped(groups: list[tuple[str, tuple[Arm, ...], int]], bases: bool) -> Part:
    """The partition matroid of (the name of the quota, arms, quota) groups."""
    for place, arms, quota in groups:
        if quota > len(arms) and bases:
            raise InvalidInput(
                f"No set of arms is feasible: {place} is {quota}, with only {len(arms)} to choose "
                "from. Lower it, or pass bases=False to allow smaller sets."
            )
    used = [(arms, min(quota, len(arms))) for _, arms, quota in groups if quota and arms]
    return Part(
        kind=PARTITION,
        bases=bases,
        rank=sum(quota for _, quota in used),
        members=[(arm, 0, 0) for arms, _ in used for arm in arms],
        links=[number for arms, quota in used for number in (len(arms), quota)],
    )


class Uniform(_OneMatroid):
    """Any `size` of the arms; with `bases=False`, any 1 to `size` of them.

    Args:
        arms: Their names: strings or integers.
        size: The arms in a set.
        bases: False allows smaller sets too.

    >>> Uniform(["a", "b", "c"], size=2).best_ratio(values=[3, 1, 4], costs=[1, 1, 2])
    ('a', 'c')
    """

    def __init__(self, arms: Iterable[Arm], size: int = 1, *, bases: bool = True) -> None:
        names, self.size = arm_names(arms, "arms"), whole(size, "size")
        super().__init__(names, _grouped([("size", names, self.size)], bases), if_empty="")

    def describe(self) -> dict[str, Any]:
        return self._described(arms=list(self.arms), size=self.size)


class Partition(_OneMatroid):
    """`per_group` arms from each group: one number for all, or {group: number}.

    Args:
        groups: The arms of each group, by its name.
        per_group: The arms to take from each group.
        bases: False allows smaller sets too.

    >>> prices = Partition({"label": ["l2", "l4"], "check": ["c5", "c9"]}, per_group=1)
    >>> prices.is_feasible(["l2", "c9"]), prices.is_feasible(["l2", "l4"])
    (True, False)
    """

    def __init__(
        self,
        groups: Mapping[Any, Iterable[Arm]],
        per_group: int | Mapping[Any, int] = 1,
        *,
        bases: bool = True,
    ) -> None:
        given = mapping(groups, "groups", '{"label": ["l2", "l4"]}')
        lists = {
            group: listed(arms, f"Group {shown(group)}", keys=True, most=MOST_NAMES)
            for group, arms in given.items()
        }
        names = arm_names([arm for arms in lists.values() for arm in arms], "groups")
        self.groups = {
            group: arm_names(arms, "groups") if arms else () for group, arms in lists.items()
        }
        self.per_group = self._quotas(per_group)
        rows = [
            (f"per_group for {shown(group)}", arms, self.per_group[group])
            for group, arms in self.groups.items()
        ]
        super().__init__(names, _grouped(rows, bases), if_empty="per_group allows none. Raise it.")

    def _quotas(self, per_group: int | Mapping[Any, int]) -> dict[Any, int]:
        if not isinstance(per_group, Mapping):
            return dict.fromkeys(self.groups, whole(per_group, "per_group"))
        for group in per_group:
            if group not in self.groups:
                hint = suggestion(group, self.groups)
                raise InvalidInput(f"per_group names {shown(group)}, which is no group. {hint}")
        for group in self.groups:
            if group not in per_group:
                raise InvalidInput(f"per_group leaves out {shown(group)}. Give it a count, or 0.")
        return {
            group: whole(per_group[group], f"per_group for {shown(group)}", least=0)
            for group in self.groups
        }

    def describe(self) -> dict[str, Any]:
        labels = dict(zip(self.groups, json_labels(self.groups), strict=True))
        return self._described(
            groups=[[labels[group], list(arms)] for group, arms in self.groups.items()],
            per_group=[[labels[group], quota] for group, quota in self.per_group.items()],
        )


class Graphic(_OneMatroid):
    """Arms are links, {arm: (node, node)}, and a set is a spanning tree.

    In a disconnected network it is a spanning forest; with `bases=False`, any links without a
    cycle. A link from a node to itself is never played.

    Args:
        edges: The two nodes that each arm joins.
        bases: False allows smaller sets too.

    >>> links = Graphic({"ab": ("A", "B"), "bc": ("B", "C"), "ca": ("C", "A")})
    >>> links.best_ratio(values=[1, 1, 1], costs=[5, 1, 2])
    ('bc', 'ca')
    """

    def __init__(self, edges: Mapping[Any, Iterable[Hashable]], *, bases: bool = True) -> None:
        given = mapping(edges, "edges", '{"link1": ("Oslo", "Bonn")}')
        self.edges, self._nodes = _ends(given, "edges", "The ends", "a node")
        for arm, ends in self.edges.items():
            if len(ends) != 2:
                raise InvalidInput(f"Arm {shown(arm)} must join two nodes, not {shown(ends)}.")
        nodes = self._nodes
        members = [(arm, nodes[a], nodes[b]) for arm, (a, b) in self.edges.items() if a != b]
        part = Part(
            kind=GRAPHIC, bases=bases, rank=len(members), members=members, places=len(nodes)
        )
        super().__init__(tuple(self.edges), part, if_empty="no link joins two different nodes.")
        self._measure_rank()

    def describe(self) -> dict[str, Any]:
        return self._described(edges=_described_ends(self.edges, self._nodes))


class Transversal(_OneMatroid):
    """Each arm fits some slots, {arm: slots}, and each arm of a set needs a slot of its own.

    Args:
        slots: The slots that each arm fits.
        bases: False allows sets to which another arm could still be added.

    >>> ads = Transversal({"ad1": ["top", "side"], "ad2": ["top"], "ad3": ["top"]})
    >>> ads.is_feasible(["ad1", "ad2"]), ads.is_feasible(["ad2", "ad3"])
    (True, False)
    """

    def __init__(self, slots: Mapping[Any, Iterable[Hashable]], *, bases: bool = True) -> None:
        given = mapping(slots, "slots", '{"ad1": ["top", "side"]}')
        self.slots, self._places = _ends(given, "slots", "The slots", "a slot")
        members, links = [], list[int]()
        for arm, fits in self.slots.items():
            if fits:
                members.append((arm, len(links), len(links) + len(fits)))
                links += [self._places[slot] for slot in fits]
        part = Part(
            kind=TRANSVERSAL,
            bases=bases,
            rank=len(members),
            members=members,
            links=links,
            places=len(self._places),
        )
        super().__init__(tuple(self.slots), part, if_empty="no arm has a slot.")
        self._measure_rank()

    def describe(self) -> dict[str, Any]:
        return self._described(slots=_described_ends(self.slots, self._places))


def _ends(
    given: dict[Any, Any], place: str, what: str, one: str
) -> tuple[dict[Arm, tuple[Any, ...]], dict[Any, int]]:
    """Each arm's nodes or slots, and a number for each of those."""
    ends = {
        arm: tuple(listed(labels, f"{what} of arm {shown(arm)}", keys=True, most=MOST_NAMES))
        for arm, labels in zip(arm_names(given, place), given.values(), strict=True)
    }
    return ends, numbered((label for labels in ends.values() for label in labels), one)


def _described_ends(ends: dict[Arm, tuple[Any, ...]], numbers: dict[Any, int]) -> list[Any]:
    labels = json_labels(numbers)
    return [[arm, [labels[numbers[end]] for end in own]] for arm, own in ends.items()]


class Matroid(_OneMatroid):
    """Your own rule: `is_independent` takes a frozenset of arms and returns True or False.

    It must define a matroid: subsets of an independent set are independent, and a smaller
    independent set can always take some arm from a larger one. That is spot-checked, not proved.

    Args:
        arms: Their names: strings or integers.
        is_independent: Says whether a set of arms is allowed.
        bases: False allows sets to which another arm could still be added.

    >>> rule = Matroid(["a", "b", "c"], lambda arms: len(arms) <= 2 and not {"a", "b"} <= arms)
    >>> rule.best_ratio(values=[5, 4, 1], costs=[1, 1, 1])
    ('a', 'c')
    """

    def __init__(
        self,
        arms: Iterable[Arm],
        is_independent: Callable[[frozenset[Any]], bool],
        *,
        bases: bool = True,
    ) -> None:
        names = arm_names(arms, "arms")
        if not callable(is_independent):
            raise InvalidInput(f"is_independent must be a function, not {shown(is_independent)}.")
        self.is_independent = is_independent
        playable = [arm for arm in names if self._ask([arm])]
        members = [(arm, 0, 0) for arm in playable]
        rank = self._checked_rank(playable)
        part = Part(kind=ORACLE, bases=bases, rank=rank, members=members, oracle=self._ask)
        super().__init__(names, part, if_empty="is_independent refuses every single arm.")

    def _ask(self, arms: Iterable[Arm]) -> bool:
        answer = self.is_independent(frozenset(arms))
        if not isinstance(answer, int | np.bool_):
            raise InvalidInput(f"is_independent must return True or False, not {shown(answer)}.")
        return bool(answer)

    def _checked_rank(self, arms: list[Arm]) -> int:
        """The size of a full set, which in a matroid is the same however it is filled."""
        shuffler, full = random.Random(0), dict[int, list[Arm]]()
        for _ in range(32 if len(arms) <= 200 else 3):
            basis: list[Arm] = []
            for arm in shuffler.sample(arms, len(arms)):
                if self._ask([*basis, arm]):
                    basis.append(arm)
            self._check_exchange(basis, full.get(len(basis), basis))
            full[len(basis)] = basis
            if len(basis) > 1 and not self._ask(basis[1:]):
                raise InvalidInput(
                    f"is_independent is not a matroid: it accepts {shown(basis)} but not its "
                    f"subset {shown(basis[1:])}. Accept every subset of an accepted set."
                )
        if len(full) > 1:
            raise InvalidInput(
                f"is_independent is not a matroid: {shown(full[min(full)])} and "
                f"{shown(full[max(full)])} are both full, but differ in size. "
                "If the rule is a choice between matroids, join them with AnyOf."
            )
        return max(full)

    def _check_exchange(self, basis: list[Arm], other: list[Arm]) -> None:
        """An arm that leaves one full set can be replaced from any other. A few are tried."""
        ours, theirs = set(basis), set(other)
        for leaving in [arm for arm in basis if arm not in theirs][:4]:
            rest = [arm for arm in basis if arm != leaving]
            if not any(self._ask([*rest, arm]) for arm in other if arm not in ours):
                raise InvalidInput(
                    f"is_independent is not a matroid: it accepts {shown(rest)} and the larger "
                    f"{shown(other)}, but no arm of the second can join the first. "
                    "If the rule is a choice between matroids, join them with AnyOf."
                )

    def describe(self) -> dict[str, Any]:
        return self._described(arms=list(self.arms), rank=self.max_size)


class AnyOf(Constraint):
    """A set that fits any one of the matroids, whose arms may overlap or differ.

    Liu and Li call this a union. It is not the matroid union, which would combine their sets.

    Args:
        *matroids: The alternatives.

    >>> either = AnyOf(Uniform(["a", "b"], size=2), Uniform(["b", "c", "d"], size=3))
    >>> either.best_ratio(values=[1, 2, 3, 4], costs=[1, 1, 1, 1])
    ('b', 'c', 'd')
    """

    def __init__(self, *matroids: Constraint) -> None:
        if not matroids or not all(isinstance(matroid, Constraint) for matroid in matroids):
            raise InvalidInput(
                f"AnyOf takes one or more constraints, as in AnyOf(a, b), not {shown(matroids)}."
            )
        self.matroids = matroids
        arms = dict.fromkeys(arm for matroid in matroids for arm in matroid.arms)
        parts = [part for matroid in matroids for part in matroid._parts]
        super().__init__(arm_names(arms, "AnyOf's arms, read as text"), parts)

    def describe(self) -> dict[str, Any]:
        return {"kind": "any_of", "matroids": [matroid.describe() for matroid in self.matroids]}


def constraint_from(description: Mapping[str, Any]) -> Constraint:
    """The constraint whose `describe()` gave `description`."""
    kinds = ("uniform", "partition", "graphic", "transversal", "any_of", "matroid")
    kind = one_of(description.get("kind"), kinds, "The kind of constraint")
    if kind == "matroid":
        raise InvalidInput(
            "A Matroid's oracle is code, and is not stored. Build the Matroid in Python instead."
        )
    if kind == "any_of":
        return AnyOf(*map(constraint_from, description["matroids"]))
    bases = description["bases"]
    if kind == "uniform":
        return Uniform(description["arms"], description["size"], bases=bases)
    if kind == "partition":
        return Partition(dict(description["groups"]), dict(description["per_group"]), bases=bases)
    if kind == "graphic":
        return Graphic(dict(description["edges"]), bases=bases)
    return Transversal(dict(description["slots"]), bases=bases)
