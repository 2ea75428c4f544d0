"""The interactions table as arrays, in its own order, less the rows that cannot be used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from divrec.errors import DivrecError
from divrec.model.arrays import Flags, Floats
from divrec.model.events import EventRules, Events, Kind, order_hash
from divrec.storage.users import Merge
from divrec_training.data.columns import ROW_FOR_EACH, Table
from divrec_training.data.contents import VALUE_NAMES, is_rating_event
from divrec_training.data.names import spelling
from divrec_training.data.options import DataOptions
from divrec_training.data.orders import cancelled_rows, filled_within_orders, with_continuations
from divrec_training.data.owners import after_merges, before_deletion
from divrec_training.data.placeholders import without_placeholders
from divrec_training.data.times import times
from divrec_training.data.values import Coded, coded, ids, numbers, rounded, single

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
    cancelled: Flags | None = None

    def __len__(self) -> int:
        return len(self.users.codes)

    def type_names(self) -> list[str | None]:
        """The distinct event types; None stands for rows without one."""
        if not len(self):
            return []
        return self.types.values.to_list() if self.types else [None]

    def events(self, rules: EventRules, item_ids: pl.Series) -> Events:
        """A cancelled purchase has the weight 0."""
        events = rules.events(
            self.items.rows_in(item_ids),
            0 if self.times is None else self.times,
            types=self.type_names() or [None],
            type_rows=self.types.codes if self.types else 0,
            ratings=self.ratings,
            quantities=self.quantities,
            orders=0 if self.orders is None else self.orders,
        )
        if self.cancelled is not None:
            events["weight"][self.cancelled & (events["kind"] == Kind.PURCHASE)] = 0
        return events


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
    """Leaves in `table.frame` only the columns that describe the kept rows' items."""
    if table.frame.is_empty():
        raise DivrecError(f"{table.name} has no rows")
    dropped: dict[str, int] = {}
    users = without_placeholders(table, "user", ids(table, "user"), options.guest_ids)
    items = without_placeholders(table, "item", ids(table, "item"))
    _require_single_items(table, items.values.drop_nulls())
    orders = hashes = None
    if "order" in table.columns:
        order_ids = ids(table, "order")
        orders = np.where(order_ids.holds(None), -1, order_ids.codes)
        orders = with_continuations(table, orders, users.holds(None))
        hashes = np.fromiter(map(order_hash, [*order_ids.values.to_list(), None]), np.uint32)
        users = Coded(filled_within_orders(orders, users.codes, users.holds(None)), users.values)
    table.frame = table.frame.with_columns(user=None, item=None)  # frees the text
    if orders is not None:
        table.frame = table.frame.with_columns(order=pl.Series(orders).replace(-1, None))
    if (cancelled := cancelled_rows(table, orders)) is not None:
        table.frame = table.frame.with_columns(cancelled=pl.Series(cancelled))

    def drop(reasons: dict[str, Flags]) -> None:
        nonlocal users, items
        keep = np.ones(len(table.frame), np.bool_)
        for reason, rows in reasons.items():
            if count := int(np.count_nonzero(rows & keep)):
                dropped[reason] = count
                keep[rows] = False
        if not keep.all():
            table.frame, users, items = table.frame.filter(keep), users.where(keep), items.where(keep)

    drop(_unusable(table, users, items, options.allow_dropped))
    seconds = None
    if "time" in table.columns:
        seconds = times(table, options.date_format)
        if orders is not None:
            seconds = filled_within_orders(
                table.frame["order"].fill_null(-1).to_numpy(), seconds, np.isnan(seconds)
            )
    table.frame = table.frame.with_columns(time=np.nan if seconds is None else pl.Series(seconds))
    if merges:
        users = after_merges(users, table.frame["time"].to_numpy(), merges)
    if deletions:
        drop({"a deleted user": before_deletion(users, table.frame["time"].to_numpy(), deletions)})

    log = Log(
        users,
        items,
        times=_filled(table) if "time" in table.columns else None,
        types=coded(single(table, "event")) if "event" in table.columns else None,
        ratings=read_ratings(table, options.unrated) if "rating" in table.columns else None,
        quantities=numbers(table, "quantity") if "quantity" in table.columns else None,
        orders=None if hashes is None else hashes[table.frame["order"].fill_null(-1).to_numpy()],
        dropped=dropped,
        cancelled=None if cancelled is None else table.frame["cancelled"].to_numpy(),
    )
    table.frame = table.frame.drop("time", "clock", "rating", "event", "quantity", "order", strict=False)
    return log


