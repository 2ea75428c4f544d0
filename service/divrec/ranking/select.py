"""Greedy MAP on a user's DPP kernel: the one selection that serving, training and evaluation share.

Each step takes the item with the largest

    score + weight * (factor_weight * log(1 + a' M^-1 a) + facet gain)

where a is the item's row of the kernel's factors and M = ridge * I + the sum of a a' over the list so
far. The logarithm is what the item adds to log det(I + A A' / ridge), without an n x n matrix. Each value
of a facet is a kernel of rank one, so what an item adds to it follows from how many in the list have it.
Gains only fall as the list grows, so stale gains are upper bounds and only the leader is refreshed.
"""

from typing import NamedTuple

import numpy as np

from divrec.compiled import compiled
from divrec.model.arrays import Floats, Offsets, Rows
from divrec.model.contents import Kernel
from divrec.ranking.caps import Caps
from divrec.ranking.facets import FAMILY_COUNT, TITLE, Weighted
from divrec.ranking.rungs import MAX_K

VALUE_RIDGE = 1e-6
# What the (n+1)th item with a value adds to that value's log-determinant; the first adds 1.
VALUE_GAINS = np.diff(np.log1p(np.arange(MAX_K + 2) / VALUE_RIDGE)).astype(np.float32)
VALUE_GAINS /= VALUE_GAINS[0]
# On the first page, a family's items beyond these places lose this many times the gain of a new title.
FAMILY_PLACES, CROWDING = 2, 2.5
# Loops over a rank that is known when compiling become a few vector instructions. Any other rank works too.
FAST_RANK = 16
_LARGE_FALL = 0.1
_BLOCK, _UNITS, _PLACES, _GONE = 32, 2.0**24, 2**20, 1 - 2**63


class Variety(NamedTuple):
    """What makes items alike. `factor_rows` and `facets` are indexed by the rows of a pool."""

    factors: Floats
    factor_rows: Rows
    ridge: float
    factor_weight: float
    max_square: float
    """No row of the factors has a larger squared length. The tighter this is, the fewer rows are read."""
    facets: Weighted
    value_count: int
    crowding: float
    """What an item loses on the first page once its family has its places there."""

    @classmethod
    def of(cls, kernel: Kernel, factor_rows: Rows, facets: Weighted) -> "Variety":
        max_square = float(np.vecdot(kernel.factors, kernel.factors).max(initial=0))
        low_rank = kernel.factors, factor_rows, kernel.ridge, kernel.factor_weight, max_square
        return cls(*low_rank, facets, facets.value_count, CROWDING * kernel.facets.get(TITLE, 0.0))


class Pool(NamedTuple):
    rows: Rows
    scores: Floats
    sizes: Offsets
    """For each rung, how many of the rows may be picked in it."""


