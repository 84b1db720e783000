"""The checks that every budgeted policy must pass. A new file in the registry joins them."""

from dataclasses import replace

import numpy as np
import pytest

from quietarm import InvalidInput, Matroid, Privacy, Uniform
from quietarm._random import new_stream
from quietarm.algorithms.budgeted.registry import POLICIES, policy_named
from quietarm.algorithms.planned_index.releases import ArmEvidence
from quietarm.policies.budgeted.interface import choose
from quietarm.releases.arms import ArmReleases, Campaign, no_releases
from quietarm.simulate.budgeted.problems import table_problem
from quietarm.simulate.budgeted.run import run_once
from tests.constraints.brute_force import KINDS, random_constraint

ARMS = 7
# A plain trial gives single arms, and learns nothing. It has tests of its own.
LEARNING = {name: policy for name, policy in POLICIES.items() if not policy.by_arm}
every_policy = pytest.mark.parametrize("policy", LEARNING.values(), ids=LEARNING)


def odd_campaign(policy, rng):
    """Ranges that are negative, offset, constant or free, with some arms paused."""
    low = np.array([rng.choice([-3.0, 0, 0, 2], ARMS), rng.choice([0.0, 0, 1], ARMS)])
    span = rng.choice([0.0, 1, 1, 10], (2, ARMS))
    epsilon = np.inf if policy.releases == "exact" else rng.choice([0.01, 1, np.inf])
    active = rng.random(ARMS) < rng.choice([0.6, 1])
    return Campaign(low, span, active, 1e4, int(rng.choice([0, 10**6])), float(epsilon))


def odd_releases(rng, campaign, least=0):
    """Sums that noise may have thrown far outside their range, with feedback still awaited."""
    counts = rng.choice([least, 10, 10**4, 10**7], ARMS)
    noise = 2 / campaign.epsilon**2 * (counts > 0)
    sums = rng.choice([0, 0.3, 0.6, 1], (2, ARMS)) * counts
    sums = (sums + np.sqrt(noise) * rng.normal(size=(2, ARMS))) * (campaign.span > 0)
    return ArmReleases(counts + rng.integers(3, size=ARMS), counts, counts.copy(), sums, noise)


def evidence_of(releases):
    counts = np.maximum(releases.counts, 1)
    noise, sampling = (
        np.multiply.outer(x / counts, np.eye(2)) for x in (releases.noise_variance / counts, 0.25)
    )
    seen = releases.counts, releases.pulls, releases.pulls - releases.counts
    return ArmEvidence((releases.sums / counts).T, noise, sampling, *seen, 1.0, 2.0, np.inf)


def decide(state, constraint, campaign, releases, seed=0, policy=None):
    chosen, number = np.full(constraint.max_size, -1), int(releases.pulls.sum()) + 1
    structure, stream = constraint.structure(), new_stream(seed)
    if policy and policy.plan:
        state, _ = policy.plan(state, structure, campaign, evidence_of(releases), number)
    return sorted(chosen[: choose(state, structure, campaign, releases, number, stream, chosen)])


@every_policy
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_plays_feasible_sets_and_writes_to_no_release(policy, kind):
    rng = np.random.default_rng(0)
    for bases in (True, False, True):
        constraint, feasible = random_constraint(kind, bases, rng)
        for seed in range(25):
            campaign = odd_campaign(policy, rng)
            releases = odd_releases(rng, campaign, least=seed % 2)
            inputs = [*releases, *campaign[:3]]
            before = [array.copy() for array in inputs]
            played = decide(
                policy.start(campaign), constraint, campaign, releases, seed, policy=policy
            )
            assert played in (feasible(campaign.active) or [[]])
            assert all(map(np.array_equal, inputs, before))


@every_policy
def test_a_restart_changes_no_decision(policy):
    rng, constraint = np.random.default_rng(1), Uniform(range(ARMS), 3)
    for seed in range(20):
        campaign = odd_campaign(policy, rng)
        used, releases = policy.start(campaign), no_releases(ARMS)
        for _ in range(4):
            more = odd_releases(rng, campaign, least=10)
            for total, extra in zip(releases, more, strict=True):
                total += 2 * extra + total
            fresh = decide(
                policy.start(campaign), constraint, campaign, releases, seed, policy=policy
            )
            assert decide(used, constraint, campaign, releases, seed, policy=policy) == fresh


@every_policy
def test_tries_every_arm_while_feedback_is_late(policy):
    campaign = Campaign(np.zeros((2, ARMS)), np.ones((2, ARMS)), np.ones(ARMS, bool), 1e4, 0, 1.0)
    state, releases = policy.start(campaign), no_releases(ARMS)
    for seed in range(60):
        releases.pulls[
            decide(state, Uniform(range(ARMS), 2), campaign, releases, seed, policy)
        ] += 1
    assert releases.pulls.min() >= 5


def easy_problem(constraint, budget):
    """Arms 0 and 1 earn most and cost least."""
    return table_problem(
        constraint,
        arms=[0, 1, 2, 3] * 2,
        rewards=[8, 7, 0, 0, 10, 9, 2, 3],
        costs=[1.0, 1.2, 1.6, 1.6, 1.2, 1.4, 2, 1.8],
        reward_range=(0, 10),
        cost_range=(0, 2),
        budget=budget,
    )


def privacy_for(policy):
    return None if policy.releases == "exact" else Privacy(20, unit="value")


@every_policy
@pytest.mark.slow
def test_learns_within_the_budget_and_repeats_with_its_seed(policy):
    problem = easy_problem(Uniform(range(4), 2), 20_000)
    for privacy in {None, privacy_for(policy)}:
        first, again = (run_once(problem, policy=policy.name, privacy=privacy) for _ in range(2))
        assert 0.99 * problem.budget < first.spent <= problem.budget
        assert np.array_equal(first.curve, again.curve)
        share = first.expected_reward / problem.optimum()
        assert 0.4 < share < 0.6 if policy.name == "random" else share > 0.9


@every_policy
@pytest.mark.slow
def test_an_oracle_plays_like_the_matroid_that_it_describes(policy):
    plain = easy_problem(Uniform(range(4), 2), 600)
    asked = replace(plain, constraint=Matroid(range(4), lambda arms: len(arms) <= 2))
    runs = [run_once(each, policy=policy.name, privacy=None) for each in (plain, asked)]
    assert np.array_equal(runs[0].pulls, runs[1].pulls)


@every_policy
def test_privacy_is_delivered_flagged_or_refused(policy):
    problem = easy_problem(Uniform(range(4), 2), 20_000)
    if policy.releases == "exact":
        with pytest.raises(InvalidInput, match="privacy=None"):
            run_once(problem, policy=policy.name, privacy=Privacy(1))
    else:
        guarantee = run_once(problem, policy=policy.name, privacy=Privacy(1)).guarantee
        assert guarantee.private == (policy.releases != "interval" and not policy.leaks)


def test_names_are_resolved_or_suggested():
    assert policy_named("auto") is POLICIES["planned-index"]
    with pytest.raises(InvalidInput, match="Did you mean 'opbm'"):
        policy_named("obpm")
