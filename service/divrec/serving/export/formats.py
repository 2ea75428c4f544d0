"""The files that `divrec export` writes."""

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
from divrec.serving.json_text import Pieces
from divrec.serving.pages import Extras
from divrec.serving.writer import Writer, rounded

DETAILS = ("title", "categories", "reason", "basis", "because_of", "adds_category")
# Text that a spreadsheet would run, also behind apostrophes, so that taking one off always undoes the guard.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*(?!-\d+\Z)[=+@-])")


class OneList(NamedTuple):
    owner_id: str
    """The user, or the item that the list is about."""
    source: str
    ranked: Ranked
    extras: Pieces
    shortfall: str


class Layout(NamedTuple):
    owner: str
    """The name of the first column."""
    extras: Extras

    @property
    def columns(self) -> list[str]:
        own = [self.owner, "rank", "item_id", "score", "source", *DETAILS * self.extras.details]
        return own + [f"attributes.{name}" if name in own else name for name in self.extras.show]


class Format(NamedTuple):
    write: Callable[[Snapshot, Layout, Sequence[OneList], Path], None]
    """One part of the file."""
    join: Callable[[Layout, Iterable[Path], Path], None]


def format_of(output: Path) -> Format:
    match output.suffix.lower():
        case ".csv":
            return Format(_write_csv, _join_csv)
        case ".jsonl" | ".ndjson":
            return Format(_write_json_lines, _join)
        case ".parquet":
            import polars  # noqa: F401 (a missing extra should show before the work starts)

            return Format(_write_parquet, _join_parquet)
    raise DivrecError(f"{output.name} should end in .parquet, .csv or .jsonl")


def _write_json_lines(snapshot: Snapshot, layout: Layout, lists: Sequence[OneList], path: Path) -> None:
    with path.open("wb") as file:
        for owner_id, source, ranked, extras, shortfall in lists:
            head = {layout.owner: owner_id, "model_version": snapshot.manifest.version, "source": source}
            end = b',"short_because":%b' % orjson.dumps(shortfall) if shortfall else b""
            items = snapshot.per_catalogue(Writer).write(ranked, extras)[0]
            file.write(b'%b,"items":[%b]%b}\n' % (orjson.dumps(head)[:-1], items, end))


def _write_csv(snapshot: Snapshot, layout: Layout, lists: Sequence[OneList], path: Path) -> None:
    extras = [map(_cell, column) for column in _extra_columns(layout.extras, lists)]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(zip(*_columns(snapshot.catalogue, lists, _cell), *extras, strict=True))


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        value = "|".join(value)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _write_parquet(snapshot: Snapshot, layout: Layout, lists: Sequence[OneList], path: Path) -> None:
    import polars as pl

    text, texts = pl.String(), pl.List(pl.String)
    kinds = [
        text,
        pl.Int32(),
        text,
        pl.Float64(),
        text,
        *[text, texts, text, text, texts, text] * layout.extras.details,
    ]
    columns = _columns(snapshot.catalogue, lists, str) + _extra_columns(layout.extras, lists)
    series = list(map(pl.Series, layout.columns, columns, kinds))
    # Over HTTP, an attribute can get values of several types.
    for name, values in zip(layout.columns[len(kinds) :], columns[len(kinds) :], strict=True):
        if any(isinstance(value, list) for value in values):
            values = [value if isinstance(value, list | None) else [str(value)] for value in values]
        series.append(pl.Series(name, values, strict=False))
    with path.open("wb") as file:
        pl.DataFrame(series).write_ipc(file, compression="lz4")


def _columns(catalogue: Catalogue, lists: Sequence[OneList], text: Callable[[str], str]) -> list[list[Any]]:
    owners, ranks, rows, scores, sources = (list[Any]() for _ in range(5))
    for each in lists:
        length = len(each.ranked.rows)
        owners += [text(each.owner_id)] * length
        ranks += range(1, length + 1)
        rows += each.ranked.rows.tolist()
        scores += rounded(each.ranked.scores).tolist()
        sources += [each.source] * length
    item_ids = {row: text(catalogue.item_id(row)) for row in set(rows)}
    return [owners, ranks, list(map(item_ids.get, rows)), scores, sources]


def _extra_columns(extras: Extras, lists: Sequence[OneList]) -> list[list[Any]]:
    entries = [orjson.loads(b"{%b}" % members[1:]) for each in lists for members in each.extras.each()]
    columns = []
    if extras.details:
        columns += [[entry[name] for entry in entries] for name in DETAILS[:2]]
        columns += [[entry["reason"][name] for entry in entries] for name in ("text", *DETAILS[3:])]
    return columns + [[entry["attributes"][name] for entry in entries] for name in extras.show]


def _join(layout: Layout, parts: Iterable[Path], path: Path) -> None:
    with path.open("ab") as file:
        for part in parts:
            with part.open("rb") as content:
                shutil.copyfileobj(content, file)
            part.unlink()


def _join_csv(layout: Layout, parts: Iterable[Path], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerow(map(_cell, layout.columns))
    _join(layout, parts, path)


def _join_parquet(layout: Layout, parts: Iterable[Path], path: Path) -> None:
    import polars as pl

    pl.concat([pl.scan_ipc(part, glob=False) for part in parts], how="vertical_relaxed").sink_parquet(path)
