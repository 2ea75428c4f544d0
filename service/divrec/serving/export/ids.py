"""The files that name whose lists to export."""

import csv
import re
from pathlib import Path

from divrec.errors import DivrecError


def read_ids(path: Path, column: str) -> list[str]:
    """One id a line, or that column of a CSV or Parquet file."""
    ids = (_ids_in_parquet if path.suffix.lower() == ".parquet" else _ids_in_text)(path, column)
    if not (ids := [id_ for id_ in ids if id_.strip()]):
        raise DivrecError(f"{path} has no {column.replace('_', ' ')}s")
    return ids


def _ids_in_parquet(path: Path, column: str) -> list[str]:
    import polars as pl

    try:
        with path.open("rb") as file:  # Polars would take a name for a pattern
            return pl.read_parquet(file, columns=[column])[column].cast(pl.String).drop_nulls().to_list()
    except pl.exceptions.PolarsError as error:
        raise DivrecError(f"{path} is not a Parquet file with the column {column}") from error


def _ids_in_text(path: Path, column: str) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise DivrecError(f"{path} is not UTF-8; save it as UTF-8")
    lines = [line for line in text.split("\n") if line.strip()]
    if not lines:
        return []
    try:
        for separator in ",;\t":
            header = re.sub(r'["_ ]', "", lines[0].lower()).split(separator)
            if (name := column.replace("_", "")) in header:
                at, rows = header.index(name), csv.reader(lines[1:], delimiter=separator, strict=True)
                return [row[at] for row in rows if at < len(row)]
        if path.suffix.lower() not in (".csv", ".tsv"):
            return lines
        cells = list(csv.reader(lines, strict=True))
    except csv.Error as error:
        raise DivrecError(f"{path} is not valid CSV: {error}") from None
    if any(len(row) > 1 for row in cells) or all(re.search("[;\t]", line) for line in lines):
        raise DivrecError(f"{path} should have one id a line, or a first line that names the {column} column")
    return [row[0] for row in cells]
