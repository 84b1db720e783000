"""The noisy, public statistics that policies read, as plain data."""
