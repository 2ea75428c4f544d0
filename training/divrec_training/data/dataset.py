"""What every reader produces and training consumes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from divrec.model.arrays import Flags, Floats, Offsets, Ragged, Rows
from divrec.model.events import NO_EVENTS, EventRules, Events, Export
from divrec.model.exported import ExportedItems


@dataclass(frozen=True)
class Interactions:
    """One entry for each row kept, repeats included, sorted by user and then oldest first."""

    user_rows: Rows
    events: Events
    """As they came: `ranking.history.fold` works out what returns and dislikes take back."""
    fitted: Flags
    """False for rows that stay in the user's history but are not learned from (the k-core's drops)."""
    timed: bool
    """Whether the files have timestamps."""

    @property
    def item_rows(self) -> Rows:
        return self.events["item"]

    @property
    def times(self) -> NDArray[np.float64] | None:
        return self.events["time"] if self.timed else None

    @property
    def weights(self) -> Floats:
        return self.events["weight"]

    def starts(self, user_count: int) -> Offsets:
        return self.user_rows.searchsorted(np.arange(user_count + 1, dtype=np.int32))

    def where(self, keep: Flags) -> "Interactions":
        return Interactions(self.user_rows[keep], self.events.compress(keep), self.fitted[keep], self.timed)


@dataclass(frozen=True)
class Dataset:
    user_ids: list[str]
    item_ids: list[str]
    """The whole catalogue, including items that nobody has touched."""
    titles: list[str]
    """One for each item; empty where there is none."""
    category_names: list[str]
    item_categories: Ragged
    """Distinct category rows for each item: none, one or several."""
    interactions: Interactions
    summary: dict[str, Any]
    """What `divrec inspect --json` prints. `synthetic` is true for made-up data."""
    offered: Flags
    """For each item, whether lists may hold it."""
    fees: Flags
    """For each item, whether it is postage or the like, which is neither offered nor given as a reason."""
    guest_events: Events = field(default_factory=NO_EVENTS.copy)
    """Rows that have an order id and no user, with each order's rows together."""
    group_ids: list[str] = field(default_factory=list)
    """For each item, what it shares with its variants, or "". An empty list where no item has a group."""
    attributes: pl.DataFrame = field(default_factory=pl.DataFrame)
    """A row for each item, or no columns. Of String, Int64, Float64, Boolean or List(String), with nulls."""
    event_rules: EventRules = field(default_factory=EventRules)
    export: Export = field(default_factory=Export)
    exported: ExportedItems = field(default_factory=ExportedItems.of)
