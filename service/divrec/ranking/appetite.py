"""How much variety a history asks for."""

import numpy as np
from numpy.typing import NDArray

from divrec.compiled import compiled
from divrec.model.arrays import Floats, Ragged
from divrec.model.contents import Appetite
from divrec.ranking.encode import category_table, clear_categories

# A history counts as much as the average one once it has this many items beyond its first.
APPETITE_PRIOR = 4.0
APPETITE_RANGE = (0.5, 2.0)


def appetites(appetite: Appetite, likes: Ragged, categories: Ragged) -> Floats:
    """Above 1 for eclectic histories, below for focused ones, and near 1 for short ones."""
    return _multipliers(varieties(appetite.usual_overlap, likes, categories), appetite.centre, appetite.slope)


@compiled
def varieties(usual_overlap: float, likes: Ragged, categories: Ragged) -> NDArray[np.float64]:
    """The log of each history's effective number of categories, shrunk towards the usual one."""
    result = overlaps(likes, categories)
    for user in range(len(result)):
        evidence = max(likes.starts[user + 1] - likes.starts[user] - 1, 0)
        shrunk = (evidence * result[user] + APPETITE_PRIOR * usual_overlap) / (evidence + APPETITE_PRIOR)
        result[user] = -np.log(shrunk)
    return result


@compiled
def overlaps(likes: Ragged, item_categories: Ragged) -> NDArray[np.float64]:
    """For each history, the chance that two of its items, each drawing one of its categories, agree.

    Unlike entropy, this does not grow with the history's length.
    """
    starts, categories = item_categories
    totals = category_table(likes.values, item_categories)
    result = np.zeros(len(likes.starts) - 1)
    for user in range(len(result)):
        items = likes.values[likes.starts[user] : likes.starts[user + 1]]
        clear_categories(totals, items, item_categories)
        for item in items:
            for at in range(starts[item], starts[item + 1]):
                share = 1 / (starts[item + 1] - starts[item])
                result[user] += share * totals[categories[at]]
                totals[categories[at]] += share
        result[user] /= max(len(items) * (len(items) - 1) / 2, 1)
    return result


@compiled
def _multipliers(variety: NDArray[np.float64], centre: float, slope: float) -> Floats:
    result = np.empty(len(variety), np.float32)
    for user in range(len(variety)):
        result[user] = min(
            max(np.exp(slope * (variety[user] - centre)), APPETITE_RANGE[0]), APPETITE_RANGE[1]
        )
    return result
