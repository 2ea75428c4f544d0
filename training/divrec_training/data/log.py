"""The interactions table as arrays, in its own order, less the rows that cannot be used."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from divrec.errors import DivrecError
from divrec.model.arrays import Flags
from divrec_training.data.columns import Table
from divrec_training.data.feedback import Feedback, read_feedback
from divrec_training.data.options import DataOptions
from divrec_training.data.times import times
from divrec_training.data.values import Coded, ids


@dataclass(frozen=True)
class Log:
    users: Coded
    items: Coded
    times: NDArray[np.float64] | None
    feedback: Feedback
    dropped: dict[str, int]


def read_log(table: Table, options: DataOptions, deleted: Callable[[str], bool] | None) -> Log:
    """Leaves in `table.frame` only the kept rows' categories and titles."""
    if table.frame.is_empty():
        raise DivrecError(f"{table.name} has no rows")
    dropped: dict[str, int] = {}
    users, items = ids(table, "user"), ids(table, "item")
    table.frame = table.frame.with_columns(user=None, item=None)  # frees the text
    keep = np.ones(len(table.frame), np.bool_)

    def drop(rows: Flags, reason: str) -> None:
        if count := int(np.count_nonzero(rows & keep)):
            dropped[reason] = count
            keep[rows] = False

    no_user, no_item = users.holds(None), items.holds(None)
    # Exports joined end to end repeat their header.
    drop(users.holds(table.columns["user"][0]) & items.holds(table.columns["item"][0]), "the header again")
    drop(no_user & no_item, "neither a user nor an item")
    drop(no_user, "no user id")
    drop(no_item, "no item id")
    if not keep.any():
        raise DivrecError(f"{table.name} has no row with both a user id and an item id")
    if deleted:
        gone = np.array([user_id is not None and deleted(user_id) for user_id in users.values.to_list()])
        drop(gone[users.codes], "a deleted user")
    if not keep.all():
        table.frame, users, items = table.frame.filter(keep), users.where(keep), items.where(keep)

    feedback = read_feedback(table, options)
    seconds = _filled(table, times(table, options.date_format)) if "time" in table.columns else None
    table.frame = table.frame.drop("time", "rating", "event", "quantity", strict=False)
    return Log(users, items, seconds, feedback, dropped)


def _filled(table: Table, seconds: NDArray[np.float64]) -> NDArray[np.float64] | None:
    if not (missing := np.count_nonzero(np.isnan(seconds))):
        return seconds
    if missing == len(seconds):
        table.notes.append("the time column is empty")
        return None
    table.notes.append(f"{missing:,} rows have no time, and count as the oldest")
    return np.nan_to_num(seconds, nan=np.nanmin(seconds))
