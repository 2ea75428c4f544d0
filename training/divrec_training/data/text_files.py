"""Delimited text and JSON Lines, parsed by DuckDB with every id kept as text."""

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
from divrec_training.data.columns import HEADER_SEARCH_ROWS, Layout, Source
from divrec_training.data.nested import may_be_nested, take_flattened
from divrec_training.data.options import DataOptions

PARSE_ERRORS = (duckdb.Error, pl.exceptions.ComputeError, csv.Error)
LINE_LIMIT = 2_000_000  # DuckDB's own
QUOTING = "put such a cell in quotation marks, and double those inside it"
LAST_ROW = "\x04"
# Bytes that did not decode, or the zeros of UTF-16 without a byte-order mark.
NOT_UTF8 = re.compile("[\0\udc80-\udcff]")


def read_delimited(path: Path, layout: Layout, options: DataOptions) -> Source:
    with _parser(path) as (database, folder):
        return _read(database, path, _utf8_copy(path, folder, options.encoding), layout, options)


def read_json(path: Path, layout: Layout, options: DataOptions) -> Source:
    with _parser(path) as (database, folder):
        copy = _utf8_copy(path, folder, options.encoding)
        found = database.read_json(str(copy), sample_size=2**62, maximum_depth=4, map_inference_threshold=-1)
        header = found.columns
        kinds = {name: _as_text(kind) for name, kind in zip(header, found.types, strict=True)}
        flat = [name for name, kind in kinds.items() if kind == "VARCHAR"]
        if flat != header and may_be_nested(layout, flat):
            records = pl.DataFrame(database.read_json(str(copy), columns=kinds, records="true"))
            return take_flattened(str(path), records.lazy(), layout)

        def read(positions: list[int]) -> pl.DataFrame:
            columns = {header[at]: "VARCHAR" for at in positions}
            return pl.DataFrame(database.read_json(str(copy), columns=columns, records="true"))

        return layout.take(str(path), header, read)


def _as_text(kind: Any) -> str:
    """A record, or a list of records, whose fields are text. Anything else is text itself."""
    record = kind.child if kind.id == "list" else kind
    if record.id != "struct":
        return "VARCHAR"
    fields = duckdb.struct_type({name: "VARCHAR" for name, _ in record.children})
    return f"{fields}[]" if kind.id == "list" else str(fields)


def _read(
    database: duckdb.DuckDBPyConnection, path: Path, copy: Path, layout: Layout, options: DataOptions
) -> Source:
    with copy.open(encoding="utf-8") as text:
        lines = list(islice(iter(lambda: text.readline(LINE_LIMIT), ""), HEADER_SEARCH_ROWS))
    if not "".join(lines).strip():
        raise DivrecError(f"{path} is empty")
    given = (options.separator or "").replace(r"\t", "\t")
    top = layout.header_row([re.split(re.escape(given) or r"[,;\t|]|::", line) for line in lines])
    skip = 0 if top is None else top + 1
    separator = given or _separator(
        database, lines if top is None else [lines[top]], copy.with_name("sample")
    )
    # The csv module takes one character, so a longer separator passes as one that no text holds.
    marked = (line.replace(separator, "\x1f") for line in lines[top:])
    rows = list(csv.reader(marked, delimiter="\x1f", skipinitialspace=True))
    header = (
        [""] * max(map(len, rows))
        if top is None
        else [cell.replace("\x1f", separator) for cell in rows.pop(0)]
    )

    def parse(positions: list[int], quote: str) -> pl.DataFrame:
        relation = database.read_csv(
            str(copy),
            auto_detect=False,
            header=False,
            columns={f"c{at}": "VARCHAR" for at in range(len(header))},
            skiprows=skip,
            sep=separator,
            quotechar=quote,
            escapechar=quote,
            na_values=["", r"\N"],
            null_padding=True,
            parallel=False,  # the parallel reader cannot both pad rows and allow line breaks in cells
        )
        cells = pl.DataFrame(relation.select(*(f"c{at}" for at in positions)))
        if cells[-1, 0] != LAST_ROW:
            raise DivrecError(
                f"{path}: a quotation mark in row {len(cells):,} of the data is never closed; {QUOTING}"
            )
        return cells.head(-1)

    def read(positions: list[int]) -> pl.DataFrame:
        # When it pads short rows, DuckDB lets an open quotation swallow the rest. A last row shows it.
        with copy.open("a", encoding="utf-8", newline="\n") as text:
            text.write("\n" + separator.join([LAST_ROW] * len(header)) + "\n")
        # Between these a quotation mark is text, unless a spreadsheet wrote the file and they all pair up.
        if separator in ("\t", "|") and not lines[top or 0].startswith('"'):
            if not _has_lone_quotes(copy, separator, len(header)):
                with suppress(DivrecError, *PARSE_ERRORS):
                    return parse(positions, '"')
            return parse(positions, "")
        return parse(positions, "" if separator == "::" else '"')  # such files are never quoted

    table = layout.take(str(path), header, read)
    table.note_skipped(sum(bool(line.strip()) for line in lines[: top or 0]))
    return table


