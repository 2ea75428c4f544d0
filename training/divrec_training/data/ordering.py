"""A stable sort by user and then time, at a cost that is linear in the rows."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from divrec.compiled import compiled
from divrec.model.arrays import Offsets, Rows, starts_of

SHORT_HISTORY = 256
BLOCK = 4096
MAX_THREADS = 4  # each reads every row, so more gain little


def history_order(
    user_rows: Rows, times: NDArray[np.float64], users: int
) -> tuple[Offsets, Rows, NDArray[np.float64]]:
    """Where each user starts, the rows in order, and their times."""
    starts = starts_of(_lengths(user_rows, users))
    # NumPy asks for huge pages and numba does not, which matters to writes as scattered as these.
    order, ordered, free = np.empty_like(user_rows), np.empty_like(times), starts.copy()

    def sort_users(first: int, end: int) -> None:
        _group(user_rows, times, first, end, free, order, ordered)
        _sort_short(starts[first : end + 1], order, ordered)
        for user in first + np.flatnonzero(np.diff(starts[first : end + 1]) > SHORT_HISTORY):
            span = slice(starts[user], starts[user + 1])
            oldest_first = ordered[span].argsort(kind="stable")
            order[span], ordered[span] = order[span][oldest_first], ordered[span][oldest_first]

    edges = np.linspace(0, users, min(os.cpu_count() or 1, MAX_THREADS) + 1, dtype=np.int64)
    with ThreadPoolExecutor() as threads:
        list(threads.map(sort_users, edges, edges[1:]))
    return starts, order, ordered


@compiled
def _lengths(user_rows: Rows, users: int) -> Offsets:
    """`np.bincount` without its 64-bit copy of the rows."""
    lengths = np.zeros(users, np.int64)
    for user in user_rows:
        lengths[user] += 1
    return lengths


@compiled
def _group(
    user_rows: Rows,
    times: NDArray[np.float64],
    first: int,
    end: int,
    free: Offsets,
    order: Rows,
    ordered: NDArray[np.float64],
) -> None:
    # Picking this thread's rows first, with no branch, lets the scattered writes overlap.
    mine = np.empty(BLOCK + 1, np.int64)
    for block in range(0, len(user_rows), BLOCK):
        count = 0
        for row in range(block, min(block + BLOCK, len(user_rows))):
            mine[count] = row
            count += (first <= user_rows[row]) & (user_rows[row] < end)
        for row in mine[:count]:
            place = free[user_rows[row]]
            order[place], ordered[place] = row, times[row]
            free[user_rows[row]] = place + 1


@compiled
def _sort_short(starts: Offsets, order: Rows, ordered: NDArray[np.float64]) -> None:
    for user in range(len(starts) - 1):
        rows, times = order[starts[user] : starts[user + 1]], ordered[starts[user] : starts[user + 1]]
        if len(rows) > SHORT_HISTORY:
            continue
        # Counting what comes before each row has no branches, and so beats a sort on a short history.
        old_rows, old_times = rows.copy(), times.copy()
        for at, time in enumerate(old_times):
            place = 0
            for other in range(len(old_times)):
                place += (old_times[other] < time) | ((old_times[other] == time) & (other < at))
            rows[place], times[place] = old_rows[at], time
