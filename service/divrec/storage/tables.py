"""The SQL schema. A change here needs a migration in migrations/versions."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    cast,
    func,
)

metadata = MetaData()
# On SQLite, only a key that is declared INTEGER is the row id.
_Key = BigInteger().with_variant(Integer, "sqlite")

# One row. Every writer locks it, so sequence numbers become visible in order.
state = Table(
    "divrec_state",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("sequence", BigInteger, nullable=False),
    Column("replaced_version", Text),
)

# The active model has the highest `activated`; a rollback clears that.
models = Table(
    "divrec_models",
    metadata,
    Column("version", Text, primary_key=True),
    Column("manifest", Text, nullable=False),
    Column("sequence", BigInteger, nullable=False),
    Column("complete", Boolean, nullable=False),
    Column("activated", BigInteger),
)

events = Table(
    "divrec_events",
    metadata,
    Column("sequence", _Key, primary_key=True, autoincrement=False),
    Column("user_id", Text, nullable=False),
    Column("item_id", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("event_id", Text),
    Column("event_type", Text),
    Column("rating", Double),
    Column("quantity", Double),
    Column("order_id", Text),
    # A third long id would not fit in a row of PostgreSQL's index.
    Column("order_hash", BigInteger),
    Column("value", Double),
)
HISTORY_COLUMNS = events.c["item_id", "time", "event_type", "rating", "quantity", "order_hash"]
# It holds all that a history or an experiment needs, side by side; the table has a page for each event of
# one user.
Index("divrec_events_by_user", events.c.user_id, events.c.sequence, *HISTORY_COLUMNS, events.c.value)
HAS_EVENT_ID = events.c.event_id.is_not(None)
Index(
    "divrec_events_by_id",
    events.c.event_id,
    unique=True,
    sqlite_where=HAS_EVENT_ID,
    postgresql_where=HAS_EVENT_ID,
)

# See item_journal.StoredItem.
items = Table(
    "divrec_items",
    metadata,
    Column("item_id", Text, primary_key=True),
    Column("added", BigInteger, nullable=False),
    Column("sequence", BigInteger, nullable=False),
    Column("available", Boolean),
    Column("categories", JSON(none_as_null=True)),
    Column("title", Text),
    Column("available_at", BigInteger),
    Column("categories_at", BigInteger),
    Column("title_at", BigInteger),
    Column("group_id", Text),
    Column("group_id_at", BigInteger),
    Column("attributes", JSON(none_as_null=True)),
    Column("attributes_at", JSON(none_as_null=True)),
    Index("divrec_items_by_sequence", "sequence"),
)

# Only a hash of a deleted user's id is kept.
deletions = Table(
    "divrec_deletions",
    metadata,
    Column("user_key", _Key, primary_key=True, autoincrement=False),
    Column("sequence", BigInteger, nullable=False),
    Column("time", Double),
    Index("divrec_deletions_by_sequence", "sequence"),
)
# Schema 0001 wrote no time, but its sequence numbers are microseconds of the clock.
DELETION_TIME = func.coalesce(deletions.c.time, cast(deletions.c.sequence, Double) / 1e6)

# Hashes of the ids of deleted events, by which a retried batch is known.
deleted_events = Table(
    "divrec_deleted_events", metadata, Column("event_key", _Key, primary_key=True, autoincrement=False)
)

# See users.Merge.
merges = Table(
    "divrec_merges",
    metadata,
    Column("sequence", _Key, primary_key=True, autoincrement=False),
    Column("visitor_key", BigInteger, nullable=False),
    Column("user_id", Text, nullable=False),
    Column("since", Double),
    Column("until", Double, nullable=False),
    Index("divrec_merges_by_visitor", "visitor_key"),
    Index("divrec_merges_by_user", "user_id"),
)

# See experiments.Experiment.
experiments = Table(
    "divrec_experiments",
    metadata,
    Column("name", Text, primary_key=True),
    Column("arms", JSON, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("stopped_at", Double),
    Column("result", JSON(none_as_null=True)),
)

# Each user's first list in each experiment. `arm` is a place in the experiment's arms.
first_lists = Table(
    "divrec_first_lists",
    metadata,
    Column("experiment", Text, primary_key=True),
    Column("user_id", Text, primary_key=True),
    Column("arm", Integer, nullable=False),
    Column("time", Double, nullable=False),
    Column("counted", Boolean, nullable=False),
    sqlite_with_rowid=False,
)
