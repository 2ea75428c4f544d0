"""Items' groups and attributes."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("divrec_items", sa.Column("group_id", sa.Text))
    op.add_column("divrec_items", sa.Column("group_id_at", sa.BigInteger))
    op.add_column("divrec_items", sa.Column("attributes", sa.JSON))
    op.add_column("divrec_items", sa.Column("attributes_at", sa.JSON))
