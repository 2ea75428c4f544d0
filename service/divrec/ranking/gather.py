"""Filling a pool with eligible items from lists of candidates."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from divrec.compiled import compiled
from divrec.model.arrays import Flags, Offsets, Rows
from divrec.ranking.caps import Caps, within
from divrec.ranking.eligibility import OWN, Eligibility, Marks, mark, variants_for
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
# Candidates are tested at least this many at a time.
_BATCH = 64
# A pool should fill a list this many times as long under caps this many times as wide, to leave a choice.
CHOICE = 2


class Sources(NamedTuple):
    lists: tuple[Rows, ...]
    """The first is of boosted items, and the last in use fills the pool."""
    shares: NDArray[np.float64]
    are_neighbours: Flags
    new_share: float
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
    sources: Sources, eligibility: Eligibility, caps: Caps, served: Rows, rungs: int, marks: Marks
) -> Gathered:
    """`served` items take up their room in the pool without being in it, so a next page sees the same pool.
    New items queue behind their stand-ins."""
    lists, shares, are_neighbours, new_share, reserve = sources
    inventory = eligibility.inventory
    stand_ins, next_new, leads = inventory.stand_ins, inventory.next_new, inventory.leads
    has_new, has_groups = len(inventory.discounts) > 0, len(inventory.next_variant) > 0
    has_boosts, largest = shares[0] > 0, POOL_SIZES[rungs - 1]
    room = int((shares.sum() + 1) * largest) + len(shares) + 2 + _BATCH + (2 + CHOICE) * ENDS[rungs - 1]
    rows, counted, sizes = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(rungs, np.int64)
    size = matched = 0

    def lead_of(row: int) -> int:
        return leads[row] if has_groups else row

    def add(row: int, marked: int) -> bool:
        """Whether the pool has grown."""
        lead = lead_of(row)
        rows[size], was = row, marks[lead]
        marks[lead] |= marked
        return not was & _PRESENT

    mark(eligibility, marks)
    for row in served:
        marks[lead_of(row)] |= _PRESENT
    places, taken = np.zeros(len(shares), np.int64), np.zeros(len(shares), np.int64)
    # For each source, the variants of the batch that it is in, and where that starts.
    batches, firsts = [served[:0] for _ in shares], np.zeros(len(shares), np.int64)
    leaders = variants_for(eligibility, marks, inventory.category_leaders[: ENDS[rungs - 1]], has_boosts)
    waiting, rooms = [np.int32(0) for _ in range(0)], caps.limits * np.int32(CHOICE)
    new = reached = head = in_turn = supply = supplied = reserved = 0
    for rung in range(rungs):
        for source in range(len(shares)):
            ranked, at, count = lists[source], places[source], taken[source]
            batch, first = batches[source], firsts[source]
            quota, fill = shares[source] * POOL_SIZES[rung], POOL_SIZES[rung] * (source == len(shares) - 1)
            # A rung reads no further than it could if it were the last, so that k changes no rung.
            end = int(_PATIENCE * quota) + len(eligibility.blocked) + 1
            if are_neighbours[source]:
                end = LATEST_ITEMS + NEIGHBOUR_REACH * int(quota)
            end = len(ranked) if fill else min(len(ranked), end)
            while at < end and (count < quota or matched < fill):
                if at == first + len(batch):
                    ahead = max(int(shares[source] * largest) - count, fill - matched, 0) + _BATCH
                    batch, first = variants_for(eligibility, marks, ranked[at : at + ahead], has_boosts), at
                row, variant, at = ranked[at], batch[at - first], at + 1
                if row >= 0 and (has_new or has_groups):
                    if stand_ins[row] == row:
                        if next_new[row] >= 0:
                            waiting.append(next_new[row])
                    # Only a boost or the user's own choice speaks for an item without events.
                    elif source and not marks[row] & OWN:
                        continue
                if variant >= 0:
                    count += 1
                    counted[matched] = variant
                    matched += not marks[lead_of(variant)] & _COUNTED
                    size += add(variant, _PRESENT | _COUNTED)
            places[source], taken[source], batches[source], firsts[source] = at, count, batch, first
        for variant in leaders[reached : ENDS[rung]]:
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
            if not marks[lead_of(row)] & _COUNTED:
                variant = variants_for(eligibility, marks, np.full(1, row, np.int32), has_boosts)[0]
                if variant >= 0:
                    new += 1
                    size += add(variant, _PRESENT | _COUNTED)
        if len(rooms) and matched >= POOL_SIZES[rung]:
            supply, supplied = supply + len(within(caps, rooms, counted[supplied:matched], room)), matched
            while reserved < len(reserve) and supply < CHOICE * ENDS[rung]:
                more = variants_for(eligibility, marks, reserve[reserved : reserved + _BATCH], has_boosts)
                more = np.array([row for row in more if row >= 0 and not marks[lead_of(row)] & _COUNTED])
                for variant in within(caps, rooms, more, _BATCH):
                    supply += 1
                    size += add(variant, _PRESENT | _COUNTED)
                reserved += _BATCH
        reached, sizes[rung] = ENDS[rung], size
    for touched in (served, eligibility.blocked, eligibility.disliked, eligibility.own, rows[:size]):
        for row in touched:
            marks[row] = marks[lead_of(row)] = 0
    is_full = matched >= largest
    return Gathered(rows[:size], sizes, is_full, not is_full and not has_groups and head == len(waiting))


@compiled
def available_stand_ins(inventory: Inventory, rows: Rows, marks: Marks) -> Rows:
    """The distinct stand-ins of those of `rows` that are available, in their order."""
    found, size = np.empty(len(rows) + 1, np.int32), 0
    for row in rows:
        found[size] = stand_in = inventory.stand_ins[row]
        is_first = inventory.available[row] & (marks[stand_in] == 0)
        marks[stand_in] |= is_first
        size += is_first
    for row in found[:size]:
        marks[row] = 0
    return found[:size]
