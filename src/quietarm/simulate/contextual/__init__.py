"""Simulating contextual bandits, alone and federated."""
