"""The interactions table as arrays, in its own order, less the rows that cannot be used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from divrec.errors import DivrecError
from divrec.model.arrays import Flags, Floats
from divrec.model.events import EventRules, Events, order_hash
from divrec.storage.users import Merge
from divrec_training.data.columns import Table
from divrec_training.data.options import DataOptions
from divrec_training.data.owners import after_merges, before_deletion
from divrec_training.data.times import times
from divrec_training.data.values import Coded, coded, ids, numbers, single

STORED_EVENTS = pl.Schema(
    {
        "user_id": pl.String(),
        "item_id": pl.String(),
        "time": pl.Float64(),
        "event_type": pl.String(),
        "rating": pl.Float32(),
        "quantity": pl.Float32(),
        "order_hash": pl.UInt32(),
    }
)


@dataclass(frozen=True)
class Log:
    """The rows of the files, or the stored events. A column that the source lacks is None."""

    users: Coded
    """Null in a guest's row."""
    items: Coded
    times: NDArray[np.float64] | None
    types: Coded | None
    ratings: Floats | None
    quantities: Floats | None
    orders: NDArray[np.uint32] | None
    dropped: dict[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.users.codes)

    def type_names(self) -> list[str | None]:
        """The distinct event types; None stands for rows without one."""
        if not len(self):
            return []
        return self.types.values.to_list() if self.types else [None]

    def events(self, rules: EventRules, item_ids: pl.Series) -> Events:
        return rules.events(
            self.items.rows_in(item_ids),
            0 if self.times is None else self.times,
            types=self.type_names() or [None],
            type_rows=self.types.codes if self.types else 0,
            ratings=self.ratings,
            quantities=self.quantities,
            orders=0 if self.orders is None else self.orders,
        )


def stored_log(events: pl.DataFrame) -> Log:
    """From any of STORED_EVENTS' columns."""
    events = pl.concat([STORED_EVENTS.to_frame(), events], how="diagonal_relaxed").cast(STORED_EVENTS)
    return Log(
        users=coded(events["user_id"], strip=False),
        items=coded(events["item_id"], strip=False),
        times=events["time"].to_numpy(),
        types=coded(events["event_type"]),
        ratings=events["rating"].to_numpy() if events["rating"].count() else None,
        quantities=events["quantity"].to_numpy(),
        orders=events["order_hash"].fill_null(0).to_numpy(),
    )


def read_log(
    table: Table, options: DataOptions, deletions: Mapping[int, float], merges: Sequence[Merge]
) -> Log:
    """Leaves in `table.frame` only the kept rows' categories and titles."""
    if table.frame.is_empty():
        raise DivrecError(f"{table.name} has no rows")
    dropped: dict[str, int] = {}
    users, items = ids(table, "user"), ids(table, "item")
    orders = _order_hashes(table) if "order" in table.columns else None
    table.frame = table.frame.with_columns(user=None, item=None, order=orders)  # frees the text

    def drop(reasons: dict[str, Flags]) -> None:
        nonlocal users, items
        keep = np.ones(len(table.frame), np.bool_)
        for reason, rows in reasons.items():
            if count := int(np.count_nonzero(rows & keep)):
                dropped[reason] = count
                keep[rows] = False
        if not keep.all():
            table.frame, users, items = table.frame.filter(keep), users.where(keep), items.where(keep)

    no_user, no_item = users.holds(None), items.holds(None)
    drop(
        {
            # Exports joined end to end repeat their header.
            "the header again": users.holds(table.columns["user"][0]) & items.holds(table.columns["item"][0]),
            "neither a user nor an item": no_user & no_item,
            "no user id": no_user if orders is None else no_user & (orders.to_numpy() == 0),
            "no item id": no_item,
        }
    )
    if not users.values.count():
        raise DivrecError(f"{table.name} has no row with both a user id and an item id")
    seconds = np.nan if "time" not in table.columns else pl.Series(times(table, options.date_format))
    table.frame = table.frame.with_columns(time=seconds)
    if merges:
        users = after_merges(users, table.frame["time"].to_numpy(), merges)
    if deletions:
        drop({"a deleted user": before_deletion(users, table.frame["time"].to_numpy(), deletions)})

    log = Log(
        users,
        items,
        times=_filled(table) if "time" in table.columns else None,
        types=coded(single(table, "event")) if "event" in table.columns else None,
        ratings=numbers(table, "rating") if "rating" in table.columns else None,
        quantities=numbers(table, "quantity") if "quantity" in table.columns else None,
        orders=None if orders is None else table.frame["order"].to_numpy(),
        dropped=dropped,
    )
    table.frame = table.frame.drop("time", "rating", "event", "quantity", "order", strict=False)
    return log


def _order_hashes(table: Table) -> pl.Series:
    codes, order_ids = ids(table, "order")
    return pl.Series(np.fromiter(map(order_hash, order_ids.to_list()), np.uint32, len(order_ids))[codes])


def _filled(table: Table) -> NDArray[np.float64] | None:
    seconds: NDArray[np.float64] = table.frame["time"].to_numpy()
    if not (missing := np.count_nonzero(np.isnan(seconds))):
        return seconds
    if missing == len(seconds):
        table.notes.append("the time column is empty")
        return None
    table.notes.append(f"{missing:,} rows have no time, and count as the oldest")
    return np.nan_to_num(seconds, nan=float(np.nanmin(seconds)))
