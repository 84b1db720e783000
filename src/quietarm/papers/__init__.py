"""Rerunning the papers' experiments, and judging their claims by the results."""
