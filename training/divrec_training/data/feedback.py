"""What each row says about liking: ratings, event types, returns and the k-core."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from divrec.compiled import compiled
from divrec.errors import DivrecError
from divrec.model.arrays import Flags, Floats, Rows
from divrec_training.data.columns import Table
from divrec_training.data.names import plain
from divrec_training.data.options import DataOptions
from divrec_training.data.values import coded, numbers, single

REGRETS = "return returned refund refunded cancel canceled cancelled cancellation dislike disliked thumbsdown"
EVENT_WEIGHTS = {
    name: weight
    for weight, names in {
        1: "buy bought purchase purchased order ordered transaction sale checkout like liked thumbsup rate"
        " rated rating review watch watched play played listen read download complete completed",
        0.5: "cart addtocart addcart addtobasket basket begincheckout fav favorite favourite wishlist"
        " addtowishlist bookmark save share follow comment star",
        0.25: "view viewed pv pageview viewitem itemview productview detail detailview click clicked"
        " selectitem open visit",
        0: f"impression skip skipped remove removefromcart {REGRETS}",
    }.items()
    for name in names.split()
}


@dataclass
class Feedback:
    """One entry for each row."""

    weights: Floats
    regrets: Flags
    """Rows that also take back the user's earlier likes of the item."""
    quantities: Floats
    """All 0 where the data has none."""
    seen_only: dict[str, int] = field(default_factory=dict)

    @classmethod
    def all_liked(cls, rows: int) -> "Feedback":
        return cls(np.ones(rows, np.float32), np.zeros(rows, np.bool_), np.zeros(rows, np.float32))

    def mark_seen_only(self, rows: Flags, reason: str) -> None:
        if count := int(np.count_nonzero(rows & (self.weights > 0))):
            self.seen_only[reason] = count
            self.weights *= ~rows


def read_feedback(table: Table, options: DataOptions) -> Feedback:
    feedback = Feedback.all_liked(len(table.frame))
    if "event" in table.columns:
        _weigh_events(feedback, table, options)
    elif options.event_weights:
        raise DivrecError(f"{table.name}: --event-weights needs event types; name them with --event-column")
    if "rating" in table.columns:
        ratings = numbers(table, "rating")
        threshold = _middle(table, ratings) if options.min_rating is None else options.min_rating
        low = ratings < np.float32(threshold)
        feedback.mark_seen_only(low, f"rated below {threshold:g} (--min-rating)")
        feedback.regrets |= low
        if unrated := np.count_nonzero(np.isnan(ratings)):
            table.notes.append(f"{unrated:,} rows have no rating, which does not count against the item")
    elif options.min_rating is not None:
        raise DivrecError(f"{table.name}: --min-rating needs ratings; name them with --rating-column")
    if "quantity" in table.columns:
        feedback.quantities = np.nan_to_num(numbers(table, "quantity"), nan=1)
        feedback.mark_seen_only(feedback.quantities < 0, "a return")
        feedback.mark_seen_only(feedback.quantities == 0, "a quantity of 0")
        feedback.regrets |= feedback.quantities < 0
    return feedback


def _middle(table: Table, ratings: Floats) -> float:
    low, high = np.fmin.reduce(ratings, initial=1), np.fmax.reduce(ratings, initial=1)
    middle = float(low + high) / 2
    if high > 10 and np.mean(ratings < middle) > 0.8:
        problem = "is far above most of the column, so its scale is unclear"
        raise table.reject("rating", f"{high:g}", f"{problem}; pass --min-rating, or --rating-column none")
    return middle


def _weigh_events(feedback: Feedback, table: Table, options: DataOptions) -> None:
    codes, values = coded(single(table, "event"))
    types = [plain(value or "") for value in values]
    given = {"*" if name.strip() == "*" else plain(name): weight for name, weight in options.event_weights}
    # The strongest type present counts in full, so a log of nothing but views is not a faint one.
    top = 1 if given else max(EVENT_WEIGHTS.get(name, 0) for name in [*types, ""]) or 1
    known = {name: weight / top for name, weight in EVENT_WEIGHTS.items()} | {"": 1} | given
    other = given.get("*", 1 if len(set(types)) == 1 else None)
    if other is None and (unknown := sorted(set(types) - known.keys())):
        raise DivrecError(
            f"{table.name}: how much do the event types {unknown[:20]} count? Pass --event-weights"
            f" {unknown[0]}=1,... (0 is only seen; * stands for the rest), or --event-column none"
        )
    if absent := sorted(given.keys() - {"*", *types}):
        table.notes.append(f"--event-weights names types that no row has: {', '.join(absent)}")
    weights = np.array([known.get(name, other) for name in types], np.float32)
    feedback.mark_seen_only((weights == 0)[codes], "an event type of weight 0")
    feedback.weights = weights[codes]
    feedback.regrets |= (np.isin(types, REGRETS.split()) & (weights == 0))[codes]
    used = sorted({f"{name or '(blank)'} = {weight:g}" for name, weight in zip(types, weights, strict=True)})
    table.notes.append(f"event weights: {', '.join(used[:20])}")


@compiled
def taken_back(
    starts: NDArray[np.int64],
    item_rows: Rows,
    times: NDArray[np.float64],
    regrets: Flags,
    quantities: Floats,
    items: int,
) -> Flags:
    """Rows no later than a regret of the same user and item. Returning part of a purchase is no regret.

    Rows are sorted by user, and user u's are `starts[u]:starts[u + 1]`.
    """
    taken = np.zeros(len(item_rows), np.bool_)
    kept, regretted_at = np.zeros(items), np.full(items, -np.inf)
    for user in range(len(starts) - 1):
        first, end = starts[user], starts[user + 1]
        for row in range(first, end):
            kept[item_rows[row]] += quantities[row]
        for row in range(first, end):
            if regrets[row] and (quantities[row] >= 0 or kept[item_rows[row]] <= 1e-4):
                regretted_at[item_rows[row]] = times[row]
        for row in range(first, end):
            taken[row] = times[row] <= regretted_at[item_rows[row]]
        for row in range(first, end):
            kept[item_rows[row]], regretted_at[item_rows[row]] = 0, -np.inf
    return taken


def k_core(user_rows: Rows, item_rows: Rows, liked: Flags, k: int) -> Flags:
    """The rows whose user and item each keep k distinct likes when all that have fewer are peeled away."""
    pairs = pl.DataFrame({"user": user_rows[liked], "item": item_rows[liked]}).unique()
    users, items = pairs["user"].to_numpy(), pairs["item"].to_numpy()
    while not (stays := (np.bincount(users)[users] >= k) & (np.bincount(items)[items] >= k)).all():
        users, items = users[stays], items[stays]
    if not len(users):
        raise DivrecError(f"--k-core {k} leaves nothing to learn from; lower it")
    return np.isin(user_rows, users) & np.isin(item_rows, items)
