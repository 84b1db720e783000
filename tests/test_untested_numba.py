"""On a Numba whose internals are untested, plain `njit` gives the same results."""

import os
import subprocess
import sys

import pytest

LATER = 'import numba; numba.__version__ = "0.99.0"\n'
GENERIC = """
import sys
from typing import NamedTuple
import numpy as np
from quietarm._jit import generic, kernel, lean
from quietarm.cli import main

class Double(NamedTuple): value: np.ndarray
class Inverse(NamedTuple): value: np.ndarray

apply = generic(lambda state, more: None)
apply.register(Double)(lean(lambda state, more: state.value[0] * 2 + more))
apply.register(Inverse)(kernel(lambda state, more: 1 / state.value[0] + more))
both = kernel(lambda first, second: apply(first, 1) + apply(second, 0))
print(apply(Inverse(np.zeros(1)), 0), both(Double(np.ones(1)), Inverse(np.full(1, 2.0))))
print(sorted(name for name in sys.modules if name.startswith("quietarm._jit.")))
main(["warm"])
"""
CAMPAIGNS = """
import quietarm as qa

pairs = qa.Matroid(["a", "b", "c"], lambda arms: len(arms) <= 2)
bandit = qa.BudgetedBandit(
    pairs, budget=1000, privacy=None, reward_range=(0, 1), cost_range=(0, 1), seed=1
)
site = qa.ContextualBandit(features={"age": (0, 9)}, arms=["a", "b"], privacy=None, seed=1)
for visit in range(150):
    made = bandit.decide()
    rewards = {arm: float(arm != "b") for arm in made.arms}
    bandit.feedback(made.id, rewards=rewards, costs=dict.fromkeys(made.arms, 0.5))
    offer = site.decide(context={"age": visit % 10})
    site.feedback(offer.id, reward=float((offer.arm == "a") == (visit % 10 < 5)))
    print(made.arms, offer.arm)
"""


def run(script, **environment):
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_generics_work_and_no_internals_are_loaded():
    done = run(LATER + GENERIC)
    assert done.stdout.splitlines() == ["inf 3.5", "['quietarm._jit.plain']"], done.stderr
    assert done.returncode == 2 and "numba==0.68.*" in done.stderr


@pytest.mark.slow
def test_both_bandits_decide_the_same_and_nothing_is_kept(tmp_path):
    plain = run(LATER + CAMPAIGNS, QUIETARM_CACHE=str(tmp_path))
    assert plain.returncode == 0, plain.stderr
    assert plain.stdout == run(CAMPAIGNS).stdout
    assert not list(tmp_path.iterdir())
