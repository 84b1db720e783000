"""The people, the calendar and the scoring of a study that runs a real bandit in batches."""
