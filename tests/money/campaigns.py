"""A small campaign of either kind, driven in the same way."""

import warnings
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

import quietarm as qa
from quietarm._random import new_stream
from quietarm.errors import QuietarmWarning
from quietarm.privacy.seeded import SeededNoise

DAY, ARMS = 86_400, ["none", "five", "ten"]
START = datetime(2030, 1, 7, tzinfo=UTC).timestamp()
PRICES = {"none": 0, "five": 5, "ten": 10}


class Campaign:
    """Offers cost their price when they are redeemed. With a store, each call reopens it."""

    def __init__(self, kind, *, seed=0, arms=ARMS, start=START, **settings):
        self.now, self.kind, self.random = start, kind, np.random.default_rng(seed)
        self._own = {"clock": lambda: self.now, "_noise": SeededNoise(new_stream(seed))}
        self._store = settings.get("store")
        settings = {
            "budget": 20_000,
            "privacy": qa.Privacy(1.0),
            "reward_range": (0, 1),
            "cost_per_reward": {arm: PRICES[arm] for arm in arms},
            "control": "none" if "none" in arms else None,
        } | settings
        if kind == "budgeted":
            self._bandit = qa.BudgetedBandit(
                qa.Uniform(arms, 1), seed=seed, **settings, **self._own
            )
        else:
            features = {"age": (18, 90)}
            self._bandit = qa.ContextualBandit(
                features=features, arms=arms, seed=seed, **settings, **self._own
            )

    @property
    def bandit(self):
        if self._store:
            self._bandit.close()
            with warnings.catch_warnings(action="ignore", category=QuietarmWarning):
                self._bandit = type(self._bandit).reopen(self._store, **self._own)
        return self._bandit

    def ask(self, count, **options):
        """The ids and the arms of up to `count` decisions."""
        if self.kind == "budgeted":
            decisions = self.bandit.decide_many(count, **options)
            return [each.id for each in decisions], [each.arms[0] for each in decisions]
        contexts = {"age": self.random.uniform(18, 90, count)}
        ids, arms, _ = self.bandit.decide_many(contexts=contexts, **options)
        return ids.tolist(), arms.tolist()

    def answer(self, ids, arms, rewards):
        if self.kind == "budgeted":
            rewards = [{arm: reward} for arm, reward in zip(arms, rewards, strict=True)]
        self.bandit.feedback_many(ids, rewards=rewards)

    def serve(self, count, rates=(0.01, 0.02, 0.03)):
        """Decide and answer. Gives the arms, which may be none, and what they cost."""
        ids, arms = [], []
        with suppress(qa.BudgetReserved, qa.BudgetExhausted):
            ids, arms = self.ask(count)
        sold = self.random.random(len(arms)) < [rates[ARMS.index(arm)] for arm in arms]
        if ids:
            self.answer(ids, arms, sold.astype(float).tolist())
        return arms, float(sold @ np.array([PRICES[arm] for arm in arms]))
