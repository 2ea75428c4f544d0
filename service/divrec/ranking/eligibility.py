"""Which items a list may hold, and which variant stands for each."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from divrec.compiled import inlined
from divrec.model.arrays import Rows
from divrec.ranking.conditions import RULED_OUT, Conditions, log_factor
from divrec.ranking.question import Inventory

Marks = NDArray[np.uint8]
"""One zero byte for each catalogue row, to work in. They are zeros again afterwards."""

# These two are on a group's lead, and the next two on single variants.
_BLOCKED, _HAS_OWN = 1, 2
OWN, _DISLIKED = 4, 8
# More than all boosts together.
_OWN_MERIT = 1e4


class Eligibility(NamedTuple):
    """A user's part in it. The stock and the rules are the rest."""

    blocked: Rows
    """These are out with all their variants."""
    disliked: Rows
    """These alone are out."""
    own: Rows
    """The user's items, which go before their other variants."""
    only_own: bool


@inlined
def mark(inventory: Inventory, eligibility: Eligibility, marks: Marks) -> None:
    leads, has_groups = inventory.leads, len(inventory.next_variant) > 0
    for row in eligibility.blocked:
        marks[leads[row] if has_groups else row] |= _BLOCKED
    for row in eligibility.disliked:
        marks[row] |= _DISLIKED
    for row in eligibility.own:
        marks[row] |= OWN
        marks[leads[row] if has_groups else row] |= _HAS_OWN


@inlined
def variant_for(
    inventory: Inventory, conditions: Conditions, marks: Marks, row: int, only_own: bool, has_boosts: bool
) -> int:
    """The user's own variant, the most boosted, the item itself or the best seller; -1 if none is eligible.
    The user must be marked."""
    has_groups = len(inventory.next_variant) > 0
    lead = inventory.leads[row] if has_groups else row
    best, most, tried = -1, RULED_OUT, -1 if marks[np.uint32(lead)] & _BLOCKED else row
    while tried >= 0:
        marked = marks[np.uint32(tried)]
        if (
            inventory.available[np.uint32(tried)]
            and not marked & _DISLIKED
            and (marked & OWN or not only_own)
        ):
            merit = _OWN_MERIT if marked & OWN else 0.0
            if len(conditions.clauses):
                merit += float(log_factor(conditions, tried))
            if merit > most:
                best, most = tried, merit
        if not has_groups or not (has_boosts or marks[lead] & _HAS_OWN or best < 0):
            break
        following = lead if tried == row else inventory.next_variant[tried]
        tried = inventory.next_variant[following] if following == row else following
    return best
