"""From events to histories, for training and for serving.

Functions take many users' events at once: user u's are `events[starts[u]:starts[u + 1]]`, oldest first.
"""

from typing import NamedTuple

import numpy as np

from divrec.compiled import compiled
from divrec.model.arrays import Flags, Floats, Offsets, Rows
from divrec.model.events import Events, Export, Kind

# Of the stored events, a history holds the latest this many of each kind.
MAX_STORED_EVENTS = 10_000
# Impressions further apart than this do not add up, and older ones no longer count.
IMPRESSION_SECONDS = 14 * 86_400
# An event that is sent as it happens is stored a moment after the time in the shop's own tables.
SENDING_SECONDS = 60

ENTRY = np.dtype(
    [
        ("first", np.float64),  # the times of the first and the last event that counts
        ("last", np.float64),
        ("item", np.int32),
        ("strength", np.float32),  # the largest weight that was not taken back
        ("count", np.int32),  # events with such a weight
        ("impressions", np.int32),  # since the last response
        ("shown", np.float64),  # the time of the last impression
        ("kind", np.uint8),  # where the user stands with the item
    ],
    align=True,
)


class Folded(NamedTuple):
    """One ENTRY for each item that a user has met, in the order of their last events."""

    starts: Offsets
    entries: Events
    places: Offsets
    """For each entry, where its last event is among the events."""
    weights: Floats
    """For each event, its weight, or 0 if a return or a dislike took it back."""


@compiled
def fold(starts: Offsets, events: Events) -> Folded:
    """A dislike, or a return of all that was bought, takes back the item's events up to its own time."""
    entries, places = np.empty(len(events), ENTRY), np.empty(len(events), np.int64)
    ends, weights = np.zeros(len(starts), np.int64), np.zeros(len(events), np.float32)
    for user in range(len(starts) - 1):
        first, size = starts[user], ends[user]
        own = events[first : starts[user + 1]]
        slots, count = _item_slots(own)
        regrets = _regrets(own, slots, count)
        folded, lasts = np.zeros(count, ENTRY), np.zeros(count, np.int64)
        for at in range(len(own)):
            event, entry, regret = own[at], folded[slots[at]], regrets[slots[at]]
            entry["item"] = event["item"]
            if event["kind"] == Kind.IMPRESSION:
                is_recent = event["time"] - entry["shown"] < IMPRESSION_SECONDS
                entry["impressions"], entry["shown"] = is_recent * entry["impressions"] + 1, event["time"]
                if not entry["count"] and entry["kind"] == Kind.IMPRESSION:
                    entry["first"] = entry["last"] = event["time"]
                    lasts[slots[at]] = at
                continue
            entry["impressions"] = 0
            is_void = regret >= 0 and event["time"] <= own[regret]["time"]
            if at == regret:
                entry["kind"], lasts[slots[at]] = event["kind"], at
                entry["first"] = entry["last"] = event["time"]
            # Looking again at a disliked item does not make it liked.
            elif event["weight"] and not is_void and (entry["kind"], event["kind"]) != _LOOKED_AT_DISLIKED:
                if event["kind"] == Kind.PURCHASE or entry["kind"] == Kind.IMPRESSION:
                    entry["kind"] = event["kind"]
                entry["first"] = entry["first"] if entry["count"] else event["time"]
                entry["strength"], entry["last"] = max(entry["strength"], event["weight"]), event["time"]
                entry["count"] += 1
                weights[first + at], lasts[slots[at]] = event["weight"], at
            elif entry["kind"] == Kind.IMPRESSION:
                lasts[slots[at]] = at
        for at in range(len(own)):
            entries[size], places[size] = folded[slots[at]], first + at
            size += lasts[slots[at]] == at
        ends[user + 1] = size
    return Folded(ends, entries[: ends[-1]], places[: ends[-1]], weights)


_LOOKED_AT_DISLIKED = int(Kind.DISLIKE), int(Kind.INTEREST)


