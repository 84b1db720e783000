"""What budgeted algorithms share: calibration, a warm start, and plain sums for each arm."""
