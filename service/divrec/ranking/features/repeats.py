"""How often and how lately the user has chosen each candidate.

A step is one time at which the user chose anything: an order, or a click.
"""

import numpy as np

from divrec.compiled import compiled
from divrec.model.arrays import Floats
from divrec.model.events import Events, Kind
from divrec.ranking.features.candidates import Slots

DAY = 86_400
HALF_LIVES = (7.0, 30.0, 120.0, np.inf)
# A longer pause counts as this many days, so that one live event does not make an old export meaningless.
LONGEST_PAUSE = 120.0
NAMES = (
    "own_week",  # the root of the share of steps that had the item, at each of the half-lives
    "own_month",
    "own_season",
    "own_ever",
    "own",  # 1 for a liked item; this and the next five are 0 for any other
    "own_weakness",  # how far the like is from a purchase
    "own_count",
    "own_days",  # since the last time, as a logarithm like the other counts and days
    "own_due",  # those days over the usual gap between two times
    "own_place",  # 1 for the user's latest item, 1/2 for the one before, and so on
    "steps",
    "idle_days",
    "repeat_share",
)


@compiled
def repeats(events: Events, history: Events, now: float, are_clicks: bool, slots: Slots, out: Floats) -> None:
    """Clicks that were sent in one batch have one time, and are still one step each."""
    # For each slot, the decayed counts, then the ages of the latest and the earliest event.
    count = out.shape[1]
    sums, ages = np.zeros((1 + 2 * count, 4), np.float32), np.full((1 + 2 * count, 2), -1.0)
    weights, totals = np.ones(4, np.float32), np.zeros(4, np.float32)
    age, idle, later, steps, chosen = 0.0, 0.0, now, 0, 0
    for at in range(len(events) - 1, -1, -1):
        event = events[at]
        if not event["weight"]:
            continue
        if event["time"] != later or are_clicks or not steps:
            age, later = age + min((later - event["time"]) / DAY, LONGEST_PAUSE), event["time"]
            idle, steps = idle if steps else age, steps + 1
            for column in range(4):
                weights[column] = np.exp2(np.float32((idle - age) / HALF_LIVES[column]))
                totals[column] += weights[column]
        slot, chosen = slots[event["item"]], chosen + 1
        for column in range(4):
            sums[slot, column] += weights[column]
        ages[slot, 0], ages[slot, 1] = age if ages[slot, 0] < 0 else ages[slot, 0], age

    out[:10], liked = 0, 0
    for at in range(len(history) - 1, -1, -1):
        entry = history[at]
        slot, place = slots[entry["item"]], slots[entry["item"]] - 1
        liked += entry["strength"] > 0
        if 0 <= place < count and entry["strength"] and entry["kind"] != Kind.DISLIKE.value:
            for column in range(4):
                out[column, place] = np.sqrt(sums[slot, column] / totals[column])
            since, span = np.float32(ages[slot, 0]), np.float32(ages[slot, 1] - ages[slot, 0])
            out[4, place], out[5, place] = 1, max(1 - entry["strength"], 0)
            out[6, place], out[7, place] = np.log(np.float32(entry["count"])), np.log1p(since)
            out[9, place] = 1 / liked
            if entry["count"] > 1:
                out[8, place] = out[7, place] - np.log1p(span / np.float32(entry["count"] - 1))
    out[10], out[11], out[12] = np.log1p(steps), np.log1p(idle), 1 - (liked + 1) / (chosen + 1)
