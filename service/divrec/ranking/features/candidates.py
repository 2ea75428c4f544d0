"""What every feature is computed from."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from divrec.compiled import compiled
from divrec.model.arrays import Rows
from divrec.model.contents import Model
from divrec.ranking.profile import Profile
from divrec.ranking.question import Facets

# A request reads this many of the latest likes.
RECENT_LIKES = 64
# Sums for items outside the pool go to the first slots in turn: no branch, and no wait on one address.
SPARE_SLOTS = 16

Slots = NDArray[np.uint16]


class Candidates(NamedTuple):
    model: Model
    facets: Facets
    user: Profile
    context: Profile
    rows: Rows
    model_rows: Rows
    """The same, with stand-ins for new items."""
    slots: Slots
    """For each catalogue row, where to add up what is said of it: see `assign_slots`."""


@compiled
def assign_slots(slots: Slots, rows: Rows, model_rows: Rows) -> None:
    """Row i gets SPARE_SLOTS + i, and a stand-in outside the pool one of the next `len(rows)` slots."""
    for place, row in enumerate(model_rows):
        slots[row] = SPARE_SLOTS + len(rows) + place
    for place, row in enumerate(rows):
        slots[row] = SPARE_SLOTS + place


@compiled
def clear_slots(slots: Slots, rows: Rows, model_rows: Rows) -> None:
    for place, row in enumerate(rows):
        slots[row] = slots[model_rows[place]] = 0
