"""Selection for a request, with more variety where the first page would have too few categories."""

from typing import NamedTuple

import numpy as np

from divrec.compiled import Box, compiled
from divrec.model.arrays import Floats, Offsets, Ragged, Rows
from divrec.ranking.gather import Limits
from divrec.ranking.question import Query
from divrec.ranking.rungs import ENDS, weights_at
from divrec.ranking.select import Pool, Variety, select

FIRST_PAGE, USUAL_DIVERSITY = int(ENDS[0]), Query().diversity
MIN_FIRST_WEIGHT, MAX_FIRST_WEIGHT = 0.1, 20


class Categories(NamedTuple):
    of_items: Ragged
    first_cluster: int
    end_cluster: int
    """Those from the first cluster up to this are clusters of items without any, which nobody sees."""


class Selection(NamedTuple):
    """What a placement's lists are picked by."""

    variety: Variety
    categories: Categories
    ends: Offsets
    """Of the rungs. As a constant they would be read-only, and `select` would be compiled for both."""
    levels: Floats
    min_categories: int


@compiled
def pick(
    selection: Box[Selection],
    limits: Box[Limits],
    rows: Rows,
    scores: Floats,
    sizes: Offsets,
    served: Rows,
    count: int,
    diversity: float,
    appetite: float,
    likes: Rows,
) -> tuple[Rows, Floats]:
    """The next rows of a pool, and their scores. The first rung's weight is doubled until the first page
    spans as many categories as it should, if both the pool and the user's likes do."""
    variety, categories, ends, levels, least = selection.value
    weights, pool = weights_at(levels, diversity, appetite), Pool(rows, scores, sizes)
    places = FIRST_PAGE - len(served) if least and diversity >= USUAL_DIVERSITY else 0
    length = full_length = max(count, places)
    while True:
        picks = select(pool, variety, ends, weights, served, length, limits.value.caps)
        picked, picked_scores = np.empty(len(picks), np.int32), np.empty(len(picks), np.float32)
        for at, place in enumerate(picks):
            picked[at], picked_scores[at] = rows[place], scores[place]
        if (
            places > 0
            and weights[0] < MAX_FIRST_WEIGHT
            and not _spans(categories, served, picked[:places], least)
            and _spans(categories, served, rows[: sizes[0]], least)
            and _spans(categories, served[:0], likes, least)
        ):
            weights[0], length = max(2 * weights[0], MIN_FIRST_WEIGHT), places
        elif length == full_length:
            return picked[:count], picked_scores[:count]
        else:
            length = full_length


@compiled
def _spans(categories: Categories, served: Rows, rows: Rows, count: int) -> bool:
    """Whether these items have so many categories between them."""
    (starts, values), first_cluster, end_cluster = categories
    found, size = np.empty(count, np.int32), 0
    for some in (served, rows):
        for row in some:
            for at in range(starts[row], starts[row + 1]):
                is_new = not first_cluster <= values[at] < end_cluster
                for earlier in range(size):
                    is_new &= found[earlier] != values[at]
                found[size] = values[at]
                size += is_new
                if size == count:
                    return True
    return False
