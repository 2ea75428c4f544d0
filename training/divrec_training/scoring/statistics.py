"""What the scorers know of each item from counting."""

import numpy as np

from divrec.model.arrays import Floats, Rows
from divrec.model.contents import Statistics
from divrec.ranking.features.repeats import DAY
from divrec_training.data.split import Histories
from divrec_training.graph import RECENT, Graph

STATISTICS = (
    "popularity",  # the log of its likes, at four half-lives
    "recent",
    "trending",
    "surging",
    "age",
    "repeat_rate",
    "category_popularity",
    "fan_activity",  # how long the histories that have it are
    "sales",  # like `recent` and `trending`, but with repeats and guests
    "trending_sales",
    "cycle",  # the log of the usual number of days between repeats
)


def item_statistics(graph: Graph, histories: Histories, sold: Rows, sold_ages: Floats) -> Statistics:
    """`sold` has an item for each row that counts as liking."""
    likes, categories, size = graph.likes, graph.item_categories, graph.item_count
    repeats, gaps = histories.repeats[histories.fitted], histories.gaps[histories.fitted]
    fans = np.bincount(likes.values, minlength=size)
    ages = np.zeros(size, np.float32)
    np.maximum.at(ages, likes.values, graph.ages)
    shares = 1 / categories.lengths[categories.owners]
    category_fans = np.bincount(categories.values, shares * fans[categories.owners]) / fans.sum()
    activity = np.log(likes.lengths[likes.owners])
    activity -= activity.mean()
    repeated, cycles = likes.values[repeats > 1], np.log1p(gaps[repeats > 1] / DAY)
    cycles -= cycles.sum() / max(len(cycles), 1)

    def sales(half_life: float) -> Floats:
        counts = np.bincount(sold, np.exp2(-sold_ages / half_life), size)
        logs = np.log(counts + 0.2)
        return np.asarray(logs - np.average(logs, weights=counts), np.float32)

    columns = [
        *(graph.log_popularity(half_life) for half_life in (np.inf, RECENT, RECENT / 5, RECENT / 20)),
        np.log(ages + 0.01),
        np.log((np.bincount(likes.values, repeats, size) + 1) / (fans + 1)),
        np.sqrt(np.bincount(categories.owners, shares * category_fans[categories.values])),
        np.bincount(likes.values, activity, size) / (fans + 1),
        sales(RECENT),
        sales(RECENT / 5),
        np.bincount(repeated, cycles, size) / (np.bincount(repeated, minlength=size) + 2),
    ]
    return Statistics(STATISTICS, np.column_stack(columns).astype(np.float32))
