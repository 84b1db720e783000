"""From a caller's request to open decisions: retries, people who come back, and their visits."""

import warnings
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from quietarm._values import allowed_mask, people_of
from quietarm.errors import QuietarmWarning
from quietarm.live.accounts import Accounts
from quietarm.live.engine import Engine
from quietarm.live.holdout import new_pairs
from quietarm.live.lists import NamedList
from quietarm.live.tickets import UNFUNDED, DecisionRequest, is_held_out
from quietarm.store.tracker import DecisionTracker

# The ids of some decisions, and their rows.
Issued = tuple[Sequence[int], np.ndarray]

_CONTROL_LEFT_OUT = (
    "allowed= leaves out the control, but people in the holdout get the control whatever is "
    "allowed. Do not ask for a decision about anyone who must not have it."
)


def issue(
    tracker: DecisionTracker,
    engine: Engine,
    request: DecisionRequest,
    allowed: Any,
    key: Any,
    people: Any,
    name: Any = None,
) -> Issued:
    """Open decisions, or find them by their key or their list's name. Call it in a transaction."""
    names, tickets = (
        [] if people is None else people_of(people, request.people),
        engine.chooser.tickets,
    )
    hashes = tracker.hashed_people(names) if names else []
    if named := name is not None and NamedList(tracker, engine, name, hashes):
        key = None  # which adds nothing to a name
        if decided := named.decided():
            return decided
    if key is not None:
        asked, allowed = tickets.identify(request, allowed, names)
        if known := tracker.replay(key, asked):
            return tickets.replayed(*known)
    flags = None if allowed is None else _flags(engine, request, allowed)
    returning = names and engine.settings.returning == "same" and not engine.halted
    ids, table = (_open_unless_open if returning else _open)(
        tracker, engine, request, flags, names, hashes
    )
    if named and len(ids):
        named.keep(ids, table)
    if key is not None and len(ids):
        tracker.remember(key, asked, ids[0], tickets.reply(ids, table))
    return ids, table


def allowed_flags(engine: Engine, request: DecisionRequest, allowed: Any) -> np.ndarray:
    """What a caller's `allowed` says: a row for each person, or one for all."""
    places = engine.places or {row: row for row in range(request.actions)}
    return allowed_mask(allowed, places, request.people if request.batch else None)


def _flags(engine: Engine, request: DecisionRequest, allowed: Any) -> np.ndarray:
    flags = allowed_flags(engine, request, allowed)
    # Under a budget the control is "no offer". Without one it may be a real treatment.
    gets_control = engine.holdout and not engine.settings.holdout_follows_predictions
    if gets_control and not engine.budget and not flags[:, engine.control].all():
        warnings.warn(_CONTROL_LEFT_OUT, QuietarmWarning, stacklevel=4)
    return flags


def _open(
    tracker: DecisionTracker,
    engine: Engine,
    request: DecisionRequest,
    flags: np.ndarray | None,
    names: list[Any],
    hashes: list[bytes | None],
) -> Issued:
    """New decisions, with their visits counted."""
    stepper, tickets = engine.stepper, engine.chooser.tickets
    engine.check_running()
    tracker.check_room(request.people)
    accounts, budget = None, engine.budget
    if engine.settings.per_person:
        accounts = Accounts(engine, tracker.tallies(hashes or [None] * request.people))
        flags = accounts.narrowed(flags, names or [None] * request.people)
    mask, engine.decisions = stepper.mask(flags, request.actions), tracker.issued
    if engine.timed:
        engine.arrive(request.people, tracker.now())
        mask = stepper.mask(flags, request.actions)  # which a new plan may have changed
    covered = tracker.covered(hashes) if names else []
    if not all(covered) and budget and not accounts and len(engine.control):
        budget.warn_of_returning()
    table = stepper.decide(request, flags, mask, names, covered, accounts)
    if accounts:
        accounts.hold(table)
    engine.calendar.decided(tracker.now())
    made = tickets.write(table)
    if tracker.keeps_log:
        made = engine.chooser.with_notes(made, tracker.issued + 1, request, mask, tracker.now())
    if not names:
        return tracker.open_many(made), table
    owners = hashes[: len(made)]
    ids = tracker.open_many(made, owners)
    if engine.halted:  # These visits reach no sum, and so use nothing up.
        return ids, table
    if engine.holdout and not (engine.settings.privacy or accounts):
        pairs = new_pairs(is_held_out(tickets.roles(table)), tracker.tallies(owners))
        for looks in engine.compared:
            looks.totals.pairs += pairs
    if budget and not engine.holdout and not stepper.read_all:
        # The control for want of money has then reached no sum.
        owners = list(compress(owners, (tickets.roles(table) != UNFUNDED).tolist()))
    tracker.count_visits(owners)
    return ids, table


def _open_unless_open(
    tracker: DecisionTracker,
    engine: Engine,
    request: DecisionRequest,
    flags: np.ndarray | None,
    names: list[Any],
    hashes: list[bytes | None],
) -> Issued:
    """The same, where a person whose decision is still open is given it again."""
    ids, new = tracker.offers(hashes)
    if new:
        own = flags if flags is None or len(flags) == 1 else flags[new]
        owners, people = [hashes[row] for row in new], [names[row] for row in new]
        opened = _open(tracker, engine, request.part(new), own, people, owners)[0]
        tracker.keep_offers(owners[: len(opened)], opened)
    # The ids end where the money does.
    ids = ids[: next((row for row, id in enumerate(ids) if id > tracker.issued), len(ids))]
    return ids, engine.chooser.tickets.table(tracker.tickets(ids))
