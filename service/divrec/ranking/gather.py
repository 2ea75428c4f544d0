"""Filling a pool with eligible items from lists of candidates."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from divrec.compiled import Box, compiled
from divrec.model.arrays import Flags, Offsets, Rows
from divrec.ranking.caps import Caps, takes_room
from divrec.ranking.conditions import Conditions, prefetch_values
from divrec.ranking.eligibility import OWN, Eligibility, Marks, mark, variant_for
from divrec.ranking.question import Inventory
from divrec.ranking.rungs import ENDS, POOL_SIZES
from divrec.ranking.sources import LATEST_ITEMS, NEIGHBOUR_REACH

# Marks on a group's lead. A served item or a category's leader is not added again, but counts when a source
# comes to it.
_PRESENT, _COUNTED = 16, 32
# A stand-in brings this many of its new items before the next one has its turn.
_NEW_IN_A_TURN = 4
# Under a narrow filter, a source gives up after this many times its share.
_PATIENCE = 32
# A pool should fill a list this many times as long under caps this many times as wide, to leave a choice.
CHOICE = 2


class Sources(NamedTuple):
    """A placement's, in one catalogue."""

    inventory: Inventory
    shares: NDArray[np.float64]
    """The first is for boosted items."""
    are_neighbours: Flags
    new_share: float


class Limits(NamedTuple):
    conditions: Conditions
    caps: Caps
    reserve: Rows
    """Items of many different values, for when the caps leave too little of the pool."""


class Gathered(NamedTuple):
    rows: Rows
    """In the order that rungs admit them."""
    sizes: Offsets
    """How many each rung has."""
    is_full: bool
    is_all: bool
    """Whether the lists brought no eligible item or variant that was left out."""


@compiled
def gather(
    sources: Box[Sources],
    limits: Box[Limits],
    lists: tuple[Rows, ...],
    boosted_share: float,
    eligibility: Eligibility,
    served: Rows,
    rungs: int,
    marks: Marks,
) -> tuple[Rows, Offsets, bool, bool]:
    """The fields of `Gathered`, from a list for each source. The last one fills the pool.

    `served` items take up their room in the pool without being in it, so a next page sees the same pool.
    New items queue behind their stand-ins.
    """
    (inventory, shares, are_neighbours, new_share), (conditions, caps, reserve) = sources.value, limits.value
    stand_ins, next_new, leads = inventory.stand_ins, inventory.next_new, inventory.leads
    has_new, has_groups = len(inventory.discounts) > 0, len(inventory.next_variant) > 0
    only_own, largest, total_share = eligibility.only_own, POOL_SIZES[rungs - 1], boosted_share
    for share in shares:
        total_share += share
    room = int((total_share + 1) * largest) + len(shares) + 2 + (2 + CHOICE) * ENDS[rungs - 1]
    rows, counted, sizes = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(rungs, np.int64)
    size = matched = 0

    def lead_of(row: int) -> int:
        return int(np.uint32(leads[row] if has_groups else row))

    def eligible(row: int) -> int:
        return variant_for(inventory, conditions, marks, int(row), only_own, boosted_share > 0)

    def add(row: int, marked: int) -> bool:
        """Whether the pool has grown."""
        lead = lead_of(row)
        rows[np.uint64(size)], was = row, marks[lead]
        marks[lead] |= marked
        return not was & _PRESENT

    mark(inventory, eligibility, marks)
    for row in served:
        marks[lead_of(row)] |= _PRESENT
    places, taken = np.zeros(len(shares), np.int64), np.zeros(len(shares), np.int64)
    waiting, rooms = [np.int32(0) for _ in range(0)], np.empty(len(caps.limits), np.int32)
    for value, limit in enumerate(caps.limits):
        rooms[value] = CHOICE * limit
    new = reached = head = in_turn = supply = supplied = reserved = 0
    for rung in range(rungs):
        for source in range(len(shares)):
            ranked, at, count = lists[source], places[source], taken[source]
            quota = (shares[source] if source else boosted_share) * POOL_SIZES[rung]
            fill = POOL_SIZES[rung] * (source == len(shares) - 1)
            # A rung reads no further than it could if it were the last, so that k changes no rung.
            end = int(_PATIENCE * quota) + len(eligibility.blocked) + 1
            if are_neighbours[source]:
                end = LATEST_ITEMS + NEIGHBOUR_REACH * int(quota)
            end = len(ranked) if fill else min(len(ranked), end)
            while at < end and (count < quota or matched < fill):
                if len(conditions.clauses):
                    prefetch_values(conditions, ranked, at)
                row, at = ranked[np.uint64(at)], at + 1
                if has_new or has_groups:
                    if stand_ins[np.uint32(row)] == row:
                        if next_new[np.uint32(row)] >= 0:
                            waiting.append(next_new[row])
                    # Only a boost or the user's own choice speaks for an item without events.
                    elif source and not marks[row] & OWN:
                        continue
                variant = eligible(row)
                if variant >= 0:
                    count += 1
                    counted[np.uint64(matched)] = variant
                    matched += not marks[lead_of(variant)] & _COUNTED
                    size += add(variant, _PRESENT | _COUNTED)
            places[source], taken[source] = at, count
        while reached < min(ENDS[rung], len(inventory.category_leaders)):
            variant, reached = eligible(inventory.category_leaders[reached]), reached + 1
            if variant >= 0:
                size += add(variant, _PRESENT)
        while head < len(waiting) and (new < new_share * ENDS[rung] or matched + new < ENDS[rung]):
            row, in_turn = int(waiting[head]), in_turn + 1
            if next_new[row] >= 0 and in_turn < _NEW_IN_A_TURN:
                waiting[head] = next_new[row]
            else:
                head, in_turn = head + 1, 0
                if next_new[row] >= 0:
                    waiting.append(next_new[row])
            variant = -1 if marks[lead_of(row)] & _COUNTED else eligible(row)
            if variant >= 0:
                new += 1
                size += add(variant, _PRESENT | _COUNTED)
        if len(rooms) and matched >= POOL_SIZES[rung]:
            while supplied < matched:
                supply, supplied = supply + takes_room(caps, rooms, counted[supplied]), supplied + 1
            while reserved < len(reserve) and supply < CHOICE * ENDS[rung]:
                variant, reserved = eligible(reserve[reserved]), reserved + 1
                if (
                    variant >= 0
                    and not marks[lead_of(variant)] & _COUNTED
                    and takes_room(caps, rooms, variant)
                ):
                    supply += 1
                    size += add(variant, _PRESENT | _COUNTED)
        sizes[rung] = size
    for touched in (served, eligibility.blocked, eligibility.disliked, eligibility.own, rows[:size]):
        for row in touched:
            marks[np.uint32(row)] = marks[lead_of(row)] = 0
    is_full = matched >= largest
    return rows[:size], sizes, is_full, not is_full and not has_groups and head == len(waiting)


@compiled
def available_stand_ins(available: Flags, stand_ins: Rows, rows: Rows, marks: Marks) -> Rows:
    """The distinct stand-ins of those of `rows` that are available, in their order."""
    found, size = np.empty(len(rows) + 1, np.int32), 0
    for row in rows:
        found[size] = stand_in = stand_ins[row]
        is_first = available[row] & (marks[stand_in] == 0)
        marks[stand_in] |= is_first
        size += is_first
    for row in found[:size]:
        marks[row] = 0
    return found[:size]
