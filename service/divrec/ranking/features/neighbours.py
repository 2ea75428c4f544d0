"""How strongly the latest items point to each candidate, through one of the model's tables of neighbours."""

import numpy as np

from divrec.compiled import compiled, prefetch
from divrec.model.arrays import Floats, Rows
from divrec.model.contents import Neighbours
from divrec.ranking.features.candidates import RECENT_LIKES, SPARE_SLOTS, Candidates, Slots

# A request reads this many neighbours over all of its items.
NEIGHBOUR_BUDGET = 4096
LATEST_DECAY = 0.8


def votes(table: str, candidates: Candidates) -> Floats:
    """The square roots of the mean strength, and of a mean in which later items count for more."""
    likes = candidates.context.model_likes
    return _votes(candidates.model.neighbours[table], likes, candidates.model_rows, candidates.slots)


def fine_votes(table: str, candidates: Candidates) -> Floats:
    """Fourth roots, which tell small strengths apart: of the mean, of the root of the mean square, of a mean
    in which each item counts double the one before, and of the last item's alone."""
    likes = candidates.context.model_likes
    return _fine_votes(candidates.model.neighbours[table], likes, candidates.model_rows, candidates.slots)


@compiled
def _votes(table: Neighbours, likes: Rows, rows: Rows, slots: Slots) -> Floats:
    sums = _sums(table, likes, len(rows), slots, LATEST_DECAY, False)
    result = np.empty((2, len(rows)), np.float32)
    for place, row in enumerate(rows):
        result[0, place], result[1, place] = sums[slots[row], 0], sums[slots[row], 2]
    return np.sqrt(result)


@compiled
def _fine_votes(table: Neighbours, likes: Rows, rows: Rows, slots: Slots) -> Floats:
    sums = _sums(table, likes, len(rows), slots, 0.5, True)
    result = np.empty((4, len(rows)), np.float32)
    for place, row in enumerate(rows):
        for column in range(4):
            result[column, place] = sums[slots[row], column]
    result[1] = np.sqrt(result[1])
    return np.sqrt(np.sqrt(result))


@compiled
def _sums(table: Neighbours, likes: Rows, count: int, slots: Slots, decay: float, fine: bool) -> Floats:
    """For each slot: the mean, the mean square, the decayed mean, and the last item's strength.

    The second and the fourth only if `fine`.
    """
    starts, items, strengths = table
    recent, sums = likes[-RECENT_LIKES:], np.zeros((SPARE_SLOTS + 2 * count, 4), np.float32)
    if not len(recent):
        return sums
    depth, share = NEIGHBOUR_BUDGET // len(recent), np.float32(1 / len(recent))
    for item in recent:
        for at in range(starts[item], min(starts[item] + depth, starts[item + 1]), 16):
            prefetch(items, at)
            prefetch(strengths, at)
    latest, last = np.float32((1 - decay) / (1 - decay ** len(recent))), np.float32(1)
    for item in recent[::-1]:
        for at in range(np.uint64(starts[item]), np.uint64(min(starts[item] + depth, starts[item + 1]))):
            slot = max(np.uint64(slots[np.uint32(items[at])]), at % np.uint64(SPARE_SLOTS))
            strength = strengths[at]
            sums[slot, 0] += share * strength
            sums[slot, 2] += latest * strength
            if fine:
                sums[slot, 1] += share * strength * strength
                sums[slot, 3] += last * strength
        latest, last = latest * np.float32(decay), np.float32(0)
    return sums
