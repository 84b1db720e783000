"""Simulating budgeted campaigns."""
