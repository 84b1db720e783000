"""Every calibration against OpenDP's maps and Google's dp-accounting.

Neighbours replace one person. Each test measures how far that really moves the noised values, and
which scales are really drawn, so the accountants get no sensitivity that the product worked out.
"""

import itertools
import json
import math

import dp_accounting
import numpy as np
import opendp.prelude as dp
import polars as pl
import pytest
from dp_accounting.pld import privacy_loss_distribution as pld
from hypothesis import given
from hypothesis import strategies as st

import quietarm as qa
from quietarm.algorithms.budgeted.arm_sums import GRID
from quietarm.algorithms.contextual.setup import Setup
from quietarm.algorithms.contextual.start import start_learner
from quietarm.algorithms.leaky import feducb, zhou_chowdhury
from quietarm.algorithms.leaky.tree import tree_depth
from quietarm.algorithms.linear import sums as linear_sums
from quietarm.audit.privacy.budgeted_live import new_bandit
from quietarm.federation.sharing import Sharing
from quietarm.money import meter
from quietarm.privacy import calibration, local
from quietarm.privacy.guarantee import NO_PRIVACY
from quietarm.privacy.settings import LocalPrivacy
from quietarm.releases.linear import ModelShape
from quietarm.sensing import Ledger, Sensor, Task

dp.enable_features("contrib")
INTEGERS = dp.vector_domain(dp.atom_domain(T="i64"))
EPSILONS = [0.1, 1.0, 4.0]
# Shifts are recovered in floating point, and accountants search over a grid.
SLACK = 1.001


class Script:
    """Noise that is zero but for one chosen draw, and that notes every scale asked for."""

    def __init__(self, place=-1, size=0):
        self.place, self.size, self.scales, self.kinds = place, size, [], set()

    def _draw(self, kind, scale, count):
        places = len(self.scales) + np.arange(count)
        self.scales += [float(scale)] * count
        self.kinds.add(kind)
        return np.where(places == self.place, self.size, 0)

    def laplace(self, scale, size):
        return self._draw("laplace", scale, size)

    def gaussian(self, scale, size):
        return self._draw("gaussian", scale, size)


def laplace_epsilon(shifts, scales):
    """By OpenDP's map for the sampler that runs live."""
    return sum(
        dp.m.make_laplace(INTEGERS, dp.l1_distance(T="i64"), scale=scale).map(round(abs(shift)))
        for shift, scale in zip(shifts, scales, strict=True)
        if round(shift)
    )


def gaussian_epsilons(distance, scale, delta):
    """By OpenDP's map and conversion, and exactly, for continuous noise, by dp-accounting."""
    sampler = dp.m.make_gaussian(INTEGERS, dp.l2_distance(T="f64"), scale=scale)
    converted = dp.c.make_zCDP_to_approxDP(sampler).map(float(distance)).epsilon(delta)
    return converted, dp_accounting.get_epsilon_gaussian(scale / distance, delta)


def assert_gaussian_fits(distance, scale, epsilon, delta):
    converted, exact = gaussian_epsilons(distance, scale, delta)
    assert converted == pytest.approx(epsilon, rel=SLACK - 1)
    assert 0.8 * epsilon < exact <= epsilon


def noise_map(observe, step):
    """A matrix with each draw's effect on the outputs, and the script that noted the draws."""
    base = observe(script := Script())
    effects = [observe(Script(place, step)) - base for place in range(len(script.scales))]
    return np.transpose(effects) / step, script


def hiding_shift(effects, change):
    """The move of the draws that changes the outputs as a person's data did. One must exist."""
    shift = np.linalg.lstsq(effects, change)[0]
    assert effects @ shift == pytest.approx(change, abs=1e-6 * np.abs(change).max())
    return shift


@pytest.mark.parametrize("delta", [1e-3, 1e-6, 1e-12])
@pytest.mark.parametrize("epsilon", [0.01, *EPSILONS, 30.0])
def test_plain_mechanisms(epsilon, delta):
    scale = calibration.laplace("", 7, epsilon).scale
    assert epsilon / SLACK < laplace_epsilon([7], [scale]) <= epsilon
    scale = calibration.gaussian("", 7, epsilon, delta).scale
    converted, exact = gaussian_epsilons(7, scale, delta)
    assert exact <= epsilon and converted == pytest.approx(epsilon, rel=1e-4)
    rho = calibration.zcdp_rho(epsilon, delta)
    assert calibration.zcdp_epsilon(rho, delta) == pytest.approx(epsilon)


