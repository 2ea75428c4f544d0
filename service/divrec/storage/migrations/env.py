"""Run by Alembic, on the connection and in the transaction that `Database.migrate` opened."""

from alembic import context

from divrec.storage.database import VERSION_TABLE

context.configure(context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
