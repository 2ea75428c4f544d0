"""What a data set holds, as figures and as a table for the terminal."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl
from rich.console import Console
from rich.table import Table
from rich.text import Text

from divrec.model.arrays import Ragged
from divrec_training.data.dataset import Interactions


def count(rows: Interactions, users: int, item_categories: Ragged, categories: int) -> dict[str, Any]:
    """The figures that follow from the arrays alone. `items` are those that someone has touched."""
    touched = np.zeros(item_categories.size, np.bool_)
    touched[rows.item_rows] = True
    span = None
    if rows.times is not None:
        ends = (rows.times.min(), rows.times.max())
        span = [datetime.fromtimestamp(end, UTC).isoformat(timespec="seconds") for end in ends]
    return {
        "interactions": len(rows.user_rows),
        "liked": int(np.count_nonzero(rows.weights)),
        "users": users,
        "items": int(touched.sum()),
        "catalogue_items": item_categories.size,
        "categories": categories,
        "items_without_category": int(np.count_nonzero(item_categories.lengths == 0)),
        "time_span": span,
    }


def count_groups(groups: pl.DataFrame) -> dict[str, int]:
    """Of (item, group) pairs. A group of one item is not counted."""
    shared = groups["value"].filter(groups["value"].is_duplicated())
    return {"groups": shared.n_unique(), "items_in_groups": len(shared)}


def print_summary(summary: dict[str, Any]) -> None:
    table = Table(box=None, show_header=False, pad_edge=False)
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in _lines(summary):
        # Names come from the user's files: neither markup nor terminal codes in them may act.
        table.add_row(label, Text("".join(letter if letter.isprintable() else " " for letter in value)))
    Console().print(table)


def _some(names: list[str]) -> str:
    return ", ".join(names if len(names) <= 8 else [*names[:6], f"and {len(names) - 6} more"])


def _lines(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if summary.get("synthetic"):
        yield "Data", "a synthetic shop: every customer and product is made up"
    for role, source in summary.get("sources", {}).items():
        yield f"{role.capitalize()} from", source["name"]
        roles = {role: names for role, names in source["columns"].items() if role != "attribute"}
        yield "  columns", "; ".join(f"{role} = {_some(names)}" for role, names in roles.items())
        if source["unused"]:
            yield "  not used", _some(source["unused"])
    yield "Rows read", f"{summary['rows_read']:,}"
    for reason, rows in summary.get("dropped", {}).items():
        yield "  dropped", f"{rows:,}: {reason}"
    if guests := summary.get("guest_rows"):
        yield "  guests' orders", f"{guests:,} rows without a user, used for what is bought together"
    if events := summary.get("stored_events"):
        yield "Stored events", f"{events:,}; {summary['matched_events']:,} match a row and are counted once"
    if old := summary.get("events_over_limit"):
        yield "  dropped", f"{old:,}: the oldest of users who have too many"
    yield "Interactions", f"{summary['interactions']:,} kept, {summary['liked']:,} of them liked"
    for reason, rows in summary.get("seen_only", {}).items():
        yield "  not liked", f"{rows:,}: {reason}"
    if outside := summary.get("outside_k_core"):
        yield "  outside the k-core", f"{outside:,}: served from, not fitted on"
    yield "Users", f"{summary['users']:,}"
    yield "Items", f"{summary['items']:,} with interactions, {summary['catalogue_items']:,} in the catalogue"
    if (unlisted := summary.get("unlisted_items")) and unlisted["count"]:
        examples = ", ".join(unlisted["examples"])
        yield "  not in --items", f"{unlisted['count']:,}, such as {examples}"
    for column, items in summary.get("unavailable_items", {}).items():
        if items:
            yield "  not available", f"{items:,} by {column!r} (--stock-column)"
    if parents := summary.get("parent_items"):
        yield "  parents", f"{parents:,}, whose variants are offered in their place"
    if fees := summary.get("fees"):
        yield "  fees", f"{len(fees):,}: {', '.join(dict.fromkeys(fees))}"
    if "offered_items" in summary:
        yield "  offered", f"{summary['offered_items']:,}"
    yield "Categories", f"{summary['categories']:,}; {summary['items_without_category']:,} items have none"
    if groups := summary.get("groups"):
        yield "Variant groups", f"{groups:,}, of {summary['items_in_groups']:,} items (--group-column)"
    if attributes := summary.get("attributes"):
        yield "Attributes", ", ".join(f"{name} ({kind})" for name, kind in attributes.items())
    yield "Time span", " to ".join(summary["time_span"] or ["no timestamps"])
    for note in summary.get("notes", []):
        yield "Note", note
