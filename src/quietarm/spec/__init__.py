"""Validated TOML settings."""
