"""The default budgeted algorithm: clipped sums in batches, and a plan after each release."""
