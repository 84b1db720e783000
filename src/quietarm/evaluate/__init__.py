"""Estimates of a policy's value from logged decisions."""
