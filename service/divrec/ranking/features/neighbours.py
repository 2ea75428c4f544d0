"""How strongly the latest items point to each candidate, through one of the model's tables of neighbours."""

import numpy as np

from divrec.compiled import compiled, prefetch
from divrec.model.arrays import Floats, Rows
from divrec.model.contents import Neighbours
from divrec.ranking.features.candidates import RECENT_LIKES, Slots

# A request reads this many neighbours over all of its items.
NEIGHBOUR_BUDGET = 4096
LATEST_DECAY, FINE_DECAY = 0.8, 0.5


@compiled
def votes(table: Neighbours, likes: Rows, slots: Slots, own_slots: Rows, fine: bool, out: Floats) -> None:
    """The square roots of the mean strength, and of a mean in which later items count for more.

    Or, if `fine`, fourth roots, which tell small strengths apart: of the mean, of the root of the mean
    square, of a mean in which each item counts double the one before, and of the last item's alone.
    """
    starts, items, strengths = table
    recent, decay, slot_count = likes[-RECENT_LIKES:], FINE_DECAY if fine else LATEST_DECAY, 0
    for slot in own_slots:
        slot_count = max(slot_count, slot)
    sums = np.zeros((max(slot_count, len(own_slots)) + 1, 4), np.float32)
    depth = NEIGHBOUR_BUDGET // max(len(recent), 1)
    for item in recent:
        prefetch(starts, item)
    for item in recent:
        for at in range(starts[item], min(starts[item] + depth, starts[item + 1]), 16):
            prefetch(items, at)
            prefetch(strengths, at)
    # Most neighbours are no candidates, and which ones cannot be predicted. So the others are listed first.
    places = np.empty(depth + 1, np.uint64)
    share, latest = (
        np.float32(1 / max(len(recent), 1)),
        np.float32((1 - decay) / (1 - decay ** max(len(recent), 1))),
    )
    last = np.float32(1)
    for item in recent[::-1]:
        count = np.uint64(0)
        for at in range(np.uint64(starts[item]), np.uint64(min(starts[item] + depth, starts[item + 1]))):
            places[count] = at
            count += np.uint64(slots[np.uint32(items[at])] != 0)
        for at in places[:count]:
            slot, strength = slots[np.uint32(items[at])], strengths[at]
            sums[slot, 0] += share * strength
            sums[slot, 2] += latest * strength
            if fine:
                sums[slot, 1] += share * strength * strength
                sums[slot, 3] += last * strength
        latest, last = latest * np.float32(decay), np.float32(0)
    for column in range(4 if fine else 2):
        values, source = out[column], column if fine else 2 * column
        for place, slot in enumerate(own_slots):
            values[place] = sums[np.uint32(slot), source]
        for _ in range((3 if column == 1 else 2) if fine else 1):
            for place in range(len(values)):
                values[place] = np.sqrt(values[place])
