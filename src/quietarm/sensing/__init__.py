"""Noise added on a person's own device."""
