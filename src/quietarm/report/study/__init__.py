"""The report on a study, and on a plan."""