def _require_single_items(table: Table, item_ids: pl.Series) -> None:
    """A name may hold a comma, but then its parts are not the names of other items."""
    for mark in ("|", ";", ","):
        joined = item_ids.filter(item_ids.str.contains(mark, literal=True))
        if len(joined) > max(1, len(item_ids) / 5):
            parts = joined.str.split(mark).explode(empty_as_null=False).str.strip_chars()
            if 2 * parts.is_in(item_ids.implode()).sum() > len(parts):
                raise table.reject("item", joined.min(), f"lists several items; {ROW_FOR_EACH}")


def _unusable(table: Table, users: Coded, items: Coded, allow_most: bool) -> dict[str, Flags]:
    """The rows to drop, by reason. A row counts for the first that applies."""
    no_user, no_item = users.holds(None), items.holds(None)
    # Exports joined end to end repeat their header.
    headers = users.holds(table.columns["user"][0]) & items.holds(table.columns["item"][0])
    itemless = np.zeros_like(no_item)
    if "event" in table.columns and no_item.any():
        codes, types = coded(single(table, "event"))
        itemless = (
            (np.bincount(codes[~no_item], minlength=len(types)) == 0) & types.is_not_null().to_numpy()
        )[codes]
    nobody = no_user & table.frame["order"].is_null().to_numpy() if "order" in table.columns else no_user
    if (no_user | no_item | headers).all():
        raise DivrecError(
            f"{table.name} has no row with both a user id and an item id;"
            " check --user-column, --item-column and --guest-ids"
        )
    if (nobody | no_item).any() and not allow_most:
        is_blank = (
            no_user
            & no_item
            & table.frame.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()
        )
        _require_most_rows(table, ~(headers | itemless | is_blank), {"user": nobody, "item": no_item})
    return {
        "the header again": headers,
        "a type of event that has no items": itemless,
        "neither a user nor an item": no_user & no_item,
        "no user id": nobody,
        "no item id": no_item,
        "an id that a spreadsheet has rounded": rounded(users) | rounded(items),
    }


def _require_most_rows(table: Table, rows: Flags, missing: dict[str, Flags]) -> None:
    total = np.count_nonzero(rows)
    if 2 * np.count_nonzero(rows & (missing["user"] | missing["item"])) > total:
        counts = {role: count for role, marks in missing.items() if (count := np.count_nonzero(rows & marks))}
        causes = [
            f"{count:,} have no {role} id in {table.columns[role][0]!r}" for role, count in counts.items()
        ]
        flags = " and ".join(f"--{role}-column" for role in counts)
        raise DivrecError(
            f"{table.name}: most of {total:,} rows would be dropped: {', '.join(causes)};"
            f" name a fuller column with {flags}, or pass --allow-dropped"
        )


def read_ratings(table: Table, unrated: float | None) -> Floats:
    if "event" in table.columns and spelling(table.columns["rating"][0]) in VALUE_NAMES:
        # Beside other events, the value is money or seconds.
        codes, types = coded(single(table, "event"))
        if (is_rating := is_rating_event(types)).any():
            table.frame = table.frame.with_columns(pl.when(is_rating.gather(codes)).then("rating"))
    ratings = numbers(table, "rating")
    return ratings if unrated is None else np.where(ratings == np.float32(unrated), np.nan, ratings)


def _filled(table: Table) -> NDArray[np.float64] | None:
    seconds: NDArray[np.float64] = table.frame["time"].to_numpy()
    if not (missing := np.count_nonzero(np.isnan(seconds))):
        return seconds
    if missing == len(seconds):
        table.notes.append("the time column is empty")
        return None
    table.notes.append(f"{missing:,} rows have no time, and count as the oldest")
    return np.nan_to_num(seconds, nan=float(np.nanmin(seconds)))
