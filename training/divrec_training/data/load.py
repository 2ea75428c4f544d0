"""From the user's tables, and what the service has stored, to one `Dataset`."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from divrec.errors import DivrecError
from divrec.model.events import Kind, purchases
from divrec_training.data.catalogue import read_catalogue
from divrec_training.data.columns import Layout, Table
from divrec_training.data.dataset import Dataset, Interactions
from divrec_training.data.feedback import Feedback, k_core, taken_back
from divrec_training.data.log import Log, read_log
from divrec_training.data.options import DataOptions
from divrec_training.data.ordering import history_order
from divrec_training.data.sources import read_source
from divrec_training.data.summary import count
from divrec_training.data.values import Coded, ids, positions_in

EVENTS = pl.Schema({"user_id": pl.String(), "item_id": pl.String(), "time": pl.Float64()})


@dataclass(frozen=True)
class Stored:
    """What the live service has collected."""

    events: pl.DataFrame | None = None
    """user_id, item_id and time (epoch seconds). Each counts as liking."""
    items: pl.DataFrame | None = None
    """item_id, categories (a list) and title. What is not null overrides the file."""
    deleted_users: Callable[[str], bool] | None = None
    """Says of a user id whether its rows in the files are to be dropped. `events` are always kept."""


def load_dataset(options: DataOptions, stored: Stored | None = None) -> Dataset:
    """Users, items and categories are in the order of their names, whatever the order of the rows."""
    stored = stored or Stored()
    events = (
        pl.DataFrame(schema=EVENTS) if stored.events is None else stored.events.select(*EVENTS).cast(EVENTS)
    )
    events = events.sort("time", maintain_order=True)
    tables: dict[str, Table] = {}
    described: list[tuple[Table, Coded]] = []
    log = _no_log()
    if options.interactions:
        layout = Layout.of_interactions(options)
        table = read_source(options.interactions, options.interactions_table, layout, options)
        log = read_log(table, options, stored.deleted_users)
        tables["interactions"] = table
        described.append((table, log.items))
    elif events.is_empty():
        raise DivrecError("there are no interactions to read: pass --interactions")

    touched = item_ids = _distinct(log.items.values, events["item_id"])
    unlisted = touched.clear()
    if options.items:
        layout = Layout.of_items(options, tables.get("interactions"))
        table = tables["items"] = read_source(options.items, options.items_table, layout, options)
        listed = _listed_items(table, touched)
        described.insert(0, (table, listed))
        item_ids = _distinct(touched, listed.values)
        unlisted = touched.filter(~touched.is_in(listed.values.implode()))
    catalogue = read_catalogue(item_ids, described, options.category_separator)
    if stored.items is not None:
        catalogue = catalogue.updated(stored.items)
    category_names, item_categories = catalogue.category_rows()

    user_ids = _distinct(log.users.values, events["user_id"])
    rows = _interactions(log, events, user_ids, catalogue.item_ids, options.k_core)
    summary = {
        "synthetic": False,
        "sources": {kind: _source(table) for kind, table in tables.items()},
        "rows_read": len(log.users.codes) + sum(log.dropped.values()),
        "dropped": log.dropped,
        "seen_only": log.feedback.seen_only,
        "stored_events": len(events),
        **count(rows, len(user_ids), item_categories, len(category_names)),
        "outside_k_core": int(np.count_nonzero(~rows.fitted)),
        "unlisted_items": {"count": len(unlisted), "examples": unlisted.head(5).to_list()},
        "notes": [note for table in tables.values() for note in table.notes],
    }
    return Dataset(
        user_ids.to_list(),
        catalogue.item_ids.to_list(),
        catalogue.title_list(),
        category_names,
        item_categories,
        rows,
        summary,
        offered=np.ones(len(catalogue.item_ids), np.bool_),
        fees=np.zeros(len(catalogue.item_ids), np.bool_),
    )


def _no_log() -> Log:
    nobody = Coded(np.zeros(0, np.int32), pl.Series(dtype=pl.String))
    return Log(nobody, nobody, np.zeros(0), Feedback.all_liked(0), {})


def _distinct(*columns: pl.Series) -> pl.Series:
    return pl.concat(columns).drop_nulls().unique().sort()


def _source(table: Table) -> dict[str, Any]:
    used = {name for names in table.columns.values() for name in names}
    return {
        "name": table.name,
        "columns": table.columns,
        "unused": [name for name in table.header if name not in used],
    }


def _listed_items(table: Table, touched: pl.Series) -> Coded:
    listed = ids(table, "item")
    # A report's last line, or its header again, must not become an item that can be recommended.
    texts = listed.values
    furniture = texts.str.contains(r"(?i)^((grand |sub)?totals?|sum)?[[:punct:] ]*$") | (
        texts == table.columns["item"][0]
    )
    unusable = (furniture & ~texts.is_in(touched.implode())).fill_null(True).to_numpy()[
        listed.codes
    ] | listed.holds(None)
    if unusable.all():
        raise DivrecError(f"{table.name} has no rows with an item id")
    if unusable.any():
        table.notes.append(
            f"{table.name}: skipped {unusable.sum():,} rows that are totals or have no item id"
        )
        table.frame, listed = table.frame.filter(~unusable), listed.where(~unusable)
    if len(touched) and not touched.is_in(listed.values.implode()).any():
        raise DivrecError(
            f"the interactions and {table.name} share no item id: {touched.head(3).to_list()}"
            f" against {_distinct(listed.values).head(3).to_list()};"
            " check --item-column and --items-id-column"
        )
    return listed


def _interactions(
    log: Log, events: pl.DataFrame, user_ids: pl.Series, item_ids: pl.Series, k: int
) -> Interactions:
    """The files' rows and the stored events together, by user and then oldest first."""

    def joined(from_files: NDArray[Any], from_events: Any) -> NDArray[Any]:
        if events.is_empty():
            return from_files
        return np.concatenate([from_files, np.full(len(events), from_events, from_files.dtype)])

    feedback, timed = log.feedback, log.times is not None
    user_rows = joined(log.users.rows_in(user_ids), positions_in(user_ids, events["user_id"]))
    if not len(user_rows):
        raise DivrecError("every row belongs to a deleted user, so there is nothing to learn from")
    times = np.zeros(len(user_rows)) if log.times is None else joined(log.times, events["time"].to_numpy())
    starts, order, times = history_order(user_rows, times, len(user_ids))
    user_rows = np.repeat(np.arange(len(user_ids), dtype=np.int32), np.diff(starts))
    columns = [
        joined(log.items.rows_in(item_ids), positions_in(item_ids, events["item_id"])),
        joined(feedback.weights, 1),
        joined(feedback.regrets, False),
        joined(feedback.quantities, 0),
    ]
    with ThreadPoolExecutor() as threads:  # they mostly wait for memory
        item_rows, weights, regrets, quantities = threads.map(
            lambda column: column[order] if column.any() else column, columns
        )

    if regrets.any():
        taken = taken_back(starts, item_rows, times, regrets, quantities, len(item_ids))
        taken &= (weights > 0) & (order < len(log.users.codes))
        if taken.any():
            feedback.seen_only["later returned or rated low"] = int(taken.sum())
            weights[taken] = 0
    if not weights.any():
        raise DivrecError(f"no row counts as liking: {'; '.join(feedback.seen_only)}")
    fitted = k_core(user_rows, item_rows, weights > 0, k) if k > 1 else np.ones(len(weights), np.bool_)
    rows = purchases(item_rows, times)
    rows["weight"], rows["kind"] = weights, np.where(weights > 0, Kind.PURCHASE, Kind.RETURN)
    return Interactions(user_rows, rows, fitted, timed)
