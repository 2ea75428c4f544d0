"""Cells that hold several values: typed lists, written lists, and text joined by a mark."""

import ast
import csv
import json
import re
from collections import Counter
from contextlib import suppress

import polars as pl

from divrec.model.events import plain
from divrec_training.data.options import NO_COLUMN
from divrec_training.data.values import positions_in

TEXTS = pl.List(pl.String)
# The semicolon of "&amp;" joins nothing, nor does a comma after a backslash.
MARKS = {";": re.compile(r"(?<!&amp)(?<!&gt)(?<!&quot)(?<!&#039);"), ",": re.compile(r"(?<!\\),")}


def typed_lists(cells: pl.Series) -> pl.Series:
    return cells if cells.dtype == TEXTS else pl.Series(list(map(_names, cells.to_list())), dtype=TEXTS)


def split(cells: pl.Series, separator: str) -> pl.Series:
    """A list for each cell. A written list is read as such, whatever the separator."""

    def parts(cell: str) -> list[str]:
        if (written := written_list(cell)) is not None:
            return written
        if separator.lower() in ("", NO_COLUMN):
            return [cell]
        joined = MARKS[separator].split(cell) if separator in MARKS else cell.split(separator)
        return [part.replace("\\" + separator, separator) for part in joined]

    texts = cells.drop_nulls().unique()
    lists = pl.Series([*map(parts, texts.to_list()), None], dtype=TEXTS)
    return lists.gather(positions_in(texts, cells) % len(lists))


def written_list(cell: str) -> list[str] | None:
    """A list as JSON, Python or PostgreSQL writes it, or as Python does without the brackets."""
    if re.fullmatch(r"""('[^']*'|"[^"]*")(, ('[^']*'|"[^"]*"))+|('[^']*')""", cell := cell.strip()):
        cell = f"[{cell}]"
    if not cell.endswith(("]", "}")):
        return None
    if cell.startswith("["):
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


def joiner(name: str, cells: pl.Series, *, names_things: bool = False) -> tuple[str, str | None]:
    """The mark that joins a column's values, and a cell that could be read the other way.

    A pipe always joins. "Action, Comedy" is two values and "Health, beauty" is one: only parts of the
    first kind turn up in other cells as well. In a column that `names_things`, as "Acme, Inc." does, a
    part must turn up alone.
    """
    uses = {cell: count for cell, count in Counter(cells.to_list()).items() if written_list(cell) is None}
    if any("|" in cell for cell in uses):
        return "|", None
    is_plural = plain(name.partition(":")[0]).endswith("s") and not plain(name).endswith(("ss", "us"))
    for mark, pattern in MARKS.items():
        if marked := [cell for cell in uses if mark in cell and pattern.search(cell)]:
            # The paths under "Food, drink" do not make "Food" turn up twice.
            steps = {step.strip() for cell in uses for step in cell.split(">")}
            parts = Counter(part for step in steps for part in map(str.strip, pattern.split(step)) if part)
            again = [part for part, count in parts.items() if count > 1]
            recurs = any(is_plural or not names_things or part in steps for part in again)
            all_differ = is_plural and all(uses[cell] == 1 for cell in marked)
            is_escaped = any("\\" + mark in cell for cell in uses)
            return mark if mark == ";" or recurs or all_differ or is_escaped else NO_COLUMN, min(marked)
    if any("\\," in cell for cell in uses):
        return ",", None
    return " " if name.endswith("_seq") else NO_COLUMN, None
