"""Where a desk keeps its records: in memory, or in SQLite or PostgreSQL."""
