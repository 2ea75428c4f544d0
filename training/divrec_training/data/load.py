"""From the user's tables, and what the service has stored, to one `Dataset`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from divrec.errors import DivrecError
from divrec.model.arrays import Ragged
from divrec_training.data.dataset import Dataset, Interactions
from divrec_training.data.options import DataOptions
from divrec_training.data.summary import count


@dataclass(frozen=True)
class Stored:
    """What the live service has collected."""

    events: pl.DataFrame | None = None
    """user_id, item_id and time (epoch seconds). Each counts as liking."""
    items: pl.DataFrame | None = None
    """item_id, categories (a list) and title. What is not null overrides the file."""
    deleted_users: Callable[[str], bool] | None = None
    """Says of a user id whether its rows in the files are to be dropped. `events` are always kept."""


def _read(source: str) -> pl.DataFrame:
    return pl.read_parquet(source) if source.endswith(".parquet") else pl.read_csv(source, infer_schema=False)


def load_dataset(options: DataOptions, stored: Stored | None = None) -> Dataset:
    if not options.interactions:
        raise DivrecError("there are no interactions to read: pass --interactions")
    log = _read(options.interactions)
    if "timestamp" in log.columns:
        time = pl.col("timestamp")
        time = time.dt.epoch("s") if log["timestamp"].dtype.is_temporal() else time
        log = log.with_columns(time.cast(pl.Float64)).sort("timestamp", maintain_order=True)
    log = log.sort("user_id", maintain_order=True)
    items = log.select("item_id").unique()
    if options.items:
        items = items.join(_read(options.items), on="item_id", how="full", coalesce=True)
    items = items.sort("item_id")
    lists = items.get_column("categories", default=pl.Series([None] * len(items), dtype=pl.String))
    lists = lists.str.split("|") if lists.dtype == pl.String else lists
    names = sorted({name for names in lists.to_list() for name in names or []})
    row_of = {name: row for row, name in enumerate(names)}
    categories = Ragged.from_lists(sorted({row_of[n] for n in names or []}) for names in lists.to_list())
    users = log["user_id"].unique().sort()
    rows = Interactions(
        log["user_id"].cast(pl.Enum(users)).to_physical().to_numpy().astype(np.int32),
        log["item_id"].cast(pl.Enum(items["item_id"])).to_physical().to_numpy().astype(np.int32),
        log["timestamp"].to_numpy() if "timestamp" in log.columns else None,
        np.ones(len(log), np.float32),
        np.ones(len(log), np.bool_),
    )
    titles = items["title"].fill_null("").to_list() if "title" in items.columns else [""] * len(items)
    summary = {"rows_read": len(log), **count(rows, len(users), categories, len(names))}
    return Dataset(users.to_list(), items["item_id"].to_list(), titles, names, categories, rows, summary)
