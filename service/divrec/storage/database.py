"""Transactions on SQLite or PostgreSQL, and the one lock that orders all writes."""

import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from sqlalchemy import Connection, Table, bindparam, case, exc, inspect, select
from sqlalchemy.dialects import postgresql, sqlite

from divrec.errors import DivrecError, UnavailableError
from divrec.settings import Settings
from divrec.storage.engines import LOCK_SECONDS as LOCK_SECONDS
from divrec.storage.engines import postgres_engine, sqlite_engine, sqlite_file, sqlite_lock, url_of
from divrec.storage.locks import locked
from divrec.storage.tables import models, state

if TYPE_CHECKING:
    from alembic.config import Config

VERSION_TABLE = "divrec_schema"
MAX_VACUUM_BYTES = 64 * 2**20
# A small write can fit where the files already have room, and so pass on a full disk.
TRIAL_BYTES = 2**18
_MIGRATION_LOCK = int.from_bytes(b"divrec")
# A writer that freezes must not keep the lock from all the others.
_POSTGRES_WRITE_LIMITS = (
    f"SELECT set_config('lock_timeout', '{LOCK_SECONDS}s', true),"
    f" set_config('idle_in_transaction_session_timeout', '{LOCK_SECONDS}s', true)"
)
# Sequence numbers keep up with the clock, so that a database restored from a backup repeats none.
_NOW = bindparam("now", type_=state.c.sequence.type)
_ADVANCE = state.update().values(
    sequence=case((state.c.sequence > _NOW, state.c.sequence), else_=_NOW) + bindparam("count")
)
_SEQUENCE = select(state.c.sequence)


class Database:
    def __init__(self, settings: Settings) -> None:
        url = url_of(settings)
        self._file = sqlite_file(url)
        self.is_sqlite = self._file is not None
        self._engine = sqlite_engine(self._file) if self._file else postgres_engine(url)
        self.writes_fail = False
        """From the first failure until `check_writable` passes."""

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with ExitStack() as stack:
                yield self._connect(stack)
        except (exc.DBAPIError, exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise UnavailableError(f"cannot use the database: {cause}") from error

    @contextmanager
    def writing(self, count: int = 1) -> Iterator[tuple[Connection, range]]:
        """A transaction that no other writer overlaps, and `count` new sequence numbers."""
        try:
            with self.reading() as connection, connection.begin():
                if not self.is_sqlite:
                    connection.exec_driver_sql(_POSTGRES_WRITE_LIMITS)
                yield connection, advance(connection, count)
        except UnavailableError:
            self.writes_fail = True
            raise

    def check_writable(self) -> None:
        """Commit a write that leaves nothing behind, or raise UnavailableError."""
        row = {"version": "trial", "manifest": secrets.token_hex(TRIAL_BYTES // 2), "complete": False}
        with self.writing() as (connection, [sequence]):
            connection.execute(models.insert().values(**row, sequence=sequence))
            connection.execute(models.delete().where(models.c.version == row["version"]))
        self.writes_fail = False

    def insert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that can take ON CONFLICT."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    def exists(self) -> bool:
        """Whether divrec's tables are there. Asking creates nothing."""
        if self._file and not self._file.is_file():
            return False
        with self.reading() as connection:
            return inspect(connection).has_table(VERSION_TABLE)

    def erase_deleted_rows(self) -> None:
        """SQLite zeroes a deleted row, but not its copies in the log, nor the rare one that a page kept when
        the row was moved. Only VACUUM removes those, and it holds up all writers, so a large file is spared.
        """
        if not self._file:
            return
        with self.reading() as connection:
            if self._file.stat().st_size <= MAX_VACUUM_BYTES:
                connection.exec_driver_sql("VACUUM")
            deadline = time.monotonic() + LOCK_SECONDS
            # SQLite waits for readers and writers, but not for another checkpoint.
            while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy:
                if time.monotonic() > deadline:
                    raise UnavailableError("a long read keeps deleted rows in the database's log; try again")
                time.sleep(0.01)

    def migrate(self) -> None:
        """Create or upgrade the tables. Any number of processes may do this at once."""
        from alembic import command, util

        alembic = alembic_config()
        with self._migrating() as connection:
            alembic.attributes["connection"] = connection
            try:
                command.upgrade(alembic, "head")
            except util.CommandError as error:
                raise DivrecError(f"a newer divrec has upgraded the database ({error})") from error
            connection.commit()

    def close(self) -> None:
        self._engine.dispose()

    def _connect(self, stack: ExitStack) -> Connection:
        try:
            return stack.enter_context(self._engine.connect())
        except exc.OperationalError as error:
            if not self._file or getattr(error.orig, "sqlite_errorname", "") != "SQLITE_IOERR_SHMSIZE":
                raise
        # There is no room for the -shm file, which only an exclusive connection can do without.
        # Two of those that open together block each other, so they take turns.
        self.writes_fail = True
        stack.enter_context(locked(self._file.parent))
        return stack.enter_context(sqlite_engine(self._file, exclusive=True).connect())

    @contextmanager
    def _migrating(self) -> Iterator[Connection]:
        if not self._file:
            with self.reading() as connection:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
                yield connection
            return
        # SQLite does not wait for its own lock when it changes the journal mode.
        with sqlite_lock(self._file), self.reading() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            connection.exec_driver_sql("BEGIN")
            yield connection


def advance(connection: Connection, count: int) -> range:
    """Take the writers' lock until the transaction ends, and `count` new sequence numbers."""
    connection.execute(_ADVANCE, {"now": time.time_ns() // 1000, "count": count})
    last = connection.execute(_SEQUENCE).scalar_one()  # RETURNING would need SQLite 3.35
    return range(last - count + 1, last + 1)


def alembic_config() -> "Config":
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", "divrec.storage:migrations")
    return config
