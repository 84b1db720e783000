"""The default policy: rare rewards, awkward features, changes, money and stores."""

import numpy as np
import pytest

import quietarm as qa
from benchmarks.generators import COUPON_WORTHS, coupon_budget, coupons, messages
from benchmarks.populations import arrivals, lift, seeded, serve
from quietarm.algorithms.logistic.policy.evidence import add_up
from quietarm.algorithms.logistic.policy.pooling import Prior, _solved, expit
from quietarm.algorithms.logistic.policy.voters import _chance
from quietarm.algorithms.logistic.releases import UNIT, Batches
from quietarm.algorithms.logistic.sums import blocks_for

SEGMENTS = {"segment": ["a", "b"]}


def taught(bandit, features, chances, people, **more):
    visitors = arrivals(0, len(chances), people)
    return visitors[0], serve(bandit, features, chances, visitors, step=500, **more)


@pytest.mark.parametrize(
    ("settings", "policy", "noise"),
    [
        ({"dim": 2}, "toeplitz-thompson", "gaussian"),
        ({"dim": 2, "half_life": 100}, "logistic-thompson-2", "gaussian"),
        ({"dim": 2, "arms": [0, 1]}, "logistic-thompson-2", "gaussian"),
        ({"features": SEGMENTS, "arms": [0, 1]}, "logistic-thompson-2", "laplace"),
        ({"features": {"zip": range(64)}, "arms": [0, 1]}, "logistic-thompson-2", "gaussian"),
    ],
)
def test_auto_follows_the_settings(settings, policy, noise):
    bandit = seeded(0, **settings)
    assert (bandit.policy, bandit.guarantee.mechanisms[0].noise) == (policy, noise)


def test_counts_need_no_delta_unless_their_noise_is_shared():
    settings = {"features": SEGMENTS, "arms": [0, 1], "privacy": qa.Privacy(1.0, delta=0)}
    assert qa.Federation(3, **settings).guarantee.delta == 0
    with pytest.raises(qa.InvalidInput, match="delta is 0"):
        qa.Federation(3, aggregation="secure", **settings)


@pytest.mark.parametrize("horizon", [60_000, None])
def test_it_learns_rare_rewards(horizon):
    features, chances = messages(1)
    rows, arms = taught(seeded(1, dim=8, arms=range(4), horizon=horizon), features, chances, 60_000)
    assert lift(chances, rows, arms) > 0.6


def test_skewed_features_get_a_frame_of_their_own():
    table = np.exp(np.random.default_rng(0).normal(size=(5000, 4)))
    _, chances = messages(2, features=table)
    named = {f"x{j}": column for j, column in enumerate(table.T)}
    bandit = seeded(2, features=dict.fromkeys(named, (0, 100)), arms=range(4), horizon=60_000)
    assert lift(chances, *taught(bandit, named, chances, 60_000)) > 0.5
    assert len(bandit._engine.learner.frames) > 1


def test_each_cell_finds_its_own_arm():
    chances = np.array([[0.02, 0.06], [0.06, 0.02], [0.02, 0.06], [0.06, 0.02]])
    named = {"one": np.array(["a", "b", "a", "b"]), "two": np.array(["a", "a", "b", "b"])}
    bandit = seeded(0, features={"one": ["a", "b"], "two": ["a", "b"]}, arms=[0, 1])
    taught(bandit, named, chances, 20_000)
    assert bandit.probabilities(contexts=named).argmax(axis=1).tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("features", [{"x": (-1, 1)}, {"x": [-1, 1, 2]}])
def test_a_swap_is_noticed_and_explored_again(features):
    bandit = seeded(0, features=features, arms=[0, 1], horizon=60_000)
    named, chances = {"x": np.array([-1, 1])}, np.array([[0.15, 0.05]] * 2)
    taught(bandit, named, chances, 30_000)
    assert bandit.progress().changes == ()
    assert taught(bandit, named, chances[:, ::-1], 30_000)[1].mean() > 0.75
    [change] = bandit.progress().changes
    assert abs(change - 30_000) < 3000 and "changed" in bandit.progress().warnings[0]


