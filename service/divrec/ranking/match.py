"""Filling a pool with the best eligible items."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from divrec.compiled import compiled
from divrec.model.arrays import Flags, Floats, Offsets, Rows
from divrec.model.parts import Model
from divrec.ranking.index import Index
from divrec.ranking.profile import Profile
from divrec.ranking.rungs import ENDS, POOL_SIZES
from divrec.ranking.score import inner_products

_FREE, _BLOCKED, _POOLED = range(3)
_WIDENING = 3


class Shelf(NamedTuple):
    """What may be recommended, by catalogue row."""

    eligible: Flags
    eligible_count: int
    stand_ins: Rows
    """The model row that describes each item: its own, or a similar item's if it is new."""
    followers: Rows
    """The next new item that shares this one's stand-in, or -1. The index knows only the stand-in."""
    champions: Rows
    """The most popular item of each category, so that a pool reaches the rare ones."""


def match(
    model: Model,
    index: Index,
    shelf: Shelf,
    profile: Profile,
    blocked: Rows,
    served: Rows,
    rungs: int,
    marks: NDArray[np.uint8],
) -> tuple[Rows, Offsets]:
    """Rows in the order that rungs admit them, and how many each rung has.

    Served items take up their room in the pool without being in it, so a next page sees the same pool.
    `marks` is one zero byte for each catalogue row, and is zeros again afterwards.
    """
    sizes = POOL_SIZES[:rungs]
    if profile.scoring == "popularity":
        ranked = model.by_popularity
        return _gather(ranked, shelf, shelf.followers, blocked, served, sizes, marks)[:2]
    wanted = int(sizes[-1])
    # A user's seen items crowd the top of their ranking, but rarely more than this.
    crowd = min(len(blocked), 85 + wanted // 3)
    fetch = (wanted + crowd) * len(marks) // max(shelf.eligible_count, 1)
    # How many of them are eligible varies by chance.
    fetch += int(3 * (fetch * (1 - shelf.eligible_count / len(marks))) ** 0.5)
    while fetch < min(shelf.eligible_count, len(model.items)):
        found = index.search(profile.vector, fetch).astype(np.int32)
        rows, ends, full = _gather(found, shelf, shelf.followers, blocked, served, sizes, marks)
        if full:
            return rows, ends
        fetch *= _WIDENING
    ranked = _best_eligible(model.matching.items, shelf, profile.vector, wanted + len(blocked))
    return _gather(ranked, shelf, shelf.followers[:0], blocked, served, sizes, marks)[:2]


def _best_eligible(items: Floats, shelf: Shelf, vector: Floats, count: int) -> Rows:
    """Exact search, for when a filter leaves fewer items than the index would have to return."""
    rows = np.flatnonzero(shelf.eligible).astype(np.int32)
    distances = -inner_products(items, shelf.stand_ins[rows], vector)
    if count < len(rows):
        nearest = distances.argpartition(count)[:count]
        rows, distances = rows[nearest], distances[nearest]
    return rows[distances.argsort()]


@compiled
def _gather(
    ranked: Rows,
    shelf: Shelf,
    followers: Rows,
    blocked: Rows,
    served: Rows,
    sizes: Offsets,
    marks: NDArray[np.uint8],
) -> tuple[Rows, Offsets, bool]:
    eligible, champions = shelf.eligible, shelf.champions
    for row in served:
        marks[row] = _POOLED
    for row in blocked:
        marks[row] = _BLOCKED
    rows, ends = np.empty(sizes[-1] + len(champions), np.int32), np.empty(len(sizes), np.int64)
    size = matched = at = reached = 0
    row = -1
    for rung in range(len(sizes)):
        while matched < sizes[rung] and (row >= 0 or at < len(ranked)):
            if row < 0:
                row, at = ranked[at], at + 1
                continue
            if eligible[row] and marks[row] != _BLOCKED:
                matched += 1
                if marks[row] == _FREE:
                    rows[size], marks[row] = row, _POOLED
                    size += 1
            row = followers[row] if len(followers) else -1
        for champion in champions[reached : ENDS[rung]]:
            if eligible[champion] and marks[champion] == _FREE:
                rows[size], marks[champion] = champion, _POOLED
                size += 1
        reached, ends[rung] = ENDS[rung], size
    for touched in (served, blocked, rows[:size]):
        for row in touched:
            marks[row] = _FREE
    return rows[:size], ends, matched == sizes[-1]
