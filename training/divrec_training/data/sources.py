"""From a path, folder, glob or URL to a `Table`."""

import glob
import zlib
from pathlib import Path
from urllib.parse import unquote

import fastexcel
import polars as pl

from divrec.errors import DivrecError
from divrec_training.data.columns import HEADER_SEARCH_ROWS, Layout, Table
from divrec_training.data.database import read_database
from divrec_training.data.options import DataOptions
from divrec_training.data.text_files import read_delimited, read_json

UNREADABLE = (OSError, EOFError, zlib.error, pl.exceptions.PolarsError, fastexcel.FastExcelError)


def read_source(source: str, part: str | None, layout: Layout, options: DataOptions) -> Table:
    """`part` is a table, query or sheet."""
    if "://" in source:
        return read_database(source, part, layout)
    first, *rest = tables = [_read_file(path, part, layout, options) for path in _paths(source)]
    if not rest:
        return first
    for table in rest:
        if {*table.columns, "attribute"} != {*first.columns, "attribute"}:
            raise DivrecError(f"{table.name} and {first.name} have different columns; narrow --{layout.kind}")
    try:
        frame = pl.concat([table.frame for table in tables], how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise DivrecError(f"{source}: the files' columns differ in type: {error}") from error
    notes = [note for table in tables for note in table.notes]
    return Table(f"{source} ({len(tables)} files)", frame, first.columns, first.header, notes)


def _paths(source: str) -> list[Path]:
    path = Path(source).expanduser()
    if path.is_dir():
        # Spark and its kin leave _SUCCESS and .crc files beside the data.
        paths = [
            file
            for file in path.rglob("*")
            if not any(part.startswith((".", "_")) for part in file.relative_to(path).parts)
        ]
    else:
        paths = [path] if path.exists() else list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if not (files := sorted(path for path in paths if path.is_file())):
        # A mistyped URL may hold a password.
        raise DivrecError(f"{source.rpartition('@')[2] if ':' in source else source}: no such file")
    return files


def _read_file(path: Path, part: str | None, layout: Layout, options: DataOptions) -> Table:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
            return _read_workbook(path, part, layout)
        if suffix in (".db", ".sqlite", ".sqlite3"):
            return read_database(f"sqlite:///{path}", part, layout)
        if part is not None:
            raise DivrecError(f"--{layout.kind}-table is for databases and workbooks, and {path} is neither")
        if suffix in (".zip", ".bz2", ".xz", ".zst", ".7z", ".tar"):
            raise DivrecError(f"{path} is an archive; unpack it first (only gzip is read as it is)")
        if suffix in (".parquet", ".parq", ".pq"):
            return _read_parquet(path, layout)
        if suffix in (".jsonl", ".ndjson", ".json"):
            return read_json(path, layout, options)
        return read_delimited(path, layout, options)
    except UNREADABLE as error:
        cause = str(error).partition("\n")[0]
        raise DivrecError(f"{path} cannot be read: {cause}") from error


def _read_parquet(path: Path, layout: Layout) -> Table:
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    header = scan.collect_schema().names()
    # A partitioned folder keeps some columns in its names, as in date=2024-05-01/.
    folders = dict(folder.split("=", 1) for folder in path.parent.parts if "=" in folder)
    partitions = {name: pl.lit(unquote(value)) for name, value in folders.items() if name not in header}
    scan = scan.with_columns(**partitions)
    return layout.take(
        str(path), [*header, *partitions], lambda wanted: scan.select(pl.nth(*wanted)).collect()
    )


def _read_workbook(path: Path, sheet: str | None, layout: Layout) -> Table:
    """Read the named sheet, or the only one that has the right columns."""
    book = fastexcel.read_excel(path)
    choose = f"choose with --{layout.kind}-table"
    if sheet is not None and sheet not in book.sheet_names:
        raise DivrecError(f"{path} has the sheets {book.sheet_names}; {choose}")
    tables, errors = {}, []
    for name in book.sheet_names if sheet is None else [sheet]:
        cells = book.load_sheet(name, header_row=None, dtypes="string").to_polars()
        try:
            if not cells.is_empty():
                tables[name] = _read_sheet(f"{path} ({name})", cells, layout)
        except DivrecError as error:
            errors.append((len(cells), error))
    if len(tables) > 1:
        raise DivrecError(f"{path}: the {layout.kind} could be on any of the sheets {list(tables)}; {choose}")
    if not tables:
        raise max(errors, key=lambda pair: pair[0])[1] if errors else DivrecError(f"{path} is empty")
    return next(iter(tables.values()))


def _read_sheet(name: str, cells: pl.DataFrame, layout: Layout) -> Table:
    rows = cells.head(HEADER_SEARCH_ROWS).fill_null("").rows()
    if (top := layout.header_row(rows)) is None:
        return layout.take(name, [""] * cells.width, lambda wanted: cells[:, list(wanted)])
    table = layout.take(name, rows[top], lambda wanted: cells[top + 1 :, list(wanted)])
    table.note_skipped(sum(any(row) for row in rows[:top]))
    return table
