"""Published contextual algorithms that act on raw data. They are kept for comparison only."""
