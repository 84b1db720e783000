import quietarm as qa
from quietarm._random import new_stream
from quietarm.privacy.seeded import SeededNoise
from quietarm.simulate.budgeted.run import NOISE_STREAM, POLICY_STREAM


def make(constraint=None, *, seed=None, **changes):
    """A bandit over three arms, with the simulator's noise if a seed is given."""
    settings = {
        "budget": 5000,
        "privacy": qa.Privacy(1.0),
        "reward_range": (0, 1),
        "cost_range": (0, 1),
    }
    settings["seed"] = seed if changes.get("holdout") else None  # which tosses the holdout's coin
    bandit = qa.BudgetedBandit(constraint or qa.Uniform(list("abc"), size=2), **settings | changes)
    if seed is not None:
        bandit._engine.learner.noise = SeededNoise(new_stream(seed, NOISE_STREAM))
        bandit._chooser.set_stream(new_stream(seed, POLICY_STREAM))
    return bandit


def answer(bandit, decision, reward=0.5, cost=0.5):
    def each(value):
        return {arm: value[arm] if isinstance(value, dict) else value for arm in decision.arms}

    bandit.feedback(decision.id, rewards=each(reward), costs=each(cost))


def play(bandit, rounds=10**9, reward=0.5, cost=0.5):
    """The arms of each round, until the count is reached or the money is gone."""
    played = []
    while len(played) < rounds:
        try:
            decision = bandit.decide()
        except qa.BudgetExhausted:
            break
        answer(bandit, decision, reward, cost)
        played.append(decision.arms)
    return played


def snapshot(bandit):
    state = bandit._engine.state()
    return {name: array.tobytes() for name, array in state.items() if name != "last_decision"}
