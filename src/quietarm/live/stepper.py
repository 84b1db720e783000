"""Runs the compiled steps for an engine, and supplies the noise and the plans that they ask for."""

from typing import TYPE_CHECKING, Any

import numpy as np

from quietarm._jit.shortcut import Shortcut
from quietarm.errors import HorizonReached, InvalidInput, QuietarmError, VisitsUsed
from quietarm.live import step
from quietarm.live.accounts import Accounts, named
from quietarm.live.holdout import NO_COIN, NO_TOTALS, words_of
from quietarm.live.step import (
    BEGIN,
    CLEARED,
    COUNTED,
    DONE,
    LEARNT,
    REFUSED,
    RESUME,
    ROW,
    TURN,
    WANTING,
)
from quietarm.live.tickets import DecisionRequest
from quietarm.money.blocks import NO_BLOCKS
from quietarm.money.funds import no_funds
from quietarm.money.lists import LEAST_LIST
from quietarm.money.meter import RESERVED, SPENT
from quietarm.money.spend import NEVER

if TYPE_CHECKING:
    from quietarm.live.engine import Engine

_NO_WORDS, _NO_FLAGS, _NO_CHANCES = words_of([], 0), np.zeros(0, np.int8), np.zeros((0, 0))
_NONE = np.zeros(0, np.int64)
# Who is decided for: a request, its `flags` and their mask, the words, the visits and the first id.
Asked = tuple[DecisionRequest, np.ndarray | None, np.ndarray, np.ndarray, np.ndarray, int]


