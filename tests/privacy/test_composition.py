"""The stated and the exported ε against dp-accounting, over every combination of options.

The truth is built here from each mechanism's scale and sensitivity alone: for a person in each
group, and for one whose visits are spread over the groups.
"""

import itertools
import math
from functools import partial, reduce

import dp_accounting
import numpy as np
import pytest
from dp_accounting.pld import privacy_loss_distribution as pld

import quietarm as qa
from quietarm.privacy.guarantee import Guarantee

pytestmark = pytest.mark.filterwarnings("ignore::quietarm.errors.QuietarmWarning")
STEP = 2e-3  # of the accountant's grid, which rounds each mechanism's loss up by at most this
ARMS = ["none", *"abcdefghijklmnopqrst"]
MODELS = {
    "numbers": {"features": {"x": (0, 1)}},
    "categories": {"features": {"x": [0, 1, 2]}},
    "linear": {"features": {"x": (0, 1)}, "policy": "toeplitz-thompson"},
}


def contextual(model, sets, holdout, stop, caps, warm, visits, sites, **more):
    settings = (
        MODELS[model] | more | {"privacy": qa.Privacy(1.0, visits=visits), "horizon": 200_000}
    )
    if sets:
        settings |= {"constraint": qa.Uniform(ARMS[:5], size=2), "control": ["none", "d"]}
    else:
        settings |= {"arms": ARMS[:4], "control": "none"}
    settings |= {"holdout": holdout, "arm_caps": {"a": 50_000} if caps else None}
    if stop:
        settings |= {"budget": 1e5, "cost_per_reward": dict.fromkeys("abc", 2), "stop": stop}
    if sites:
        bandit = qa.Federation(3, aggregation=sites, **settings).sites[0]
    else:
        bandit = qa.ContextualBandit(**settings)
    if warm:
        rows = {"contexts": {"x": [0, 1]}, "arms": ["a", "b"], "rewards": [0, 1]}
        bandit.warm_start(**rows, overlap=warm == "overlap")
    return bandit.guarantee


def budgeted(policy, size, holdout, stop, caps, warm, visits, **more):
    bandit = qa.BudgetedBandit(
        qa.Uniform(ARMS, size=size),
        privacy=qa.Privacy(1.0, visits=visits),
        policy=policy,
        budget=1e6,
        horizon=200_000,
        reward_range=(0, 1),
        cost_range=dict.fromkeys(ARMS, (0, 1)) | {"none": (0, 0)},
        control="none",
        holdout=holdout,
        stop=stop,
        arm_caps={"a": 50_000} if caps else None,
        **more,
    )
    if warm:
        bandit.warm_start(["a", "b"], rewards=[0, 1], costs=[0, 1])
    return bandit.guarantee


def cases():
    both, warms, stops = (False, True), (None, "apart", "overlap"), ("private", "exact")
    holdouts, visits, sites = (None, 0.1), (1, 3), (None, "plain", "secure")
    for case in itertools.product(
        MODELS, both, holdouts, (None, *stops), both, warms, visits, sites
    ):
        model, sets, _, stop, _, warm, _, shared = case
        if not ((model == "linear" and (sets or stop)) or (shared and warm == "overlap")):
            yield contextual, case
    policies = "auto", "batched-thompson"
    for case in itertools.product(policies, (1, 20), holdouts, stops, both, warms[:2], visits):
        yield budgeted, case


CASES = list(cases())


def loss_of(uses):
    """The privacy loss of mechanisms, each of which reads some share of a person's visits."""
    losses, shift = [pld.identity(STEP)], 0.0
    for part, share in uses:
        ratio = share * part.sensitivity / part.scale
        if part.noise == "gaussian":
            shift = math.hypot(shift, ratio)
        elif ratio:
            losses.append(
                pld.from_discrete_laplace_mechanism(ratio, value_discretization_interval=STEP)
            )
    if shift:
        losses.append(pld.from_gaussian_mechanism(1 / shift, value_discretization_interval=STEP))
    return reduce(lambda first, second: first.compose(second), losses)


