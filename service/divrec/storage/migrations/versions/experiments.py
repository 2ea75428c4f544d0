"""Experiments, each user's first list in them, and an index that holds all of an event that they count."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "divrec_experiments",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("arms", sa.JSON, nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("stopped_at", sa.Double),
        sa.Column("result", sa.JSON),
    )
    op.create_table(
        "divrec_first_lists",
        sa.Column("experiment", sa.Text, primary_key=True),
        sa.Column("user_id", sa.Text, primary_key=True),
        sa.Column("arm", sa.Integer, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("counted", sa.Boolean, nullable=False),
        sqlite_with_rowid=False,
    )
    history = ["item_id", "time", "event_type", "rating", "quantity", "order_hash"]
    op.drop_index("divrec_events_by_user", "divrec_events")
    op.create_index("divrec_events_by_user", "divrec_events", ["user_id", "sequence", *history, "value"])
