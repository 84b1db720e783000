"""One way to drive every kind of bandit, through the calls that they share."""

import numpy as np

import quietarm as qa
from quietarm._random import new_stream
from quietarm.privacy.seeded import SeededNoise

ARMS = ["none", "five", "ten"]
KINDS = ["budgeted", "contextual", "contextual sets"]
DAY, START = 86_400, 1_800_000_000 // 86_400 * 86_400 + 3600
USUAL = {
    "privacy": qa.Privacy(5.0),
    "budget": 20_000,
    "reward_range": (0, 1),
    "cost_per_reward": {"none": 0, "five": 5, "ten": 10},
    "control": "none",
    "seed": 1,
}


def start(kind, *, base=None, **changes):
    """A bandit that gives one of ARMS. A change to None leaves that setting out."""
    settings = {name: value for name, value in (USUAL | changes).items() if value is not None}
    settings |= {"privacy": changes.get("privacy", USUAL["privacy"])}
    settings |= {"_noise": SeededNoise(new_stream(1))}
    settings |= {"constraint": qa.Uniform(ARMS, size=1)} if "sets" in kind else {"arms": ARMS}
    if kind == "budgeted":
        return (base or qa.BudgetedBandit)(**settings)
    return (base or qa.ContextualBandit)(dim=1, **settings)


def decide(bandit, **arguments):
    context = {"context": [0.5]} if isinstance(bandit, qa.ContextualBandit) else {}
    return bandit.decide(**context, **arguments)


def decide_many(bandit, count, *, alike=True, **arguments):
    """The ids, each one's arm, and who is held out."""
    if isinstance(bandit, qa.ContextualBandit):
        contexts = np.full(count, 0.5) if alike else np.linspace(-1, 1, count)
        made = bandit.decide_many(contexts=contexts[:, None], **arguments)
    else:
        made = bandit.decide_many(count, **arguments)
    arms = [arm[0] if isinstance(arm, tuple) else arm for arm in made.arms]
    return made.ids.tolist(), arms, made.holdout.tolist()


def serve(bandit, count, buys=("five", "ten"), **arguments):
    """Decide and answer: whoever gets one of `buys` does. Gives the arms."""
    ids, arms, _ = decide_many(bandit, count, **arguments)
    bandit.feedback_many(ids, [arm in buys for arm in arms])
    return arms
