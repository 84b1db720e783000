import json

import numpy as np
import polars as pl
import pytest

import quietarm as qa
from quietarm.privacy.settings import LocalPrivacy
from quietarm.sensing import noise_rewards


@pytest.fixture
def table(tmp_path):
    random, path = np.random.default_rng(0), tmp_path / "readings.csv"
    tense = np.arange(200) % 2
    pulse, skin = 70 + 40 * tense + random.normal(0, 5, 200), random.uniform(30, 36, 200)
    mood = np.where(tense, "tense", "calm")
    pl.DataFrame({"pulse": pulse, "skin": skin, "site": 1, "mood": mood}).write_csv(path)
    return path


def test_predictions_stand_beside_outcomes(command, table, tmp_path):
    flags = "--label", "mood", "--range", "pulse=40:200", "--epsilon", 1, "--epsilon", 40
    code, out, _ = command("sensing", table, *flags, "--json", "--out", tmp_path / "out")
    result = json.loads(out)
    assert code == 0 and list(result["ranges"]) == ["pulse", "skin"]
    assert result["errors"][0]["average_predicted"] == pytest.approx(160 * 0.1)
    assert result["errors"][-1]["histogram_measured"] is None
    assert list(result["measured_over_predicted"].values()) == pytest.approx([1, 1], abs=0.1)
    assert [row["epsilon"] for row in result["accuracy"]] == [None, 1, 40]
    assert "'site' never changes" in result["warnings"][0] and "'skin'" in result["warnings"][1]
    assert (tmp_path / "out" / "accuracy.csv").exists()


@pytest.mark.parametrize("epsilon", [1e-6, 1e6])
def test_extreme_epsilons_still_give_a_page(command, table, tmp_path, epsilon):
    assert (
        command("sensing", table, "--epsilon", epsilon, "--repeats", 3, "--out", tmp_path)[0] == 0
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--range", "pulse"), "pulse=40:200"),
        (("--range", "pulse=9:1"), "low end first"),
        (("--column", "mood"), "not a number"),
        (("--column", "site"), "no width"),
        (("--label", "pulse"), "2 to 100 classes"),
        (("--epsilon", "nan"), "epsilon must be"),
    ],
)
def test_bad_settings_get_one_message(command, table, flags, message):
    code, _, error = command("sensing", table, *flags)
    assert code == 2 and message in error


def test_a_spec_compares_trust_models(command, tmp_path):
    (spec := tmp_path / "spec.toml").write_text(
        'job = "budgeted"\nbudget = 2e4\nruns = 3\n[privacy]\nepsilon = [0.2, 8]\n'
        '[problem]\nkind = "chapter"\narms = 10\n[constraint]\nsize = 3\n'
    )
    code, out, _ = command("sensing", spec, "--json", "--out", tmp_path)
    kept = {(row["trust"], row["epsilon"]): row["kept"] for row in json.loads(out)["trust"]}
    assert code == 0
    assert kept["local", 0.2] < min(kept["local", 8], kept["no privacy", None])
    assert kept["local", 8] == pytest.approx(kept["no privacy", None], abs=0.005)
    assert kept["central", 0.2] < kept["central", 8] < kept["no privacy", None]


def test_a_bandit_learns_from_rewards_noised_on_devices():
    ranges = {"reward_range": (0, 10), "cost_range": (1, 1)}
    bandit = qa.BudgetedBandit(
        qa.Uniform(["a", "b"], size=2), budget=1e4, privacy=LocalPrivacy(8), **ranges
    )
    for _ in range(1000):
        rewards = noise_rewards({"a": 1, "b": 8}, reward_range=(0, 10), epsilon=8)
        bandit.feedback(bandit.decide().id, rewards=rewards, costs={"a": 1, "b": 1})
    assert [arm.reward.value for arm in bandit.estimates().values()] == pytest.approx(
        [1, 8], abs=0.7
    )
