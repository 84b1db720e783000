"""Empirical privacy tests and the link audit."""
