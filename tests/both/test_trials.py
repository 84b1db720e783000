"""Fixed shares, a holdout that follows predictions, and one result for several sites."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import quietarm as qa
from quietarm._random import new_stream
from quietarm.live.lift import noise_deviations
from quietarm.privacy.seeded import SeededNoise
from tests.both.campaign import ARMS, decide_many, serve, start

FREE = {"budget": None, "cost_per_reward": None}
one_arm = pytest.mark.parametrize("kind", ["budgeted", "contextual"])


def fixed(kind, **changes):
    return start(kind, **{"policy": "fixed"} | FREE | changes)


@one_arm
def test_shares_stay_fixed_whatever_is_learnt(kind, tmp_path):
    store = tmp_path / "trial.db"
    with fixed(kind, options={"none": 1, "five": 3}, holdout=0.2, store=store, log=True) as bandit:
        serve(bandit, 1000, buys=["none"])
    with type(bandit).reopen(store) as bandit:
        counts, log = Counter(serve(bandit, 2000, buys=["none"])), bandit.operator_log()
    assert counts.keys() == {"none", "five"} and counts["five"] == pytest.approx(1200, abs=110)
    assert sorted(set(log["propensity"].round(9))) == [0.4, 0.6]


@one_arm
def test_by_default_all_arms_but_the_control_share_equally(kind):
    bandit = fixed(kind)
    assert bandit.readout().spend is None
    assert bandit.settings.options == {"five": 1, "ten": 1}
    assert set(decide_many(bandit, 100)[1]) == {"five", "ten"}
    assert set(decide_many(bandit, 100, allowed=["none", "ten"])[1]) == {"ten"}


@one_arm
def test_whoever_may_have_no_share_gets_the_control(kind):
    bandit = fixed(kind, options={"five": 1})
    assert set(decide_many(bandit, 50, allowed=["none", "ten"])[1]) == {"none"}
    bandit.pause("five")
    assert set(decide_many(bandit, 50)[1]) == {"none"}


@one_arm
@pytest.mark.parametrize(
    ("options", "cause"),
    [({"fiv": 1}, "'fiv'"), ({"five": 0}, "Give one above 0"), ({"five": -1}, r"options\['five'")],
)
def test_bad_shares_are_refused_by_name(kind, options, cause):
    with pytest.raises(qa.InvalidInput, match=cause):
        fixed(kind, options=options)


@pytest.mark.parametrize("budget", [None, 3000])
def test_a_plain_trial_may_cost_money_with_or_without_a_cap(budget):
    bandit = start("budgeted", policy="fixed", options={"ten": 1}, budget=budget)
    given = sum(serve(bandit, 50).count("ten") for _ in range(10))
    assert bandit.operator_view().spent == 10 * given
    assert 250 < given <= 300 if budget else given == 500


def test_what_fixed_shares_cannot_do_is_refused():
    with pytest.raises(qa.InvalidInput, match="cannot have costs"):
        start("contextual", policy="fixed")
    with pytest.raises(qa.InvalidInput, match="gives each person one arm"):
        qa.ContextualBandit(1, constraint=qa.Uniform(ARMS, size=2), privacy=None, policy="fixed")
    with pytest.raises(qa.InvalidInput, match="would have no share"):
        fixed("contextual").add_arms(["more"])


def test_an_arm_may_have_the_name_of_an_option():
    bandit = qa.ContextualBandit(
        1, arms=["uniform", 7], privacy=None, policy="fixed", options={"uniform": 1, "7": 4}
    )
    assert bandit.probabilities(contexts=[[0]]).tolist() == [[0.2, 0.8]]


def standard_care(**changes):
    usual = {"control": None, "predictions": True, "holdout": 0.5, "holdout_gets": "predictions"}
    return start("contextual", **FREE | usual | changes)


@pytest.mark.parametrize("minimize", [False, True])
def test_the_holdout_gets_the_best_allowed_arm_by_the_predictions(minimize):
    bandit, random = standard_care(minimize=minimize, policy="fixed"), np.random.default_rng(0)
    allowed = random.random((400, 3)) < 0.6
    allowed[range(400), random.integers(3, size=400)] = True
    given = {
        "contexts": np.zeros((400, 1)),
        "predicted": random.random((400, 3)),
        "allowed": allowed,
    }
    chances, made = bandit.probabilities(**given), bandit.decide_many(**given)
    best = np.where(allowed, given["predicted"] * (1 - 2 * minimize), -9).argmax(axis=1)
    places = np.array(list(map(ARMS.index, made.arms)))
    assert (places == best)[made.holdout].all() and not (places == best)[~made.holdout].all()
    expected = (allowed / allowed.sum(axis=1, keepdims=True) + np.eye(3)[best]) / 2
    assert chances == pytest.approx(expected)
    assert made.probabilities == pytest.approx(expected[range(400), places])


def test_the_lift_is_then_over_the_predictions_and_a_halt_returns_to_them():
    guarded = {"metrics": {"harm": (0, 1)}, "guardrails": {"harm": 0.1}}
    bandit = standard_care(**guarded, control="none", policy="fixed")
    for _ in range(3):
        ids, arms, _ = decide_many(bandit, 400, predicted=[[0.2, 0.5, 0.45]] * 400)
        rewards = np.array([{"none": 0.2, "five": 0.5, "ten": 0.9}[arm] for arm in arms])
        bandit.feedback_many(ids, rewards)
    exact = bandit.operator_readout()
    assert exact.outcomes["reward"].holdout == pytest.approx(0.5) and exact.lift.low > 0.1
    assert "the lift is over those" in " ".join(bandit.readout().notes)
    ids, _, held = decide_many(bandit, 4000, predicted=[[0.2, 0.5, 0.45]] * 4000)
    bandit.feedback_many(ids, [0] * 4000, metrics={"harm": ~np.array(held)})
    assert set(decide_many(bandit, 50, predicted=[[0.2, 0.5, 0.45]] * 50)[1]) == {"five"}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"budget": 100, "cost_per_reward": 1}, "a budget or costs"),
        ({"value_per_reward": 9, "cost_range": (0, 1)}, "a budget or costs"),
        ({"arm_caps": {"ten": 5}}, "arm_caps"),
        ({"predictions": False}, "needs holdout= and predictions=True"),
        ({"holdout": None}, "needs holdout= and predictions=True"),
    ],
)
def test_what_such_a_holdout_cannot_have_is_refused(changes, cause):
    with pytest.raises(qa.InvalidInput, match=cause):
        standard_care(**changes)


TRIAL = {"arms": ["usual", "drug"], "control": "usual", "holdout": 0.5, "policy": "fixed"}
TRIAL |= {"dim": 1, "privacy": qa.Privacy(1.0), "metrics": {"bleed": (0, 1)}}


def run(site, people, effect, base=0.3):
    made, luck = site.decide_many(contexts=np.zeros((people, 1))), np.random.default_rng(people)
    rewards = luck.random(people) < base + effect * ~made.holdout
    site.feedback_many(made.ids, rewards, metrics={"bleed": luck.random(people) < 0.05})


def finished(people, effect, base=0.3, **changes):
    noise = SeededNoise(new_stream(people))
    run(site := qa.ContextualBandit(**TRIAL | changes, seed=1, _noise=noise), people, effect, base)
    site.finish()
    return site.readout()


def test_sites_are_weighted_by_their_people():
    small, large = finished(1000, 0.1, base=0.1), finished(3000, 0.1, base=0.6)
    result = qa.pool({"Oslo": small, "Bonn": large})
    assert result.lift.value == pytest.approx((small.lift.value + 3 * large.lift.value) / 4)
    widths = [x.lift.high - x.lift.low for x in (small, large, result)]
    assert widths[2] == pytest.approx(np.hypot(widths[0], 3 * widths[1]) / 4)
    assert result.lift.low < 0.1 < result.lift.high and result.heterogeneity["reward"] > 0.05
    assert result.metrics["bleed"].low < 0 < result.metrics["bleed"].high
    assert (result.final, result.decisions, result.sites[0].name) == (True, 4000, "Oslo")
    as_json = qa.pool([small.as_dict(), json.dumps(large.as_dict())])
    assert (as_json.lift, as_json.metrics) == (result.lift, result.metrics)
    assert qa.pool([small]).lift == pytest.approx(small.lift)


def test_sites_that_differ_are_said_to():
    result = qa.pool([finished(2000, 0.2), finished(2001, 0.0), finished(10, 0.0)])
    assert result.heterogeneity["reward"] < 0.001 and "more than luck" in result.agreement()
    assert "The lift leaves out Site 3" in " ".join(result.notes) and result.decisions == 4001


def test_a_federation_gives_the_same():
    federation = qa.Federation(3, **TRIAL, seed=0)
    for place, site in enumerate(federation.sites):
        run(site, 600 + place, 0.1)
    assert not federation.readout().final
    federation.finish()
    result = federation.readout()
    assert result.final and result == qa.pool([site.readout() for site in federation.sites])


def test_readouts_that_do_not_belong_together_are_refused(tmp_path):
    one = finished(100, 0)
    with qa.ContextualBandit(**TRIAL, store=tmp_path / "site.db") as site:
        early = site.readout()
        run(site, 100, 0)
    with qa.ContextualBandit.reopen(tmp_path / "site.db") as site:
        later, exact = site.readout(), site.operator_readout()
    broken = one.as_dict() | {"lift": {"value": 0.1, "low": float("nan"), "high": 1}}
    for readouts, cause in (
        ({"May": early, "June": later}, "'May' and 'June' are readouts of the same site"),
        ([one, finished(101, 0, reward_range=(0, 2))], "different things: reward_range"),
        ([one, finished(101, 0, metrics={"bleed": (0, 1), "x": (0, 1)})], "things: metrics.x"),
        ([one, finished(101, 0, minimize=True)], "different things: minimize"),
        ([one, finished(101, 0, control="drug")], "different things: holdout_gets"),
        ([one, finished(101, 0, options={"usual": 1, "drug": 1})], "different things: shares"),
        ([one, finished(101, 0, default_reward=1)], "different things: default_reward"),
        ([one, finished(101, 0, deadline=60)], "different things: deadline"),
        ([one, finished(101, 0, per_person={"reward": 2})], "different things: per_person"),
        ([one, exact], "'Site 2' is an operator's exact readout"),
        ([one, start("contextual").readout()], "'Site 2' has no holdout"),
        ([replace(one, basis=None)], "before version 0.3"),
        ([one, "{"], "'Site 2' is not a readout"),
        ([{"decisions": 3}], "is missing or wrong"),
        ([broken], "do not fit"),
        ([], "no readout"),
        (one, "several readouts"),
    ):
        with pytest.raises(qa.InvalidInput, match=cause):
            qa.pool(readouts)


def test_the_command_keeps_a_sites_name_as_text(command, tmp_path):
    names, files = ["<script>alert(1)</script> $x^$", "=1+1"], []
    for place, name in enumerate(names):
        files.append(tmp_path / f"{place}.json")
        files[-1].write_text(json.dumps(finished(900 + place, 0.2).as_dict() | {"title": name}))
    code, text, _ = command("pool", *files, "--out", tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert not code and "did better than the holdout" in text and page.count("<svg") == 2
    assert "<script>" not in page and page.count("&lt;script&gt;") == 3
    assert "\n=1+1" not in (tmp_path / "out/sites.csv").read_text()
    assert json.loads(command("pool", *files, "--json")[1])["decisions"] == 1801
    code, _, error = command("pool", files[0], files[0])
    assert code == 2 and error.count("0.json") == 2 and "same site" in error


@pytest.mark.parametrize("draws", [1, 2, 3, 5, 10, 40])
def test_the_tails_of_several_draws_of_noise_are_not_understated(draws):
    """A sum of Laplace draws is the difference of two gamma variables."""
    gamma = stats.gamma(draws)
    for alpha in 0.05, 1e-2, 1e-3, 1e-5:
        reach = noise_deviations(alpha, draws) * (2 * draws) ** 0.5
        chance = 2 * gamma.expect(lambda other, reach=reach: gamma.sf(reach + other))
        assert alpha / 20 < chance <= alpha * (1 + 1e-6)
