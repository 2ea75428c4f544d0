"""Which items a list may hold, and which variant stands for each."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from divrec.compiled import compiled
from divrec.model.arrays import Rows
from divrec.ranking.conditions import RULED_OUT, Conditions, log_factors
from divrec.ranking.question import Inventory

Marks = NDArray[np.uint8]
"""One zero byte for each catalogue row, to work in. They are zeros again afterwards."""

# These two are on a group's lead, and the next two on single variants.
_BLOCKED, _HAS_OWN = 1, 2
OWN, _DISLIKED = 4, 8
# More than all boosts together.
_OWN_MERIT = 1e4


class Eligibility(NamedTuple):
    inventory: Inventory
    conditions: Conditions
    blocked: Rows
    """These are out with all their variants."""
    disliked: Rows
    """These alone are out."""
    own: Rows
    """The user's items, which go before their other variants."""
    only_own: bool


@compiled
def mark(eligibility: Eligibility, marks: Marks) -> None:
    leads, has_groups = eligibility.inventory.leads, len(eligibility.inventory.next_variant) > 0
    for row in eligibility.blocked:
        marks[leads[row] if has_groups else row] |= _BLOCKED
    for row in eligibility.disliked:
        marks[row] |= _DISLIKED
    for row in eligibility.own:
        marks[row] |= OWN
        marks[leads[row] if has_groups else row] |= _HAS_OWN


@compiled
def variants_for(eligibility: Eligibility, marks: Marks, rows: Rows, has_boosts: bool) -> Rows:
    """For each row: the user's own variant, the most boosted, itself or the best seller; -1 if none is
    eligible. The user must be marked."""
    inventory, conditions, only_own = eligibility.inventory, eligibility.conditions, eligibility.only_own
    available, leads, next_variant = inventory.available, inventory.leads, inventory.next_variant
    has_groups = len(next_variant) > 0
    best, most = np.full(len(rows), -1, np.int32), np.full(len(rows), RULED_OUT, np.float32)
    places, tried, size = np.empty(len(rows), np.int32), np.empty(len(rows), np.int32), 0
    for place, row in enumerate(rows):
        places[size], tried[size] = place, row
        size += row >= 0 and not marks[leads[row] if has_groups else row] & _BLOCKED
    # Each turn tries one more variant of the groups that are still open.
    is_first = True
    while size:
        factors, size = log_factors(conditions, tried[:size]), 0
        for at, factor in enumerate(factors):
            place, row = places[at], tried[at]
            if available[row] and not marks[row] & _DISLIKED and (marks[row] & OWN or not only_own):
                merit = factor + (_OWN_MERIT if marks[row] & OWN else 0.0)
                if merit > most[place]:
                    best[place], most[place] = row, merit
            if has_groups and (has_boosts or marks[leads[row]] & _HAS_OWN or best[place] < 0):
                following = leads[row] if is_first else next_variant[row]
                places[size] = place
                tried[size] = next_variant[following] if following == rows[place] else following
                size += tried[size] >= 0
        is_first = False
    return best
