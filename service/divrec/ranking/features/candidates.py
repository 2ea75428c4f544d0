"""Finding an item among the candidates, without an array as large as the catalogue for each request."""

import numpy as np
from numpy.typing import NDArray

from divrec.compiled import compiled
from divrec.model.arrays import Rows

# A request reads this many of the latest likes.
RECENT_LIKES = 64

Slots = NDArray[np.uint16]
"""For each catalogue row, where to add up what is said of it: 0 unless it is or stands in for a candidate."""


@compiled
def assign_slots(slots: Slots, rows: Rows, model_rows: Rows) -> Rows:
    """Row i gets 1 + i, and a stand-in outside the pool one of the next slots. Returns each stand-in's."""
    found, count = np.empty(len(rows), np.int32), len(rows)
    for place, row in enumerate(rows):
        slots[np.uint32(row)] = 1 + place
    for place, row in enumerate(model_rows):
        if not slots[np.uint32(row)]:
            count += 1
            slots[row] = count
        found[place] = slots[np.uint32(row)]
    return found


@compiled
def clear_slots(slots: Slots, rows: Rows, model_rows: Rows) -> None:
    for place, row in enumerate(rows):
        slots[np.uint32(row)] = slots[np.uint32(model_rows[place])] = 0