def people(guarantee, overlap):
    """The loss of each way of spreading a person's visits over the campaign, holdout and past."""
    own = [part for part in guarantee.mechanisms if "past rows" not in part.purpose]
    groups, visits = (
        (own, guarantee.holdout_mechanisms, guarantee.past_mechanisms),
        guarantee.visits,
    )
    for counts in itertools.product(*(range(visits + 1 if group else 1) for group in groups)):
        if (counts[2], sum(counts[:2])) == (visits, visits) if overlap else sum(counts) == visits:
            shares = zip(groups, counts, strict=True)
            yield loss_of([(part, count / visits) for group, count in shares for part in group])


def exported(event, delta, times=1):
    accountants = (
        dp_accounting.pld.PLDAccountant(value_discretization_interval=STEP),
        dp_accounting.rdp.RdpAccountant(1 + np.geomspace(0.1, 2000, 200)),
    )
    accountant = next(each for each in accountants if each.supports(event))
    return accountant.compose(dp_accounting.SelfComposedDpEvent(event, times)).get_epsilon(delta)


def check(make, case):
    guarantee, overlap = make(*case), "overlap" in case
    held = sum(part.sensitivity / part.scale for part in guarantee.holdout_mechanisms)
    assert held == pytest.approx(float(0.1 in case))
    assert bool(guarantee.past_mechanisms) == (
        overlap or ("apart" in case and case[-1] not in ("plain", "secure"))
    )
    losses, event = list(people(guarantee, overlap)), guarantee.to_dp_event()
    rounding = STEP * (len(guarantee.mechanisms) + 2)
    left = guarantee.delta - sum(x.delta for x in guarantee.mechanisms if x.noise == "geometric")
    truth = max(loss.get_epsilon_for_delta(max(left, 1e-12)) for loss in losses)
    assert left > -1e-18 and truth - rounding <= guarantee.epsilon <= 1.2 * truth
    assert overlap or guarantee.epsilon == 1
    for times, delta in (1, 1e-2), (1, 1e-9), (4, 1e-6):
        truth = max(loss.self_compose(times).get_epsilon_for_delta(delta) for loss in losses)
        assert exported(event, delta, times) >= truth - times * rounding
    assert Guarantee.from_dict(guarantee.as_dict()) == guarantee


@pytest.mark.parametrize(
    ("make", "case"), CASES[::37], ids=lambda x: getattr(x, "__name__", str(x))
)
def test_some_combinations(make, case):
    check(make, case)


@pytest.mark.parametrize("model", ["numbers", "categories", None, "sets"])
@pytest.mark.parametrize("more", [{}, {"reserve": "expected"}, {"budget": None}])
def test_someone_who_comes_back_may_be_in_the_past_rows_and_in_either_group(model, more):
    settings = {"budget": 1e5, "cost_per_reward": 2, "value_per_reward": 9, "holdout": 0.1} | more
    settings |= {"arms": ARMS[:3], "control": "none", "per_person": {"cost": 6}}
    settings |= {"privacy": qa.Privacy(1.0), "reward_range": (0, 1)} | MODELS.get(model, {})
    if model == "sets":  # whose learner has Gaussian noise, and whose past rows have Laplace noise
        settings |= {"arms": None, "constraint": qa.Uniform(ARMS, 20), "control": None}
        settings |= {"holdout": None, "per_person": {"cost": 120}}
    told = {"contexts": {"x": [0]}} if model in MODELS else {}
    bandit = (qa.ContextualBandit if told else qa.BudgetedBandit)(**settings)
    bandit.warm_start(arms=["a"], rewards=[1], people=["ann"], **told)
    groups = bandit.guarantee.groups()
    left = 1e-6 - sum(part.delta for part in groups["campaign"] if part.noise == "geometric")
    assert bandit.guarantee.epsilon == 1
    for later in groups["campaign"][1:], groups.get("holdout", ()):  # all but the learner
        loss = loss_of([(part, 1) for part in groups["past"] + later])
        rounding = STEP * (len(later) + 2)
        assert 0.5 < loss.get_epsilon_for_delta(max(left, 1e-12)) <= 1 + rounding
        truth = loss.self_compose(10).get_epsilon_for_delta(1e-6)
        assert exported(bandit.guarantee.to_dp_event(), 1e-6, 10) >= truth - 10 * rounding


