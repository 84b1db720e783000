import copy
import math
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quietarm.errors import Conflict, InvalidInput, LimitReached, StoreError, UnsafeUse
from quietarm.sensing import Ledger, Sensor, Task, noise_rewards, reconstruction_error


def pulse(name="rest", epsilon=1.0, **terms):
    return Task(name, {"pulse": Sensor((40, 200), epsilon=epsilon, **terms)})


def test_epsilon_adds_up_in_decimals():
    ledger = Ledger({"pulse": 0.3})
    for name in "abc":
        ledger.join(pulse(name, 0.1))
    assert ledger.spent() == {"pulse": 0.3} and ledger.remaining() == {"pulse": 0.0}
    with pytest.raises(LimitReached, match=r"only 0 of 0\.3 remains"):
        ledger.join(pulse("d", 1e-6))


@pytest.mark.parametrize(
    ("limits", "reason"),
    [({"pulse": 5, "skin": 1}, "above the limit of 1"), ({"pulse": 5}, "no limit set")],
)
def test_a_task_is_refused_whole_and_spends_nothing(limits, reason):
    ledger = Ledger(limits)
    task = Task("both", {name: Sensor((0, 1), epsilon=2) for name in ("pulse", "skin")})
    offer = ledger.offer(task)
    assert not offer.admitted and reason in str(offer)
    assert f"off by about {reconstruction_error(task.sensors['skin']):.3g}" in str(offer)
    with pytest.raises(LimitReached, match=reason):
        ledger.join(task)
    assert ledger.remaining() == limits


@pytest.mark.parametrize("reading", [math.nan, math.inf, None, "70", [70]])
def test_a_bad_reading_uses_no_report(reading):
    task = Task("both", {name: Sensor((0, 1), epsilon=1) for name in "ab"})
    perturber = Ledger({"a": 1, "b": 1}).join(task)
    with pytest.raises(InvalidInput, match="reading of 'b'"):
        perturber.report({"a": 0.5, "b": reading})
    assert set(perturber.report({"a": 0.5, "b": 0.5})) == {"a", "b"}
    with pytest.raises(LimitReached, match="reports=1"):
        perturber.report({"a": 0.5})


@given(st.integers(1, 300), st.integers(1, 300))
def test_a_stream_has_exactly_its_refreshes_and_starts_with_one(first, second):
    sensor = Sensor((0, 1), epsilon=1, reports=max(first, second), refreshes=min(first, second))
    fresh = [sensor.is_refresh(index) for index in range(sensor.reports)]
    assert fresh[0] and sum(fresh) == sensor.refreshes


def test_reports_change_on_the_schedule_whatever_the_readings_do():
    perturber = Ledger({"pulse": 1}).join(pulse(epsilon=1e-5, reports=12, refreshes=3))
    readings = [40, 200, 40, 200] + [70] * 8
    reports = [perturber.report({"pulse": reading})["pulse"] for reading in readings]
    assert np.flatnonzero(np.diff(reports)).tolist() == [3, 7]


@pytest.mark.parametrize("bins", [None, 50])
def test_a_restart_neither_redraws_nor_refunds(tmp_path, bins):
    path, task = tmp_path / "ledger.db", pulse(reports=2, bins=bins)
    first = Ledger({"pulse": 1}, path=path).join(task).report({"pulse": 70})
    ledger = Ledger({"pulse": 1}, path=path)
    assert ledger.remaining() == {"pulse": 0} and ledger.offer(task).admitted
    assert ledger.join(task).report({"pulse": 70}) == first
    with pytest.raises(Conflict, match="other terms"):
        ledger.join(pulse(reports=2, refreshes=2, bins=bins))
    assert Ledger({"pulse": 1}, path=path, person="other").remaining() == {"pulse": 1}


def test_changing_a_task_does_not_change_what_was_joined():
    task = pulse()
    perturber = Ledger({"pulse": 1}).join(task)
    task.sensors["pulse"] = Sensor((40, 200), epsilon=99)
    assert perturber.guarantee.epsilon == 1


def test_racing_ledgers_cannot_overspend(tmp_path):
    def join(number):
        try:
            return bool(Ledger({"pulse": 3}, path=tmp_path / "l.db").join(pulse(str(number))))
        except LimitReached:
            return False

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(join, range(12))) == 3


def test_a_ledger_cannot_be_duplicated(monkeypatch):
    ledger = Ledger({"pulse": 1})
    perturber = ledger.join(pulse())
    for duplicate in (pickle.dumps, copy.deepcopy):
        with pytest.raises(UnsafeUse):
            duplicate(ledger)
    monkeypatch.setattr(os, "getpid", lambda: -1)
    with pytest.raises(UnsafeUse, match="fork"):
        perturber.report({"pulse": 70})


def test_a_file_that_is_no_ledger_is_left_alone(tmp_path):
    (path := tmp_path / "notes.txt").write_text("keep me " * 50)
    with pytest.raises(StoreError, match=r"notes\.txt"):
        Ledger({}, path=path)
    assert path.read_text() == "keep me " * 50


def test_the_guarantee_adds_up_the_sensors():
    task = Task("t", {"a": Sensor((0, 1), epsilon=1), "b": Sensor((0, 1), epsilon=2, bins=4)})
    guarantee = Ledger({"a": 9, "b": 9}).join(task).guarantee
    assert (guarantee.epsilon, guarantee.delta) == (3, 0)
    assert sum(part.sensitivity / part.scale for part in guarantee.mechanisms) == pytest.approx(3)


def test_rewards_are_clipped_first_and_share_epsilon():
    arms = range(4000)
    ranges = dict.fromkeys(arms, (2, 12)) | {"fixed": (3, 3)}
    noised = noise_rewards(dict.fromkeys(ranges, 99.0), reward_range=ranges, epsilon=4001)
    values = np.array([noised[arm] for arm in arms])
    assert noised["fixed"] == 3
    assert values.mean() == pytest.approx(12, abs=1.6)
    assert np.abs(values - 12).mean() == pytest.approx(10, rel=0.12)


@pytest.mark.parametrize(
    "terms",
    [
        {"range": (1, 1)},
        {"epsilon": 0},
        {"epsilon": math.nan},
        {"bins": 1},
        {"refreshes": 2},
        {"epsilon": 1e-6, "reports": 10**9, "refreshes": 10**9},
    ],
)
def test_bad_terms_are_refused(terms):
    with pytest.raises(InvalidInput):
        Sensor(**{"range": (0, 1), "epsilon": 1} | terms)


@pytest.mark.parametrize("parts", [3, 7, 30])
def test_rounding_error_never_refuses_a_task_and_leaves_nothing_over(parts):
    def task(name, epsilon):
        return Task(str(name), {"pulse": Sensor((40, 200), epsilon=epsilon)})

    rest, equal = Ledger({"pulse": 1.0}), Ledger({"pulse": 1.0})
    rest.join(task("first", 1 / parts))
    rest.join(task("the rest", rest.remaining()["pulse"]))
    for part in range(parts):
        equal.join(task(part, np.float32(1 / parts)))
    for ledger in (rest, equal):
        assert ledger.remaining() == {"pulse": 0.0}
        assert not ledger.offer(task("more", 1e-6)).admitted
