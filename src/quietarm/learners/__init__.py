"""Private sums, their noise, and the times of their release."""
