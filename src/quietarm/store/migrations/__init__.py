"""Alembic's scripts, which `opening.py` runs inside the transaction that opens a store."""
