"""Drafting a spec from a table."""
