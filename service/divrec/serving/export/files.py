"""The files that `divrec export` reads and writes."""

import csv
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from divrec.catalogue.items import Catalogue
from divrec.errors import DivrecError
from divrec.live.snapshot import Snapshot
from divrec.recommender import Ranked
from divrec.serving.writer import Writer, rounded

COLUMNS = ("user_id", "rank", "item_id", "score", "source")
# Text that a spreadsheet would run, also behind apostrophes, so that taking one off always undoes the guard.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*(?!-\d+\Z)[=+@-])")


class UserList(NamedTuple):
    user_id: str
    source: str
    ranked: Ranked


class Format(NamedTuple):
    write: Callable[[Snapshot, Sequence[UserList], Path], None]
    """One part of the file."""
    join: Callable[[Iterable[Path], Path], None]


def format_of(output: Path) -> Format:
    match output.suffix.lower():
        case ".csv":
            return Format(_write_csv, lambda parts, path: _join(parts, path, ",".join(COLUMNS) + "\r\n"))
        case ".jsonl" | ".ndjson":
            return Format(_write_json_lines, _join)
        case ".parquet":
            import polars  # noqa: F401 (a missing extra should show before the work starts)

            return Format(_write_parquet, _join_parquet)
    raise DivrecError(f"{output.name} should end in .parquet, .csv or .jsonl")


def read_user_ids(path: Path) -> list[str]:
    """One id a line, or the user_id column of a CSV or Parquet file."""
    user_ids = _ids_in_parquet(path) if path.suffix.lower() == ".parquet" else _ids_in_text(path)
    if not (user_ids := [user_id for user_id in user_ids if user_id.strip()]):
        raise DivrecError(f"{path} has no user ids")
    return user_ids


def _ids_in_parquet(path: Path) -> list[str]:
    import polars as pl

    try:
        return pl.read_parquet(path, columns=["user_id"])["user_id"].cast(pl.String).drop_nulls().to_list()
    except pl.exceptions.PolarsError as error:
        raise DivrecError(f"{path} is not a Parquet file with a user_id column") from error


def _ids_in_text(path: Path) -> list[str]:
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
            if "userid" in header:
                column, rows = header.index("userid"), csv.reader(lines[1:], delimiter=separator, strict=True)
                return [row[column] for row in rows if column < len(row)]
        if path.suffix.lower() not in (".csv", ".tsv"):
            return lines
        cells = list(csv.reader(lines, strict=True))
    except csv.Error as error:
        raise DivrecError(f"{path} is not valid CSV: {error}") from None
    if any(len(row) > 1 for row in cells) or all(re.search("[;\t]", line) for line in lines):
        raise DivrecError(f"{path} should have one id a line, or a first line that names the user_id column")
    return [row[0] for row in cells]


def _write_json_lines(snapshot: Snapshot, lists: Sequence[UserList], path: Path) -> None:
    line = b'{"user_id":%b,"model_version":"%b","source":"%b","items":[%b]}\n'
    with path.open("wb") as file:
        for user_id, source, ranked in lists:
            file.write(
                line
                % (
                    orjson.dumps(user_id),
                    snapshot.manifest.version.encode(),
                    source.encode(),
                    snapshot.per_catalogue(Writer).write(ranked)[0],
                )
            )


def _write_csv(snapshot: Snapshot, lists: Sequence[UserList], path: Path) -> None:
    def guarded(text: str) -> str:
        return f"'{text}" if _FORMULA.match(text) else text

    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(zip(*_columns(snapshot.catalogue, lists, guarded), strict=True))


def _write_parquet(snapshot: Snapshot, lists: Sequence[UserList], path: Path) -> None:
    import polars as pl

    kinds = pl.String, pl.Int32, pl.String, pl.Float64, pl.String
    columns = _columns(snapshot.catalogue, lists, str)
    pl.DataFrame(map(pl.Series, COLUMNS, columns, kinds)).write_ipc(path, compression="lz4")


def _columns(catalogue: Catalogue, lists: Sequence[UserList], text: Callable[[str], str]) -> list[list[Any]]:
    columns: list[list[Any]] = [[] for _ in COLUMNS]
    users, ranks, rows, scores, sources = columns
    for user_id, source, ranked in lists:
        length = len(ranked.rows)
        users += [text(user_id)] * length
        ranks += range(1, length + 1)
        rows += ranked.rows.tolist()
        scores += rounded(ranked.scores).tolist()
        sources += [source] * length
    item_ids = {row: text(catalogue.item_id(row)) for row in set(rows)}
    return [users, ranks, list(map(item_ids.get, rows)), scores, sources]


def _join(parts: Iterable[Path], path: Path, header: str = "") -> None:
    with path.open("wb") as file:
        file.write(header.encode())
        for part in parts:
            with part.open("rb") as content:
                shutil.copyfileobj(content, file)
            part.unlink()


def _join_parquet(parts: Iterable[Path], path: Path) -> None:
    import polars as pl

    pl.scan_ipc(list(parts), glob=False).sink_parquet(path)
