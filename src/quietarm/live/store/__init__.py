"""Where a tracker keeps its records: in memory, or in SQLite or PostgreSQL."""
