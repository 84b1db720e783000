import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from dp_accounting import get_epsilon_gaussian
from scipy.special import ndtr

from quietarm._random import new_stream
from quietarm.algorithms.budgeted import calibration
from quietarm.algorithms.budgeted.arm_sums import GRID
from quietarm.algorithms.linear.learner import ToeplitzLearner
from quietarm.algorithms.logistic.learner import LogisticLearner
from quietarm.algorithms.logistic.sums import sensitivity
from quietarm.algorithms.planned_index.planner import Planner
from quietarm.algorithms.planned_index.sums import WAITING
from quietarm.audit.privacy import bounds, budgeted_live, contextual, devices, logistic, suite
from quietarm.audit.privacy.bounds import AttackRates, distinguish
from quietarm.audit.privacy.checks import AuditNoise, run_check, run_with_power
from quietarm.audit.privacy.leaks import known_leaks
from quietarm.audit.privacy.samplers import SCALES, check_sampler
from quietarm.live.budgeted.draws import Draws
from quietarm.network.trial import write_federation
from quietarm.privacy.settings import Privacy
from tests.released.interface import lost_keys

EXAMPLES = Path(__file__).parents[2] / "examples"
DEFAULTS = {check.name: check for check in suite.default_checks(1.0)}


def test_the_bound_inverts_the_definition():
    assert AttackRates(0.5, 0.1).epsilon(0.1) == pytest.approx(math.log(4))
    assert AttackRates(0.8, 0.1).epsilon(0, people=3) == pytest.approx(math.log(2))
    assert AttackRates(0.43, 0.1).epsilon(0.01, people=2) == pytest.approx(math.log(2))
    assert AttackRates(0.1, 0.5).epsilon(0) == AttackRates(0.1, 0.5).gaussian_epsilon(1e-6) == 0
    found = AttackRates(ndtr(0.5), ndtr(-1)).gaussian_epsilon(1e-6, people=3)
    assert found == pytest.approx(get_epsilon_gaussian(2.0, 1e-6), rel=1e-6)


def test_choosing_among_many_tests_does_not_inflate_the_bound(monkeypatch):
    monkeypatch.setattr(bounds, "FALSE_ALARM", 0.2)
    random = np.random.default_rng(0)
    found = [distinguish(*random.normal(size=(2, 200, 60)))[0].epsilon(0) for _ in range(60)]
    assert np.count_nonzero(found) <= 0.2 * len(found)


@pytest.mark.parametrize("epsilon", suite.EPSILONS)
def test_the_bound_on_plain_laplace_is_nearly_the_truth(epsilon):
    outcome = run_check(devices.laplace_check(epsilon), effort=2)
    assert 0.8 * epsilon <= outcome.epsilon_lower_bound <= epsilon


@pytest.mark.slow
def test_the_quick_audit(command, tmp_path):
    code, out, _ = command("audit", "privacy", "--quick", "--json", "--out", tmp_path)
    checks = json.loads(out)["checks"]
    assert code == 0
    assert not lost_keys("audit privacy", json.loads(out))
    assert [check["expected"] for check in checks].count("leak") == 10
    for check in checks:
        above = check["epsilon_lower_bound"] > check["epsilon_claimed"]
        assert above == (check["expected"] == "leak"), check
    assert "never prove it" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_leak_between_two_handles_shows_in_the_decisions_alone():
    check = next(each for each in known_leaks() if "cache" in each.name)
    arms_only = replace(check, experiment=lambda *run: check.experiment(*run)[:, :2])
    assert run_check(arms_only).refuted


# No release falls in the checks of two handles, so the known leaks show its power.
@pytest.mark.parametrize("name", [name for name in DEFAULTS if "two handles" not in name])
@pytest.mark.slow
def test_each_default_fails_when_its_noise_is_cut(name):
    few_runs = name in ("caps with features", "budgeted, whole campaign", "contextual", "federated")
    few_runs |= name == "guardrail, the halt"
    cut = 1 / 8 if name.startswith("stored") else 1 / 4 if few_runs else 1 / 2
    cut = 1 / 16 if name == "offers, whole campaign" else cut
    assert run_check(DEFAULTS[name], noise=cut).refuted


def test_a_check_that_cannot_fail_is_reported_as_powerless():
    blind = replace(DEFAULTS["perturber"], experiment=lambda side, runs, noise: np.ones((9, 1)))
    assert run_with_power(blind).caught_at is None
    assert run_with_power(DEFAULTS["perturber"]).caught_at == 1 / 2


@pytest.mark.slow
def test_a_budgeted_policy_that_peeks_at_raw_sums_is_caught(monkeypatch):
    choose = Draws.prepare

    def peeking(chooser, *arguments):
        learner = chooser._learner
        honest, counts = learner.releases, np.maximum(learner.sums.waiting, 1) * 100
        raw = learner.sums.pending * [[100], [0]] / GRID + [[0], [50]]
        learner.releases = honest._replace(sums=raw, counts=counts, noise_variance=np.zeros(2))
        chooser.drop_cache()
        try:
            return choose(chooser, *arguments)
        finally:
            learner.releases = honest

    monkeypatch.setattr(Draws, "prepare", peeking)
    assert run_check(budgeted_live.campaign_check("", Privacy(1.0)), effort=0.6).refuted


@pytest.mark.slow
def test_a_plan_that_peeks_at_raw_sums_is_caught(monkeypatch):
    current = Planner.current

    def peeking(planner, structure, campaign, round_number):
        plan, sums = current(planner, structure, campaign, round_number), planner._learner.arrays
        arm = int(sums.pending[:, 1].sum() > GRID * sums.tallies[:, WAITING].sum())
        sets, bounds = np.array([[1, arm]]), np.ones(1)
        return plan._replace(sets=sets, bounds=bounds, last_round=round_number)

    check = budgeted_live.campaign_check("", Privacy(1.0), policy="auto")
    assert not run_check(check, effort=0.5).refuted
    monkeypatch.setattr(Planner, "current", peeking)
    assert run_check(check, effort=0.5).refuted


