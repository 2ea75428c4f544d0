"""What an order's rows share, and which orders did not go through."""

import re
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from divrec.model.arrays import Flags, Rows
from divrec_training.data.columns import Table
from divrec_training.data.contents import says_cancelled, texts
from divrec_training.data.names import UNDONE, UNDONE_UNITS, VALID, spelling
from divrec_training.data.stock import says_yes
from divrec_training.data.values import NO, blank_to_null, coded, numbers, parse_numbers


def with_continuations(table: Table, orders: Rows, no_user: Flags) -> Rows:
    """Where each order id stands once, the rows below it with no order, user or time are its other lines."""
    blank = orders < 0
    if not blank.any() or blank[0] or "time" not in table.columns or not no_user[blank].all():
        return orders
    if np.bincount(orders[~blank]).max() > 1 or texts(table.frame["time"].filter(blank)).count():
        return orders
    table.notes.append(f"{table.name}: rows with no order, user or time belong to the order above them")
    return orders[np.maximum.accumulate(np.where(blank, 0, np.arange(len(orders))))]


def filled_within_orders(orders: Rows, values: NDArray[Any], missing: Flags) -> NDArray[Any]:
    """A missing value is its order's, if the order has only one. `orders` is -1 in a row without any."""
    if not missing.any():
        return values
    donors = np.flatnonzero(~missing & (orders >= 0))
    donor_of = np.full(orders.max() + 2, -1)
    donor_of[orders[donors]] = donors
    donor_of[orders[donors[values[donors] != values[donor_of[orders[donors]]]]]] = -1
    takes = missing & (donor_of[orders] >= 0)
    return np.where(takes, values[donor_of[orders]], values)


def cancelled_rows(table: Table, orders: Rows | None) -> Flags | None:
    """The rows that a status column marks as cancelled, refunded or the like."""
    found = {}
    for name in table.columns.get("status", []):
        cells = table.frame.drop_in_place(f"status {name}")
        if cells.dtype.is_nested() or cells.dtype == pl.Duration:
            continue
        codes, text = coded(cells)
        text = blank_to_null(text.str.to_lowercase())
        marks = says_cancelled(text)
        if spelling(name) in UNDONE:
            marks |= says_yes(text)
        elif spelling(name) in VALID:
            marks |= text.is_in(NO)
        rows, blank = marks.fill_null(False).to_numpy()[codes], text.is_null().to_numpy()[codes]
        if spelling(name) in UNDONE_UNITS:
            units = parse_numbers(text).abs().to_numpy()[codes]
            rows = (units > 0) & ~(units < (numbers(table, "quantity") if "quantity" in table.columns else 1))
        elif orders is not None and rows.any() and not re.search("item|line|return", spelling(name)):
            # Some exports give an order's own fields on its first row alone.
            later = ~pl.Series(orders).is_first_distinct().to_numpy() & (orders >= 0)
            rows = filled_within_orders(orders, rows, blank) if blank[later].all() else rows
        if rows.any():
            found[name] = rows
    if not found:
        return None
    cancelled: Flags = np.logical_or.reduce(list(found.values()))
    table.notes.append(
        f"rows that are cancelled or refunded according to {', '.join(map(repr, found))}, and so are not"
        f" likes: {np.count_nonzero(cancelled):,} (--status-column)"
    )
    return cancelled
