"""Alembic's entry point. It runs inside the transaction that opens the store."""

from alembic import context

context.configure(**context.config.attributes, render_as_batch=True)
context.run_migrations()