@pytest.mark.parametrize("delta", [1e-3, 1e-6, 1e-12])
@pytest.mark.parametrize("epsilon", [0.01, *EPSILONS, 30.0])
def test_the_exact_gaussian_wastes_nothing(epsilon, delta):
    scale = calibration.exact_gaussian("", GRID, epsilon, delta).scale
    assert epsilon / SLACK < gaussian_epsilons(GRID, scale, delta)[1] <= epsilon * (1 + 1e-9)


@pytest.mark.parametrize("epsilon", [1e-6, 1e3, 1e6])
def test_the_exact_gaussian_at_the_ends_of_epsilon(epsilon):
    scale = calibration.exact_gaussian("", GRID, epsilon, 1e-6).scale
    least = GRID * dp_accounting.get_sigma_gaussian(epsilon, 1e-6)
    assert least <= scale <= calibration.gaussian("", GRID, epsilon, 1e-6).scale * SLACK


@pytest.mark.parametrize("sensitivity", [1, 30])
def test_the_exact_calibration_holds_for_the_discrete_gaussian_itself(sensitivity):
    scale = calibration.exact_gaussian("", sensitivity, 1.0, 1e-6).scale
    losses = pld.from_discrete_gaussian_mechanism(
        scale, sensitivity, value_discretization_interval=1e-5
    )
    assert losses.get_epsilon_for_delta(1e-6) <= 1


@pytest.mark.parametrize("epsilon", [0.5, 4.0])
def test_the_discrete_gaussian_itself_at_a_coarse_grid(epsilon):
    scale = calibration.gaussian("", 1, epsilon, 1e-6).scale
    assert pld.from_discrete_gaussian_mechanism(scale).get_epsilon_for_delta(1e-6) <= epsilon


@pytest.mark.parametrize(
    ("policy", "arms", "privacy", "kind"),
    [
        *(("batched-thompson", 1, qa.Privacy(epsilon), "laplace") for epsilon in EPSILONS),
        ("batched-thompson", 2, qa.Privacy(2, visits=2), "laplace"),
        ("batched-thompson", 3, qa.Privacy(1, unit="arm"), "laplace"),
        ("batched-thompson", 3, qa.Privacy(1, unit="value"), "laplace"),
        ("batched-thompson", 16, qa.Privacy(4), "gaussian"),
        ("batched-thompson", 12, qa.Privacy(8, visits=2, delta=1e-4), "gaussian"),
        ("batched-thompson", 12, qa.Privacy(8, delta=0), "laplace"),
        ("dp-imed", 2, qa.Privacy(1), "laplace"),
        ("opbm", 2, qa.Privacy(1), "laplace"),
        ("mrcb", 1, qa.Privacy(4, unit="value"), "laplace"),
    ],
)
@pytest.mark.slow
def test_a_live_budgeted_bandits_releases(policy, arms, privacy, kind):
    def start():
        return new_bandit(
            privacy, arms, policy=policy, stop="private" if privacy.delta else "exact"
        )

    def observe(noise, changed=(), pair=(1, 1)):
        bandit, seen = start(), []
        bandit._engine.learner.noise = noise
        for step in range(rounds):
            values = np.zeros((2, arms))
            values[exposed] = np.tile(pair, (arms, 1)).T[exposed] * (step in changed)
            rewards, costs = (dict(enumerate(row)) for row in values)
            bandit.feedback(bandit.decide().id, rewards=rewards, costs=costs)
            seen.append(bandit._engine.learner.releases.sums.copy())
        return np.ravel(seen)

    exposed = {"person": np.s_[:], "arm": np.s_[:, 0], "value": np.s_[0, 0]}[privacy.unit]
    rounds = max(start()._chooser.design.calibration.schedule.first_batch, 17)
    effects, script = noise_map(observe, GRID)
    assert script.kinds == {kind}
    changes = [observe(Script(), range(first, first + privacy.visits)) for first in range(10)]
    # A reward may also rise while its cost falls.
    rise, fall = (observe(Script(), range(privacy.visits), pair) for pair in ((1, 0), (0, 1)))
    shifts = [hiding_shift(effects, change) for change in (*changes, rise, rise - fall)]
    guarantee = start().guarantee
    stop = [part for part in guarantee.mechanisms if part.noise == "geometric"]
    epsilon = guarantee.epsilon - sum(part.epsilon for part in stop)
    if kind == "laplace":
        worst = max(laplace_epsilon(shift, script.scales) for shift in shifts)
        assert worst == pytest.approx(epsilon, rel=1e-6)
    else:
        (scale,) = set(script.scales)
        delta = guarantee.delta - sum(part.delta for part in stop)
        assert_gaussian_fits(max(map(np.linalg.norm, shifts)), scale, epsilon, delta)


