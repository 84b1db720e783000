"""A spec's [warm_start]: served once, and never judged on the rows that it started from."""

import threading

import numpy as np
import polars as pl
import pytest

import quietarm as qa
from quietarm.simulate import past, planning
from quietarm.simulate.from_spec import scenario_of
from quietarm.simulate.respondents import split
from quietarm.store.opening import read_ledger
from quietarm.study.serving import Served, load_service
from tests.study.helpers import export, simulated, spec_of

KINDS = {"contextual": qa.ContextualBandit, "budgeted": qa.BudgetedBandit}
SPEC = """
job = "{job}"
arms = ["a", "b", "new"]
budget = 5000
horizon = 5000
reward_range = [0, 1]
cost_per_reward = 1
{features}
[data]
path = "export.csv"
[problem]
kind = "table"
arm = "offer"
reward = "sold"
[warm_start]
{start}
"""


def served(folder, job, start="", features="x = [-1, 1]"):
    table = export(lambda x: (0.1, 0.6)).with_row_index("id")
    table.with_columns(id=pl.format("00{}", "id"), shop=pl.lit("web")).write_csv(
        folder / "export.csv"
    )
    features = f"[features]\n{features}" * (job == "contextual")
    (folder / "spec.toml").write_text(SPEC.format(job=job, start=start, features=features))
    return load_service(folder / "spec.toml")


def opened(spec: Served):
    return spec.open(KINDS[spec.job], spec.store)


def learnt(bandit):
    """What the bandit believes of the arms a and b."""
    if isinstance(bandit, qa.ContextualBandit):
        return bandit.model().predict([{"x": 0}])[0, :2].tolist()
    return [bandit.estimates()[arm].reward.value for arm in "ab"]


@pytest.mark.parametrize("job", KINDS)
def test_it_is_released_once_and_the_table_is_then_not_needed(job, tmp_path):
    with opened(spec := served(tmp_path, job)) as bandit:
        assert (first := learnt(bandit)) == pytest.approx([0.1, 0.6], abs=0.07)
        assert bandit.guarantee.epsilon == 1
        assert "someone in both gets ε = " in str(bandit.guarantee)
        assert bandit.operator_view().spent == bandit.progress().decisions == 0
    (tmp_path / "export.csv").unlink()
    with opened(spec) as bandit:
        assert learnt(bandit) == first


