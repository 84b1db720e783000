"""The budgeted bandit: a set of arms for each person, chosen from releases alone."""
