"""Connections to SQLite or PostgreSQL, and the one lock that orders all writes."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Table, bindparam, case, create_engine, event, exc, inspect, make_url
from sqlalchemy.dialects import postgresql, sqlite

from divrec.errors import DivrecError, UnavailableError
from divrec.settings import Settings
from divrec.storage.tables import state

VERSION_TABLE = "divrec_schema"
LOCK_SECONDS = 10
MAX_VACUUM_BYTES = 64 * 2**20
_MIGRATION_LOCK = int.from_bytes(b"divrec")
_POSTGRES_TIMEOUTS = {"connect_timeout": "3", "keepalives_idle": "5", "tcp_user_timeout": "10000"}
# A writer that freezes must not keep the lock from all the others.
_POSTGRES_WRITE_LIMITS = (
    f"SELECT set_config('lock_timeout', '{LOCK_SECONDS}s', true),"
    f" set_config('idle_in_transaction_session_timeout', '{LOCK_SECONDS}s', true)"
)
# Sequence numbers keep up with the clock, so that a database restored from a backup repeats none.
_NOW = bindparam("now", type_=state.c.sequence.type)
_ADVANCE = (
    state.update()
    .values(sequence=case((state.c.sequence > _NOW, state.c.sequence), else_=_NOW) + bindparam("count"))
    .returning(state.c.sequence)
)


class Database:
    def __init__(self, settings: Settings) -> None:
        self._url = url = _url_of(settings)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        options: dict[str, Any] = {"hide_parameters": True, "pool_size": 8, "pool_timeout": LOCK_SECONDS}
        if self.is_sqlite:
            self._engine = create_engine(url, connect_args={"timeout": LOCK_SECONDS}, **options)
            event.listen(self._engine, "connect", _configure_sqlite)
        else:
            url = url.set(query=_POSTGRES_TIMEOUTS | dict(url.query))
            self._engine = create_engine(url, pool_pre_ping=True, **options)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except (exc.DBAPIError, exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise UnavailableError(f"cannot use the database: {cause}") from error

    @contextmanager
    def writing(self, count: int = 1) -> Iterator[tuple[Connection, range]]:
        """A transaction that no other writer overlaps, and `count` new sequence numbers."""
        with self.reading() as connection, connection.begin():
            if not self.is_sqlite:
                connection.exec_driver_sql(_POSTGRES_WRITE_LIMITS)
            yield connection, advance(connection, count)

    def insert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that can take ON CONFLICT."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    def exists(self) -> bool:
        """Whether divrec's tables are there. Asking creates nothing."""
        if self.is_sqlite and not Path(str(self._url.database)).is_file():
            return False
        with self.reading() as connection:
            return inspect(connection).has_table(VERSION_TABLE)

    def erase_deleted_rows(self) -> None:
        """SQLite zeroes a deleted row, but not its copies in the log, nor the rare one that a page kept when
        the row was moved. Only VACUUM removes those, and it holds up all writers, so a large file is spared.
        """
        if not self.is_sqlite:
            return
        with self.reading() as connection:
            if Path(str(self._url.database)).stat().st_size <= MAX_VACUUM_BYTES:
                connection.exec_driver_sql("VACUUM")
            deadline = time.monotonic() + LOCK_SECONDS
            # SQLite waits for readers and writers, but not for another checkpoint.
            while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy:
                if time.monotonic() > deadline:
                    raise UnavailableError("a long read keeps deleted rows in the database's log; try again")
                time.sleep(0.01)

    def migrate(self) -> None:
        """Create or upgrade the tables. Any number of processes may do this at once."""
        from alembic import command, config, util

        alembic = config.Config()
        alembic.set_main_option("script_location", "divrec.storage:migrations")
        with self._migrating() as connection:
            alembic.attributes["connection"] = connection
            try:
                command.upgrade(alembic, "head")
            except util.CommandError as error:
                raise DivrecError(f"a newer divrec has upgraded the database ({error})") from error
            connection.commit()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _migrating(self) -> Iterator[Connection]:
        if not self.is_sqlite:
            with self.reading() as connection:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
                yield connection
            return
        path = Path(f"{self._url.database}-lock")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = path.open("a")
        except OSError as error:
            raise DivrecError(f"cannot keep the database in {path.parent}: {error.strerror}") from error
        with lock:
            # SQLite does not wait for its own lock when it changes the journal mode.
            fcntl.flock(lock, fcntl.LOCK_EX)
            with self.reading() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                connection.exec_driver_sql("BEGIN")
                yield connection


def advance(connection: Connection, count: int) -> range:
    """Take the writers' lock until the transaction ends, and `count` new sequence numbers."""
    last = connection.execute(_ADVANCE, {"now": time.time_ns() // 1000, "count": count}).scalar_one()
    return range(last - count + 1, last + 1)


def _url_of(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.home / "divrec.db"))
    try:
        url = make_url(settings.database_url)
    except (exc.ArgumentError, ValueError):
        url = URL.create("unknown")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise DivrecError("DIVREC_DATABASE_URL: should be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME")


def _configure_sqlite(connection: Any, _: object) -> None:
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA secure_delete = ON")
