"""From a path, folder, glob or URL to a `Source`."""

import glob
import zlib
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import fastexcel
import polars as pl

from divrec.errors import DivrecError
from divrec_training.data.columns import DESCRIPTIONS, HEADER_SEARCH_ROWS, REQUIRED, Layout, Source
from divrec_training.data.database import read_database, read_sqlite
from divrec_training.data.nested import take_flattened
from divrec_training.data.options import DataOptions
from divrec_training.data.text_files import read_delimited, read_json

UNREADABLE = (OSError, EOFError, zlib.error, pl.exceptions.PolarsError, fastexcel.FastExcelError)


def read_source(source: str, part: str | None, layout: Layout, options: DataOptions) -> Source:
    """`part` is a table, query or sheet."""
    if "://" in source:
        return read_database(source, part, layout)
    first, *rest = files = [_read_file(path, part, layout, options) for path in _paths(source)]
    if not rest:
        return first
    try:
        frame = pl.concat([_named_like(first, file) for file in files], how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise DivrecError(
            f"{source}: the files' columns differ in type: {error}; export them alike"
        ) from error
    notes = [note for file in files for note in file.notes]
    return replace(first, name=f"{source} ({len(files)} files)", frame=frame, notes=notes)


def _named_like(first: Source, file: Source) -> pl.DataFrame:
    """One month's `userId` is the next one's `user_id`."""
    names = {}
    for role in first.layout.given.keys() - {"attribute", "status", "group"}:
        wanted, own = (list(source.candidates[role].items())[:1] for source in (first, file))
        if len(wanted) != len(own) and (role in REQUIRED or not (wanted or own)[0][1].is_weak):
            raise DivrecError(
                f"{file.name} and {first.name} have different columns; narrow --{file.layout.kind}"
            )
        if wanted and own and wanted[0][0] not in file.frame.columns:
            names[own[0][0]] = wanted[0][0]
    return file.frame.rename(names)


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


def _read_file(path: Path, part: str | None, layout: Layout, options: DataOptions) -> Source:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
            return _read_workbook(path, part, layout)
        if suffix in (".db", ".sqlite", ".sqlite3"):
            return read_sqlite(path, part, layout)
        if part is not None:
            raise DivrecError(f"--{layout.kind}-table is for databases and workbooks, and {path} is neither")
        if suffix in (".zip", ".bz2", ".xz", ".zst", ".7z", ".tar"):
            raise DivrecError(f"{path} is an archive; unpack it first (only gzip is read as it is)")
        if suffix == ".xml":
            raise DivrecError(f"{path} is XML, which is not read; export it as CSV or TSV")
        if suffix in (".parquet", ".parq", ".pq"):
            return _read_parquet(path, layout)
        if suffix in (".jsonl", ".ndjson", ".json"):
            return read_json(path, layout, options)
        return read_delimited(path, layout, options)
    except UNREADABLE as error:
        cause = str(error).partition("\n")[0]
        raise DivrecError(f"{path} cannot be read: {cause}") from error


def _read_parquet(path: Path, layout: Layout) -> Source:
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    header = scan.collect_schema().names()
    # A partitioned folder keeps some columns in its names, as in date=2024-05-01/.
    folders = dict(folder.split("=", 1) for folder in path.parent.parts if "=" in folder)
    partitions = {name: pl.lit(unquote(value)) for name, value in folders.items() if name not in header}
    return take_flattened(str(path), scan.with_columns(**partitions), layout)


def _read_workbook(path: Path, sheet: str | None, layout: Layout) -> Source:
    """Read the named sheet, or the only one that has the right columns."""
    book = fastexcel.read_excel(path)
    choose = f"choose with --{layout.kind}-table"
    if sheet is not None and sheet not in book.sheet_names:
        raise DivrecError(f"{path} has the sheets {book.sheet_names}; {choose}")
    sheets = {}
    for name in book.sheet_names if sheet is None else [sheet]:
        cells = book.load_sheet(name, header_row=None, dtypes="string").to_polars()
        if not cells.is_empty():
            sheets[name] = len(cells), _read_sheet(f"{path} ({name})", cells, layout)
    if not sheets:
        raise DivrecError(f"{path} is empty")
    fitting = [name for name, (_, source) in sheets.items() if {*source.lacking()} <= {*DESCRIPTIONS}]
    if len(fitting) > 1:
        raise DivrecError(f"{path}: the {layout.kind} could be on any of the sheets {fitting}; {choose}")
    # If none fits, the error is about the longest.
    return sheets[max(fitting or sheets, key=lambda name: sheets[name][0])][1]


def _read_sheet(name: str, cells: pl.DataFrame, layout: Layout) -> Source:
    rows = cells.head(HEADER_SEARCH_ROWS).fill_null("").rows()
    if (top := layout.header_row(rows)) is None:
        return layout.take(name, [""] * cells.width, lambda wanted: cells[:, wanted])
    table = layout.take(name, rows[top], lambda wanted: cells[top + 1 :, wanted])
    table.note_skipped(sum(any(row) for row in rows[:top]))
    return table
