"""Guarantees, their calibration, and the mechanisms that turn private sums into releases."""
