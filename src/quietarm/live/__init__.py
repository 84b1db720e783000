"""Bandits that decide for real people."""
