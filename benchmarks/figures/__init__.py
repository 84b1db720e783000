"""Campaigns drawn at random, whose every figure is held against the known truth."""
