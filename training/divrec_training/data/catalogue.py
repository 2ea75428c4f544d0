"""Items' titles and categories, from whichever table has them."""

import ast
import csv
import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from unicodedata import normalize

import polars as pl

from divrec.model.arrays import Ragged
from divrec.model.events import plain
from divrec_training.data.columns import Table
from divrec_training.data.names import STATUS_FLAGS
from divrec_training.data.options import NO_COLUMN
from divrec_training.data.values import NO, YES, Coded, positions_in, single, without_point_zero

NO_CATEGORY = ["", "(no genres listed)", "NULL", "null", "NaN", "nan"]
PAIRS = {"item": pl.String, "value": pl.String}


@dataclass(frozen=True)
class Descriptions:
    """`titles` and `categories` are (item, value) pairs."""

    item_ids: pl.Series
    titles: pl.DataFrame
    categories: pl.DataFrame

    def updated(self, changes: pl.DataFrame) -> "Descriptions":
        """Apply item_id, categories and title, where null leaves a field as it was."""
        changes = changes.cast({"item_id": pl.String, "title": pl.String, "categories": pl.List(pl.String)})

        def override(pairs: pl.DataFrame, column: str) -> pl.DataFrame:
            new = changes.select(item="item_id", value=column).drop_nulls()
            kept = pairs.join(new, on="item", how="anti")
            return pl.concat([kept, _exploded(new) if column == "categories" else new])

        item_ids = pl.concat([self.item_ids, changes["item_id"]]).unique().sort()
        return Descriptions(item_ids, override(self.titles, "title"), override(self.categories, "categories"))

    def title_list(self) -> list[str]:
        titles = dict(self.titles.iter_rows())
        return [titles.get(item_id, "") for item_id in self.item_ids.to_list()]

    def category_rows(self) -> tuple[list[str], Ragged]:
        pairs = self.categories.filter(pl.col("item").is_in(self.item_ids.implode())).unique().sort("value")
        names = pairs["value"].unique().sort()
        owners, rows = positions_in(self.item_ids, pairs["item"]), positions_in(names, pairs["value"])
        return names.to_list(), Ragged.from_pairs(owners, rows, len(self.item_ids))


def read_catalogue(
    item_ids: pl.Series, tables: list[tuple[Table, Coded]], separator: str | None
) -> Descriptions:
    """Each field comes from the first table that has it. A table comes with its rows' item ids."""
    found: dict[str, pl.DataFrame] = {}
    for table, items in tables:
        for role in ("title", "category"):
            if role in found:
                table.columns.pop(role, None)
            elif role == "title" and role in table.columns:
                found[role] = _titles(table, items)
            elif role in table.columns:
                found[role] = _categories(table, items, separator)
    nothing = pl.DataFrame(schema=PAIRS)
    return Descriptions(item_ids, found.get("title", nothing), found.get("category", nothing))


def _pairs(items: Coded, cells: pl.Series) -> pl.DataFrame:
    """The distinct (item, value) pairs, with how many rows have each."""
    counted = pl.DataFrame({"item": items.codes, "value": cells}).group_by("item", "value").len()
    return counted.with_columns(item=items.values.gather(counted["item"])).drop_nulls()


def _titles(table: Table, items: Coded) -> pl.DataFrame:
    """An order log describes an item many times, now and then as "damaged": the commonest wording wins."""
    pairs = _pairs(items, single(table, "title").cast(pl.String))
    pairs = pairs.with_columns(pl.col("value").str.strip_chars()).filter(pl.col("value") != "")
    ranked = pairs.group_by("item", "value").sum().sort("len", "value", descending=[True, False])
    return ranked.unique("item", keep="first").drop("len")


def _is_flag(cells: pl.Series) -> bool:
    simple = cells.dtype.is_numeric() or cells.dtype in (pl.String, pl.Boolean)
    return simple and _words(cells.unique()).is_in(YES + NO).all()


