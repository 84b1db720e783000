"""After `quietarm warm`, no usual campaign or study compiles anything."""

import subprocess
import sys

import pytest

SCRIPT = """
import contextlib, warnings
import numpy as np
import quietarm as qa
from quietarm._jit.cache import KernelCache
from quietarm.cli import main

with contextlib.suppress(SystemExit):
    main(["warm"])
usual = KernelCache.load_overload
KernelCache.load_overload = lambda own, *rest: print(own._kernel, rest[0]) or usual(own, *rest)
warnings.simplefilter("ignore")
random, arms = np.random.default_rng(0), ["none", "five", "ten"]

for constraint, more in [
    (qa.Partition({"x": ["a", "b"], "y": ["c", "d"]}), {"store": "a.db", "deadline": 9}),
    (qa.Graphic({1: (0, 1), 2: (1, 2), 3: (0, 2)}), {"horizon": 900, "stop": "exact"}),
]:
    bandit = qa.BudgetedBandit(
        constraint, budget=600, privacy=qa.Privacy(5), reward_range=(0, 2), cost_range=(0, 1),
        **more,
    )
    with contextlib.suppress(qa.BudgetExhausted, qa.BudgetReserved, qa.HorizonReached):
        while decision := bandit.decide():
            ones = dict.fromkeys(decision.arms, 1)
            bandit.feedback(decision.id, rewards=ones, costs=ones)
    bandit.top_up(500), bandit.estimates(), bandit.progress()

for features, more in [
    ({"age": (18, 90)}, {"budget": 500, "cost_per_reward": 5, "control": "none"}),
    ({"town": [0, 1, 2]}, {"store": "b.db", "log": True}),
]:
    bandit = qa.ContextualBandit(
        features=features, arms=arms, privacy=qa.Privacy(2), horizon=2000, **more
    )
    for _ in range(20):
        made = bandit.decide_many(contexts=dict.fromkeys(features, random.integers(0, 3, 100)))
        bandit.feedback_many(made.ids, random.random(100) < 0.3)
    bandit.finish(), bandit.readout(), bandit.model()

problem = {"kind": "chapter", "arms": 5}
qa.Study({"job": "budgeted", "budget": 3000, "runs": 2, "problem": problem}).simulate()
"""


@pytest.mark.slow
def test_nothing_is_left_to_compile(tmp_path):
    command = [sys.executable, "-c", SCRIPT]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("The compiled kernels are in")
    assert done.stdout.splitlines()[1:] == []


def test_a_folder_that_cannot_be_written_is_refused(command, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("QUIETARM_CACHE", str(tmp_path / "file/kernels"))
    code, _, error = command("warm")
    assert (code, "QUIETARM_CACHE" in error) == (2, True)
