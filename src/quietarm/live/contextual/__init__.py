"""The contextual bandit: one action for each context, learnt from private sums."""

from quietarm.live.contextual.bandit import ContextualBandit

__all__ = ["ContextualBandit"]
