"""A campaign that starts from an earlier one's model."""

import json
from functools import cache

import numpy as np
import pytest

import quietarm as qa
from benchmarks.populations import seeded
from quietarm.study.serving import load_service
from tests.study.helpers import export, simulated

FEATURES = {"age": (20, 80), "shop": ["web", "app"]}
SHOP = {"features": FEATURES, "arms": ["a", "b"]}
PEOPLE = {"age": [30, 70, 30, 70], "shop": ["web", "web", "app", "app"]}


def truth(people):
    """b suits the old, and everyone buys more in the app."""
    age, app = (np.array(people["age"]) - 50) / 30, np.array(people["shop"]) == "app"
    return 1 / (1 + np.exp(1.5 - 0.5 * app[:, None] - np.outer(age, [-0.8, 0.8])))


def arrive(rng, count):
    return {
        "age": rng.uniform(20, 80, count),
        "shop": np.where(rng.random(count) < 0.8, "web", "app"),
    }


@cache
def earlier(rows=40_000, **settings):
    rng = np.random.default_rng(0)
    people, arms, bandit = (
        arrive(rng, rows),
        rng.integers(2, size=rows),
        seeded(0, **SHOP, **settings),
    )
    sold = rng.random(rows) < truth(people)[np.arange(rows), arms]
    bandit.warm_start(contexts=people, arms=np.array(["a", "b"])[arms], rewards=sold)
    return bandit.model()


def as_saved_by_0_2(model):
    record = json.loads(model.to_json())
    return json.dumps({key: record[key] for key in record.keys() - {"evidence", "spent"}})


def played(bandit, world, batches, seed=0):
    """The share of the best gain over random choice that each batch of 500 earns."""
    rng, shares = np.random.default_rng(seed), []
    for _ in range(batches):
        chances = world(people := arrive(rng, 500))
        made = bandit.decide_many(contexts=people)
        met = chances[np.arange(500), (np.array(made.arms) == "b") * 1]
        bandit.feedback_many(made.ids, rng.random(500) < met)
        shares.append((met.mean() - chances.mean()) / (chances.max(axis=1).mean() - chances.mean()))
    return np.array(shares)


def fit_of(bandit):
    return bandit._chooser.learner.fit_of(0)


@pytest.mark.parametrize("saved", [qa.Model.to_json, as_saved_by_0_2])
def test_it_knows_at_once_what_the_earlier_one_did(saved):
    bandit = seeded(1, **SHOP, start_from=saved(earlier()))
    assert bandit.model().predict(PEOPLE) == pytest.approx(truth(PEOPLE), abs=0.03)
    assert played(bandit, truth, 1)[0] > 0.95
    assert fit_of(seeded(1, **SHOP, start_from=saved(earlier()))).informed
    assert not fit_of(seeded(1, **SHOP, start_from=seeded(1, **SHOP).model())).informed


def test_it_is_as_unsure_as_the_earlier_one_was():
    def doubt(rows):
        posterior = fit_of(seeded(1, **SHOP, start_from=earlier(rows))).posteriors[0]
        return np.sqrt((posterior.own[:, 1] ** 2).sum())  # about the effect of age

    assert doubt(1500) > 2.5 * doubt(40_000)


def test_arms_and_features_are_matched_by_name():
    features = {"basket": (0, 9), "shop": ["mall", "app", "web"], "age": (0, 120)}
    bandit = seeded(1, features=features, arms=["c", "b", "a"], start_from=earlier())
    model = qa.Model.from_json(bandit.model().to_json())
    people = PEOPLE | {"basket": [0, 9, 9, 0]}
    assert model.predict(people)[:, [2, 1]] == pytest.approx(truth(PEOPLE), abs=0.03)
    assert bandit.probabilities(contexts=people | {"age": [50] * 4})[:, 0].min() > 0.1
    spread, unit = fit_of(bandit).spread, bandit.settings.inputs.scaling.feature_factor
    shares = spread.mean[1:4] / unit / bandit.settings.inputs.features.factor
    assert shares == pytest.approx([0, 0.2, 0.8], abs=0.08)  # the sums weigh rare people less


