"""Events' types, ratings and orders; the times of deletions and of items' fields; merged users."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    key = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.add_column("divrec_events", sa.Column("event_type", sa.Text))
    op.add_column("divrec_events", sa.Column("rating", sa.Double))
    op.add_column("divrec_events", sa.Column("quantity", sa.Double))
    op.add_column("divrec_events", sa.Column("order_id", sa.Text))
    op.add_column("divrec_events", sa.Column("order_hash", sa.BigInteger))
    op.add_column("divrec_events", sa.Column("value", sa.Double))
    for field in ("available", "categories", "title"):
        op.add_column("divrec_items", sa.Column(f"{field}_at", sa.BigInteger))
    op.add_column("divrec_deletions", sa.Column("time", sa.Double))
    op.create_table(
        "divrec_deleted_events", sa.Column("event_key", key, primary_key=True, autoincrement=False)
    )
    op.create_table(
        "divrec_merges",
        sa.Column("sequence", key, primary_key=True, autoincrement=False),
        sa.Column("visitor_key", sa.BigInteger, nullable=False),
        sa.Column("user_id", sa.Text, nullable=False),
        sa.Column("since", sa.Double),
        sa.Column("until", sa.Double, nullable=False),
    )
    op.create_index("divrec_merges_by_visitor", "divrec_merges", ["visitor_key"])
    op.create_index("divrec_merges_by_user", "divrec_merges", ["user_id"])