@pytest.mark.parametrize("policy", ["auto", "batched-thompson"])
@pytest.mark.parametrize("visits", [1, 3])
@pytest.mark.parametrize("epsilon", EPSILONS)
def test_the_stop(epsilon, visits, policy):
    costs = {"a": (0, 2.5), "b": (1, 2), "c": (0.1, 7), "d": (3, 3), "e": (0, 4)}
    constraint = qa.Partition({"x": ["a", "b"], "y": ["c", "d", "e"]}, per_group={"x": 1, "y": 2})
    privacy = qa.Privacy(epsilon, visits=visits)
    bandit = qa.BudgetedBandit(
        constraint,
        budget=1e7,
        privacy=privacy,
        reward_range=(0, 1),
        cost_range=costs,
        policy=policy,
    )
    engine, (*learning, stop) = bandit._engine, bandit.guarantee.mechanisms
    widest = max(
        sum(costs[arm][1] - costs[arm][0] for arm in arms)
        for arms in itertools.combinations(costs, 3)
        if constraint.is_feasible(arms)
    )
    book, script = engine.budget.meter, Script()
    margin, engine.learner.noise, book[meter.GRANT] = meter.margin(book), script, 0
    bandit.decide()
    (scale,) = set(script.scales)
    cost = laplace_epsilon([widest * visits * engine.budget.terms.per_coin], [scale])
    assert cost == pytest.approx(stop.epsilon, rel=1e-6)
    assert cost + sum(part.epsilon for part in learning) <= epsilon * (1 + 1e-9)
    beyond = math.exp(-(margin + 1) / scale)
    if policy == "auto":
        assert math.expm1(cost) * beyond / (1 - beyond) <= stop.delta
    else:
        assert (1 + math.exp(epsilon)) * beyond <= stop.delta
    assert stop.delta + sum(part.delta for part in learning) <= privacy.delta


def test_all_of_the_stops_thresholds_share_one_delta():
    assert sum(map(meter.threshold_share, range(100_000))) <= 1


@pytest.mark.parametrize("visits", [1, 2])
def test_a_budgeted_warm_start(visits):
    def table(arm, value):
        bandit = new_bandit(qa.Privacy(1.0, visits=visits), 2, policy="batched-thompson")
        bandit._engine.learner.noise = script = Script()
        values = [0.5] * 400 + [value] * visits
        bandit.warm_start([0, 1] * 200 + [arm] * visits, rewards=values, costs=values)
        releases = bandit._engine.learner.releases
        halves = releases.counts / 2
        return np.vstack([releases.sums - halves, halves]).ravel() * GRID, script.scales

    tables = [table(arm, value) for arm in (0, 1) for value in (0, 1)]
    costs = [
        laplace_epsilon(a - b, scales) for (a, scales), (b, _) in itertools.combinations(tables, 2)
    ]
    assert max(costs) == pytest.approx(1.0)


def record(features, reward, model=0):
    rows, sums = np.empty((1, 3)), np.zeros(ModelShape(2, 3).size, np.int64)
    linear_sums.scale_rows(np.array([features], float), 1.0, 0.0, rows)
    linear_sums.add_record(sums, model, rows[0], reward)
    return sums


