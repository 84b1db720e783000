"""A bandit behind HTTP."""
