"""What an experiment's users did after their first lists, read a few of them at a time."""

from collections.abc import Collection
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Select, Text, bindparam, cast, func, select, true

from divrec.storage.database import Database
from divrec.storage.experiments import Experiment
from divrec.storage.tables import events, first_lists

# With missing or old statistics, PostgreSQL would rather read a whole table for each part.
_POSTGRES_INDEXES_ONLY = (
    "SELECT set_config(name, 'off', true) FROM unnest(ARRAY["
    "'enable_seqscan', 'enable_bitmapscan', 'enable_hashjoin', 'enable_mergejoin', 'jit']) AS name"
)


class Part(NamedTuple):
    """Columns. The first three have a value for each user, and the others one for each event."""

    user_ids: list[str]
    arms: list[int]
    clicks: list[int]
    event_user_ids: list[str]
    item_ids: list[str]
    types: list[str]
    ratings: list[float | None]
    quantities: list[float | None]
    values: list[float | None]


class Outcomes:
    """Each column comes as one JSON array. Rows would cost several times as much, under the interpreter
    lock, and one long read would hold up deletions on SQLite."""

    def __init__(self, database: Database, experiment: Experiment) -> None:
        self._database = database
        self._query = _query(experiment, func.json_group_array if database.is_sqlite else func.json_agg)
        self._after: str | None = ""

    def read(self, user_count: int, clicks: Collection[str], skipped: Collection[str]) -> Part | None:
        """The next users, if any. Events of the types `clicks` are only counted."""
        values = {
            "after": self._after,
            "limit": user_count,
            "clicks": [*clicks],
            "skipped": [*clicks, *skipped],
        }
        with self._database.reading() as connection:
            if not self._database.is_sqlite:
                connection.exec_driver_sql(_POSTGRES_INDEXES_ONLY)
            row: Any = connection.execute(self._query, values).one()
        self._after, *columns = row
        return None if self._after is None else Part(*(orjson.loads(column or "[]") for column in columns))


def _query(experiment: Experiment, array_of: Any) -> Select[Any]:
    def arrays(*columns: Any) -> list[Any]:
        return [cast(array_of(column), Text).label(None) for column in columns]

    users = (
        select(*first_lists.c["user_id", "arm", "time"])
        .where(first_lists.c.experiment == experiment.name, first_lists.c.counted)
        .where(first_lists.c.user_id > bindparam("after"))
        .order_by(first_lists.c.user_id)
        .limit(bindparam("limit"))
        .cte()
    )
    since = (events.c.user_id == users.c.user_id) & (events.c.time >= users.c.time)
    if experiment.stopped_at:
        since &= events.c.time <= experiment.stopped_at
    event_type = func.coalesce(events.c.event_type, "")
    clicks = select(func.count()).where(since, events.c.event_type.in_(bindparam("clicks", expanding=True)))
    of_users = select(
        func.max(users.c.user_id), *arrays(users.c.user_id, users.c.arm, clicks.scalar_subquery())
    )
    of_events = select(
        *arrays(*events.c["user_id", "item_id"], event_type, *events.c["rating", "quantity", "value"])
    ).where(since, event_type.not_in(bindparam("skipped", expanding=True)))
    left, right = of_users.subquery(), of_events.subquery()
    return select(left, right).join_from(left, right, true())
