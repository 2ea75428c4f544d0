"""Where candidates come from. A source gives about `count` rows, best first; they may repeat."""

from collections.abc import Callable
from functools import partial

import numpy as np

from divrec.compiled import compiled
from divrec.model.arrays import Offsets, Rows
from divrec.model.contents import Model, Neighbours
from divrec.model.events import Events
from divrec.ranking.question import Facets, Question
from divrec.ranking.tournament import NO_KEY, build, key_of, place_of, update, width_for

# Neighbours are taken from this many of the latest items, each counting this share of the one after it.
LATEST_ITEMS, DECAY = 16, 0.85
# A source of neighbours gives this many times its count, after the items themselves.
NEIGHBOUR_REACH = 2
# Strengths are small, and keys hold them in fixed point.
_SCALE = 1024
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
    starts, neighbours, strengths = table
    rows, size, width = np.empty(count, np.int32), len(items), width_for(len(items))
    places, ends, tree = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(2 * width, np.int64)
    weights = np.empty(size, np.float32)

    def head(at: int) -> int:
        return key_of(weights[at] * strengths[places[at]], at) if places[at] < ends[at] else NO_KEY

    for at, item in enumerate(items):
        rows[at], weights[at] = items[size - 1 - at], _SCALE * DECAY ** (size - at)
        places[at], ends[at] = starts[item], starts[item + 1]
        tree[width + at] = head(at)
    best = build(tree, width, size)
    while size < len(rows) and best != NO_KEY:
        at = place_of(best)
        rows[size] = neighbours[places[at]]
        size += 1
        places[at] += 1
        best = update(tree, width, at, head(at))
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