FURTHEST = np.linalg.norm(record([1, 0, 0], 1.0) - record([0.5, 0.75**0.5, 0], -1.0))
records = st.builds(
    record, st.lists(st.floats(-2, 2), min_size=3, max_size=3), st.floats(-2, 2), st.integers(0, 1)
)


@given(records, records)
def test_no_two_records_lie_further_apart_than_the_sensitivity(first, second):
    assert np.linalg.norm(first - second) <= linear_sums.SENSITIVITY < 1.005 * FURTHEST


@pytest.mark.parametrize(
    ("privacy", "decisions", "sharing", "honest"),
    [
        *((qa.Privacy(epsilon), 10_000, Sharing(), 1) for epsilon in EPSILONS),
        (qa.Privacy(1.0, visits=3, delta=1e-9), 10_000, Sharing(sites=5), 1),
        (qa.Privacy(1.0), None, Sharing(), 1),
        (qa.Privacy(1.0), 3, Sharing(), 1),
        (qa.Privacy(1.0), 10_000, Sharing(sites=9, aggregation="secure"), 8),
        (qa.Privacy(4.0), 10_000, Sharing(sites=9, aggregation="secure", quorum=6, colluders=2), 4),
    ],
)
def test_all_syncs_of_a_site(privacy, decisions, sharing, honest):
    # A site's own release splits the guarantee, and is checked in test_own_releases.py.
    options = {"own_evidence": 0}
    plan = Setup(
        shape=ModelShape(1, 1),
        privacy=privacy,
        decisions=decisions,
        sharing=sharing,
        options=options,
    )

    def observe(noise):
        group = start_learner(plan, noise, 0)
        return np.ravel([group.close() for _ in group.counts])

    effects, script = noise_map(observe, 2**40)
    (scale,) = set(script.scales)
    # A unit change in one batch's sums is hidden by one column of the inverse.
    stretch = np.linalg.norm(np.linalg.inv(effects), axis=0).max()
    distance = privacy.visits * linear_sums.SENSITIVITY * stretch
    assert_gaussian_fits(distance, scale * honest**0.5, privacy.epsilon, privacy.delta)


@pytest.mark.parametrize("overlap", [False, True])
def test_a_contextual_warm_start(overlap):
    script = Script()
    site = qa.ContextualBandit(1, privacy=qa.Privacy(1.0), horizon=1, _noise=script)
    site.warm_start(actions=[[1.0]], rewards=[1.0], overlap=overlap)
    site.feedback(site.decide(actions=[[1.0]]).id, reward=1.0)
    (scale,) = set(script.scales)
    distance = linear_sums.SENSITIVITY * 1024 * math.sqrt(1 + overlap)
    assert_gaussian_fits(distance, scale, site.guarantee.epsilon, site.guarantee.delta)


@pytest.mark.parametrize("epsilon", EPSILONS)
def test_published_trees_have_enough_noise_and_still_claim_nothing(epsilon):
    privacy, syncs = qa.Privacy(epsilon), 40
    for sigma in (
        feducb.constants(privacy, 4, 1000, 5, syncs=syncs).sigma,
        zhou_chowdhury.constants(privacy, 4, syncs, 5).sigma,
    ):
        assert gaussian_epsilons(math.sqrt(4.5 * tree_depth(syncs)), sigma, 1e-6)[1] <= epsilon
    leaky = [
        qa.Federation(2, 2, privacy=privacy, horizon=99, policy=policy, allow_leaks=True)
        for policy in ("feducb", "zhou-chowdhury")
    ] + [new_bandit(privacy, policy="dp-ucb-int", allow_leaks=True)]
    for guarantee in (NO_PRIVACY, *(each.guarantee for each in leaky)):
        assert guarantee.to_dp_event() == dp_accounting.NonPrivateDpEvent()