def _has_lone_quotes(copy: Path, separator: str, width: int) -> bool:
    """Whether the lines with an unpaired quotation mark are whole rows, and so no halves of a quoted cell."""
    with copy.open(encoding="utf-8") as text:
        widths = {line.count(separator) + 1 for line in text if '"' in line and line.count('"') % 2}
    return widths == {width}


def _separator(database: duckdb.DuckDBPyConnection, lines: list[str], scratch: Path) -> str:
    lines = [line for line in lines if line.strip()]
    if all("::" in line for line in lines):  # the one usual separator that DuckDB does not try
        return "::"
    scratch.write_text("".join(lines), encoding="utf-8")
    found = database.execute("SELECT Delimiter FROM sniff_csv(?, comment = '')", [str(scratch)])
    return str(found.fetchall()[0][0])


def _utf8_copy(path: Path, folder: Path, encoding: str | None) -> Path:
    """The text in UTF-8 with one kind of line end, which is all that DuckDB reads reliably."""
    copy = folder / "table"
    try:
        with (
            _open(path, "rt", encoding=_encoding_of(path, encoding)) as text,
            copy.open("w", encoding="utf-8", newline="\n") as target,
        ):
            target.write(start := text.read(1000))
            shutil.copyfileobj(text, target)
    except (UnicodeError, LookupError):
        raise DivrecError(
            f"{path} is not text in {encoding or 'UTF-8'}; name its encoding, as in --encoding cp1252"
        ) from None
    if not start:
        raise DivrecError(f"{path} is empty")
    if "\0" in start:
        raise DivrecError(
            f"{path} has NUL characters; remove them, or if it is UTF-16 pass --encoding utf-16-le"
        )
    return copy


def _encoding_of(path: Path, given: str | None) -> str:
    """One --encoding serves both sources, so it applies only to a file that is not Unicode."""
    with _open(path, "rb") as file:
        if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            return "utf-16"
    if given:
        with _open(path, "rt", encoding="utf-8", errors="surrogateescape") as text:
            if any(map(NOT_UTF8.search, iter(lambda: text.read(2**20), ""))):
                return given
    return "utf-8-sig"


def _open(path: Path, mode: str, **options: str) -> Any:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, **options)


@contextmanager
def _parser(path: Path) -> Iterator[tuple[duckdb.DuckDBPyConnection, Path]]:
    """DuckDB and a scratch folder, with DuckDB's errors as one line about `path`."""
    with (
        TemporaryDirectory(prefix="divrec-") as folder,
        duckdb.connect(config={"temp_directory": folder}) as database,
    ):
        database.execute("SET enable_progress_bar = false")
        try:
            yield database, Path(folder)
        except PARSE_ERRORS as error:
            # What follows the cause is advice on DuckDB's own options.
            cause = re.split(
                r"Possible |Try |\n\n", str(error).replace(str(Path(folder, "table")), path.name)
            )[0]
            cause = "; ".join(line[:160] for line in cause.splitlines())
            advice = QUOTING if "quote" in cause else "correct that line"
            if "Expected Number of Columns" in cause:
                advice += ", or pass --separator"
            raise DivrecError(f"{path} cannot be parsed: {cause.rstrip('. ')}; {advice}") from error
