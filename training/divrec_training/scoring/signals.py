"""Counts that the scorer reads: each item's statistics, and the items liked together with it."""

import re
from collections import defaultdict

import numpy as np

from divrec.compiled import compiled
from divrec.model.arrays import Floats, Ragged
from divrec.model.parts import Signals
from divrec_training.graph import RECENT, Graph

STATISTICS = (
    "popularity",
    "recent",
    "trending",
    "surging",
    "age",
    "repeat_rate",
    "category_popularity",
    "fan_activity",
)
MAX_RELATED, MAX_NAMESAKES = 100, 20
# Only a user's latest likes and a sample of an item's fans are paired, which keeps the cost linear.
MAX_PAIRED_LIKES = 300
MAX_PAIRED_FANS = 2000
SHRINKAGE = 5.0


def fit_signals(graph: Graph, repeats: Floats, titles: list[str]) -> Signals:
    likes = graph.likes
    from_end = likes.starts[1:][likes.owners] - np.arange(len(likes.values))
    paired = likes.where(from_end <= MAX_PAIRED_LIKES)
    related = _related(paired, paired.inverted(graph.item_count), MAX_RELATED, SHRINKAGE)
    words = _words(titles, graph)
    namesakes = _related(words, words.inverted(graph.item_count), MAX_NAMESAKES, 0.5)
    return Signals(_statistics(graph, repeats), *related, *namesakes)


def _words(titles: list[str], graph: Graph) -> Ragged:
    """The items that have each word in their title, for the words that are rare enough to say something."""
    items_of: defaultdict[str, list[int]] = defaultdict(list)
    for item in np.argsort(-graph.popularity(), kind="stable").tolist():
        for word in dict.fromkeys(re.findall(r"\w+", titles[item].casefold())):
            items_of[word].append(item)
    return Ragged.from_lists(items for items in items_of.values() if 1 < len(items) <= MAX_PAIRED_LIKES)


def _statistics(graph: Graph, repeats: Floats) -> Floats:
    likes, categories, size = graph.likes, graph.item_categories, graph.item_count
    fans = np.bincount(likes.values, minlength=size)
    ages = np.zeros(size, np.float32)
    np.maximum.at(ages, likes.values, graph.ages)
    shares = 1 / categories.lengths[categories.owners]
    category_fans = np.bincount(categories.values, shares * fans[categories.owners]) / fans.sum()
    activity = np.log(likes.lengths[likes.owners])
    activity -= activity.mean()
    columns = [
        *(graph.log_popularity(half_life) for half_life in (np.inf, RECENT, RECENT / 5, RECENT / 20)),
        np.log(ages + 0.01),
        np.log((np.bincount(likes.values, repeats, size) + 1) / (fans + 1)),
        np.sqrt(np.bincount(categories.owners, shares * category_fans[categories.values])),
        np.bincount(likes.values, activity, size) / (fans + 1),
    ]
    return np.column_stack(columns).astype(np.float32)


@compiled
def _related(likes: Ragged, fans: Ragged, most: int, shrinkage: float) -> tuple[Ragged, Floats]:
    """Cosine similarity, shrunk for rare items, in which a user with many likes counts for less."""
    size = len(fans.starts) - 1
    scale = ((np.diff(fans.starts) + shrinkage) ** -0.5).astype(np.float32)
    starts = np.zeros(size + 1, np.int64)
    related, strengths = np.empty(size * most, np.int32), np.empty(size * most, np.float32)
    totals, touched = np.zeros(size, np.float32), np.empty(size + 1, np.int32)
    for item in range(size):
        users = fans.values[fans.starts[item] : fans.starts[item + 1]]
        stride, count = len(users) // MAX_PAIRED_FANS + 1, 0
        totals[item] = 1  # never counted as touched
        for user in users[::stride]:
            others = likes.values[likes.starts[user] : likes.starts[user + 1]]
            weight = np.float32(stride / np.sqrt(len(others)))
            for other in others:
                touched[count] = other
                count += totals[other] == 0
                totals[other] += weight
        totals[item] = 0
        # Insertion into a short sorted list; most of the touched items fail its first test.
        first, end = starts[item], starts[item]
        for other in touched[:count]:
            strength = totals[other] * scale[other] * scale[item]
            totals[other] = 0
            if end - first < most:
                end += 1
            elif strength <= strengths[end - 1]:
                continue
            at = end - 1
            while at > first and strengths[at - 1] < strength:
                related[at], strengths[at] = related[at - 1], strengths[at - 1]
                at -= 1
            related[at], strengths[at] = other, strength
        starts[item + 1] = end
    return Ragged(starts, related[: starts[-1]]), strengths[: starts[-1]]