def test_half_life_follows_a_change_too_small_to_be_noticed():
    def later_weight(**settings):
        bandit = seeded(0, dim=1, arms=[0], privacy=None, **settings)
        for rate in (0.5, 0.58):
            taught(bandit, np.ones((1, 1)), np.array([[rate]]), 30_000)
        return bandit.estimates()[0].weight

    assert later_weight() == pytest.approx(0.54, abs=0.012)
    assert later_weight(half_life=4000) == pytest.approx(0.58, abs=0.012)


def test_answers_may_come_many_releases_late():
    features, chances = messages(1)
    bandit, (rows, luck) = (
        seeded(1, dim=8, arms=range(4), horizon=60_000),
        arrivals(1, 9999, 60_000),
    )
    batches = []
    for part in np.split(np.arange(60_000), 30):
        made = bandit.decide_many(contexts=features[rows[part]])
        batches.append((made, luck[part] < chances[rows[part], made.arms]))
        if len(batches) > 5:
            bandit.feedback_many(batches[-6][0].ids, batches[-6][1])
    assert lift(chances, rows[part], made.arms) > 0.7


def test_finish_releases_what_is_waiting():
    bandit = seeded(
        0, dim=1, arms=[0], privacy=qa.Privacy(5.0), options={"syncs": 1}, horizon=10**6
    )
    taught(bandit, np.ones((1, 1)), np.array([[0.3]]), 5000)
    assert bandit.estimates()[0].high > 1
    bandit.finish()
    assert bandit.estimates()[0].weight == pytest.approx(0.3, abs=0.03)


def test_an_added_arm_is_tried_and_kept_if_it_is_better():
    bandit, features = seeded(0, dim=1, arms=[0, 1], horizon=40_000), np.array([[-1.0], [1.0]])
    chances = np.array([[0.1, 0.15, 0.3]] * 2)
    taught(bandit, features, chances, 10_000)
    bandit.add_arms([2])
    assert (taught(bandit, features, chances, 20_000)[1] == 2).mean() > 0.7


def test_a_long_warm_start_finds_a_frame_and_a_policy():
    generator = np.random.default_rng(0)
    x, arms = generator.random(40_000), generator.integers(2, size=40_000)
    rewards = generator.random(40_000) < np.where(arms, 0.05 + 0.2 * x, 0.15)
    bandit = seeded(0, features={"x": (0, 20)}, arms=[0, 1])
    bandit.warm_start(contexts={"x": x}, arms=arms, rewards=rewards)
    assert (bandit.probabilities(contexts={"x": [0.1, 0.9]}).round() == np.eye(2)).all()
    slope = bandit.estimates()[2]
    assert slope.low < 0.2 < slope.high < 0.3


@pytest.mark.parametrize("learnt", [False, True])
def test_money_goes_to_those_whom_a_coupon_changes(learnt):
    worths, given = np.array(COUPON_WORTHS), np.zeros(2)
    costs = {"cost_per_reward": dict(enumerate(worths))}
    costs = {"cost_range": {arm: (0, x) for arm, x in enumerate(worths)}} if learnt else costs
    for seed in 1, 2:
        population = features, chances = coupons(seed)
        sizes = {"horizon": 100_000, "budget": (budget := coupon_budget(population) * 100_000)}
        bandit = seeded(seed, dim=8, arms=range(4), control=0, **sizes, **costs)
        rows, arms = taught(bandit, features, chances, 100_000, worths=worths if learnt else None)
        swayed = chances[rows, 3] > chances[rows, 0]
        given += worths[arms[swayed]].mean(), worths[arms[~swayed]].mean()
        assert 0.8 * budget < bandit.operator_view().spent <= budget
    assert given[0] > 3 * given[1]


