"""Empirical tests of privacy claims. They can refute a claim, and never prove one."""