class Stepper:
    """It holds the engine's arrays, so the engine drops it whenever it replaces one."""

    def __init__(self, engine: "Engine") -> None:
        self._engine, self._chooser = engine, engine.chooser
        budget, holdout, caps, chooser = engine.budget, engine.holdout, engine.caps, engine.chooser
        funds, tickets = budget.funds() if budget else no_funds(), chooser.tickets
        self._costly = bool(budget and budget.terms.worst_round)
        has_control, arms = len(engine.control) > 0, np.zeros(tickets.slots, np.int64)
        self._deciding = step.DecisionRules(
            layout=tickets.layout,
            funds=funds,
            coin=holdout.coin() if holdout else NO_COIN,
            cap_counts=caps.counts if caps else np.zeros((0, 0), np.int64),
            capped=caps.places if caps else np.zeros(0, np.int64),
            private_caps=bool(caps and caps.private),
            control=engine.control,
            serves_uncovered=not self._costly and (chooser.private_arms or not has_control),
            serves_returning=bool(engine.settings.per_person),
            states_chances=tickets.layout.probability >= 0 or engine.settings.log,
            follows_predictions=engine.settings.holdout_follows_predictions,
            halted=engine.halted,
            progress=np.zeros(TURN + 1, np.int64),
            arms=arms,
            order=_NONE,
        )
        self.booking = step.BookingRules(
            layout=tickets.layout,
            funds=funds,
            costs=chooser.cost_table(),
            totals=holdout.totals() if holdout else NO_TOTALS,
            reward_ends=np.array(chooser.reward_ends, float, order="C"),
            default_reward=float(engine.settings.default_reward or 0),
            spend_due=budget.spend.next_release if budget else NEVER,
            holdout_due=holdout.next_release if holdout else NEVER,
            arms=arms,
            values=np.zeros((2, tickets.slots)),
            owners=_NONE,
            paid=_NONE,
            accounts=np.zeros((0, 2), np.int64),
        )
        self.read_all = False  # whether the last call read the people who went without, too
        self._decide, self.book = Shortcut(step.decide_rows), Shortcut(step.book_rows)

    def mask(self, flags: np.ndarray | None, actions: int) -> np.ndarray:
        """What the policy may give to people who are allowed these, or anything if there are none.

        Under a budget or a constraint the control is always allowed. Otherwise it stands in for
        those who have nothing else.
        """
        engine = self._engine
        if flags is None:
            if engine.usual_mask is None or engine.usual_mask.shape[1] != actions:
                everything = np.ones((1, actions), bool)
                engine.usual_mask = self.mask(everything, actions) if actions else everything
            return engine.usual_mask
        mask = np.ascontiguousarray(flags & engine.offered if engine.places else flags)
        able: Any = engine.lasting(mask).any(axis=1)
        if len(control := engine.control):
            always = engine.budget is not None or self._chooser.constraint is not None
            mask[:, control] |= engine.offered[control] & (always | ~able)[:, None]
        elif not able.all():
            row = f" in row {able.argmin()}" if len(able) > 1 else ""
            if mask[able.argmin()].any():
                raise InvalidInput(
                    f"Only capped arms are allowed{row}, and they may run out. Allow one that has "
                    "no cap and is not paused, or start with control=."
                )
            raise _nothing_allowed(row, engine)
        return mask

    def decide(
        self,
        request: DecisionRequest,
        flags: np.ndarray | None,
        mask: np.ndarray,
        people: list[Any],
        covered: list[bool],
        accounts: Accounts | None,
    ) -> np.ndarray:
        """A row for each new decision. Without a control, they end where the money does.

        `mask` is what `flags` give. `people` and `covered` are empty if nobody is named.
        """
        engine, chooser, count = self._engine, self._chooser, request.people
        first, words, visits = engine.decisions + 1, _NO_WORDS, _NO_FLAGS
        if people:
            words = words_of(people, first) if engine.holdout else words
            if accounts or not all(covered):
                visits = np.array(covered, np.int8) * np.int8(LEARNT | COUNTED)
                flags, mask = self._for_uncovered(flags, mask, visits > 0, people)
        if chooser.ends_at_horizon and (horizon := engine.calendar.horizon):
            if first > horizon:
                raise HorizonReached(f"All {horizon:,} rounds of the horizon have been used.")
            count = min(count, horizon - first + 1)
        table, self.read_all = (
            np.empty((count, chooser.tickets.width), chooser.tickets.dtype),
            False,
        )
        with chooser.lock:
            asked = request, flags, mask, words, visits, first
            if count == 1 and not accounts:
                table = self._run(BEGIN, self._deciding, asked, table)
            else:
                table = self._serve_batch(asked, table, accounts)
        if (caps := engine.caps) and not caps.private and caps.test(engine.learner.noise):
            engine.replan()  # at once, as any other handle on the store would see the arm closed
        return table

    def _serve_batch(
        self, asked: Asked, table: np.ndarray, accounts: Accounts | None
    ) -> np.ndarray:
        """Where some may go without, serve them in a random order. Price a list as a whole."""
        engine, budget, offers, rules = (
            self._engine,
            self._engine.budget,
            self._chooser.offers,
            self._deciding,
        )
        (request, _, mask, words, visits, first), count, terms = asked, len(table), None
        short = engine.caps or (budget and not budget.covers(count))
        if count > 1 and short and len(engine.control) and not self._chooser.may_fail:
            order = np.random.default_rng([self._chooser.seed, first]).permutation(count)
            rules = rules._replace(order=order)
        wanting = np.zeros(count, bool)
        if budget and offers and self._costly and count >= LEAST_LIST:
            step.flag_wanting(rules, words, visits, first, wanting)
            terms = offers.terms(budget, int(wanting.sum()), first - 1)
        if offers and (terms or accounts):  # A call that is refused must have read nobody.
            self._run(step.LOOK, rules, asked, table)
        if accounts and offers and len(visits) and 0 < offers.spend.blocks.epsilon < np.inf:
            paid = accounts.pay((terms and terms.part) or offers.spend.blocks.usual_part)
            visits[:] = (visits & LEARNT) | COUNTED * paid
            wanting &= paid
        elif accounts:
            visits |= COUNTED
        if not (budget and offers and terms):
            return self._run(BEGIN, rules, asked, table)
        try:
            mode, self.read_all = BEGIN, terms.measured
            offers.begin_list(
                budget, engine.available, terms, request, mask, np.flatnonzero(wanting)
            )
            # A cap that closes would change choices that had been added up.
            if terms.measured and wanting.any() and not engine.caps:
                self._run(step.MEASURE, rules, asked, table)
                offers.spend.release_block(
                    terms.people, engine.learner.noise, foreseen=not terms.searched
                )
                mode = RESUME
            return self._run(mode, rules, asked, table)
        finally:
            offers.end_list(budget)
            engine.replan()

    def _run(
        self, mode: int, rules: step.DecisionRules, asked: Asked, table: np.ndarray
    ) -> np.ndarray:
        """Call `decide_rows` until it is done."""
        engine, chooser, shortcut = self._engine, self._chooser, self._decide
        request, flags, mask, words, visits, first = asked
        _, _, _, features, predicted, _ = request
        while True:
            arrays = chooser.arrays()
            call = shortcut.call if shortcut.key is arrays else shortcut.start(arrays)
            need = call(
                mode, rules, arrays,
                features, predicted, mask, words, visits, first, table, _NO_CHANCES,
            )  # fmt: skip
            if need == DONE:
                break
            (row, *_, turn), mode = rules.progress.tolist(), RESUME
            try:
                if need != step.CAPS_DUE:
                    self._supply(need, row, first + row, mask[row % len(mask)], len(table))
                elif engine.caps and engine.caps.test(engine.learner.noise):
                    engine.decisions = first + turn - 1
                    engine.replan()
                    mask, fresh = self._narrowed(flags, request.actions), np.empty_like(table)
                    self._run(step.LOOK, rules, (request, flags, mask, *asked[3:]), fresh)
                    rest = rules.order[turn:] if len(rules.order) else slice(turn, None)
                    table[rest] = fresh[rest]
            except Exception as error:  # the decisions before this one hold their money
                expected = isinstance(error, QuietarmError) or need == step.CHOICE_DUE
                if need == step.NOT_FINITE or len(rules.order) or not (turn and expected):
                    raise
                table = table[:turn]
                break
        if mode >= BEGIN:
            engine.decisions = first + len(table) - 1
        return table

    def _for_uncovered(
        self, flags: np.ndarray | None, mask: np.ndarray, covered: np.ndarray, people: list[Any]
    ) -> tuple[np.ndarray | None, np.ndarray]:
        """A visit beyond those covered takes no privately capped arm, and costs nothing."""
        engine = self._engine
        if self._costly and not len(engine.control) and not engine.settings.per_person:
            raise VisitsUsed(
                f"{named(people, int(covered.argmin()))} has had all the visits that the guarantee "
                "covers, and another would spend money on them. Leave them out, or start with "
                "per_person=, control= or more Privacy(visits=...)."
            )
        if not (engine.caps and self._chooser.private_arms):
            return flags, mask
        flags = np.broadcast_to(mask, (len(covered), mask.shape[1])).copy()
        flags[:, engine.caps.places] &= covered[:, None]
        return flags, flags

    def _narrowed(self, flags: np.ndarray | None, actions: int) -> np.ndarray:
        """The mask after an arm has closed. A person who is left with nothing ends the batch."""
        if flags is None or len(self._engine.control):
            return self.mask(flags, actions)
        return np.ascontiguousarray(flags & self._engine.offered)

    def _supply(self, need: int, row: int, id: int, allowed: np.ndarray, count: int) -> None:
        engine, progress = self._engine, self._deciding.progress
        if need == step.NOT_FINITE:
            raise _not_finite(row, count)
        if need == step.NOTHING_ALLOWED:
            raise _nothing_allowed("", engine)
        if need == step.CHOICE_DUE:
            self._chooser.prepare(id, allowed)
            return
        budget = engine.budget
        assert budget is not None
        if need == step.MONEY_IN_DOUBT and not budget.refuses():
            progress[CLEARED] = row + 1
            return
        # Where `refuses` is sure, `admit` makes no test, and only says why.
        wanting = progress.item(WANTING)
        if cause := budget.admit(max(wanting, 1), engine.learner.noise):
            budget.count_refused(wanting, cause, given_control=len(engine.control) > 0)
            if not len(engine.control):
                raise budget.error(cause)
            progress[REFUSED] = 1

    def probabilities(self, request: DecisionRequest, mask: np.ndarray) -> np.ndarray:
        """Each action's chance for each person, allowing for the holdout's coin and the money."""
        engine, chooser, count = self._engine, self._chooser, request.people
        table, chances = np.empty((count, chooser.tickets.width)), np.empty((count, mask.shape[1]))
        asked = request.features, request.predicted, mask, _NO_WORDS, _NO_FLAGS
        with chooser.lock:
            if step.decide_rows(
                step.LOOK, self._deciding, chooser.arrays(), *asked, 0, table, chances
            ):
                raise _not_finite(self._deciding.progress.item(ROW), count)
        share = engine.holdout.fraction if engine.holdout else 0.0
        if engine.halted or (len(engine.control) and engine.budget and engine.budget.refuses()):
            share = 1.0
        chances *= 1 - share
        if engine.settings.holdout_follows_predictions and request.predicted is not None:
            chances[range(count), np.where(mask, request.predicted, -np.inf).argmax(axis=1)] += (
                share
            )
        else:
            chances[:, engine.control] += share
        return chances

    def books(self, table: np.ndarray, outcomes: np.ndarray) -> tuple[int, int]:
        """The units that some decisions hold and will cost, by booking them on empty books."""
        funds = self.booking.funds
        meter, pulls, total = map(np.zeros_like, (funds.meter, funds.closed_pulls, funds.total))
        empty = funds._replace(
            meter=meter, retired=meter, closed_pulls=pulls, total=total, blocks=NO_BLOCKS
        )
        step.book_rows(self.booking._replace(funds=empty, totals=NO_TOTALS), table, outcomes)
        return -meter.item(RESERVED), meter.item(SPENT)


def _nothing_allowed(row: str, engine: "Engine") -> InvalidInput:
    if engine.places and not engine.active.any():  # which a store of version 0.2 can be in
        return InvalidInput("Every arm is paused. Resume one.")
    return InvalidInput(
        f"allowed leaves no {'action' if engine.chooser.private_arms else 'arm'}{row}. Allow at "
        "least one that is not paused or at its cap, or start with control=."
    )


def _not_finite(row: int, count: int) -> InvalidInput:
    return InvalidInput(
        f"The features{f' of decision {row} in the batch' if count > 1 else ''} hold NaN or an "
        "infinity. Fill them in, or declare features= and pass None."
    )
