"""A stable sort by user and then time, at a cost that is linear in the rows."""

import numpy as np
from numpy.typing import NDArray

from divrec.compiled import compiled
from divrec.model.arrays import Offsets, Rows, starts_of

SHORT_HISTORY = 256


def history_order(
    user_rows: Rows, times: NDArray[np.float64], users: int
) -> tuple[Offsets, Rows, NDArray[np.float64]]:
    """Where each user starts, the rows in order, and their times."""
    starts = starts_of(np.bincount(user_rows, minlength=users))
    # NumPy asks for huge pages and numba does not, which matters to writes as scattered as these.
    order, ordered = np.empty_like(user_rows), np.empty_like(times)
    _group(user_rows, times, starts.copy(), order, ordered)
    _sort_each(starts, order, ordered)
    return starts, order, ordered


@compiled
def _group(
    user_rows: Rows, times: NDArray[np.float64], free: Offsets, order: Rows, ordered: NDArray[np.float64]
) -> None:
    for row, user in enumerate(user_rows):
        order[free[user]], ordered[free[user]] = row, times[row]
        free[user] += 1


@compiled
def _sort_each(starts: Offsets, order: Rows, ordered: NDArray[np.float64]) -> None:
    for user in range(len(starts) - 1):
        rows, times = order[starts[user] : starts[user + 1]], ordered[starts[user] : starts[user + 1]]
        if len(rows) > SHORT_HISTORY:
            oldest_first = np.argsort(times, kind="mergesort")
            rows[:], times[:] = rows[oldest_first], times[oldest_first]
            continue
        # Counting what comes before each row has no branches, and so beats a sort on a short history.
        old_rows, old_times = rows.copy(), times.copy()
        for at, time in enumerate(old_times):
            place = 0
            for other in range(len(old_times)):
                place += (old_times[other] < time) | ((old_times[other] == time) & (other < at))
            rows[place], times[place] = old_rows[at], time
