"""Models, events, catalogue changes and deletions."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    key = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    state = op.create_table(
        "divrec_state",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("replaced_version", sa.Text),
    )
    op.bulk_insert(state, [{"id": 1, "sequence": 0}])
    op.create_table(
        "divrec_models",
        sa.Column("version", sa.Text, primary_key=True),
        sa.Column("manifest", sa.Text, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("complete", sa.Boolean, nullable=False),
        sa.Column("activated", sa.BigInteger),
    )
    op.create_table(
        "divrec_events",
        sa.Column("sequence", key, primary_key=True, autoincrement=False),
        sa.Column("user_id", sa.Text, nullable=False),
        sa.Column("item_id", sa.Text, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("event_id", sa.Text),
    )
    op.create_index("divrec_events_by_user", "divrec_events", ["user_id", "sequence", "time", "item_id"])
    has_id = sa.text("event_id IS NOT NULL")
    op.create_index(
        "divrec_events_by_id",
        "divrec_events",
        ["event_id"],
        unique=True,
        sqlite_where=has_id,
        postgresql_where=has_id,
    )
    op.create_table(
        "divrec_items",
        sa.Column("item_id", sa.Text, primary_key=True),
        sa.Column("added", sa.BigInteger, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("available", sa.Boolean),
        sa.Column("categories", sa.JSON),
        sa.Column("title", sa.Text),
    )
    op.create_index("divrec_items_by_sequence", "divrec_items", ["sequence"])
    op.create_table(
        "divrec_deletions",
        sa.Column("user_key", key, primary_key=True, autoincrement=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
    )
    op.create_index("divrec_deletions_by_sequence", "divrec_deletions", ["sequence"])
