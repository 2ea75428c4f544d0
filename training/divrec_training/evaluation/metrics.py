"""What one list is worth to one user. docs/evaluation.md defines each figure."""

import math

import numpy as np
from numpy.typing import NDArray

from divrec.compiled import compiled
from divrec.model.arrays import Floats, Offsets, Ragged, Rows
from divrec.model.contents import Model

METRICS = ("recall", "precision", "ndcg", "hit_ratio", "coverage", "entropy", "gini", "intra_list_distance")


def counted_categories(model: Model) -> Ragged:
    """Each item's named categories. Clusters stand in only where the catalogue names none at all."""
    categories, named = model.item_categories, len(model.categories)
    return categories.where(categories.values < named) if named else categories


def list_figures(lists: Ragged, wanted: Ragged, item_categories: Ragged, lengths: Offsets) -> Floats:
    """Users x lengths x METRICS, for the start of each user's list. `lengths` must rise."""
    figures = np.zeros((lists.size, len(lengths), len(METRICS)), np.float32)
    ideals = np.append(0, np.cumsum(1 / np.log2(np.arange(lengths[-1]) + 2)))
    bound = int(item_categories.values.max(initial=-1)) + 1
    _fill(figures, lists, wanted, item_categories, bound, lengths, ideals)
    return figures


@compiled
def _fill(
    figures: Floats,
    lists: Ragged,
    wanted: Ragged,
    item_categories: Ragged,
    bound: int,
    lengths: Offsets,
    ideals: NDArray[np.float64],
) -> None:
    """`ideals` has the gain of a list of each length that has only hits."""
    starts, categories = item_categories
    wanted_by, tallies = np.zeros(len(starts), np.int32), np.zeros(len(ideals), np.int32)
    # `directions` sums the listed items' unit category vectors, so each item meets all earlier ones at once.
    counts, directions, present = np.zeros(bound, np.int32), np.zeros(bound), np.zeros(bound, np.int32)
    for user in range(len(figures)):
        first, liked = lists.starts[user], wanted.starts[user + 1] - wanted.starts[user]
        for entry in range(wanted.starts[user], wanted.starts[user + 1]):
            wanted_by[wanted.values[entry]] = user + 1
        hits = covered = categorised = 0
        gain = cosines = 0.0
        for at in range(len(lengths)):
            k = lengths[at]
            for place in range(lengths[at - 1] if at else 0, min(k, lists.starts[user + 1] - first)):
                row = lists.values[first + place]
                if wanted_by[row] == user + 1:
                    hits, gain = hits + 1, gain + ideals[place + 1] - ideals[place]
                own = starts[row + 1] - starts[row]
                categorised += own > 0
                for entry in range(starts[row], starts[row + 1]):
                    category = categories[entry]
                    if counts[category] == 0:
                        present[covered] = category
                        covered += 1
                    counts[category] += 1
                    cosines += directions[category] / math.sqrt(own)
                    directions[category] += 1 / math.sqrt(own)
            pairs, out = categorised * (categorised - 1) / 2, figures[user, at]
            out[0], out[1], out[2], out[3] = hits / liked, hits / k, gain / ideals[min(liked, k)], hits > 0
            out[4], out[7] = covered, max(1 - cosines / pairs, 0.0) if pairs else 0.0
            if covered:
                out[5], out[6] = _spread(counts, present[:covered], tallies)
        for category in present[:covered]:
            counts[category], directions[category] = 0, 0


@compiled
def _spread(counts: Rows, present: Rows, tallies: Rows) -> tuple[float, float]:
    """Entropy and Gini index of the item counts of the categories present. `tallies` is left zeroed."""
    # Counts are small and mostly equal, so tallying them is faster than sorting.
    total = largest = 0
    for category in present:
        tallies[counts[category]] += 1
        total, largest = total + counts[category], max(largest, counts[category])
    entropy = lorenz = below = 0.0
    for count in range(1, largest + 1):
        times, tallies[count], share = tallies[count], 0, count / total
        if times:
            entropy -= times * share * math.log(share)
            lorenz += times * (below + share * (times + 1) / 2)
            below += times * share
    return entropy, max((len(present) + 1 - 2 * lorenz) / len(present), 0.0)
