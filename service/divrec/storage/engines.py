"""How connections are made: all that depends on the kind of database and on what lies between."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from sqlalchemy import URL, Engine, NullPool, create_engine, exc, make_url

from divrec.errors import DivrecError
from divrec.settings import Settings
from divrec.storage.locks import locked

DATABASE_FILE = "divrec.db"
LOCK_SECONDS = 10
CONNECTIONS = 8
# For UPDATE ... FROM.
OLDEST_SQLITE = (3, 33)
_POSTGRES_TIMEOUTS = {"connect_timeout": "3", "keepalives_idle": "5", "tcp_user_timeout": "10000"}


def url_of(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.home / DATABASE_FILE))
    try:
        url = make_url(settings.database_url)
    except (exc.ArgumentError, ValueError):
        url = URL.create("unknown")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise DivrecError("DIVREC_DATABASE_URL: should be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME")


def sqlite_file(url: URL) -> Path | None:
    return Path(str(url.database)).resolve() if url.get_backend_name() == "sqlite" else None


def postgres_engine(url: URL) -> Engine:
    """Nothing may outlast a transaction, because PgBouncer gives the next one another connection."""
    return create_engine(
        url.set(query=_POSTGRES_TIMEOUTS | dict(url.query)),
        connect_args={"prepare_threshold": None},
        hide_parameters=True,
        pool_pre_ping=True,
        pool_size=CONNECTIONS,
        max_overflow=0,
        pool_timeout=LOCK_SECONDS,
    )


def sqlite_engine(file: Path, exclusive: bool = False) -> Engine:
    """An exclusive connection keeps out all others until it is closed, and needs no room on the disk."""
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise DivrecError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and divrec needs 3.33:"
            " use a newer Python build, or PostgreSQL"
        )
    # The event loop reads SQLite, so it must never wait for a connection.
    pool = {"poolclass": NullPool} if exclusive else {"pool_size": CONNECTIONS, "max_overflow": -1}
    url = URL.create("sqlite", database=str(file))
    return create_engine(url, creator=partial(_connect, file, exclusive), hide_parameters=True, **pool)


@contextmanager
def sqlite_lock(file: Path) -> Iterator[None]:
    """For the steps that SQLite's own locks do not order. Every command takes it once as it starts."""
    path = Path(f"{file}-lock")
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.open("a").close()
            stack.enter_context(locked(path))
        except OSError as error:
            raise DivrecError(f"cannot keep the database in {path.parent}: {error.strerror}") from error
        yield


def _connect(file: Path, exclusive: bool) -> sqlite3.Connection:
    connection = sqlite3.connect(file, timeout=LOCK_SECONDS, check_same_thread=False)
    try:
        if exclusive:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")
    except sqlite3.Error:
        connection.close()  # or it would keep its lock on the file
        raise
    return connection
