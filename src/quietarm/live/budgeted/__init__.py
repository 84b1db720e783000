"""The budgeted bandit, and the parts that it shares with the simulator."""
