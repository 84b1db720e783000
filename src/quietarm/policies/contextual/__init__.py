"""Policies that choose one action for a context."""
