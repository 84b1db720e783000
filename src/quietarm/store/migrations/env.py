"""Alembic's entry point. It writes out SQL, which the caller runs in its own transaction."""

from alembic import context

from quietarm.store.schema import VERSION_TABLE

# Alembic loads this file under a name of its own; tools that import every module must not run it.
if not __name__.startswith("quietarm."):
    context.configure(
        dialect_name=context.config.attributes["dialect"],
        version_table=VERSION_TABLE,
        literal_binds=True,
        transactional_ddl=False,
    )
    context.run_migrations()
