"""Under `per_person`: what each person has cost and counted for, and what their caps allow."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from quietarm._checks import shown
from quietarm.errors import VisitsUsed
from quietarm.live.holdout import COUNTED_FOR, VISITS
from quietarm.live.step import BookingRules
from quietarm.money.funds import AT_OWN_CAP
from quietarm.privacy.composition import Clause
from quietarm.settings.base import Settings
from quietarm.store.tallies import Tallies

if TYPE_CHECKING:
    from quietarm.live.engine import Engine

# A person's tallies: the money units that they have cost or hold, the part of the lists' ε that
# they have paid, and the holdout's account of them.
_COST, _PAID_EPSILON, _ACCOUNT = b"c", b"e", b"r"
_WHOLE, _MOST_VISITS = 2**40, 2**20


def person_cap(settings: Settings, outcome: str, span: float, worst_cost: float) -> float:
    """The cap on the reward or a metric, or else the most that surely served visits can have."""
    if not settings.per_person:
        return 0.0
    visits = max(
        getattr(settings.privacy, "visits", 1), settings.cost_cap / (worst_cost or math.inf)
    )
    return settings.per_person.get(outcome, math.ceil(visits) * span)


def read_accounts(tallies: Tallies, name: bytes, cap: int) -> np.ndarray:
    """Each person's account of one outcome, as its totals keep it."""
    accounts = np.column_stack(np.divmod(tallies.read(name), _MOST_VISITS))
    accounts[tallies.erased, COUNTED_FOR] = cap  # Their account is not known.
    return accounts


def write_accounts(tallies: Tallies, name: bytes, accounts: np.ndarray) -> None:
    """Keep what `read_accounts` gave, after booking."""
    visits = np.minimum(accounts[:, VISITS], _MOST_VISITS - 1)
    tallies.write(name, accounts[:, COUNTED_FOR] * _MOST_VISITS + visits)


def accounts_clause(settings: Settings) -> Clause:
    """What `per_person` adds to the guarantee."""
    if not settings.per_person:
        return Clause()
    note = (
        "Someone who is named as person= is covered however often they come. Later visits are not "
        "learnt from, and per_person bounds what they add to the money and to the readout."
    )
    refusal = "that a call was refused as a person had reached their cap, which control= prevents"
    return Clause(notes=(note,), not_covered=(refusal,) * (not settings.controls), returning=True)


class Accounts:
    """The people of one call, whose `tallies` are in the store."""

    def __init__(self, engine: "Engine", tallies: Tallies) -> None:
        self._engine, self._tallies = engine, tallies
        budget = engine.budget
        self._terms = budget.terms if budget and budget.terms.worst_round else None

    def narrowed(self, flags: np.ndarray | None, names: list[Any]) -> np.ndarray | None:
        """The `flags` of what people may get, less what could take one past their cap.

        Someone who is in a batch twice is taken to get the dearest choice the first time.
        """
        engine, tallies, terms = self._engine, self._tallies, self._terms
        if terms is None or engine.budget is None:
            return flags
        cap, costs = min(terms.units(engine.settings.cost_cap), 2**61), terms.largest_costs
        earlier = np.minimum(tallies.earlier_rows(), cap // terms.worst_round + 1)
        left = cap - tallies.read(_COST)[tallies.places] - earlier * terms.worst_round
        if not (short := left < terms.worst_round).any():
            return flags
        engine.budget.counts[AT_OWN_CAP] += short.sum()
        # Each arm needs room for the dearest set of arms that cost no more than it does.
        constraint, needs = engine.chooser.constraint, costs
        if constraint is not None and constraint.max_size > 1:
            needs = np.array([constraint.largest_total(costs * (costs <= x) * 1.0) for x in costs])
        fits = needs <= np.maximum(left, 0)[:, None]
        flags = fits if flags is None else flags & fits
        if not len(engine.control) and not (able := (fits & engine.offered).any(axis=1)).all():
            row = int(able.argmin())
            raise VisitsUsed(
                f"{named(names, row)} has reached their cap on cost, and every arm costs money. "
                "Leave them out, or start with control=."
            )
        return flags

    def pay(self, part: float) -> np.ndarray:
        """Have each visit pay this part of the lists' ε if its person can. Flags those that did."""
        tallies, price = self._tallies, math.floor(part * _WHOLE)
        paid = tallies.read(_PAID_EPSILON)
        able = (_WHOLE - paid[tallies.places]) // price > tallies.earlier_rows()
        tallies.write(
            _PAID_EPSILON, paid + price * np.bincount(tallies.places[able], None, len(paid))
        )
        return able

    def _add_largest_costs(self, table: np.ndarray, sign: int, costs: np.ndarray) -> None:
        assert self._terms is not None
        places = self._engine.chooser.tickets.places_in(table)
        largest = np.append(self._terms.largest_costs, 0)[places].sum(axis=1)
        np.add.at(costs, self._tallies.places[: len(table)], sign * largest)
        self._tallies.write(_COST, costs)

    def hold(self, table: np.ndarray) -> None:
        """Count the largest costs of new decisions against their people."""
        if self._terms:
            self._add_largest_costs(table, 1, self._tallies.read(_COST))

    def for_booking(self, rules: BookingRules) -> BookingRules:
        """The rules, with the accounts of the people whose decisions close."""
        tallies = self._tallies
        accounts = np.zeros((tallies.count, 2), np.int64)
        if self._engine.holdout:
            accounts = read_accounts(tallies, _ACCOUNT, rules.totals.cap)
        paid = np.zeros(tallies.count, np.int64)
        return rules._replace(owners=tallies.places, paid=paid, accounts=accounts)

    def keep(self, booked: BookingRules, table: np.ndarray) -> None:
        """Store the accounts after booking. Where arms are public, a person's next arms would show
        what they cost, so they go on counting at their largest costs."""
        engine, tallies, accounts = self._engine, self._tallies, booked.accounts
        if engine.holdout:
            write_accounts(tallies, _ACCOUNT, accounts)
        if self._terms and (engine.chooser.private_arms or self._terms.exposed is None):
            self._add_largest_costs(table, -1, tallies.read(_COST) + booked.paid)


def named(names: list[Any], row: int) -> str:
    """A person of a call, at the start of a sentence."""
    return f"The person {shown(names[row])}" + f", in row {row} of the batch," * (len(names) > 1)
