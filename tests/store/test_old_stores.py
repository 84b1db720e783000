"""Stores written by earlier releases open whole, and carry on."""

import gzip
import json

import pytest

import quietarm as qa
from quietarm.live.status import status_of
from tests.store.make_fixtures import FOLDER, answer, ask
from tests.store.toy import Clock, budgeted, contextual


def rounded(value):
    """JSON values, without the last digits, which may differ between machines."""
    return json.loads(json.dumps(value), parse_float=lambda text: f"{float(text):.7g}")


@pytest.mark.parametrize("name", ["v1-budgeted", "v1-contextual"])
def test_an_old_store_carries_on(name, tmp_path):
    facts, store = json.loads((FOLDER / f"{name}.json").read_text()), tmp_path / "old.db"
    store.write_bytes(gzip.decompress((FOLDER / f"{name}.db.gz").read_bytes()))
    clock, make = Clock(), budgeted if facts["kind"] == "budgeted" else contextual
    clock.now, then = facts["time"], facts["status"]
    with make(store=store, deadline=60, log=True, clock=clock) as bandit:
        now = status_of(bandit, operator=True).as_dict()
        for part in ("progress", "estimates", "operator"):
            assert rounded(now[part]) == rounded(then[part])
        assert then["progress"]["releases"] > 0
        for part in ("epsilon", "delta"):
            assert now["guarantee"][part] == pytest.approx(then["guarantee"][part])
        # Noise that changed under a running campaign would no longer match its past releases.
        scales = [
            [part["scale"] for part in each["guarantee"]["mechanisms"]] for each in (now, then)
        ]
        assert scales[0] == pytest.approx(scales[1])

        waiting = ask(bandit, key="waiting")
        assert rounded(waiting) == rounded(facts["waiting"])
        answer(bandit, waiting)
        assert ask(bandit).id == 403
        with bandit.tracker:
            assert bandit.tracker.covered(["ann", "bob"]) == [False, True]
        clock.now += 60
        answered = dict(bandit.operator_log()["id", "answered"].rows())
        assert answered == {id: id != 403 for id in range(1, 404)}
        if isinstance(bandit, qa.BudgetedBandit):
            assert bandit.operator_view().spent == 80.4
