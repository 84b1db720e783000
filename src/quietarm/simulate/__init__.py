"""Simulation with seeded noise."""
