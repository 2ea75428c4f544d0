"""The usual ways to diversify a scored pool, to compare divrec's selection with.

Each picks from the same candidates, rung by rung, as the service does. Relevance is scaled so that the
first rung's candidates span 0 to 1, and `diversity` is the share of the objective that variety gets.
"""

import math

import numpy as np
from numpy.typing import NDArray

from divrec.compiled import compiled
from divrec.model.arrays import NO_ROWS, Floats, Offsets, Ragged, Rows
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


def mmr(pool: Pool, variety: Variety, diversity: float, k: int) -> Rows:
    """Maximal marginal relevance: less the largest cosine of an item's categories with a listed item's."""
    categories, relevance = variety.facets.values, _relevance(pool) * np.float32(1 - diversity)
    scales = (categories.starts.take(pool.rows + 1) - categories.starts.take(pool.rows)) ** -0.5
    members = _members(pool.rows, categories, variety.value_count)
    return _mmr(pool.rows, _sizes(pool, k), categories, members, scales, relevance, diversity)


def dum(pool: Pool, variety: Variety, k: int) -> Rows:
    """Diversity-weighted utility maximisation: by falling score, each item that adds a category.

    Once every category has an item, each may take a second, and so on.
    """
    order = np.argsort(-pool.scores, kind="stable")
    return _dum(pool, order, variety.facets.values, variety.value_count, min(k, len(pool.rows)))


def _relevance(pool: Pool) -> Floats:
    first = pool.scores[: pool.sizes[0]]
    if not len(first):
        return first
    least = first.min()
    scaled: Floats = (pool.scores - least) / max(first.max() - least, np.float32(1e-9))
    return scaled


def _sizes(pool: Pool, k: int) -> Offsets:
    """For each position of the list, how many of the pool's items it may take."""
    return pool.sizes.take(ENDS.searchsorted(np.arange(min(k, len(pool.rows))) + 1))


@compiled
def _mmr(
    rows: Rows,
    sizes: Offsets,
    item_categories: Ragged,
    members: Ragged,
    scales: NDArray[np.float64],
    relevance: Floats,
    diversity: float,
) -> Rows:
    starts, categories = item_categories
    values, shared, picks = relevance.copy(), np.zeros(len(rows), np.float32), np.empty(len(sizes), np.int32)
    for position in range(len(picks)):
        place, top = 0, values[0]
        for at in range(sizes[position]):
            if values[at] > top:
                place, top = at, values[at]
        picks[position], values[place] = rows[place], -np.inf
        own = categories[starts[rows[place]] : starts[rows[place] + 1]]
        for category in own:
            for at in range(members.starts[category], members.starts[category + 1]):
                shared[members.values[at]] += 1
        for category in own:
            for at in range(members.starts[category], members.starts[category + 1]):
                other = members.values[at]
                cosine = shared[other] * scales[other] * scales[place]
                values[other], shared[other] = min(values[other], relevance[other] - diversity * cosine), 0
    return picks


@compiled
def _dum(pool: Pool, order: Offsets, item_categories: Ragged, category_count: int, length: int) -> Rows:
    starts, categories = item_categories
    counts, taken = np.zeros(category_count, np.int32), np.zeros(len(pool.rows), np.int32)
    picks, picked = np.empty(length, np.int32), 0
    for rung in range(len(pool.sizes)):
        goal, quota = min(length, ENDS[rung]), 0
        while picked < goal:
            quota += 1
            for place in order:
                row = pool.rows[place]
                if place >= pool.sizes[rung] or taken[place] or picked == goal:
                    continue
                for at in range(starts[row], starts[row + 1]):
                    taken[place] |= counts[categories[at]] < quota
                if taken[place]:
                    for at in range(starts[row], starts[row + 1]):
                        counts[categories[at]] += 1
                    picks[picked] = row
                    picked += 1
    return picks


@compiled
def _members(rows: Rows, item_categories: Ragged, category_count: int) -> Ragged:
    """For each category, the places in `rows` of its items."""
    starts, categories = item_categories
    ends = np.zeros(category_count + 1, np.int64)
    for row in rows:
        for at in range(starts[row], starts[row + 1]):
            ends[categories[at]] += 1
    for category in range(category_count):
        ends[category + 1] += ends[category]
    places = np.empty(ends[-1], np.int32)
    for place, row in enumerate(rows):
        for at in range(starts[row], starts[row + 1]):
            ends[categories[at]] -= 1
            places[ends[categories[at]]] = place
    return Ragged(ends, places)
