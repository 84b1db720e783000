"""An exception at any point leaves a tracker that works, or that refuses every call."""

import contextlib
import random
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

import quietarm as qa
from quietarm.errors import StoreError
from tests.store.toy import Clock, budgeted, call, new_tracker, tape

# An interrupt that lands in a finaliser is reported and dropped, as in any Python program.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


class Interrupt(KeyboardInterrupt):
    pass


def interrupted(work, step, *, event="line", error=Interrupt):
    """Run `work`, raising at the package's `step`-th line or opcode. False if it had fewer."""
    steps, before = count(), sys.gettrace()

    def trace(frame, happening, _):
        if not frame.f_globals.get("__name__", "").startswith(
            ("quietarm.live", "quietarm.store", "tests.store")
        ):
            return None
        frame.f_trace_opcodes = event == "opcode"
        if happening in (event, "call") and next(steps) == step:
            raise error
        return trace

    sys.settrace(trace)
    try:
        work()
    except error:
        return True
    finally:
        sys.settrace(before)
    return next(steps) > step


def decide_and_answer(tracker):
    with tracker:
        with tracker.reading:
            tracker.engine.arrays["count"] += 1
        id = tracker.open(b"a")
    with tracker.untimed:
        tracker.settle(id, b"1")


def is_whole(tracker):
    """Whether the engine agrees with the records."""
    with tracker.untimed:
        arrays = tracker.engine.arrays
        return (arrays["count"], len(arrays["tape"])) == (tracker.issued, tracker.closed)


@pytest.fixture
def elsewhere():
    with ThreadPoolExecutor(1) as pool:
        yield lambda *call: pool.submit(*call).result(timeout=120)


@pytest.mark.slow
def test_an_interrupt_at_each_line_leaves_a_store_that_works(store, elsewhere):
    tracker, other = new_tracker(store), new_tracker(store)
    decide_and_answer(tracker)
    for step in count():
        if not interrupted(lambda: decide_and_answer(tracker), step):
            break
        # Neither the database's lock nor the thread's is left behind.
        assert is_whole(other) and elsewhere(is_whole, tracker)
        before = other.closed
        decide_and_answer(tracker)
        assert is_whole(other) and other.closed == before + 1
    assert step > 200


@pytest.mark.parametrize("deadline", [None, 1])
@pytest.mark.parametrize("error", [Interrupt, RuntimeError])
def test_an_exception_at_each_opcode_leaves_memory_whole_or_refusing(deadline, error, elsewhere):
    def work():
        decide_and_answer(tracker)
        clock.now += 1
        tape(tracker)

    outcomes = set()
    for step in count():
        clock = Clock()
        tracker = new_tracker(deadline=deadline, clock=clock)
        if not interrupted(work, step, event="opcode", error=error):
            break
        try:
            assert elsewhere(is_whole, tracker)
            work()
            assert is_whole(tracker)
            outcomes.add("works")
        except StoreError:
            for block in (tracker, tracker.reading, tracker.untimed):
                with pytest.raises(StoreError, match="interrupted"), block:
                    pass
            outcomes.add("refuses")
    assert outcomes == {"works", "refuses"}


@pytest.mark.slow
def test_a_bandit_keeps_exact_books_whichever_line_is_interrupted(tmp_path):
    def pair():
        id, arms = bandit.decide()
        bandit.feedback(id, rewards=dict.fromkeys(arms, 1), costs=dict.fromkeys(arms, 0.25))

    bandit = budgeted(store=tmp_path / "campaign.db")
    pair()
    for step in count():
        if not interrupted(pair, step):
            break
        settled = bandit.operator_view().settled
        pair()
        assert bandit.operator_view().settled == settled + 1
    books = qa.BudgetedBandit.reopen(tmp_path / "campaign.db").operator_view()
    assert books == bandit.operator_view()
    assert books.spent == books.settled / 2
    assert books.reserved == 2 * (books.decisions - books.settled)


def test_ten_thousand_real_signals_lose_no_acknowledged_call(tmp_path, monkeypatch):
    def handler(*_):
        if armed:
            raise Interrupt

    monkeypatch.setattr("quietarm.store.sqlite._SETUP", ("PRAGMA synchronous = OFF",))
    tracker, delays = new_tracker(tmp_path / "campaign.db"), random.Random(0)
    acknowledged, armed = [], False
    previous = signal.signal(signal.SIGALRM, handler)
    try:
        for _ in range(10_000):
            with contextlib.suppress(Interrupt):
                armed = True
                signal.setitimer(signal.ITIMER_REAL, delays.uniform(1e-6, 4e-4))
                for _ in range(10):
                    with tracker:
                        tracker.engine.arrays["count"] += 1
                        id = tracker.open(b"a")
                    acknowledged.append(id)
                armed = False
            armed = False
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    acknowledged.append(id := call(tracker, "open", b"z"))
    other = new_tracker(tmp_path / "campaign.db")
    assert len(set(acknowledged)) == len(acknowledged) and max(acknowledged) == id
    assert (call(other, "ticket", id), other.engine.arrays["count"]) == (b"z", id - 1)


def test_bad_input_and_a_failing_oracle_leave_memory_working():
    def is_independent(arms):
        if failing:
            raise ConnectionError
        return len(arms) <= 2

    failing = False
    bandit = qa.BudgetedBandit(
        qa.Matroid(["a", "b", "c"], is_independent),
        budget=100,
        privacy=None,
        reward_range=(0, 1),
        cost_range=(0, 1),
    )
    failing = True
    with pytest.raises(ConnectionError):
        bandit.decide()
    with pytest.raises(TypeError), bandit.tracker:
        raise TypeError
    failing = False
    assert bandit.decide().id == 1


def test_closing_during_a_call_keeps_none_of_it(store):
    tracker = new_tracker(store)
    with pytest.raises(StoreError, match="closed"), tracker:
        tracker.open(b"a")
        tracker.close()  # as a signal's handler might
        tracker.open(b"b")
    assert call(new_tracker(store), "open", b"c") == 1