@compiled
def _item_slots(events: Events) -> tuple[Rows, int]:
    """Number the distinct items from 0, through a hash table: no array is as large as the catalogue."""
    bits = 2
    while 1 << bits < 4 * len(events):
        bits += 1
    keys, numbers = np.full(1 << bits, -1, np.int32), np.empty(1 << bits, np.int32)
    slots, count = np.empty(len(events), np.int32), 0
    for at in range(len(events)):
        item = events[at]["item"]
        cell = (int(item) * 0x9E3779B1 & 0xFFFFFFFF) >> (32 - bits)
        while (keys[cell] >= 0) & (keys[cell] != item):
            cell = (cell + 1) & (len(keys) - 1)
        # Whether an item is a repeat cannot be predicted, so this has no branch.
        is_first = keys[cell] < 0
        keys[cell], numbers[cell] = item, is_first * count + (1 - is_first) * numbers[cell]
        slots[at], count = numbers[cell], count + is_first
    return slots, count


@compiled
def _regrets(events: Events, slots: Rows, count: int) -> Rows:
    """For each item, the place of the event that takes back the earlier ones, or -1."""
    regrets, worst = np.full(count, -1, np.int32), 0
    for event in events:
        worst = max(worst, event["kind"])
    if worst < Kind.RETURN.value:
        return regrets
    kept = np.zeros(count)
    for at in range(len(events)):
        kept[slots[at]] += events[at]["quantity"]
    disliked = np.zeros(count, np.bool_)
    for at in range(len(events)):
        event, slot = events[at], slots[at]
        if event["kind"] == Kind.DISLIKE:
            regrets[slot], disliked[slot] = at, True
        elif event["kind"] == Kind.PURCHASE and disliked[slot]:
            disliked[slot] = event["time"] <= events[regrets[slot]]["time"]
        # Sending a disliked item back leaves it disliked.
        elif (
            event["kind"] == Kind.RETURN
            and not disliked[slot]
            and (not event["quantity"] or kept[slot] < 1e-4)
        ):
            regrets[slot] = at
    return regrets


@compiled
def counterparts(
    starts: Offsets, events: Events, stored_starts: Offsets, stored: Events, export: Export
) -> Offsets:
    """For each stored event, the place of the file's row that is the same event, or -1.

    The two have the same user, item and kind, and the same order id if both have one. Without that, they
    are near in time and inside the export's period. A row stands for one event, and exact times go first.
    """
    found, free = np.full(len(stored), -1), events["only_in_file"].copy()
    for user in range(len(starts) - 1):
        first, own = starts[user], events[starts[user] : starts[user + 1]]
        if not len(own) or stored_starts[user] == stored_starts[user + 1]:
            continue
        by_item = np.argsort(own["item"].copy(), kind="mergesort")
        items = own["item"][by_item]
        for exactly in (True, False):
            for at in range(stored_starts[user], stored_starts[user + 1]):
                event = stored[at]
                if found[at] >= 0 or event["only_in_file"]:  # a merged visitor's row is no stored event
                    continue
                nearest = export.tolerance if event["time"] <= export.end else SENDING_SECONDS
                nearest = 0.0 if exactly else nearest
                for place in by_item[np.searchsorted(items, event["item"]) :]:
                    row = own[place]
                    if row["item"] != event["item"]:
                        break
                    distance = abs(row["time"] - event["time"])
                    if row["order"] and event["order"]:
                        distance = 0.0 if row["order"] == event["order"] else np.nan
                    if free[first + place] and row["kind"] == event["kind"] and distance <= nearest:
                        found[at], nearest = first + place, distance
                        if not distance:
                            break
                if found[at] >= 0:
                    free[found[at]] = False
    return found


@compiled
def within_limit(starts: Offsets, stored: Events) -> Flags:
    """Each kind has its own limit, so that a flood of impressions pushes out no purchase."""
    keep = np.zeros(len(stored), np.bool_)
    for user in range(len(starts) - 1):
        counts = np.zeros(Kind.DISLIKE.value + 1, np.int64)
        for at in range(starts[user + 1] - 1, starts[user] - 1, -1):
            counts[stored[at]["kind"]] += 1
            keep[at] = counts[stored[at]["kind"]] <= MAX_STORED_EVENTS
    return keep


def merged(events: Events, newer: Events, export: Export) -> Events:
    """One user's events, and those of `newer` that are not among them, by time."""
    if len(events):
        newer = newer[counterparts(whole(events), events, whole(newer), newer, export) < 0]
    both = np.concatenate([events, newer], dtype=events.dtype)
    return both.take(both["time"].argsort(kind="stable"))


def whole(events: Events) -> Offsets:
    """The `starts` of one user's events."""
    return np.array([0, len(events)])
