"""Schedules, graphs and aggregation of releases, without input or output."""
