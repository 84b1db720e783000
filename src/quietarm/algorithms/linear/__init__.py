"""The linear contextual algorithm: running sums with Toeplitz noise, and a ridge fit."""
