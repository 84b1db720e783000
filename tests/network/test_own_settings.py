"""What sites do for themselves: budgets, holdouts, predictions, warm starts and own evidence."""

import json

import numpy as np
import pytest

import quietarm as qa
from quietarm._random import new_stream
from quietarm.errors import InvalidInput, UnsafeUse
from quietarm.live.status import open_for_reading
from quietarm.privacy.seeded import SeededNoise
from tests.contextual.test_unlike_sites import serve
from tests.network.world import NAMES, totals

OFFERS = {"features": {"x": [-1, 1]}, "arms": ["a", "b"]}


def seeded(name):
    return SeededNoise(new_stream(NAMES.index(name)))


def sync(world, number):
    world.reach(number)
    world.poll(4)


def test_a_manifest_records_its_policy_and_one_of_format_1_keeps_the_first(new_world):
    for plan, format, policy in [
        ({"format": 2, "model": OFFERS}, 2, "logistic-thompson-2"),
        ({"format": 2}, 2, "toeplitz-thompson"),
        ({"format": 1, "model": OFFERS}, 1, None),
    ]:
        world = new_world(**plan)
        written = json.loads(world.path.read_text())
        assert (written["format"], written.get("policy")) == (format, policy)
        assert world["a"].policy == (policy or "toeplitz-thompson")
        assert world["a"]._sums.learner.setup.weighs == (format == 2)


@pytest.mark.parametrize("aggregation", ["plain", "secure"])
def test_an_unlike_site_says_so_after_a_restart_and_an_amendment(new_world, aggregation):
    plan = {"model": OFFERS, "aggregation": aggregation, "privacy": {"epsilon": 3}, "syncs": 12}
    world, random = new_world(format=2, stored="a", noise=seeded, **plan), np.random.default_rng(0)
    for number in range(1, 11):
        for site in world.sites:
            serve(site, -1 if site.name == "a" else 1, random, 500)
        sync(world, number)
    people = {"x": np.linspace(-1, 1, 21)}
    before = world["a"].probabilities(contexts=people)
    world.restart("a")
    assert world["a"].probabilities(contexts=people).tolist() == before.tolist()
    assert [world[name].sync_status().unlike for name in NAMES] == [True, False, False, False]
    assert serve(world["a"], -1, random) > 0.75
    world.amend(model=OFFERS | {"arms": ["a", "b", "c"]}, quorum=4)
    sync(world, 11)
    assert world["a"].sync_status().learnt[11] == 4
    with open_for_reading(world.store_of("a")) as stored:
        assert stored.progress().unlike


@pytest.mark.parametrize("learnt", [False, True])
def test_sites_learn_one_model_each_with_a_budget_of_its_own(new_world, learnt):
    shared = {"cost_range": {"a": [0, 0], "b": [0, 2]}} if learnt else {}
    own = {"control": "a", "horizon": 8000} | ({} if learnt else {"cost_per_reward": {"b": 2.0}})
    budgets = {"a": 1000, "b": 1000, "c": 3000, "d": 3000}
    settings = {name: own | {"budget": budget} for name, budget in budgets.items()}
    settings["d"]["holdout"] = 0.1
    plan = {"model": OFFERS | shared, "privacy": {"epsilon": 3}, "syncs": 10}
    world, random = (
        new_world(format=2, noise=seeded, own=settings, **plan),
        np.random.default_rng(0),
    )
    for number in range(1, 11):
        for site in world.sites:
            x = random.uniform(-1, 1, 800)
            made = site.decide_many(contexts={"x": x})
            offered = made.arms == "b"
            rewards = random.random(800) < 0.2 + 0.3 * offered * (x > 0)
            site.feedback_many(made.ids, rewards, 2.0 * rewards * offered)
        sync(world, number)
    assert len({str(totals(site)) for site in world.sites}) == 1
    for site in world.sites:
        assert (site.guarantee.epsilon, site.guarantee.delta) == pytest.approx((3, 1e-6))
        assert 0.6 < site.operator_view().spent / budgets[site.name] <= 1
    low, high = world["c"].model().predict({"x": [-0.8, 0.8]}) @ [-1, 1]
    assert high > low + 0.15


def test_a_new_federation_starts_from_the_old_ones_model(new_world):
    old, random = new_world(model=OFFERS), np.random.default_rng(0)
    for site in old.sites:
        serve(site, 1, random, 2000)
    sync(old, 1)
    model = qa.Model.from_json(old["a"].model().to_json())
    features = OFFERS["features"] | {"device": ["phone", "desktop"]}
    new = new_world(format=2, model=OFFERS | {"features": features, "predictions": True})
    people = {"x": [-0.9, 0.9], "device": ["phone", "desktop"]}
    chances = new["a"].probabilities(contexts=people, predicted=model.predict(people))
    assert chances[[0, 1], [1, 0]].min() > 0.9
    person = {"x": 0.9, "device": "phone"}
    new["a"].feedback(new["a"].decide(context=person, predicted=model.predict([person])[0]).id, 1)
    sync(new, 1)
    assert any(totals(new["b"]))


@pytest.mark.parametrize("format", [1, 2])
def test_a_warm_start_goes_into_the_next_sync(new_world, format):
    world = new_world(format=format, model=OFFERS, stored="a")
    x = np.linspace(-1, 1, 4000)
    rows = {"contexts": {"x": x}, "arms": ["a", "b"] * 2000, "rewards": (x > 0) == [1, 0] * 2000}
    with pytest.raises(InvalidInput, match="above what the federation agreed"):
        world["a"].warm_start(**rows, overlap=True)
    world["a"].warm_start(**rows, people=range(4000))
    assert world["a"].probabilities(contexts={"x": [1]}).tolist() == [[0.5, 0.5]]
    world.restart("a")
    with pytest.raises(UnsafeUse, match="has had its warm start"):
        world["a"].warm_start(**rows)
    sync(world, 1)
    assert world["b"].probabilities(contexts={"x": [1]})[0, 0] > 0.9
    assert (world["a"].guarantee.epsilon, world["a"].held_about(7).visits) == (1, 1)


@pytest.mark.parametrize(
    ("plan", "own", "message"),
    [
        ({"format": 1}, {"budget": 1e4, "cost_per_reward": 1}, "this federation keeps"),
        ({}, {"budget": 1e4, "cost_range": (0, 1)}, "belongs in the plan's"),
        ({"model": OFFERS | {"cost_range": [0, 1]}}, {}, "Pass this site's budget"),
        ({}, {"predictions": True}, "no setting 'predictions'"),
    ],
)
def test_settings_that_do_not_fit_the_manifest(new_world, plan, own, message):
    with pytest.raises(InvalidInput, match=message):
        new_world(**{"format": 2, "model": OFFERS} | plan, own={"a": own})
