"""Filling a pool with eligible items from a placement's sources."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from divrec.compiled import compiled
from divrec.model.arrays import NO_ROWS, Floats, Offsets, Rows
from divrec.model.contents import Model
from divrec.ranking.index import Index
from divrec.ranking.question import Facets, Inventory, Question
from divrec.ranking.rungs import ENDS, POOL_SIZES
from divrec.ranking.sources import SOURCES, VECTORS
from divrec.ranking.vectors import inner_products

# A served item or a category's leader is not added again, but counts when a source comes to it.
_FREE, _BLOCKED, _UNCOUNTED, _POOLED = range(4)
_WIDENING = 3
# A stand-in brings this many of its new items before the next one has its turn.
_NEW_IN_A_TURN = 4


class Limits(NamedTuple):
    """What one pool may hold."""

    inventory: Inventory
    blocked: Rows
    served: Rows
    """These take up their room in the pool without being in it, so a next page sees the same pool."""
    rungs: int


def match(
    model: Model, index: Index, facets: Facets, question: Question, limits: Limits, marks: NDArray[np.uint8]
) -> tuple[Rows, Offsets]:
    """Rows in the order that rungs admit them, and how many each rung has.

    `marks` is one zero byte for each catalogue row, and is zeros again afterwards.
    """
    placement, inventory, blocked = model.placements[question.placement], limits.inventory, limits.blocked
    wanted, shares = int(POOL_SIZES[limits.rungs - 1]), np.array(list(placement.sources.values()))
    lists = [
        SOURCES[name](model, facets, question, int(share * wanted))
        for name, share in placement.sources.items()
        if name != VECTORS
    ]

    def gather(*more: Rows) -> tuple[Rows, Offsets, bool]:
        # Always a tuple of one length, which numba then compiles once.
        sources = (*lists, *more, *_NO_SOURCES)[: len(_NO_SOURCES)]
        return _gather(sources, shares, placement.new_share, limits, marks)

    if VECTORS not in placement.sources:
        return gather()[:2]
    # A user's seen items crowd the top of their ranking, but rarely more than this.
    crowd = min(len(blocked), 85 + wanted // 3)
    fetch = (wanted + crowd) * len(marks) // max(inventory.eligible_count, 1)
    # How many of them are eligible varies by chance.
    fetch += int(3 * (fetch * (1 - inventory.eligible_count / len(marks))) ** 0.5)
    while fetch < min(inventory.eligible_count, len(model.items)):
        rows, ends, full = gather(index.search(question.context.matching, fetch).astype(np.int32))
        if full:
            return rows, ends
        fetch *= _WIDENING
    best = _best_eligible(model.matching.items, inventory, question.context.matching, wanted + len(blocked))
    return gather(best)[:2]


_NO_SOURCES = (NO_ROWS,) * (len(SOURCES) + 1)


def _best_eligible(items: Floats, inventory: Inventory, vector: Floats, count: int) -> Rows:
    """Exact search, for when a filter leaves fewer items than the index would have to return."""
    rows = np.flatnonzero(inventory.eligible).astype(np.int32)
    if len(inventory.discounts):
        # Stand-ins that are only here for their new items must not take the room of eligible ones.
        rows = np.unique(inventory.stand_ins[rows])
        count += len(rows) - int(np.count_nonzero(inventory.eligible[rows]))
    distances = -inner_products(items, rows, vector)
    if count < len(rows):
        nearest = distances.argpartition(count)[:count]
        rows, distances = rows[nearest], distances[nearest]
    return rows[distances.argsort()]


@compiled
def _gather(
    sources: tuple[Rows, ...],
    shares: NDArray[np.float64],
    new_share: float,
    limits: Limits,
    marks: NDArray[np.uint8],
) -> tuple[Rows, Offsets, bool]:
    """Also says whether the last source had enough. New items queue behind their stand-ins."""
    inventory, blocked, served, rungs = limits
    eligible, stand_ins, next_new = inventory.eligible, inventory.stand_ins, inventory.next_new
    leaders, has_new = inventory.category_leaders, len(inventory.discounts) > 0
    for row in served:
        marks[row] = _UNCOUNTED
    for row in blocked:
        marks[row] = _BLOCKED
    room = int((shares.sum() + 1) * POOL_SIZES[rungs - 1]) + len(shares) + 2 + 2 * ENDS[rungs - 1]
    rows, ends = np.empty(room, np.int32), np.empty(rungs, np.int64)
    places, taken = np.zeros(len(shares), np.int64), np.zeros(len(shares), np.int64)
    waiting = [np.int32(0) for _ in range(0)]
    size = matched = new = reached = head = in_turn = 0
    for rung in range(rungs):
        for source in range(len(shares)):
            ranked, at, count = sources[source], places[source], taken[source]
            quota, fill = shares[source] * POOL_SIZES[rung], POOL_SIZES[rung] * (source == len(shares) - 1)
            while (
                at < len(ranked) and (count < quota or matched < fill) and matched < inventory.eligible_count
            ):
                row, at = ranked[at], at + 1
                if row < 0:
                    continue
                if has_new and stand_ins[row] == row and next_new[row] >= 0:
                    waiting.append(next_new[row])
                # Sources other than the user's own items know nothing of a new one.
                is_unknown = has_new and stand_ins[row] != row and source + 1 == len(shares)
                if eligible[row] and marks[row] != _BLOCKED and not is_unknown:
                    count += 1
                    matched += marks[row] != _POOLED
                    rows[size] = row
                    size += marks[row] == _FREE
                    marks[row] = _POOLED
            places[source], taken[source] = at, count
        for row in leaders[reached : ENDS[rung]]:
            if eligible[row] and marks[row] == _FREE:
                rows[size], marks[row] = row, _UNCOUNTED
                size += 1
        while head < len(waiting) and (new < new_share * ENDS[rung] or matched + new < ENDS[rung]):
            row, in_turn = waiting[head], in_turn + 1
            if next_new[row] >= 0 and in_turn < _NEW_IN_A_TURN:
                waiting[head] = next_new[row]
            else:
                head, in_turn = head + 1, 0
                if next_new[row] >= 0:
                    waiting.append(next_new[row])
            if eligible[row] and (marks[row] == _FREE or marks[row] == _UNCOUNTED):
                new += 1
                rows[size] = row
                size += marks[row] == _FREE
                marks[row] = _POOLED
        reached, ends[rung] = ENDS[rung], size
    for touched in (served, blocked, rows[:size]):
        for row in touched:
            marks[row] = _FREE
    return rows[:size], ends, matched >= POOL_SIZES[rungs - 1]
