"""A SQL table or query, through SQLAlchemy. Nothing that leaves here shows the password."""

import json
import re
from pathlib import Path

import polars as pl
import sqlalchemy as sa

from divrec.errors import DivrecError
from divrec_training.data.columns import Layout, Source

BATCH_ROWS = 50_000


def read_database(source: str, table: str | None, layout: Layout) -> Source:
    try:
        url = sa.make_url(re.sub("^postgres:", "postgresql:", source))
        # After a bare @ in a password, its second half would pass for the host.
        if url.password and ("?" in url.password or source.count("@") > 1 + str(url.username).count("@")):
            raise ValueError
        # The part after "?" may hold a password too.
        name = sa.URL.create(url.drivername, None, None, url.host, url.port, url.database).render_as_string()
        engine = sa.create_engine(url, poolclass=sa.NullPool)
    except (sa.exc.ArgumentError, ValueError):
        raise DivrecError(
            f"--{layout.kind} is neither a local file nor a URL of a database that SQLAlchemy knows"
            " (in a password, write @ as %40 and ? as %3F)"
        ) from None
    except ModuleNotFoundError as error:
        if error.name == "psycopg":  # the command line names its extra
            raise
        raise DivrecError(f"{name} needs the driver {error.name}, which is not installed") from None
    if engine.name == "sqlite" and "uri" not in url.query and not Path(url.database or "").is_file():
        # Connecting would create it.
        raise DivrecError(f"{name}: no such file; if its name has % or ?, give its path and not a URL")
    return _connect(engine, name, table, layout)


def read_sqlite(path: Path, table: str | None, layout: Layout) -> Source:
    """The path is never parsed as a URL, in which % and ? mean something."""
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), poolclass=sa.NullPool)
    return _connect(engine, str(path), table, layout)


def _connect(engine: sa.Engine, name: str, table: str | None, layout: Layout) -> Source:
    try:
        with engine.connect() as connection:  # never committed
            return _read(connection, name, table, layout)
    except sa.exc.SQLAlchemyError as error:
        cause, password = str(getattr(error, "orig", error)).strip().partition("\n")[0], engine.url.password
        raise DivrecError(f"{name}: {cause.replace(password, '***') if password else cause}") from None


def _read(connection: sa.Connection, name: str, table: str | None, layout: Layout) -> Source:
    if table is None:
        schema = sa.inspect(connection)
        tables = [*schema.get_table_names(), *schema.get_view_names()]
        if len(tables) != 1:
            raise DivrecError(f"{name}: give --{layout.kind}-table a SELECT query or one of {tables[:30]}")
        table = tables[0]
    if re.match(r"\s*(--|/\*|(select|with)\s)", table, re.I):
        query, name = table, f"{name} (query)"
    else:
        query = "SELECT * FROM " + ".".join(
            map(connection.dialect.identifier_preparer.quote, table.split("."))
        )
        name = f"{name} ({table})"
    streaming = connection.execution_options(stream_results=True, no_parameters=True)
    with streaming.exec_driver_sql(query) as result:

        def read(positions: list[int]) -> pl.DataFrame:
            schema = {str(at): pl.String for at in positions}
            batches = [
                pl.DataFrame({str(at): [_text(row[at]) for row in rows] for at in positions}, schema)
                for rows in result.partitions(BATCH_ROWS)
            ]
            return pl.concat([pl.DataFrame(schema=schema), *batches])

        return layout.take(name, list(result.keys()), read)


def _text(value: object) -> str | None:
    """Cells go on as text, because a SQLite column may mix types and drivers have types of their own."""
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, list):
        return json.dumps(value, default=str)
    return None if value is None else str(value)
