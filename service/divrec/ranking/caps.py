"""The most items that a list may have for each value of a field."""

from typing import NamedTuple

import numpy as np

from divrec.compiled import compiled
from divrec.model.arrays import NO_ROWS, Ragged, Rows


class Caps(NamedTuple):
    values: Ragged
    """Each item's values of the capped fields, as places in `limits`."""
    limits: Rows


NO_CAP = Caps(Ragged(np.zeros(1, np.int64), NO_ROWS), NO_ROWS)


@compiled
def within(caps: Caps, rooms: Rows, rows: Rows, most: int) -> Rows:
    """The first `most` of these that fit in turn. They use up `rooms`, which has a count for each value."""
    starts, values = caps.values
    found, size = np.empty(min(len(rows), most), np.int32), 0
    for row in rows:
        if size == len(found):
            break
        fits = True
        for at in range(starts[row], starts[row + 1]):
            fits &= rooms[values[at]] > 0
        for at in range(starts[row], starts[row + 1]):
            rooms[values[at]] -= fits
        found[size] = row
        size += fits
    return found[:size]
