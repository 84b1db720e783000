"""What users stored with a release opens whole, with its policy and guarantee, and carries on."""

import json

import pytest

import quietarm as qa
from quietarm import sensing
from tests.released.campaigns import NOW, answer, ask, facts_of, open_campaign, play
from tests.released.interface import recorded

STORES = recorded("stores")


def as_then(now, then):
    """A JSON value without the keys that were added later."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: as_then(now[key], then[key]) for key in then if key in now}
    if isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        return list(map(as_then, now, then))
    # The last digits may differ between machines.
    return pytest.approx(now, rel=1e-6, abs=1e-9) if isinstance(now, float) else now


def promise(guarantee):
    """Noise that changed under a running campaign would no longer match its past releases."""
    kept = {key: guarantee[key] for key in ("epsilon", "delta", "unit", "visits", "private")}
    return kept | {"scales": [part["scale"] for part in guarantee["mechanisms"]]}


def check_same(now, then, late=0):
    for facts in (now, then):
        facts["status"] = facts["status"] | {"guarantee": promise(facts["status"]["guarantee"])}
    if then["status"]["progress"].get("ends"):  # 0.2.0's plan stood still between requests
        del then["status"]["progress"]["planned_spend"]
    spends = [facts["status"]["progress"].get("estimated_spend") for facts in (now, then)]
    if None not in spends and spends[0] != pytest.approx(spends[1]):
        # Earlier releases left out late costs, and guessed for arms that had no release.
        spent = then["status"]["operator"]["spent"]
        error = max(abs(spends[1] - spent), 0.3 * spent)
        assert spends[0] == pytest.approx(spends[1] + late) or abs(spends[0] - spent) <= error
        del then["status"]["progress"]["estimated_spend"]
    assert as_then(now, then) == then


@pytest.mark.parametrize("file", STORES["v0.1.0"])
def test_a_store_carries_on(release, file, unpack):
    name, then, now = file.partition(".")[0], dict(STORES[release][file]), [NOW]
    store = unpack(f"{release}/stores/{file}")
    with open_campaign(name, store, lambda: now[0]) as bandit:
        facts = facts_of(bandit)
        waiting = ask(bandit, key="waiting")
        check_same(facts | {"waiting": json.loads(json.dumps(waiting))}, then)
        answer(bandit, waiting)
        assert ask(bandit).id == 403
        play(bandit, 600)
        now[0] += 60
        ask(bandit)
        with bandit.tracker:
            covered = bandit.tracker.covered(bandit.tracker.hashed_people(["ann", "bob"]))
        assert covered == [then["status"]["guarantee"]["epsilon"] is None, True]
        if name.endswith("changed"):
            answered = dict(bandit.operator_log()["id", "answered"].rows())
            assert answered == {id: id != 403 for id in range(1, 1004)}
        if name in ("budgeted", "contextual"):
            assert bandit.progress().releases > then["status"]["progress"]["releases"] > 0
        if name.startswith("budgeted"):
            assert bandit.operator_view().spent == pytest.approx(0.2 * 1002)
        left = facts_of(bandit)
    with type(bandit).reopen(store, clock=lambda: now[0]) as again:
        check_same(facts_of(again), left)
    assert isinstance(again, qa.BudgetedBandit) == name.startswith("budgeted")


def test_a_sensing_ledger_carries_on(release, unpack):
    then = recorded("ledger")[release]
    ledger = sensing.Ledger(
        {"pulse": 5.0}, path=unpack(f"{release}/stores/ledger.db"), person="ann"
    )
    perturber = ledger.join(sensing.Task(**then["task"]))
    assert ledger.remaining() == {"pulse": 3.0}
    assert [perturber.report({"pulse": 150}) for _ in range(2)] == [then["report"]] * 2
    with pytest.raises(qa.QuietarmError, match="Every report"):
        perturber.report({"pulse": 150})
    ledger.close()
