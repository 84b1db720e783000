"""The budget: who is admitted, what they hold, the pace, and the private stop."""