def test_logistic_voters_that_peek_at_raw_sums_are_caught(monkeypatch):
    advance = LogisticLearner.advance

    def peeking(learner, *arguments):
        advance(learner, *arguments)
        learner.arrays.voters[0, 0, 0] = learner.arrays.unsent[0, 1]

    check = logistic.live_check("", Privacy(1.0))
    assert not run_check(check).refuted
    monkeypatch.setattr(LogisticLearner, "advance", peeking)
    assert run_check(check).refuted


@pytest.mark.parametrize(
    "setup",
    [logistic.vectors, logistic.categories, pytest.param(logistic.sets, marks=pytest.mark.slow)],
)
def test_a_wrong_sensitivity_of_the_logistic_sums_is_caught(setup, monkeypatch):
    def halved(*arguments):
        bound, moved = sensitivity(*arguments)
        return bound / 2, moved

    monkeypatch.setattr("quietarm.algorithms.logistic.learner.sensitivity", halved)
    assert run_check(contextual.messages_check("", setup(Privacy(1.0)))).refuted


def test_a_contextual_policy_that_peeks_at_raw_sums_is_caught(monkeypatch):
    advance = ToeplitzLearner.advance

    def peeking(group, *arguments):
        advance(group, *arguments)
        group.arrays.policy.voters[0, 0, 0] += group.arrays.unsent[0, 2]

    monkeypatch.setattr(ToeplitzLearner, "advance", peeking)
    assert run_check(contextual.live_check("", Privacy(1.0)), effort=0.3).refuted


@pytest.mark.parametrize("kind", ["laplace", "gaussian"])
@pytest.mark.parametrize("scale", SCALES)
def test_the_sampler_test_passes_seeded_noise_and_fails_wrong_noise(kind, scale):
    class Repeating(AuditNoise):
        def laplace(self, scale, size):
            return super().laplace(scale, 1).repeat(size)

        def gaussian(self, scale, size):
            return super().gaussian(scale, 1).repeat(size)

    sources = AuditNoise(new_stream(1)), AuditNoise(new_stream(1), 0.9), Repeating(new_stream(1))
    fits = [check_sampler(noise, kind, scale, 20_000).as_expected for noise in sources]
    assert fits == [True, False, False]


def audit_of(command, spec):
    code, out, err = command("audit", "privacy", spec, "--quick", "--json")
    return code, json.loads(out) if out else err


def chapter(folder, top="", privacy="epsilon = 1"):
    (spec := folder / "spec.toml").write_text(
        f'job = "budgeted"\nbudget = 1e5\n{top}\n[privacy]\n{privacy}\n'
        '[problem]\nkind = "chapter"\narms = 6\n[constraint]\nsize = 2\n'
    )
    return spec


@pytest.mark.parametrize("name", ["sphere.toml", "serve_prices.toml", "serve_offers.toml"])
def test_example_specs_pass_and_no_store_is_made(command, tmp_path, name):
    (spec := tmp_path / name).write_bytes((EXAMPLES / name).read_bytes())
    code, result = audit_of(command, spec)
    assert code == 0 and result["checks"] and list(tmp_path.iterdir()) == [spec]


def test_a_served_site_is_audited_by_its_manifest(command, tmp_path):
    write_federation(tmp_path, ["oslo", "bonn", "lyon"], {"dim": 2}, quorum=3)
    (spec := tmp_path / "site.toml").write_text(
        'job = "contextual"\n[federation]\nmanifest = "manifest.json"\nname = "oslo"\n'
    )
    code, result = audit_of(command, spec)
    assert code == 0 and result["checks"][0]["sees"].endswith(
        "unmasked sums, and a site's own releases"
    )
    assert result["checks"][0]["epsilon_if_gaussian"] > 0.7


def test_a_spec_is_told_what_leaks_and_what_was_left_out(command, tmp_path):
    top = 'stop = "exact"\npolicy = ["auto", "dp-ucb-int", "ucb1"]'
    code, result = audit_of(command, chapter(tmp_path, top, "epsilon = [1, 50]\nvisits = 2"))
    assert code == 0 and [check["expected"] for check in result["checks"]] == ["private", "leak"]
    assert "ε = 50 is not audited" in result["warnings"][0]
    assert "dp-ucb-int is not audited" in result["warnings"][1]


def test_a_wrong_sensitivity_exits_with_1(command, tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "exposure_of", lambda *_: calibration.Exposure(1, 1.0, 1))
    # The default clips people to whatever sensitivity it is given, so this one is used.
    code, result = audit_of(command, chapter(tmp_path, 'policy = "batched-thompson"'))
    assert code == 1 and [check["as_expected"] for check in result["checks"]] == [False, False]


@pytest.mark.slow
def test_the_default_exits_with_1_if_it_clips_people_to_more_than_its_noise_allows(
    command, tmp_path, monkeypatch
):
    spec, honest = chapter(tmp_path), calibration.Calibration.sensitivity.fget
    assert audit_of(command, spec)[0] == 0
    monkeypatch.setattr(calibration.Calibration, "sensitivity", property(lambda x: 2 * honest(x)))
    code, result = audit_of(command, spec)
    assert code == 1 and not result["checks"][0]["as_expected"]


def test_a_spec_without_a_claim_is_refused(command, tmp_path):
    code, message = audit_of(command, chapter(tmp_path, 'policy = "ucb1"'))
    assert code == 2 and "no claim to audit" in message
