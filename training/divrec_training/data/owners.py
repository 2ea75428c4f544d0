"""Whose the files' rows are, after the merges and deletions that the service has stored."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from divrec.model.arrays import Flags, Ragged
from divrec.storage.users import Merge, user_key
from divrec_training.data.values import Coded


def after_merges(users: Coded, seconds: NDArray[np.float64], merges: Sequence[Merge]) -> Coded:
    """A visitor's rows up to a merge are the customer's."""
    by_visitor: dict[int | None, list[Merge]] = defaultdict(list)
    for merge in merges:
        by_visitor[merge.visitor_key].append(merge)
    found = [(code, merge) for code, key in enumerate(_keys(users)) for merge in by_visitor.get(key, ())]
    if not found:
        return users
    rows_of = Ragged.from_pairs(users.codes, np.arange(len(seconds), dtype=np.int32), len(users.values))
    codes = users.codes.copy()
    for new_code, (code, merge) in enumerate(found, len(users.values)):
        rows = rows_of.at(code)
        codes[rows[merge.covers(seconds[rows])]] = new_code
    values = pl.concat([users.values, pl.Series([merge.user_id for _, merge in found])])
    return Coded(codes, values).where(np.ones(len(codes), np.bool_))


def before_deletion(users: Coded, seconds: NDArray[np.float64], deletions: Mapping[int, float]) -> Flags:
    times = [np.nan if key is None else deletions.get(key, np.nan) for key in _keys(users)]
    deleted_at = np.array(times)[users.codes]
    # A row without a time is not after anything.
    before: Flags = ~np.isnan(deleted_at) & ~(seconds > deleted_at)
    return before


def _keys(users: Coded) -> list[int | None]:
    return [None if user_id is None else user_key(user_id) for user_id in users.values.to_list()]
