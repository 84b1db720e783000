"""The least engine that shows what a tracker does with it, and a small bandit of each kind."""

import numpy as np

import quietarm as qa
from quietarm.privacy.guarantee import NO_PRIVACY
from quietarm.store.tracker import DecisionTracker


class Tape:
    """Writes down the first byte of each ticket and outcome that it absorbs."""

    guarantee = NO_PRIVACY

    def __init__(self):
        self.arrays = {"tape": np.empty((0, 2), np.uint8), "count": np.zeros(1, np.int64)}

    @property
    def releases_made(self):
        return len(self.arrays.get("tape", ()))

    def state(self):
        return self.arrays

    def restore(self, state):
        self.arrays = state

    def default(self, ticket):
        return b"-"

    def absorb(self, ticket, outcome):
        pair = np.array([[ticket[0], outcome[0]]], np.uint8)
        self.arrays["tape"] = np.concatenate([self.arrays["tape"], pair])

    def absorb_many(self, tickets, outcomes, ids, closed):
        for pair in zip(tickets, outcomes, strict=True):
            self.absorb(*pair)

    def books(self, tickets, outcomes):
        return sum(each[0] for each in tickets), sum(each[0] for each in outcomes)

    def blank(self, ticket):
        return b"_"

    def erased(self, ticket, outcome):
        return b"$" if outcome in (b"1", b"$") else b""

    def set_time(self, now):
        self.arrays["time"] = np.array([now])


class Clock:
    def __init__(self):
        self.now = 1000.0

    def __call__(self):
        return self.now


def new_tracker(store=None, **options):
    options = {"kind": "tape", "settings": {"size": 1}, "visits": 1} | options
    return DecisionTracker(Tape(), store=store, **options)


def tape(tracker):
    with tracker:
        return tracker.engine.arrays["tape"].tobytes().decode()


def call(tracker, method, *arguments):
    """One method in a transaction of its own."""
    with tracker:
        return getattr(tracker, method)(*arguments)


def about(tracker, method, people):
    """The same for a method that takes hashed people."""
    return call(tracker, method, tracker.hashed_people(people))


def budgeted(arms=("a", "b", 7), **options):
    ranges = {"reward_range": (0, 1), "cost_range": (0, 1)}
    options = {"budget": 100_000, "privacy": qa.Privacy(5.0), **ranges} | options
    return qa.BudgetedBandit(qa.Uniform(arms, size=2), **options)


def contextual(**options):
    features = {"age": (18, 90), "device": ["phone", "desktop"]}
    return qa.ContextualBandit(features=features, arms=["x", 7], privacy=qa.Privacy(5.0), **options)
