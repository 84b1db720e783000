"""The noisy, public statistics that any policy may read, as plain data."""
