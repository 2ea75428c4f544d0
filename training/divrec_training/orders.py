"""Which items were chosen together, and which one after another."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from divrec.model.arrays import Flags, Ragged, Rows
from divrec.model.events import Events, Kind

# Without an order id, one user's events with no longer pause between them are one order, or one visit.
VISIT_SECONDS = 30 * 60
# Purchases alone say what goes together if this share of them is in orders of several items.
MIN_SHARED = 0.05
# The data is a stream of clicks if this share of the events comes later in the visit of the one before.
MIN_FOLLOWING = 0.2


class Orders(NamedTuple):
    items: Ragged
    customers: Rows
    """A user's row, or a negative number for each guest's order. One customer's orders are together."""
    times: NDArray[np.float64]


def orders_of(user_rows: Rows, events: Events, guests: Events, purchases_only: bool) -> Orders:
    """Each order's distinct items. The events are sorted by user and time, and all count as liking."""
    guests = guests.compress(guests["weight"] > 0)
    customers = np.append(user_rows, -np.cumsum(_changes(guests["order"]), dtype=np.int32))
    events = np.concatenate([events, guests], dtype=events.dtype)
    if purchases_only:
        bought = events["kind"] == Kind.PURCHASE
        customers, events = customers[bought], events.compress(bought)
    ids, times = events["order"], events["time"]
    # Lines of two orders can come mixed, so those with an id are grouped by it.
    order = np.lexsort((ids, customers)) if ids.any() else np.arange(len(ids))
    customers, ids, times, items = customers[order], ids[order], times[order], events["item"][order]
    pauses = (np.diff(times, prepend=times[:1]) > VISIT_SECONDS) & (ids == 0)
    is_first = _changes(customers) | _changes(ids) | pauses
    numbers = np.cumsum(is_first) - 1
    distinct = np.zeros(len(items), np.bool_)
    distinct[np.unique(numbers << 32 | items, return_index=True)[1]] = True
    firsts = np.flatnonzero(is_first)
    return Orders(
        Ragged(np.append(firsts, len(items)), items).where(distinct), customers[firsts], times[firsts]
    )


def best_orders(user_rows: Rows, events: Events, guests: Events) -> Orders | None:
    """Orders of purchases, or else whole visits; None if neither often holds several items."""
    for purchases_only in (True, False):
        orders = orders_of(user_rows, events, guests, purchases_only)
        lengths = orders.items.lengths
        if lengths[lengths > 1].sum() > MIN_SHARED * lengths.sum():
            return orders
    return None


def visits_of(user_rows: Rows, events: Events) -> Orders | None:
    """Each visit's clicks in order, repeats included; None if events come in orders or far apart."""
    pauses = np.diff(events["time"], prepend=events["time"][:1])
    is_first = _changes(user_rows) | (pauses > VISIT_SECONDS)
    if np.count_nonzero(~is_first & steps_of(user_rows, events)) <= MIN_FOLLOWING * len(events):
        return None
    firsts = np.flatnonzero(is_first)
    clicks = Ragged(np.append(firsts, len(events)), events["item"].copy())
    return Orders(clicks, user_rows[firsts], events["time"][firsts])


def steps_of(user_rows: Rows, events: Events) -> Flags:
    """Whether each event starts a user's next order or click."""
    ids = events["order"]
    return np.asarray(_changes(user_rows) | _changes(ids) | (_changes(events["time"]) & (ids == 0)))


def _changes(values: NDArray[np.generic]) -> Flags:
    """Whether each value differs from the one before. The first does."""
    return np.append(np.ones(len(values[:1]), np.bool_), values[1:] != values[:-1])