@pytest.mark.parametrize("epsilon", EPSILONS)
def test_a_devices_rewards(epsilon, monkeypatch):
    monkeypatch.setattr(local, "SecureNoise", lambda: script)
    ranges, seen = {"a": (0, 1), "b": (-3, 5), "c": (2, 4)}, []
    for reward in (-99, 99):
        script = Script()
        rewards = dict.fromkeys(ranges, reward)
        seen.append([*local.noise_rewards(rewards, reward_range=ranges, epsilon=epsilon).values()])
    shifts = np.diff(seen, axis=0)[0] / np.ptp(list(ranges.values()), axis=1) * local.STEPS
    assert laplace_epsilon(shifts, script.scales) == pytest.approx(epsilon)


@pytest.mark.parametrize("bins", [None, 6])
@pytest.mark.parametrize("epsilon", EPSILONS)
def test_a_devices_stream(epsilon, bins):
    sensor, seen = Sensor((0, 1), epsilon=epsilon, bins=bins, reports=11, refreshes=3), []
    for reading in (-9, 9):
        perturber = Ledger({"x": epsilon}).join(Task("t", {"x": sensor}))
        perturber._noise = script = Script()
        reports = [perturber.report({"x": reading})["x"] for _ in range(11)]
        seen.append([report for i, report in enumerate(reports) if sensor.is_refresh(i)])
    shifts = np.diff(seen, axis=0).ravel() * (1 if bins else local.STEPS)
    assert laplace_epsilon(shifts, script.scales) == pytest.approx(epsilon)


@pytest.mark.parametrize("actions", [None, 2])
@pytest.mark.parametrize("visits", [1, 2])
def test_a_private_evaluation(visits, actions, monkeypatch):
    from quietarm.evaluate import run

    script = Script()
    monkeypatch.setattr(run, "SecureNoise", lambda: script)
    log = pl.DataFrame({"action": ["a", "b"] * 500, "reward": 1.0, "propensity": 0.5})
    privacy = qa.Privacy(1.0, visits=visits)
    guarantee = run.evaluate(log, privacy=privacy, reward_range=(0, 1), actions=actions).guarantee
    # A row moves two counts of actions by 1, and each of four sums by its whole grid.
    shifts = ([] if actions else [visits] * 2) + [2**20 * visits] * 4
    assert laplace_epsilon(shifts, script.scales) == pytest.approx(guarantee.epsilon)


GUARANTEES = {
    "Laplace and the stop": lambda privacy: new_bandit(privacy, budget=1e5),
    "Gaussian and the stop": lambda privacy: new_bandit(
        privacy, 20, budget=1e6, policy="batched-thompson"
    ),
    "exact Gaussian": lambda privacy: new_bandit(privacy, 20, stop="exact"),
    "hybrid counters": lambda privacy: new_bandit(privacy, policy="opbm"),
    "local rewards": lambda privacy: new_bandit(LocalPrivacy(privacy.epsilon)),
    "contextual": lambda privacy: qa.ContextualBandit(3, privacy=privacy, horizon=1000),
    "secure": lambda privacy: qa.Federation(3, 2, privacy=privacy, aggregation="secure"),
    "perturber": lambda privacy: Ledger({"x": 9}).join(
        Task("t", {"x": Sensor((0, 1), epsilon=privacy.epsilon)})
    ),
}


@pytest.mark.parametrize("epsilon", EPSILONS)
@pytest.mark.parametrize("name", GUARANTEES)
def test_an_accountant_reads_the_exported_event_and_agrees(name, epsilon):
    guarantee = GUARANTEES[name](qa.Privacy(epsilon)).guarantee
    event = guarantee.to_dp_event()
    accountants = (
        dp_accounting.pld.PLDAccountant(value_discretization_interval=epsilon * 1e-4),
        dp_accounting.rdp.RdpAccountant(1 + np.geomspace(0.1, 2000, 500)),
    )
    (accountant, *_) = [each for each in accountants if each.supports(event)]
    stop_delta = sum(part.delta for part in guarantee.mechanisms if part.noise == "geometric")
    found = accountant.compose(event).get_epsilon(max(guarantee.delta - stop_delta, 1e-12))
    assert found == pytest.approx(epsilon, rel=SLACK - 1)
    record = json.loads(guarantee.to_json())
    assert (record["epsilon"], record["neighbours"]) == (epsilon, "replace one")