def _words(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars().str.to_lowercase()


def adopt_flag_columns(table: Table) -> None:
    """Where no column is named like a category, two or more columns of 0 and 1 are the categories."""
    flags = [
        name
        for name in table.columns.get("other", [])
        if _is_flag(cells := table.frame[f"other {name}"])
        and cells.count()
        and not STATUS_FLAGS.search(plain(name))
    ]
    if len(flags) > 1:
        table.columns["category"] = flags
        table.columns["other"] = [name for name in table.columns["other"] if name not in flags]
        table.frame = table.frame.rename({f"other {name}": f"category {name}" for name in flags})


def _categories(table: Table, items: Coded, separator: str | None) -> pl.DataFrame:
    columns = {
        cells.name.removeprefix("category "): cells
        for cells in table.frame
        if cells.name.startswith("category ")
    }
    parts = []
    for name, cells in columns.items():
        if len(columns) > 1 and _is_flag(cells):
            pairs = _pairs(items, _words(cells).is_in(YES)).filter("value").with_columns(value=pl.lit(name))
        elif cells.dtype == pl.List(pl.String):
            pairs = _exploded(_pairs(items, cells))
        elif cells.dtype.is_nested():
            lists = pl.Series(list(map(_names, cells.to_list())), dtype=pl.List(pl.String))
            pairs = _exploded(_pairs(items, lists))
        else:
            pairs = _pairs(items, cells.cast(pl.String))
            pairs = _exploded(pairs.with_columns(value=_split(table, name, pairs["value"], separator)))
        parts.append(pairs.select("item", pl.col("value").str.strip_chars()))
    pairs = pl.concat(parts).filter(~pl.col("value").is_in(NO_CATEGORY))
    _note_lookalikes(table, pairs["value"].unique().sort().to_list())
    return pairs.with_columns(without_point_zero(pairs["value"]))


def _note_lookalikes(table: Table, names: list[str]) -> None:
    """They are not merged, because a request filters on the exact name."""
    first: dict[str, str] = {}
    for name in names:
        if (other := first.setdefault(normalize("NFKC", name).casefold().rstrip("."), name)) != name:
            table.notes.append(f"categories that differ only in spelling stay apart: {other!a}, {name!a}")
            return


def _exploded(pairs: pl.DataFrame) -> pl.DataFrame:
    return pairs.explode("value", empty_as_null=False).drop_nulls()


def _split(table: Table, name: str, cells: pl.Series, separator: str | None) -> pl.Series:
    uses = Counter(cells.to_list())
    lists = {cell: written for cell in uses if (written := _written_list(cell.strip())) is not None}
    if separator is None:
        joined = {cell: count for cell, count in uses.items() if cell not in lists}
        separator = _joiner(table, name, joined)
    whole = separator.lower() in ("", NO_COLUMN)
    lists |= {cell: [cell] if whole else cell.split(separator) for cell in uses if cell not in lists}
    return pl.Series(list(lists.values()), dtype=pl.List(pl.String)).gather(
        positions_in(pl.Series(list(lists), dtype=pl.String), cells)
    )


def _written_list(cell: str) -> list[str] | None:
    """A list as JSON, Python or PostgreSQL writes it."""
    if cell.startswith("[") and cell.endswith("]"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                return _names(parse(cell))
    if re.fullmatch(r"\[[^\[\]]*\]|\{[^{}]*\}", cell):
        return next(csv.reader([cell[1:-1].replace("\n", " ")], skipinitialspace=True, escapechar="\\"), [])
    return None


def _names(value: object) -> list[str]:
    if isinstance(value, list | tuple):
        return [name for part in value for name in _names(part)]
    if isinstance(value, dict):
        value = value.get("name", value)
    return [] if value is None else [str(value)]


def _joiner(table: Table, name: str, uses: dict[str, int]) -> str:
    """A pipe always joins. "Action, Comedy" is two categories and "Health, beauty" is one: only parts of
    the first kind turn up in other cells as well."""
    if any("|" in cell for cell in uses):
        return "|"
    for mark in ";,":
        if marked := [cell for cell in uses if mark in cell]:
            cells = {cell.strip() for cell in uses}
            parts = Counter(
                part for cell in cells for part in {part.strip() for part in cell.split(mark)} if part
            )
            all_differ = plain(name).endswith("s") and all(uses[cell] == 1 for cell in marked)
            joins = mark == ";" or all_differ or max(parts.values(), default=0) > 1
            reading = "several categories" if joins else "one category"
            table.notes.append(f"{min(marked)[:80]!r} is read as {reading} (--category-separator)")
            return mark if joins else NO_COLUMN
    return NO_COLUMN