def test_sites_pace_budgets_of_their_own():
    features, chances = coupons(1)
    costs = {"cost_per_reward": dict(enumerate(COUPON_WORTHS)), "control": 0, "seed": 0}
    usual = {"dim": 8, "arms": range(4), "privacy": None, "horizon": 20_000, **costs}
    sites = qa.Federation(2, budget=[2000, 8000], **usual).sites
    for step in range(100):
        for site in sites:
            serve(site, features, chances, arrivals(step, 20_000, 100), step=20)
    spent = [site.operator_view().spent for site in sites]
    assert spent == pytest.approx([1000, 4000], rel=0.25)
    with pytest.raises(qa.InvalidInput, match="2 sites"):
        qa.Federation(2, budget=[1, 2, 3], **usual)


def test_a_reopened_campaign_decides_as_it_would_have(tmp_path):
    features, chances = coupons(1)
    costs = {"cost_per_reward": dict(enumerate(COUPON_WORTHS)), "budget": 9000, "control": 0}
    path = tmp_path / "offers.db"
    with seeded(1, dim=8, arms=range(4), horizon=30_000, store=path, **costs) as bandit:
        taught(bandit, features / 10 + 0.2, chances, 6000)
        before = bandit.probabilities(contexts=features[:50] / 10 + 0.2), bandit.progress()
    with qa.ContextualBandit.reopen(path) as bandit:
        assert (bandit.probabilities(contexts=features[:50] / 10 + 0.2) == before[0]).all()
        assert bandit.progress() == before[1]


def test_old_batches_are_joined_without_loss():
    blocks, batches = blocks_for(1, 1, 0, costs=False, plays=1, norm=2), Batches.empty(2)
    for sync in np.random.default_rng(0).permutation(200).tolist():
        batches = batches.add(np.array([1, 3]) * UNIT, sync, 4 * sync, 0, (0.0, 0.0))
    totals = add_up(batches, blocks, 0)
    assert len(batches) <= 48
    assert (totals.gram.item(), totals.moment.item()) == pytest.approx((800, 200))


def test_pooling_matches_one_large_regression():
    generator, sizes = np.random.default_rng(0), np.array([0.3, 0.5, 0.7, 0.9, 1.0])
    roots, pull = generator.normal(size=(3, 2, 2)), generator.normal(size=(3, 2))
    precision, worths = roots @ roots.mT, np.array([-0.5, 0.0, 0.5])
    prior = Prior(np.zeros(2), 0, np.c_[np.ones(3), worths])
    covariance = np.kron(np.eye(3), np.diag(sizes[:2] ** 2))
    covariance += np.kron(np.ones((3, 3)), np.diag([1, sizes[2] ** 2]))
    covariance += np.kron(np.outer(worths, worths), np.eye(2) * sizes[3] ** 2)
    whole = sum(np.kron(np.diag(np.eye(3)[arm]), precision[arm]) for arm in range(3))
    expected = np.linalg.solve(np.linalg.inv(covariance) + whole, pull.ravel())
    np.testing.assert_allclose(
        _solved(precision, pull, prior, sizes).mean.ravel(), expected, atol=1e-6
    )


def test_the_fast_logistic_function_is_close():
    logits = np.linspace(-7, 7, 50)
    np.testing.assert_allclose([_chance(x) for x in logits], expit(logits), rtol=0.01)


@pytest.mark.parametrize("costs", [{"cost_per_reward": {0: 0, 1: 2}}, {"cost_range": (0, 2)}])
def test_single_calls_under_a_budget_match_batches_of_one(costs):
    usual = {"dim": 1, "arms": [0, 1], "control": 0, "horizon": 1500, "budget": 2000, **costs}
    one, many = (seeded(0, qa.Privacy(5.0), **usual) for _ in range(2))
    for x, reward in np.random.default_rng(0).random((800, 2)).tolist():
        made, batch = one.decide(context=[x]), many.decide_many(contexts=[[x]])
        assert made == (*batch.ids, *batch.arms, *batch.probabilities)
        one.feedback(made.id, reward, 2 * reward * made.arm)
        many.feedback_many(batch.ids, [reward], [2 * reward * made.arm])
    assert (one.operator_view(), one.estimates()) == (many.operator_view(), many.estimates())