@compiled
def select(
    pool: Pool, variety: Variety, ends: Offsets, weights: Floats, served: Rows, k: int, caps: Caps
) -> Rows:
    """Places in the pool of the next k items after `served`, which the pool must not contain.

    Rung r lasts until the list has `ends[r]` items, and weighs variety by `weights[r]`. The result is short
    when a rung has nothing left to pick within the caps. Ties go to the earlier place. Keys have room for a
    million places and for gains up to 500,000.
    """
    rows, scores, sizes = pool
    factors, factor_rows = variety.factors, variety.factor_rows
    ((starts, values), value_weights), crowding = variety.facets, np.float32(variety.crowding)
    (cap_starts, capped_values), rooms = caps.values, caps.limits.copy()
    factor_weight = np.float32(variety.factor_weight)
    rank = factors.shape[1]
    inverse = np.zeros(rank * rank, np.float32)
    inverse[:: rank + 1] = 1 / variety.ridge
    image = np.empty(rank, np.float32)
    counts = np.zeros(variety.value_count + 1, np.uint16)  # the last, for no value, stays 0
    by_facets, by_factors = np.empty(len(rows), np.float32), np.full(len(rows), np.inf, np.float32)
    picks = np.empty(k, np.int32)
    # A key is a gain in fixed point and then its place, so two vectorised maxima find the leader.
    keys = np.full((len(rows) // _BLOCK + 1, _BLOCK), _GONE)
    leaders = np.full(len(keys), _GONE)

    def spread(source: int, size: int, keep_image: bool) -> np.float32:
        """a' M^-1 a, and on request M^-1 a in `image`."""
        total = np.float32(0)
        for column in range(size):
            part = np.float32(0)
            for axis in range(size):
                part += factors[source, axis] * inverse[axis * size + column]
            if keep_image:
                image[column] = part
            total += part * factors[source, column]
        return max(total, np.float32(0))

    def absorb(source: int, size: int) -> None:
        growth = np.float32(1) + spread(source, size, True)
        for column in range(size):
            step = image[column] / growth
            for axis in range(size):
                inverse[axis * size + column] -= step * image[axis]

    def facet_gain(row: int, is_first_page: bool) -> np.float32:
        novelty, first, end = np.float32(0), starts[row], starts[row + 1]
        for at in range(np.uint64(first), np.uint64(end)):
            novelty += value_weights[at] * VALUE_GAINS[counts[values[at]]]
        if is_first_page and crowding and values[first] < FAMILY_COUNT:
            novelty -= crowding * np.float32(counts[values[first]] >= FAMILY_PLACES)
        return novelty

    def factor_gain(row: int) -> np.float32:
        source = factor_rows[row]
        volume = spread(source, FAST_RANK, False) if rank == FAST_RANK else spread(source, rank, False)
        return np.float32(factor_weight * np.log(np.float32(1) + volume))

    def factor_bound() -> np.float32:
        """No item gains more from its factors: M^-1 stretches no vector beyond its largest row sum."""
        stretch = np.float32(0)
        for column in range(rank):
            total = np.float32(0)
            for axis in range(rank):
                total += abs(inverse[column * rank + axis])
            stretch = max(stretch, total)
        return np.float32(factor_weight * np.log(1 + 1.001 * stretch * variety.max_square))

    def is_capped(row: int) -> bool:
        capped = False
        if len(rooms):
            for at in range(cap_starts[row], cap_starts[row + 1]):
                capped |= rooms[capped_values[at]] <= 0
        return capped

    def take(row: int) -> None:
        for at in range(starts[row], starts[row + 1]):
            counts[values[at]] += values[at] >= 0
        if len(rooms):
            for at in range(cap_starts[row], cap_starts[row + 1]):
                rooms[capped_values[at]] -= 1
        if rank == FAST_RANK:
            absorb(factor_rows[row], FAST_RANK)
        else:
            absorb(factor_rows[row], rank)

    def key_of(place: int, weight: float) -> int:
        return (
            (int((scores[place] + weight * (by_facets[place] + by_factors[place])) * _UNITS) + 1) * _PLACES
            - 1
            - place
        )

    def lead(block: int) -> None:
        best = _GONE
        for at in range(keys.shape[1]):
            best = max(best, keys[block, at])
        leaders[block] = best

    for row in served:
        take(row)
    picked = admitted = 0
    for rung in range(len(sizes)):
        goal, weight = min(k, ends[rung] - len(served)), weights[rung]
        if picked >= goal:
            continue
        # Most candidates never lead, so a bound spares reading their factors.
        bound = factor_bound()
        for place in range(sizes[rung]):
            if place >= admitted or keys[place // _BLOCK, place % _BLOCK] != _GONE:
                by_facets[place] = facet_gain(rows[place], rung == 0)
                by_factors[place] = min(by_factors[place], bound)
                keys[place // _BLOCK, place % _BLOCK] = key_of(place, weight)
        for block in range(len(keys)):
            lead(block)
        admitted, refreshed = sizes[rung], -1
        while picked < goal:
            best = _GONE
            for block in range(len(leaders)):
                best = max(best, leaders[block])
            if best == _GONE:
                return picks[:picked]
            place, key = _PLACES - 1 - best % _PLACES, _GONE
            if place == refreshed:
                take(rows[place])
                picks[picked] = place
                picked += 1
            elif not is_capped(rows[place]):
                # Once another item has taken its values, it rarely still leads.
                before, by_facets[place] = by_facets[place], facet_gain(rows[place], rung == 0)
                if by_facets[place] > before - _LARGE_FALL:
                    by_factors[place], refreshed = factor_gain(rows[place]), place
                key = key_of(place, weight)
            keys[place // _BLOCK, place % _BLOCK] = key
            lead(place // _BLOCK)
    return picks[:picked]
