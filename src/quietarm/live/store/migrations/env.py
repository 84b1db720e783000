"""Alembic's entry point. The caller supplies the connection and commits."""

from alembic import context

from quietarm.live.store.schema import VERSION_TABLE

# Alembic loads this file under a name of its own; tools that import every module must not run it.
if not __name__.startswith("quietarm."):
    context.configure(context.config.attributes["connection"], version_table=VERSION_TABLE)
    context.run_migrations()