def test_exact_composition_leaves_no_epsilon_or_delta_unused():
    def guarantee(model):
        return contextual(model, False, 0.1, "private", False, None, 1, None)

    (learner, *others), laplace = guarantee("numbers").mechanisms, guarantee("categories")
    truth = loss_of([(part, 1) for part in (learner, *others)]).get_epsilon_for_delta(learner.delta)
    assert truth == pytest.approx(1, abs=STEP * (len(others) + 2))
    assert learner.epsilon > 1.08 * (1 - sum(part.epsilon for part in others))
    assert laplace.delta == laplace.mechanisms[1].delta == 1e-6


@pytest.mark.slow
def test_every_combination():
    for make, case in CASES:
        check(make, case)


def trials():
    """Campaigns with metrics: one, one with a guardrail, and more than are composed one by one."""
    for count, guarded in (1, 0), (1, 1), (7, 2):
        names = [f"m{number}" for number in range(count)]
        more = {
            "metrics": dict.fromkeys(names, (-3, 5)),
            "guardrails": dict.fromkeys(names[:guarded], 1),
        }
        plain, fixed = partial(contextual, **more), partial(contextual, **more, policy="fixed")
        yield plain, ("numbers", False, 0.1, "private", True, "apart", 3, None)
        yield plain, ("categories", True, 0.1, None, False, "overlap", 1, None)
        yield plain, ("numbers", False, 0.1, None, False, None, 1, "secure")
        yield fixed, ("numbers", False, 0.1, None, True, None, 1, None)
        for policy, size in ("auto", 20), ("fixed", 1):
            yield partial(budgeted, **more), (policy, size, 0.1, "private", False, None, 3)


@pytest.mark.parametrize(("make", "case"), list(trials()))
def test_metrics_fit_into_the_guarantee(make, case):
    check(make, case)
    assert any("metric m0" in part.purpose for part in make(*case).mechanisms)


def with_holdout(warm=None, visits=1):
    return contextual("numbers", False, 0.1, None, False, warm, visits, None)


def test_four_campaigns_cost_four_for_someone_held_out_of_each():
    guarantee = with_holdout()
    assert exported(guarantee.to_dp_event(), 1e-6, 4) >= 4
    assert exported(guarantee.to_dp_event("holdout"), 1e-6, 4) == pytest.approx(4, abs=0.02)
    assert exported(guarantee.to_dp_event("campaign"), 1e-6, 4) == pytest.approx(2.14, abs=0.02)
    with pytest.raises(qa.InvalidInput, match="group"):
        guarantee.to_dp_event("past")


def test_the_event_is_exact_where_all_noise_is_laplace():
    guarantee = budgeted("auto", 1, 0.1, "private", False, "apart", 1)
    assert exported(guarantee.to_dp_event(), 1e-6, 4) == pytest.approx(4, abs=0.02)


def test_someone_in_the_past_rows_and_the_holdout():
    assert with_holdout("overlap").epsilon == pytest.approx(1.92, abs=5e-3)
    assert "someone in both gets ε = 1.92." in str(with_holdout("apart"))
    assert 1.8 <= with_holdout("overlap", visits=1000).epsilon < 1.82  # the learner has 0.8


def test_someone_in_both_pays_for_the_money_too():
    overlap, apart = (
        contextual("numbers", False, None, "private", True, warm, 1, None)
        for warm in ("overlap", "apart")
    )
    assert f"someone in both gets ε = {overlap.epsilon:.3g}." in str(apart)
    assert "someone in both gets ε = 2." in str(budgeted("auto", 1, None, "exact", False, True, 1))


def test_a_record_that_does_not_list_the_holdout_still_exports_it():
    record = with_holdout().as_dict()
    del record["holdout_mechanisms"], record["holdout_exact_gaussian"]
    event = Guarantee.from_dict(record).to_dp_event("holdout")
    assert exported(event, 1e-6, 4) == pytest.approx(4, abs=0.02)
