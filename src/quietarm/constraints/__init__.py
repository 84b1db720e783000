"""Which sets of arms may be played together."""
