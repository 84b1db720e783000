"""Published algorithms that break the privacy contract, kept for comparison."""
