"""The usual ways to diversify a scored pool, to compare divrec's selection with.

Each picks from the same candidates, rung by rung, as the service does. Relevance is scaled so that the
first rung's candidates span 0 to 1, and `diversity` is the share of the objective that variety gets.
"""

import math

import numpy as np

from divrec.compiled import compiled
from divrec.model.arrays import NO_ROWS, Floats, Ragged, Rows
from divrec.model.contents import Kernel
from divrec.ranking.caps import NO_CAP
from divrec.ranking.facets import Weighted
from divrec.ranking.rungs import ENDS
from divrec.ranking.select import Pool, Variety, select

# The cost of a full kernel grows with the square of the number of categories.
MAX_KERNEL_CATEGORIES = 48
CATEGORY_RIDGE = 0.01


def category_variety(item_categories: Ragged) -> Variety:
    """Unit category vectors as a DPP's features (Chen et al., 2018), scaled so that a first item gains 1.

    The per-category term is that kernel when items have one category, and stands in for it when they
    have several of too many.
    """
    lengths, count = item_categories.lengths, int(item_categories.values.max()) + 1
    if lengths.max() == 1 or count > MAX_KERNEL_CATEGORIES:
        kernel = Kernel(np.zeros((1, 0), np.float32), CATEGORY_RIDGE, 0.0, {})
        return Variety.of(kernel, np.zeros(len(lengths), np.int32), Weighted.evenly(item_categories, 1))
    factors, rows = np.zeros((len(lengths), count), np.float32), np.arange(len(lengths), dtype=np.int32)
    factors[item_categories.owners, item_categories.values] = lengths[item_categories.owners] ** -0.5
    kernel = Kernel(factors, CATEGORY_RIDGE, 1 / math.log1p(1 / CATEGORY_RIDGE), {})
    return Variety.of(kernel, rows, Weighted.evenly(item_categories, 0))


def dpp(pool: Pool, variety: Variety, diversity: float, k: int) -> Rows:
    scaled = pool._replace(scores=_relevance(pool) * np.float32(1 - diversity))
    return pool.rows[
        select(scaled, variety, ENDS, np.full(len(ENDS), diversity, np.float32), NO_ROWS, k, NO_CAP)
    ]


@compiled
def mmr(pool: Pool, variety: Variety, diversity: float, k: int) -> Rows:
    """Maximal marginal relevance: less the largest cosine of an item's categories with a listed item's."""
    starts, categories = variety.facets.values
    first, members = _members(pool.rows, variety)
    relevance = _relevance(pool) * np.float32(1 - diversity)
    values, shared = relevance.copy(), np.zeros(len(pool.rows), np.float32)
    scales = ((starts[pool.rows + 1] - starts[pool.rows]) ** -0.5).astype(np.float32)
    picks = np.empty(min(k, len(pool.rows)), np.int32)
    for position in range(len(picks)):
        place = _best(values[: pool.sizes[np.searchsorted(ENDS, position + 1)]])
        picks[position], values[place] = pool.rows[place], -np.inf
        own = categories[starts[picks[position]] : starts[picks[position] + 1]]
        for category in own:
            for at in range(first[category], first[category + 1]):
                shared[members[at]] += 1
        for category in own:
            for at in range(first[category], first[category + 1]):
                other = members[at]
                cosine = shared[other] * scales[other] * scales[place]
                values[other], shared[other] = min(values[other], relevance[other] - diversity * cosine), 0
    return picks


@compiled
def dum(pool: Pool, variety: Variety, k: int) -> Rows:
    """Diversity-weighted utility maximisation: by falling score, each item that adds a category.

    Once every category has an item, each may take a second, and so on.
    """
    starts, categories = variety.facets.values
    counts, taken = np.zeros(variety.value_count, np.int32), np.zeros(len(pool.rows), np.bool_)
    picks, order = np.empty(min(k, len(pool.rows)), np.int32), np.argsort(-pool.scores)
    picked = 0
    for rung, size in enumerate(pool.sizes):
        goal, quota = min(len(picks), ENDS[rung]), 0
        while picked < goal:
            quota += 1
            for place in order:
                row = pool.rows[place]
                if place >= size or taken[place] or picked == goal:
                    continue
                for at in range(starts[row], starts[row + 1]):
                    taken[place] |= counts[categories[at]] < quota
                if taken[place]:
                    counts[categories[starts[row] : starts[row + 1]]] += 1
                    picks[picked] = row
                    picked += 1
    return picks


@compiled
def _relevance(pool: Pool) -> Floats:
    first = pool.scores[: pool.sizes[0]]
    if not len(first):
        return first
    scaled: Floats = (pool.scores - first.min()) / max(first.max() - first.min(), np.float32(1e-9))
    return scaled


@compiled
def _best(values: Floats) -> int:
    best, top = 0, values[0]
    for place in range(len(values)):
        if values[place] > top:
            best, top = place, values[place]
    return best


@compiled
def _members(rows: Rows, variety: Variety) -> Ragged:
    """For each category, the places in `rows` of its items."""
    starts, categories = variety.facets.values
    ends = np.zeros(variety.value_count + 1, np.int64)
    for row in rows:
        for at in range(starts[row], starts[row + 1]):
            ends[categories[at]] += 1
    ends = ends.cumsum()
    places = np.empty(ends[-1], np.int32)
    for place, row in enumerate(rows):
        for at in range(starts[row], starts[row + 1]):
            ends[categories[at]] -= 1
            places[ends[categories[at]]] = place
    return Ragged(ends, places)