@pytest.mark.parametrize("job", KINDS)
def test_replicas_that_start_together_share_one_release(job, tmp_path, monkeypatch):
    spec, both, read, found = served(tmp_path, job), threading.Barrier(2), past.read_past, []
    KINDS[job](**spec.arguments()).close()  # as if killed before its warm start
    monkeypatch.setattr(past, "read_past", lambda *given: (both.wait(30), read(*given))[1])

    def replica():
        with opened(spec) as bandit:
            found.append(learnt(bandit))

    threads = [threading.Thread(target=replica) for _ in range(2)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert found[0] == found[1] == pytest.approx([0.1, 0.6], abs=0.07)
    assert len(read_ledger(spec.store)) == 2


@pytest.mark.parametrize("job", KINDS)
def test_overlap_states_the_guarantee_of_someone_in_both(job, tmp_path):
    with opened(spec := served(tmp_path, job, "overlap = true")) as bandit:
        guarantee = bandit.guarantee
    assert 1.3 < guarantee.epsilon <= 2 and "only one of them gets ε = 1." in str(guarantee)
    with KINDS[job].reopen(spec.store) as bandit:
        assert bandit.guarantee == guarantee


@pytest.mark.parametrize("job", KINDS)
def test_named_people_have_used_a_visit(job, tmp_path):
    with opened(served(tmp_path, job, 'person = "id"')) as bandit:
        assert [bandit.held_about(person).visits for person in ("007", "7")] == [1, 0]


@pytest.mark.parametrize(
    ("start", "features", "cause"),
    [
        ('path = "lost.csv"', "x = [-1, 1]", "lost.csv"),
        ('person = "who"', "x = [-1, 1]", "export.csv has no column 'who'"),
        ("", "age = [18, 90]", "export.csv has no column 'age'"),
        ("", 'shop = ["mall", "app"]', "export.csv, for .warm_start.*'shop' cannot be 'web'"),
    ],
)
def test_a_mistake_leaves_no_store(tmp_path, start, features, cause):
    with pytest.raises(qa.InvalidInput, match=cause):
        opened(served(tmp_path, "contextual", start, features))
    assert not (tmp_path / "spec.db").exists()


def test_it_is_too_late_after_a_budgeted_decision(tmp_path):
    with qa.BudgetedBandit(**(spec := served(tmp_path, "budgeted")).arguments()) as bandit:
        bandit.decide()
    with pytest.raises(qa.InvalidInput, match=r"spec.toml: .warm_start. .* before the first"):
        opened(spec)


def test_it_needs_a_trial():
    spec = {"job": "contextual", "problem": {"kind": "sphere"}, "warm_start": {}}
    with pytest.raises(qa.InvalidInput, match="with arm and reward"):
        qa.Study(spec)


@pytest.mark.parametrize("job", KINDS)
def test_no_run_starts_from_a_row_that_judges_it(job, tmp_path):
    table = export(lambda x: (0.2, 0.3), rows=600)
    table.reverse().write_csv(tmp_path / "copy.csv")
    table.head(400).with_columns(sold=1 - pl.col("sold")).write_csv(tmp_path / "other.csv")

    def scenario(**start):
        spec = spec_of(job, {"cost": 1}, budget=500, warm_start=start)
        return scenario_of(qa.Study(spec, data=table, folder=tmp_path).spec)

    for own in (scenario(), scenario(path="copy.csv")):
        for seed in range(3):
            rows = own.past.of_run(seed)
            assert len(rows) == 300 and not set(rows) & set(split(own.population, seed)[1])
    assert len(scenario(path="other.csv").past.of_run(0)) == 400


@pytest.mark.slow
def test_a_study_shows_both_starts_beside_a_frozen_model():
    table = export(lambda x: (0.3 - 0.2 * x, 0.3 + 0.2 * x), rows=20_000)
    result = simulated("contextual", table, warm_start={}, horizon=600)
    summary, said = result.summary, " ".join(result.summary["answer"])
    assert summary["baselines"]["uplift"] == pytest.approx(0.4, abs=0.015)  # the best there is
    assert summary["reward_per_person"] == pytest.approx(0.4, abs=0.02) and summary["warm"]
    assert summary["cold_start"]["reward_per_person"] < summary["reward_per_person"] - 0.02
    assert "A cold start gets" in said and "uplift model" in said and "in both" in said


@pytest.mark.slow
@pytest.mark.parametrize("job", KINDS)
def test_a_start_from_pure_luck_shows_no_gain(job):
    """Judged on its own rows, a start from 8 equal arms would seem to gain about 0.07."""
    gains = []
    for seed in range(6):
        table = export(lambda x: [0.5] * 8, rows=1600, seed=seed)
        keys = {"warm_start": {}, "horizon": 200, "budget": 400, "privacy": False, "runs": 2}
        keys["sweep"] = {"budgets": []}
        summary = simulated(job, table, {"cost": 1}, **keys).summary
        random = summary["baselines"]["random"]
        gains.append(
            [summary["reward_per_person"] - random, summary["baselines"]["uplift"] - random]
        )
    assert np.abs(np.mean(gains, axis=0)).max() < 0.025


@pytest.mark.slow
def test_a_plan_and_a_federation_start_warm_too(monkeypatch):
    monkeypatch.setattr(planning, "EPSILONS", (1, 1))
    monkeypatch.setattr(planning, "_SMALLEST_SCALE", 1)
    table = export(lambda x: (0.3 - 0.2 * x, 0.3 + 0.2 * x), rows=20_000)
    keys = {"warm_start": {}, "horizon": 300, "runs": 3, "plan": {"largest": 1}}
    plan = qa.Study(spec_of("contextual", **keys), data=table).plan(0.5, workers=1).summary
    assert plan["reward_per_person"] == pytest.approx(0.4, abs=0.02)
    sites = simulated("contextual", table, {"sites": 2}, **keys).summary
    assert sites["reward_per_person"] > sites["cold_start"]["reward_per_person"]


@pytest.mark.slow
@pytest.mark.parametrize("order", ["x", "site", "y"])
def test_true_predictions_earn_what_they_do_live_and_are_not_beaten(order):
    rng = np.random.default_rng(0)
    right = (rng.random(1000) < 0.5) * 1.0
    columns = {"x": rng.random(1000), "pa": right, "pb": 1 - right, "site": np.arange(1000) % 10}
    table = pl.DataFrame(columns | {"y": np.where(right, "a", "b")}).sort(order)
    problem = {"kind": "table", "label": "y", "site": "site", "predicted": {"a": "pa", "b": "pb"}}
    spec = {"job": "contextual", "predictions": True, "runs": 2, "privacy": False, "horizon": 1000}
    spec |= {"features": {"x": (0, 1)}, "problem": problem}
    summary = qa.Study(spec, data=table).simulate(workers=1).summary
    assert summary["reward_per_person"] == pytest.approx(1, abs=0.005)
    assert summary["baselines"]["predictions"] == pytest.approx(1)
    assert not summary["worthwhile"] and "following your predictions" in summary["answer"][0]
