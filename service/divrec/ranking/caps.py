"""The most items that a list may have for each value of a field."""

from typing import NamedTuple

import numpy as np

from divrec.compiled import compiled, inlined
from divrec.model.arrays import NO_ROWS, Ragged, Rows


class Caps(NamedTuple):
    values: Ragged
    """Each item's values of the capped fields, as places in `limits`."""
    limits: Rows


NO_CAP = Caps(Ragged(np.zeros(1, np.int64), NO_ROWS), NO_ROWS)


@inlined
def takes_room(caps: Caps, rooms: Rows, row: int) -> bool:
    """Whether the item fits. If so, it uses up `rooms`, which has a count for each value."""
    (starts, values), fits = caps.values, True
    for at in range(starts[row], starts[row + 1]):
        fits &= rooms[values[at]] > 0
    for at in range(starts[row], starts[row + 1]):
        rooms[values[at]] -= fits
    return fits


@compiled
def within(caps: Caps, rooms: Rows, rows: Rows, most: int) -> Rows:
    """The first `most` of these that fit in turn."""
    found, size = np.empty(min(len(rows), most), np.int32), 0
    for row in rows:
        if size == len(found):
            break
        found[size] = row
        size += takes_room(caps, rooms, row)
    return found[:size]
