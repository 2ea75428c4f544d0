"""What one list is worth to one user. docs/evaluation.md defines each figure."""

import math

import numpy as np

from divrec.compiled import compiled
from divrec.model.arrays import Floats, Offsets, Ragged
from divrec.model.contents import Model

METRICS = ("recall", "precision", "ndcg", "hit_ratio", "coverage", "entropy", "gini", "intra_list_distance")


def counted_categories(model: Model) -> Ragged:
    """Each item's named categories. Clusters stand in only where the catalogue names none at all."""
    categories, named = model.item_categories, len(model.categories)
    return categories.where(categories.values < named) if named else categories


@compiled
def list_figures(lists: Ragged, wanted: Ragged, item_categories: Ragged, lengths: Offsets) -> Floats:
    """Users x lengths x METRICS, for the start of each user's list. `lengths` must rise."""
    starts, categories = item_categories
    figures = np.zeros((len(lists.starts) - 1, len(lengths), len(METRICS)), np.float32)
    wanted_by = np.full(len(starts), -1, np.int32)
    bound = categories.max() + 1 if len(categories) else 0
    # `directions` sums the listed items' unit category vectors, so each item meets all earlier ones at once.
    counts, directions, present = np.zeros(bound, np.int64), np.zeros(bound), np.empty(bound, np.int64)
    discounts = 1 / np.log2(np.arange(lengths[-1]) + 2)
    ideals = discounts.cumsum()
    for user in range(len(figures)):
        rows = lists.values[lists.starts[user] : lists.starts[user + 1]]
        liked = wanted.values[wanted.starts[user] : wanted.starts[user + 1]]
        wanted_by[liked] = user
        place = hits = covered = categorised = 0
        gain = cosines = 0.0
        for at, k in enumerate(lengths):
            for row in rows[place:k]:
                if wanted_by[row] == user:
                    hits, gain = hits + 1, gain + discounts[place]
                own = starts[row + 1] - starts[row]
                place, categorised = place + 1, categorised + (own > 0)
                for entry in range(starts[row], starts[row + 1]):
                    category = categories[entry]
                    if counts[category] == 0:
                        present[covered] = category
                        covered += 1
                    counts[category] += 1
                    cosines += directions[category] / math.sqrt(own)
                    directions[category] += 1 / math.sqrt(own)
            pairs = categorised * (categorised - 1) / 2
            ndcg = gain / ideals[min(len(liked), k) - 1]
            figures[user, at, :4] = hits / len(liked), hits / k, ndcg, min(hits, 1.0)
            figures[user, at, 4:7] = _spread(counts[present[:covered]])
            figures[user, at, 7] = max(1 - cosines / pairs, 0) if pairs else 0
        counts[present[:covered]], directions[present[:covered]] = 0, 0
    return figures


@compiled
def _spread(counts: Offsets) -> tuple[float, float, float]:
    """Coverage, entropy and Gini index of the item counts of the categories present."""
    size, total = len(counts), counts.sum()
    if not size:
        return 0.0, 0.0, 0.0
    entropy = lorenz = below = 0.0
    # Counts are small and mostly equal, so tallying them is faster than sorting.
    for count, times in enumerate(np.bincount(counts)):
        if times:
            share = count / total
            entropy -= times * share * math.log(share)
            lorenz += times * (below + share * (times + 1) / 2)
            below += times * share
    return float(size), entropy, max((size + 1 - 2 * lorenz) / size, 0.0)