def test_a_feature_may_go_and_an_arm_may_come_later():
    bandit = seeded(1, features={"shop": ["web", "app"]}, arms=["a", "b"], start_from=earlier())
    counts = fit_of(bandit).cell_people
    assert counts / counts.sum() == pytest.approx([0, 0.8, 0.2], abs=0.08)  # missing, web, app
    bandit.add_arms(["c"])
    predicted = bandit.model().predict({"shop": ["web", "app"]})
    assert predicted == pytest.approx(np.array([[0.19] * 3, [0.28] * 3]), abs=0.03)


@pytest.mark.parametrize(("then", "now"), [(False, True), (True, True), (True, False)])
def test_either_campaign_may_seek_less(then, now):
    bandit = seeded(1, **SHOP, minimize=now, start_from=earlier(minimize=then))
    assert bandit.model().predict(PEOPLE) == pytest.approx(truth(PEOPLE), abs=0.03)
    assert bandit.probabilities(contexts=PEOPLE)[0, int(now)] > 0.9


def test_a_linear_model_can_be_started_from():
    bandit = seeded(1, **SHOP, start_from=earlier(policy="toeplitz-thompson"))
    assert bandit.model().predict(PEOPLE) == pytest.approx(truth(PEOPLE), abs=0.06)


def test_learnt_costs_are_kept_only_where_their_range_is():
    def money(high, **more):
        return seeded(1, **SHOP, budget=1e5, cost_range=(0, high), **more)

    rng, first = np.random.default_rng(0), money(4)
    arms, sold = rng.choice(["a", "b"], 20_000), rng.random(20_000) < 0.2
    first.warm_start(
        contexts=arrive(rng, 20_000), arms=arms, rewards=sold, costs=np.full(20_000, 3)
    )
    same = fit_of(money(4, start_from=first.model()))
    assert same.informed and not fit_of(money(8, start_from=first.model())).informed
    assert same.posteriors[1].mean[:, 0] == pytest.approx(np.log(3), abs=0.15)


@pytest.mark.parametrize("saved", [qa.Model.to_json, as_saved_by_0_2])
@pytest.mark.parametrize("seed", range(3))
def test_new_evidence_overrules_it(saved, seed):
    bandit = seeded(seed, **SHOP, horizon=10_000, start_from=saved(earlier()))
    shares = played(bandit, lambda people: truth(people)[:, ::-1], 20, seed)
    assert shares[0] < -0.8 and shares[10:].mean() > 0.8


def test_offers_that_are_known_not_to_pay_are_not_tried_again():
    """b at most quadruples sales, and each sale with it costs 9 of the 10 that it brings."""
    money = {"control": "a", "cost_per_reward": {"b": 9}, "value_per_reward": 10}
    people = arrive(np.random.default_rng(0), 200)
    assert (
        seeded(1, **SHOP, **money, start_from=earlier()).probabilities(contexts=people)[:, 1].max()
        == 0
    )


def test_a_third_campaign_keeps_what_the_first_learnt():
    second = seeded(1, **SHOP, start_from=earlier())
    third = seeded(2, **SHOP, start_from=second.model())
    assert third.model().predict(PEOPLE) == pytest.approx(truth(PEOPLE), abs=0.03)
    assert "both campaigns gets at most ε = 2 and δ = 2e-06" in str(second.guarantee)
    assert "at most ε = 3 and δ = 3e-06" in str(third.guarantee) and third.guarantee.epsilon == 1


