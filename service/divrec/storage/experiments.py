"""Experiments: their arms, who gets which, and the stored definitions."""

import time
from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from sqlalchemy import Connection, select
from xxhash import xxh3_64_intdigest

from divrec.errors import ConflictError, DivrecError, NotFoundError
from divrec.model.vocabulary import hash_id
from divrec.storage.database import Database
from divrec.storage.tables import experiments, models

IS_RUNNING = experiments.c.stopped_at.is_(None)
_EXPERIMENTS = select(*experiments.c["name", "arms", "started_at", "stopped_at"])


class Arm(NamedTuple):
    name: str
    share: float
    options: Mapping[str, Any]
    """List options by name, which replace a request's."""
    model_version: str | None = None
    """None follows the active model."""
    external: bool = False


@dataclass(frozen=True)
class Experiment:
    name: str
    arms: Sequence[Arm]
    """The first is the control."""
    started_at: float = field(default_factory=time.time)
    stopped_at: float | None = None

    @cached_property
    def shares(self) -> list[float]:
        return [arm.share / sum(arm.share for arm in self.arms) for arm in self.arms]

    @cached_property
    def versions(self) -> frozenset[str]:
        return frozenset(arm.model_version for arm in self.arms if arm.model_version)

    def arm_of(self, user_id: str) -> int:
        """A place in `arms`. A change to this would move the users of running experiments."""
        return bisect(self._bounds, xxh3_64_intdigest(user_id.encode(), self._seed))

    @cached_property
    def _seed(self) -> int:
        return hash_id(self.name)

    @cached_property
    def _bounds(self) -> list[int]:
        return [int(total * 2**64) for total in accumulate(self.shares[:-1])]


def read(connection: Connection, *conditions: Any) -> dict[str, Experiment]:
    """Newest first."""
    rows = connection.execute(_EXPERIMENTS.where(*conditions).order_by(experiments.c.started_at.desc()))
    return {name: Experiment(name, [Arm(**arm) for arm in arms], *times) for name, arms, *times in rows}


class Experiments:
    """Writes return once they are committed."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> dict[str, Experiment]:
        with self._database.reading() as connection:
            return read(connection)

    def running(self) -> dict[str, Experiment]:
        with self._database.reading() as connection:
            return read(connection, IS_RUNNING)

    def named(self, name: str) -> Experiment:
        with self._database.reading() as connection:
            return _named(connection, name)

    def start(self, new: Experiment) -> Experiment:
        """Repeating it while the experiment runs does no harm."""
        with self._database.writing() as (connection, _):
            if old := read(connection, experiments.c.name == new.name).get(new.name):
                if old.stopped_at:
                    raise ConflictError(f"experiment {new.name!r} has ended; give the next one another name")
                if old.arms != new.arms:
                    raise ConflictError(
                        f"experiment {new.name!r} is running, so its arms cannot change;"
                        " stop it, and start one with another name"
                    )
                return old
            stored = connection.scalars(select(models.c.version).where(models.c.complete))
            if pruned := new.versions.difference(stored):
                raise DivrecError(f"model {min(pruned)} has just been pruned; see `divrec models list`")
            arms = [arm._asdict() for arm in new.arms]
            connection.execute(
                experiments.insert().values(name=new.name, arms=arms, started_at=new.started_at)
            )
        return new

    def stop(self, name: str) -> Experiment:
        """Repeating it does no harm."""
        with self._database.writing() as (connection, _):
            running = experiments.update().where(experiments.c.name == name, IS_RUNNING)
            connection.execute(running.values(stopped_at=time.time()))
            return _named(connection, name)

    def result(self, name: str) -> dict[str, Any] | None:
        with self._database.reading() as connection:
            query = select(experiments.c.result).where(experiments.c.name == name)
            result: dict[str, Any] | None = connection.scalar(query)
        return result

    def keep_result(self, name: str, result: Mapping[str, Any]) -> None:
        """The first one stays."""
        without = experiments.update().where(experiments.c.name == name, experiments.c.result.is_(None))
        with self._database.writing() as (connection, _):
            connection.execute(without.values(result=result))


def _named(connection: Connection, name: str) -> Experiment:
    if found := read(connection, experiments.c.name == name):
        return found[name]
    raise NotFoundError(f"unknown experiment {name!r}")
