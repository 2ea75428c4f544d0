"""Where the data is and how to read it: one field for each flag that `train` and `inspect` share."""

from dataclasses import dataclass, field

NO_COLUMN = "none"


@dataclass(frozen=True)
class DataOptions:
    """A column is a name, a position counted from 1, or "none"; None finds it by its usual names."""

    # A database URL may hold a password.
    interactions: str | None = field(default=None, repr=False)
    items: str | None = field(default=None, repr=False)
    interactions_table: str | None = None
    items_table: str | None = None
    user_column: str | None = None
    item_column: str | None = None
    time_column: str | None = None
    rating_column: str | None = None
    event_column: str | None = None
    quantity_column: str | None = None
    order_column: str | None = None
    status_column: str | None = None
    category_column: str | None = None
    title_column: str | None = None
    stock_column: str | None = None
    group_column: str | None = None
    attribute_column: str | None = None
    items_id_column: str | None = None
    guest_ids: str | None = None
    separator: str | None = None
    encoding: str | None = None
    date_format: str | None = None
    category_separator: str | None = None
    min_rating: float | None = None
    unrated: float | None = None
    event_weights: tuple[tuple[str, float], ...] = ()
    k_core: int = 0
    allow_dropped: bool = False
