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

from divrec.compiled import compiled, prefetch
from divrec.model.arrays import Floats, Offsets, Rows
from divrec.model.contents import Kernel
from divrec.ranking.caps import Caps
from divrec.ranking.facets import FAMILY_COUNT, TITLE, Weighted
from divrec.ranking.factors import absorb, largest_stretch, spread
from divrec.ranking.rungs import MAX_K
from divrec.ranking.tournament import NO_KEY, build, key_of, place_of, update, width_for

VALUE_RIDGE = 1e-6
# What the (n+1)th item with a value adds to that value's log-determinant; the first adds 1.
VALUE_GAINS = np.diff(np.log1p(np.arange(MAX_K + 2) / VALUE_RIDGE)).astype(np.float32)
VALUE_GAINS /= VALUE_GAINS[0]
# On the first page, a family's items beyond these places lose this many times the gain of a new title.
FAMILY_PLACES, CROWDING = 2, 2.5
# Beside a new category's gain of 1, a gain from the factors that is below this changes almost no pick.
FLAT_GAIN = 0.06
_LARGE_FALL, _AHEAD = 0.1, 8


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
    factor_places: int = MAX_K
    """Rungs that start after this many items leave the factors out."""

    @classmethod
    def of(cls, kernel: Kernel, factor_rows: Rows, facets: Weighted) -> "Variety":
        max_square = float(np.vecdot(kernel.factors, kernel.factors).max(initial=0))
        low_rank = kernel.factors, factor_rows, kernel.ridge, kernel.factor_weight, max_square
        return cls(*low_rank, facets, facets.value_count, CROWDING * kernel.facets.get(TITLE, 0.0))

    def without_flat_gains(self) -> "Variety":
        """Over a list of n items, a' M^-1 a is at most rank / n on average."""
        places = self.factors.shape[1] / np.expm1(FLAT_GAIN / max(self.factor_weight, FLAT_GAIN / 20))
        return self._replace(factor_places=int(min(places, MAX_K)))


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
    when a rung has nothing left to pick within the caps. Ties go to the earlier place.
    """
    rows, scores, sizes = pool
    factors, factor_rows = variety.factors, variety.factor_rows
    ((starts, values), value_weights), crowding = variety.facets, np.float32(variety.crowding)
    (cap_starts, capped_values), rooms = caps.values, caps.limits.copy()
    factor_weight = np.float32(variety.factor_weight)
    rank = factors.shape[1]
    inverse = np.zeros(rank * rank, np.float32)
    for axis in range(rank):
        inverse[axis * (rank + 1)] = 1 / variety.ridge
    image = np.empty(rank, np.float32)
    counts = np.zeros(variety.value_count + 1, np.uint16)  # the first, for no value, stays 0
    by_facets, by_factors = np.empty(len(rows), np.float32), np.full(len(rows), np.inf, np.float32)
    picks, is_out = np.empty(k, np.int32), np.zeros(len(rows), np.bool_)
    tree = np.empty(2 * width_for(len(rows)), np.int64)

    def facet_gain(row: int, is_first_page: bool) -> np.float32:
        novelty, first = np.float32(0), np.uint64(starts[np.uint32(row)])
        for at in range(first, np.uint64(starts[np.uint32(row + 1)])):
            novelty += value_weights[at] * VALUE_GAINS[counts[np.uint32(values[at] + 1)]]
        if is_first_page and crowding and values[first] < FAMILY_COUNT:
            novelty -= crowding * np.float32(counts[values[first] + 1] >= FAMILY_PLACES)
        return novelty

    def factor_gain(volume: float) -> np.float32:
        return np.float32(factor_weight * np.log(np.float32(1 + volume)))

    def is_capped(row: int) -> bool:
        capped = False
        if len(rooms):
            for at in range(cap_starts[row], cap_starts[row + 1]):
                capped |= rooms[capped_values[at]] <= 0
        return capped

    def take(row: int, has_factors: bool) -> None:
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            counts[np.uint32(values[at] + 1)] += values[at] >= 0
        if len(rooms):
            for at in range(cap_starts[row], cap_starts[row + 1]):
                rooms[capped_values[at]] -= 1
        if has_factors:
            absorb(factors, factor_rows[row], inverse, image)

    def has_factors_in(rung: int) -> bool:
        return rung == 0 or ends[rung - 1] <= variety.factor_places

    rung = 0
    while rung < len(ends) - 1 and ends[rung] <= len(served):
        rung += 1
    for row in served:
        take(row, has_factors_in(rung))
    picked = 0
    for rung in range(len(sizes)):
        goal, weight, size = min(k, ends[rung] - len(served)), weights[rung], sizes[rung]
        if picked >= goal:
            continue
        has_factors, width = has_factors_in(rung), width_for(size)
        for place in range(size):
            prefetch(starts, rows[min(place + 2 * _AHEAD, size - 1)])
            later = starts[np.uint32(rows[min(place + _AHEAD, size - 1)])]
            prefetch(values, later)
            prefetch(value_weights, later)
            by_facets[place] = facet_gain(rows[place], rung == 0)
        # Most candidates never lead, so a bound spares reading their factors.
        most = 1.001 * largest_stretch(inverse, rank) * variety.max_square if has_factors else 0.0
        bound, keys = factor_gain(float(most)), tree[width:]
        for place in range(size):
            by_factors[place] = min(by_factors[place], bound)
            key = key_of(scores[place] + weight * (by_facets[place] + by_factors[place]), place)
            keys[place] = NO_KEY if is_out[place] else key
        best, refreshed = build(tree, width, size), -1
        while picked < goal:
            if best == NO_KEY:
                return picks[:picked]
            place, key = place_of(best), NO_KEY
            if place != refreshed and not is_capped(rows[place]):
                before, by_facets[place] = by_facets[place], facet_gain(rows[place], rung == 0)
                if not has_factors:
                    refreshed = place
                # Once another item has taken its values, it rarely still leads.
                elif by_facets[place] > before - _LARGE_FALL:
                    volume = spread(factors, factor_rows[rows[place]], inverse, image)
                    by_factors[place], refreshed = factor_gain(float(volume)), place
                key = key_of(scores[place] + weight * (by_facets[place] + by_factors[place]), place)
            else:
                is_out[place] = True
                if place == refreshed:
                    take(rows[place], has_factors)
                    picks[picked] = place
                    picked += 1
            best = update(tree, width, place, key)
    return picks[:picked]
