"""What contextual algorithms share: their settings, their syncs and their compiled steps."""
