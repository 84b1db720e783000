import time

import pytest


def answer(client, decision, reward=1.0, cost=0.25):
    rewards, costs = (dict.fromkeys(decision.arms, value) for value in (reward, cost))
    client.feedback(decision.id, rewards=rewards, costs=costs)


def wait_for(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("It never happened.")


def play(bandit, count, cost=0.123):
    made = bandit.decide_many(count)
    costs = [dict.fromkeys(decision.arms, cost) for decision in made]
    bandit.feedback_many([decision.id for decision in made], rewards=costs, costs=costs)
    return bandit


def spec(more="", arms='["a", "b", 7]'):
    """A budgeted campaign that gives one arm, and whose requests wait for a slow machine."""
    return (
        'job = "budgeted"\nbudget = 100_000\nreward_range = [0, 1]\ncost_range = [0, 1]\n'
        f"constraint = {{ arms = {arms}, size = 1 }}\nservice.timeout = 300\n{more}"
    )


def bearer(token):
    return {"Authorization": f"Bearer {token}"}
