"""Policies that choose a set of arms under a budget."""
