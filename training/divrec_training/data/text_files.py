"""Delimited text and JSON Lines, parsed by DuckDB with every cell kept as text."""

import codecs
import csv
import gzip
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import polars as pl

from divrec.errors import DivrecError
from divrec_training.data.columns import HEADER_SEARCH_ROWS, Layout, Table
from divrec_training.data.options import DataOptions

LINE_LIMIT = 2_000_000  # DuckDB's own
LAST_ROW = "\x04"


def read_delimited(path: Path, layout: Layout, options: DataOptions) -> Table:
    with _as_utf8(path, options.encoding) as (database, copy):
        with copy.open(encoding="utf-8") as text:
            lines = list(islice(iter(lambda: text.readline(LINE_LIMIT), ""), HEADER_SEARCH_ROWS))
        if not "".join(lines).strip():
            raise DivrecError(f"{path} is empty")
        given = (options.separator or "").replace(r"\t", "\t")
        top = layout.header_row([re.split(re.escape(given) or r"[,;\t|]|::", line) for line in lines])
        sample = [line for line in lines if line.strip()] if top is None else [lines[top]]
        separator = given or _separator(database, sample, copy.with_name("sample"))
        # The csv module takes one character, so a longer separator passes as one that no text holds.
        marked = (line.replace(separator, "\x1f") for line in sample)
        rows = list(csv.reader(marked, delimiter="\x1f", skipinitialspace=True))
        header = [""] * max(map(len, rows)) if top is None else rows[0]
        header = [cell.replace("\x1f", separator) for cell in header]

        def read(positions: list[int]) -> pl.DataFrame:
            skip = 0 if top is None else top + 1
            cells = _cells(database, copy, separator, skip, len(header), positions)
            if cells[-1, 0] != LAST_ROW:
                raise DivrecError(
                    f"{path}: a quotation mark in row {len(cells):,} of the data is never closed"
                )
            return cells.head(-1)

        table = layout.take(str(path), header, read)
    if above := sum(bool(line.strip()) for line in lines[: top or 0]):
        table.notes.append(f"{path}: skipped {above} line(s) above the header")
    return table


def read_json(path: Path, layout: Layout, options: DataOptions) -> Table:
    with _as_utf8(path, options.encoding) as (database, copy):
        if not copy.stat().st_size:
            raise DivrecError(f"{path} is empty")
        whole = database.read_json(str(copy), sample_size=2**62, maximum_depth=1)
        header = whole.columns

        def read(positions: list[int]) -> pl.DataFrame:
            columns = {header[at]: "VARCHAR" for at in positions}
            return pl.DataFrame(database.read_json(str(copy), columns=columns, records="true"))

        return layout.take(str(path), header, read)


def _cells(
    database: duckdb.DuckDBPyConnection,
    copy: Path,
    separator: str,
    skip: int,
    width: int,
    positions: list[int],
) -> pl.DataFrame:
    # When it pads short rows, DuckDB lets an open quotation swallow the rest. A known last row shows it.
    with copy.open("a", encoding="utf-8", newline="\n") as text:
        text.write("\n" + separator.join([LAST_ROW] * width) + "\n")
    quote = "" if separator == "::" else '"'  # such files are never quoted, and titles may begin with a mark

    def read(parallel: bool) -> pl.DataFrame:
        rows = database.read_csv(
            str(copy),
            auto_detect=False,
            header=False,
            columns={f"c{at}": "VARCHAR" for at in range(width)},
            skiprows=skip,
            sep=separator,
            quotechar=quote,
            escapechar=quote,
            na_values=["", r"\N"],
            null_padding=True,
            parallel=parallel,
        )
        return pl.DataFrame(rows.select(*(f"c{at}" for at in positions)))

    # The parallel reader refuses line breaks inside cells when it also pads short rows.
    with suppress(duckdb.Error, pl.exceptions.ComputeError):
        return read(parallel=True)
    return read(parallel=False)


def _separator(database: duckdb.DuckDBPyConnection, lines: list[str], scratch: Path) -> str:
    if all("::" in line for line in lines):  # the one usual separator that DuckDB does not try
        return "::"
    scratch.write_text("".join(lines), encoding="utf-8")
    found = database.execute("SELECT Delimiter FROM sniff_csv(?, comment = '')", [str(scratch)])
    return str(found.fetchall()[0][0])


@contextmanager
def _as_utf8(path: Path, encoding: str | None) -> Iterator[tuple[duckdb.DuckDBPyConnection, Path]]:
    """A temporary copy in UTF-8 with one kind of line end, which is all that DuckDB reads reliably."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as file:
        unicode = "utf-16" if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"
    with TemporaryDirectory(prefix="divrec-") as folder:
        copy = Path(folder, "table")
        # One --encoding serves both sources, so it applies only to the one that needs it.
        for attempt in filter(None, [unicode, encoding]):
            with (
                suppress(UnicodeError, LookupError),
                opener(path, "rt", encoding=attempt) as text,
                copy.open("w", encoding="utf-8", newline="\n") as target,
            ):
                if "\0" not in (start := text.read(1000)):
                    target.write(start)
                    shutil.copyfileobj(text, target)
                    break
        else:
            raise DivrecError(
                f"{path} is not text in {encoding or 'UTF-8'}; name its encoding, as in --encoding cp1252"
            )
        try:
            with duckdb.connect(config={"temp_directory": folder}) as database:
                database.execute("SET enable_progress_bar = false")
                yield database, copy
        except (duckdb.Error, pl.exceptions.ComputeError, csv.Error) as error:
            # What follows the cause is advice on DuckDB's own options.
            cause = re.split(r"Possible |Try |\n\n", str(error).replace(str(copy), path.name))[0]
            cause = "; ".join(line[:160] for line in cause.splitlines())
            raise DivrecError(f"{path} cannot be parsed: {cause}") from error
