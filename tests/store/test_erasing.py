"""Erasing, in any order with everything else, and the totals of the answers that are held."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quietarm.errors import Conflict, QuietarmError
from quietarm.store import absorbing
from tests.store.toy import Clock, about, call, new_tracker, tape


def offer(tracker, person, ticket=b"a"):
    """The person's open decision, or a new one."""
    with tracker:
        people = tracker.hashed_people([person])
        ids, new = tracker.offers(people)
        if new:
            tracker.keep_offers(people, [tracker.open(ticket, people[0])])
            tracker.count_visits(people)
        return ids[0]


def test_a_decision_erased_by_id_and_then_by_person_still_closes(anywhere):
    tracker = new_tracker(anywhere, log=True)
    id = offer(tracker, "ann")
    assert tracker.erase(None, [id]) == (0, (id,), ())
    assert tracker.erase("ann") == (1, (), ())
    assert call(tracker, "settle", id, b"1")
    assert (tape(tracker), call(tracker, "log"), offer(tracker, "ann")) == ("_1", [], id + 1)


@pytest.mark.parametrize("log", [False, True])
def test_a_link_lasts_as_long_as_the_data(anywhere, log):
    tracker = new_tracker(anywhere, log=log, public_tickets=True)
    owners = tracker.hashed_people(["ann", None, "ann", "bob", "ann", "eve"])
    call(tracker, "open_many", [b"a", b"b", b"c", b"d", b"e"], owners)
    call(tracker, "settle", 1, b"1")
    call(tracker, "settle_many", [3, 4], [b"1", b"1"])
    found = 0, (5,), (1, 3) * log
    assert tracker.held_about("ann") == found == tracker.erase("ann")
    assert tracker.held_about("ann") == tracker.held_about("eve") == (0, (), ())
    assert tracker.held_about("bob") == (0, (), (4,) * log)
    assert call(tracker, "tickets", [1, 2, 5]) == [b"a", b"b", b"_"]


def test_a_person_is_found_throughout_a_large_batch(anywhere):
    tracker = new_tracker(anywhere, log=True, visits=3)
    people = tracker.hashed_people([number % 3000 or None for number in range(9001)])
    with tracker:
        ids = tracker.open_many([b"a"] * 9001, people)
        tracker.count_visits(people)
        tracker.settle_many(ids[:5000], [b"1"] * 5000)
    assert tracker.held_about(1500) == (3, (7501,), (1501, 4501))
    assert tracker.held_about(2999) == (3, (6000, 9000), (3000,))


def test_an_offer_alone_links_a_person_to_an_open_decision(anywhere):
    tracker = new_tracker(anywhere)
    call(tracker, "keep_offers", tracker.hashed_people(["ann"]), [call(tracker, "open", b"a")])
    assert tracker.erase("ann") == (0, (1,), ())
    assert about(tracker, "offers", ["ann", None, "ann"]) == ([2, 3, 2], [0, 1])


_ID, _PERSON = st.integers(1, 8), st.sampled_from(["ann", "bob", None])
_STEP = st.one_of(
    st.tuples(st.just("offer"), _PERSON, st.sampled_from([b"a", b"b"])),
    st.tuples(st.just("settle"), _ID, st.sampled_from([b"", b"0", b"1"])),
    st.tuples(st.just("settle_many"), st.tuples(_ID, _ID), st.just([b"1", b"0"])),
    st.tuples(st.just("erase"), _PERSON, st.lists(_ID, max_size=2)),
    st.tuples(st.just("wait"), st.integers(1, 3)),
)


def take(tracker, name, *arguments):
    try:
        return offer(tracker, *arguments) if name == "offer" else call(tracker, name, *arguments)
    except QuietarmError as error:
        return str(error)


def added_up(tracker):
    """The held totals, the slow way."""
    with tracker:
        tickets, answers = tracker._records.held(0, tracker.issued)
        return len(tickets), *tracker.engine.books(tickets, [each or b"-" for each in answers])


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def test_in_any_order_every_decision_closes_once_and_a_store_acts_like_memory(
    kind, request, tmp_path_factory, monkeypatch
):
    monkeypatch.setattr(absorbing, "_BLOCK", 2)
    monkeypatch.setattr("quietarm.store.sqlite._SETUP", ("PRAGMA synchronous = OFF",))
    server = kind == "postgres" and request.getfixturevalue("postgres")

    @settings(max_examples=40, deadline=None)
    @given(st.lists(_STEP, min_size=20), st.sampled_from([None, 4]))
    def check(steps, deadline):
        clock, erased = Clock(), set()
        store = server.new_database() if server else tmp_path_factory.mktemp("twin") / "store.db"
        options = {"deadline": deadline, "clock": clock, "log": True}
        memory, *stored = (new_tracker(at, **options) for at in (None, store, store))
        for turn, step in enumerate([("offer", "ann"), ("offer", "bob"), *steps]):
            if step[0] == "wait":
                clock.now += step[1]
                continue
            result, other = take(memory, *step), stored[turn % 2]
            assert result == take(other, *step)
            if step[0] == "erase" and not isinstance(result, str):
                erased |= {*result[1], *result[2]}
            assert call(memory, "held_totals") == call(other, "held_totals") == added_up(memory)
        clock.now += 4
        for tracker in (memory, stored[0]):
            for id in range(1, memory.issued + 1):
                with suppress(Conflict):
                    call(tracker, "cancel", id)
            logged = {entry.id for entry in call(tracker, "log")}
            assert logged == set(range(1, memory.issued + 1)) - erased
            assert (tracker.open_count, len(tape(tracker))) == (0, 2 * tracker.issued)
            assert call(tracker, "held_totals") == (0, 0, 0)
        assert tape(memory) == tape(stored[0])
        for tracker in stored:
            tracker.close()

    check()


def test_the_totals_ask_the_engine_about_a_bounded_number_of_answers(anywhere):
    tracker = new_tracker(anywhere, deadline=10, clock=Clock())
    call(tracker, "settle_many", call(tracker, "open_many", [b"a"] * 5000), [b"1"] * 5000)
    asked, books = [], tracker.engine.books
    tracker.engine.books = lambda *held: asked.append(len(held[0])) or books(*held)
    assert call(tracker, "held_totals") == (5000, 5000 * ord("a"), 5000 * ord("1"))
    assert sum(asked) <= 512
