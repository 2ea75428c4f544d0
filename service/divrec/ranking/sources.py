"""Where candidates come from. A source gives about `count` rows, best first; they may repeat."""

from collections.abc import Callable
from functools import partial

import numpy as np

from divrec.compiled import compiled
from divrec.model.arrays import Offsets, Rows
from divrec.model.contents import Model, Neighbours
from divrec.model.events import Events
from divrec.ranking.question import Facets, Question

# Neighbours are taken from this many of the latest items, each counting this share of the one after it.
LATEST_ITEMS, DECAY = 16, 0.85
# A source of neighbours gives this many times its count, after the items themselves.
NEIGHBOUR_REACH = 2
OWN_HALF_LIFE_SECONDS = 90 * 86_400
# The index is a source too. It is searched by `match`, which has to widen it until the pool is full.
VECTORS = "vectors"

Source = Callable[[Model, Facets, Question, int], Rows]


def popular(model: Model, facets: Facets, question: Question, count: int) -> Rows:
    return model.by_popularity


def own(model: Model, facets: Facets, question: Question, count: int) -> Rows:
    """The user's own items, the most often and most lately chosen first."""
    history = question.user.history
    return _items_at(history, _staleness(history).argsort(kind="stable"))


def same_category(model: Model, facets: Facets, question: Question, count: int) -> Rows:
    """The most popular items of the latest item's narrowest category."""
    categories = facets.categories.at(question.context.likes[-1]).tolist()
    return min(map(facets.members.at, categories), key=len, default=model.by_popularity)


def neighbours(table: str, model: Model, facets: Facets, question: Question, count: int) -> Rows:
    return _merged(
        model.neighbours[table],
        question.context.model_likes[-LATEST_ITEMS:],
        LATEST_ITEMS + NEIGHBOUR_REACH * count,
    )


TABLES = ("related", "related_onward", "title", "together", "together_alike", "follows", "onward")
SOURCES: dict[str, Source] = {
    "popular": popular,
    "own": own,
    "same_category": same_category,
    **{table: partial(neighbours, table) for table in TABLES},
}


@compiled
def _merged(table: Neighbours, items: Rows, count: int) -> Rows:
    """The items themselves, whose new items are candidates too, and then their lists, merged by strength."""
    rows, size = np.empty(count, np.int32), len(items)
    places, heads = np.empty(size, np.int64), np.zeros(size, np.float32)
    weights = np.empty(size, np.float32)
    for at, item in enumerate(items):
        rows[at], places[at], weights[at] = items[size - 1 - at], table.starts[item], DECAY ** (size - at)
        if places[at] < table.starts[item + 1]:
            heads[at] = weights[at] * table.strengths[places[at]]
    while size < len(rows) and len(items):
        best = 0
        for at in range(1, len(items)):
            best = at if heads[at] > heads[best] else best
        if heads[best] <= 0:
            break
        rows[size] = table.items[places[best]]
        size += 1
        places[best] += 1
        is_over = places[best] == table.starts[items[best] + 1]
        heads[best] = 0 if is_over else weights[best] * table.strengths[places[best]]
    return rows[:size]


@compiled
def _staleness(history: Events) -> np.typing.NDArray[np.float64]:
    staleness = np.empty(len(history))
    for at in range(len(history)):
        entry = history[len(history) - 1 - at]
        staleness[at] = -np.log2(entry["count"] * entry["strength"]) - entry["last"] / OWN_HALF_LIFE_SECONDS
    return staleness


@compiled
def _items_at(history: Events, order: Offsets) -> Rows:
    """`order` counts from the end, so that among equals the latest comes first."""
    rows, size = np.empty(len(order), np.int32), 0
    for at in order:
        entry = history[len(history) - 1 - at]
        rows[size] = entry["item"]
        size += entry["strength"] > 0
    return rows[:size]
