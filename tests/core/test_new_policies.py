"""The manual's own examples of a policy in one file."""

import importlib.util
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import quietarm as qa
from quietarm.algorithms.contextual.registry import POLICIES

PAGE = Path(__file__).parents[2] / "docs/reference/policies.md"


def test_a_contextual_policy_is_one_file(tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    (file := tmp_path / "greedy.py").write_text(blocks[-1], encoding="utf-8")
    spec = importlib.util.spec_from_file_location("greedy", file)
    monkeypatch.setitem(sys.modules, "greedy", module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    monkeypatch.setitem(POLICIES, "greedy", module.POLICY)
    settings = {"dim": 1, "arms": ["up", "down"], "policy": "greedy", "options": {"share": 0.4}}
    settings |= {"privacy": qa.Privacy(5.0), "reward_range": (-1, 1), "store": tmp_path / "a.db"}
    with qa.ContextualBandit(**settings) as bandit:
        contexts = np.tile([[1.0], [-1.0]], (500, 1))
        made = bandit.decide_many(contexts=contexts)
        bandit.feedback_many(made.ids, contexts[:, 0] * np.where(made.arms == "up", 1, -1))
    with qa.ContextualBandit.reopen(settings["store"]) as bandit:
        chances = bandit.probabilities(contexts=[[1], [-1]])
    assert chances == pytest.approx(np.array([[0.8, 0.2], [0.2, 0.8]]))
