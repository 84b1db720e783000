"""One declaration of each setting, and what follows from it."""

import inspect
from dataclasses import MISSING, dataclass

import numpy as np
import pytest

import quietarm as qa
from quietarm._checks import whole
from quietarm.algorithms.budgeted import registry as budgeted_registry
from quietarm.algorithms.contextual import registry as contextual_registry
from quietarm.algorithms.planned_index.learner import ClippedLearner
from quietarm.settings.base import setting

PRIVATE = qa.Privacy(1.0)
RANGES = {"reward_range": (0, 1), "cost_range": (0, 1)}
ARGUMENTS = {
    qa.BudgetedBandit: {"constraint": qa.Uniform(["a", "<b>"], 1), "budget": 1e5, **RANGES},
    qa.ContextualBandit: {"dim": 2, "arms": ["a", "<b>"]},
}
both = pytest.mark.parametrize("kind", ARGUMENTS, ids=lambda kind: kind.__name__)


def start(kind, **more):
    return kind(**{"privacy": PRIVATE} | ARGUMENTS[kind] | more)


@both
def test_the_constructor_has_each_setting_with_its_default_and_documents_it(kind):
    keywords = {
        name: MISSING if each.default is each.empty else each.default
        for name, each in inspect.signature(kind).parameters.items()
        if not name.startswith("_")
    }
    assert all(f"        {name}: " in kind.__doc__ for name in keywords)
    del keywords["store"], keywords["clock"]
    assert keywords == {name: each.default for name, each in kind.settings_type.declared().items()}


@both
def test_a_store_opens_after_a_setting_is_added(kind, tmp_path, monkeypatch):
    start(kind, store=tmp_path / "old.db").close()

    @dataclass(frozen=True, kw_only=True, eq=False)
    class Later(kind.settings_type):
        novelty: int = setting(whole, 3)

    original = kind.settings_type
    monkeypatch.setattr(original, "among", Later.among)
    with start(kind, store=tmp_path / "old.db") as bandit:
        assert bandit.tracker.settings["novelty"] == 3


def test_a_store_opens_after_a_state_array_is_added(tmp_path, monkeypatch):
    with start(qa.BudgetedBandit, store=tmp_path / "old.db") as bandit:
        bandit.add_arms(qa.Uniform(["c", "a", "<b>"], 1), **RANGES)
    state, restore, seen = ClippedLearner.state, ClippedLearner.restore, []

    def later_state(learner):
        return state(learner) | {"novelty": np.zeros_like(learner.pulls)}

    def later_restore(learner, arrays):
        seen.append(arrays["novelty"].tolist())
        restore(learner, arrays)

    monkeypatch.setattr(ClippedLearner, "state", later_state)
    monkeypatch.setattr(ClippedLearner, "restore", later_restore)
    with qa.BudgetedBandit.reopen(tmp_path / "old.db") as bandit:
        assert bandit.decide().id == 1 and seen[-1] == [0, 0, 0]


@both
def test_a_store_keeps_its_policy_when_the_default_changes(kind, tmp_path, monkeypatch):
    with start(kind, store=tmp_path / "old.db") as bandit:
        policy, guarantee = bandit.policy, bandit.guarantee
    monkeypatch.setattr(budgeted_registry.POLICIES, "default", "opbm")
    monkeypatch.setattr(contextual_registry.POLICIES, "default", "linucb")
    with start(kind, store=tmp_path / "old.db") as bandit:
        assert (bandit.policy, bandit.guarantee) == (policy, guarantee)


@pytest.mark.parametrize(
    ("policy", "options", "privacy"),
    [
        ("opbm", {"scale": 0.125, "search": "fast"}, PRIVATE),
        ("mrcb", {"kappa": 0.375}, PRIVATE),
        ("omega-ucb", {"rho": 0.625}, None),
    ],
)
def test_a_policy_gets_its_options_and_a_store_keeps_them(policy, options, privacy, tmp_path):
    settings = {"policy": policy, "privacy": privacy, "store": tmp_path / "campaign.db"}
    start(qa.BudgetedBandit, options=options, **settings).close()
    with qa.BudgetedBandit.reopen(settings["store"]) as bandit:
        numbers = [each for each in bandit._chooser.draws.policy_state if isinstance(each, float)]
        assert next(iter(options.values())) in numbers
    with pytest.raises(qa.InvalidInput, match="other settings: options"):
        start(qa.BudgetedBandit, **settings)
    with pytest.raises(qa.InvalidInput, match="has no option 'speed'"):
        start(qa.BudgetedBandit, policy=policy, privacy=privacy, options={"speed": 1})


@both
def test_a_bandit_displays_public_facts_as_text(kind, tmp_path):
    with start(kind, horizon=2000, store=tmp_path / "campaign.db") as bandit:
        text, page = repr(bandit), bandit._repr_html_()
    assert "0 of 2,000 decisions" in text and "ε = 1" in text and "<b>" in text
    assert "&lt;b&gt;" in page and "<b>" not in page
    assert "closed" in repr(bandit)
