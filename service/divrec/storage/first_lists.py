"""Each user's first list in each experiment, inside a transaction of the journal's."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import orjson
from sqlalchemy import ColumnElement, Connection, select, text

from divrec.model.vocabulary import hash_id
from divrec.storage import experiments
from divrec.storage.experiments import Experiment
from divrec.storage.tables import experiments as experiments_table
from divrec.storage.tables import first_lists


class Group(NamedTuple):
    """The users who are in one arm of an experiment, or who were and are left out of its result."""

    experiment: str
    arm: int
    counted: bool = True


Times = Mapping[str, float]
"""By user id."""

# One statement for all the rows: each one of an executemany would take the interpreter lock from the lists.
_ADD = """
INSERT INTO divrec_first_lists AS kept (experiment, user_id, arm, time, counted)
SELECT :experiment, key, :arm, CAST(value AS DOUBLE PRECISION), :counted FROM {} WHERE true
ON CONFLICT (experiment, user_id) DO UPDATE
SET time = CASE WHEN excluded.time < kept.time THEN excluded.time ELSE kept.time END,
    counted = excluded.counted AND kept.counted
WHERE excluded.time < kept.time OR NOT excluded.counted
"""
_ADD_BY_DIALECT = {
    "sqlite": text(_ADD.format("json_each(:times)")),
    "postgresql": text(_ADD.format("json_each_text(CAST(:times AS json))")),
}


def add(connection: Connection, group: Group, times: Times) -> None:
    """A user keeps their earliest time, and one who is left out stays so."""
    values = group._asdict() | {"times": orjson.dumps(times).decode()}
    connection.execute(_ADD_BY_DIALECT[connection.dialect.name], values)


def take(connection: Connection, user_id: str) -> list[tuple[Group, float]]:
    """Remove a user's rows, and return them with their times."""
    if rows := _rows(connection, user_id):
        connection.execute(first_lists.delete().where(_of(user_id)))
    return [(Group(row.experiment, row.arm, row.counted), row.time) for row in rows]


def hand_over(connection: Connection, group: Group, time: float, visitor_id: str, user_id: str) -> None:
    """Make a visitor's first list that of the customer whom they became."""
    experiment = experiments.read(connection, experiments_table.c.name == group.experiment)[group.experiment]
    counted = group.counted and stays_counted(experiment, visitor_id, user_id)
    add(connection, Group(group.experiment, experiment.arm_of(user_id), counted), {user_id: time})


def stays_counted(experiment: Experiment, visitor_id: str, user_id: str) -> bool:
    """Whether a person with both ids has one arm, and counts in it.

    Two ids agree more often in a large arm. People who sign in buy more, so keeping all who agree would
    favour that arm. A lot is drawn to give every arm the smallest one's chance.
    """
    arm, shares = experiment.arm_of(visitor_id), experiment.shares
    lot = hash_id(f"{experiment.name}\0{visitor_id}") / 2**64
    return arm == experiment.arm_of(user_id) and lot <= min(shares) / shares[arm]


def of_user(connection: Connection, user_id: str) -> list[dict[str, Any]]:
    """For an access request, oldest first."""
    rows, known = _rows(connection, user_id), experiments.read(connection)
    return [
        {
            "experiment": row.experiment,
            "arm": known[row.experiment].arms[row.arm].name if row.counted else None,
            "timestamp": row.time,
        }
        for row in rows
    ]


def _rows(connection: Connection, user_id: str) -> Sequence[Any]:
    return connection.execute(first_lists.select().where(_of(user_id)).order_by(first_lists.c.time)).all()


def _of(user_id: str) -> ColumnElement[bool]:
    """Naming the experiments lets the primary key find the rows."""
    in_any = first_lists.c.experiment.in_(select(experiments_table.c.name))
    return in_any & (first_lists.c.user_id == user_id)
