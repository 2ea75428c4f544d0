"""Greedy MAP on a user's DPP kernel: the one selection that serving, training and evaluation share.

Each step takes the item with the largest

    score + weight * (factor_weight * log(1 + a' M^-1 a) + category_weight * category gain)

where a is the item's row of the kernel's factors and M = ridge * I + the sum of a a' over the list so
far. The first logarithm is what the item adds to log det(I + A A' / ridge), without an n x n matrix.
Gains only fall as the list grows, so stale gains are upper bounds and only the leader is refreshed.
"""

import math
from typing import NamedTuple

import numpy as np

from divrec.compiled import compiled
from divrec.model.arrays import Floats, Offsets, Ragged, Rows
from divrec.ranking.rungs import MAX_K

NO_CAP = MAX_K
# An item with many tags earns at most as much as this many new categories.
MAX_CATEGORY_GAIN = 3.0
CATEGORY_RIDGE = 1e-6
# What a category's (n+1)th item adds to the exact category kernel's log-determinant; the first adds 1.
CATEGORY_GAINS = np.diff(np.log1p(np.arange(MAX_K + 2) / CATEGORY_RIDGE)).astype(np.float32)
CATEGORY_GAINS /= CATEGORY_GAINS[0]


class Variety(NamedTuple):
    """What makes items alike. `factor_rows` and `categories` are indexed by the rows of a pool."""

    factors: Floats
    factor_rows: Rows
    categories: Ragged
    category_count: int
    ridge: float
    factor_weight: float
    category_weight: float


class Pool(NamedTuple):
    rows: Rows
    scores: Floats
    sizes: Offsets
    """For each rung, how many of the rows may be picked in it."""


@compiled
def select(
    pool: Pool, variety: Variety, ends: Offsets, weights: Floats, served: Rows, k: int, cap: int
) -> Rows:
    """Places in the pool of the next k items after `served`, which the pool must not contain.

    Rung r lasts until the list has `ends[r]` items, and weighs variety by `weights[r]`. No category gets
    more than `cap` items. The result is short when a rung has nothing left to pick.
    """
    rows, scores, sizes = pool
    factors, factor_rows = variety.factors, variety.factor_rows
    starts, categories = variety.categories
    factor_weight, category_weight = np.float32(variety.factor_weight), np.float32(variety.category_weight)
    rank = factors.shape[1]
    # M^-1 = root root'. Updating the root keeps every gain positive in single precision.
    root = np.zeros((rank, rank), np.float32)
    for axis in range(rank):
        root[axis, axis] = variety.ridge**-0.5
    image = np.empty(rank, np.float32)
    counts = np.zeros(variety.category_count, np.int32)
    gains = np.empty(len(rows), np.float32)
    keys, heap = np.empty(len(rows) + 1, np.float32), np.empty(len(rows), np.int32)
    picks = np.empty(k, np.int32)

    def project(row: int) -> np.float32:
        source = factor_rows[row]
        for column in range(rank):
            image[column] = 0
        for axis in range(rank):
            value = factors[source, axis]
            for column in range(rank):
                image[column] += value * root[axis, column]
        total = np.float32(0)
        for column in range(rank):
            total += image[column] * image[column]
        return total

    def gain_of(row: int) -> np.float32:
        novelty = np.float32(0)
        for at in range(starts[row], starts[row + 1]):
            novelty += CATEGORY_GAINS[counts[categories[at]]]
        volume = np.float32(math.log(np.float32(1) + project(row)))
        return category_weight * min(novelty, np.float32(MAX_CATEGORY_GAIN)) + factor_weight * volume

    def is_capped(row: int) -> bool:
        capped = False
        for at in range(starts[row], starts[row + 1]):
            capped |= counts[categories[at]] >= cap
        return capped

    def take(row: int) -> None:
        for at in range(starts[row], starts[row + 1]):
            counts[categories[at]] += 1
        growth = np.float32(1) + project(row)
        step = np.float32(1) / (growth + np.sqrt(growth))
        for axis in range(rank):
            along = np.float32(0)
            for column in range(rank):
                along += root[axis, column] * image[column]
            for column in range(rank):
                root[axis, column] -= step * along * image[column]

    for row in served:
        take(row)
    picked = admitted = size = 0
    for rung in range(len(sizes)):
        goal, weight = min(k, ends[rung] - len(served)), weights[rung]
        if picked >= goal:
            continue
        for place in range(admitted, sizes[rung]):
            gains[place], heap[size] = gain_of(rows[place]), place
            size += 1
        admitted = sizes[rung]
        for at in range(size):
            keys[at] = scores[heap[at]] + weight * gains[heap[at]]
        for at in range(size // 2 - 1, -1, -1):
            _sink(keys, heap, at, size)
        while picked < goal:
            if size == 0:
                return picks[:picked]
            place = heap[0]
            if not is_capped(rows[place]):
                gains[place] = gain_of(rows[place])
                keys[0] = scores[place] + weight * gains[place]
                _sink(keys, heap, 0, size)
                if heap[0] != place:
                    continue
                take(rows[place])
                picks[picked] = place
                picked += 1
            size -= 1
            keys[0], heap[0] = keys[size], heap[size]
            _sink(keys, heap, 0, size)
    return picks[:picked]


@compiled
def _sink(keys: Floats, heap: Rows, at: int, size: int) -> None:
    """Restore a max-heap below `at`."""
    key, place = keys[at], heap[at]
    child = 2 * at + 1
    while child < size:
        child += (child + 1 < size) & (keys[child + 1] > keys[child])
        if keys[child] <= key:
            break
        keys[at], heap[at] = keys[child], heap[child]
        at, child = child, 2 * child + 1
    keys[at], heap[at] = key, place