def test_the_guarantee_follows_an_old_or_an_unprotected_model():
    assert "at most ε = 2 " in str(
        seeded(1, **SHOP, start_from=as_saved_by_0_2(earlier())).guarantee
    )
    for model in (earlier(privacy=None), as_saved_by_0_2(earlier(privacy=None))):
        for _ in range(2):  # and so does the campaign after it
            bandit = seeded(1, **SHOP, start_from=model)
            assert "had no privacy" in " ".join(bandit.guarantee.not_covered)
            model = bandit.model()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"features": {"age": ["young", "old"]}}, "'age' is a number in the model, and categories"),
        ({"features": {"Age": (20, 80)}}, "share no feature"),
        ({"features": None, "dim": 3}, "named features, and the campaign dim=3"),
        ({"arms": ["x", "y"]}, r"no arm in common. The model's arms are \['a', 'b'\]"),
        ({"arms": None}, "no arm in common"),
        ({"reward_range": (0, 5)}, "reward_range is .* in the model"),
        ({"predictions": True}, "predictions is False in the model"),
        ({"policy": "toeplitz-thompson"}, "cannot work with start_from"),
        ({"start_from": "model.json"}, "is not a model"),
        ({"start_from": "{}"}, "start_from: This text is not a quietarm model"),
    ],
)
def test_a_conflict_gets_one_message_and_makes_no_store(change, cause, tmp_path):
    with pytest.raises(qa.InvalidInput, match=cause):
        seeded(1, **SHOP | {"start_from": earlier(), "store": tmp_path / "x.db"} | change)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("change", [{"pull": [[[0]]]}, {"mean": [1e300] * 3}, {"sign": 0}])
def test_broken_evidence_is_refused(change):
    record = json.loads(earlier().to_json())
    with pytest.raises(qa.InvalidInput, match="not a quietarm model"):
        qa.Model.from_json(json.dumps(record | {"evidence": record["evidence"] | change}))


def test_a_store_keeps_it_and_a_spec_names_its_file(tmp_path):
    (tmp_path / "spring.json").write_text(earlier().to_json(), encoding="utf-8")
    (spec := tmp_path / "autumn.toml").write_text(
        'job = "contextual"\narms = ["a", "b"]\nstart_from = "spring.json"\n'
        '[features]\nage = [20, 80]\nshop = ["web", "app"]\n'
    )
    served = load_service(spec)
    with served.open(qa.ContextualBandit, served.store) as bandit:
        played(bandit, truth, 2)
        model, guarantee = bandit.model().to_json(), bandit.guarantee
    (tmp_path / "spring.json").unlink()
    with qa.ContextualBandit.reopen(served.store) as bandit:
        assert (bandit.model().to_json(), bandit.guarantee) == (model, guarantee)
    settings = SHOP | {"privacy": qa.Privacy(1.0), "store": served.store}
    qa.ContextualBandit(**settings, start_from=earlier()).close()
    with pytest.raises(qa.InvalidInput, match="other settings: start_from"):
        qa.ContextualBandit(**settings, start_from=earlier(1500))
    with pytest.raises(qa.InvalidInput, match=r"spring.json cannot be read"):
        served.arguments()


def test_every_site_of_a_federation_starts_from_it():
    sites = qa.Federation(2, **SHOP, privacy=qa.Privacy(1.0), start_from=earlier()).sites
    assert min(played(site, truth, 1)[0] for site in sites) > 0.9


@pytest.mark.slow
def test_a_study_shows_it_beside_a_cold_start():
    table = export(lambda x: (0.3 - 0.2 * x, 0.3 + 0.2 * x), rows=20_000)
    first = seeded(0, features={"x": (-1, 1)}, arms=["a", "b"])
    past = export(lambda x: (0.3 - 0.2 * x, 0.3 + 0.2 * x), rows=20_000, seed=1)
    first.warm_start(contexts=past, arms=past["offer"], rewards=past["sold"])
    summary = simulated("contextual", table, start_from=first.model(), horizon=600, runs=2).summary
    assert summary["reward_per_person"] == pytest.approx(0.4, abs=0.02)
    assert summary["cold_start"]["reward_per_person"] < 0.38
