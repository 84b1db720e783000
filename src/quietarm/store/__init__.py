"""A bandit's decision tracker, and its records: in memory, or in SQLite or PostgreSQL."""
