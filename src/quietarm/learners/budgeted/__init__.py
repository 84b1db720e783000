"""Learning each arm's mean reward and cost."""
