"""Which events count as liking once returns and dislikes are taken into account, and the k-core."""

from itertools import pairwise

import numpy as np
import polars as pl

from divrec.errors import DivrecError
from divrec.model.arrays import Flags, Rows
from divrec.model.events import Events, Kind
from divrec.ranking.history import fold
from divrec_training.data.events import EventsByUser

# Folding this many users at a time keeps their histories, which are not needed here, small.
BLOCK = 4096


def liked_events(rows: EventsByUser) -> Flags:
    starts, events = rows
    liked = np.zeros(len(events), np.bool_)
    for first, end in pairwise([*range(0, len(starts) - 1, BLOCK), len(starts) - 1]):
        block = slice(starts[first], starts[end])
        liked[block] = fold(starts[first : end + 1] - starts[first], events[block]).weights > 0
    return liked


def not_liked(events: Events, liked: Flags, min_rating: float) -> dict[str, int]:
    """How many events do not count as liking, by reason."""
    kinds = np.bincount(events["kind"][~liked], minlength=len(Kind))
    counts = {
        "an impression, or a weight or quantity of 0": kinds[Kind.IMPRESSION],
        f"rated below {min_rating:g} (--min-rating), or disliked": kinds[Kind.DISLIKE],
        "a return": kinds[Kind.RETURN],
        "taken back by a return or a dislike": kinds[Kind.INTEREST] + kinds[Kind.PURCHASE],
    }
    return {reason: int(count) for reason, count in counts.items() if count}


def k_core(user_rows: Rows, item_rows: Rows, liked: Flags, k: int) -> Flags:
    """The rows whose user and item each keep k distinct likes when all that have fewer are peeled away."""
    pairs = pl.DataFrame({"user": user_rows[liked], "item": item_rows[liked]}).unique()
    users, items = pairs["user"].to_numpy(), pairs["item"].to_numpy()
    while not (stays := (np.bincount(users)[users] >= k) & (np.bincount(items)[items] >= k)).all():
        users, items = users[stays], items[stays]
    if not len(users):
        raise DivrecError(f"--k-core {k} leaves nothing to learn from; lower it")
    return np.isin(user_rows, users) & np.isin(item_rows, items)
