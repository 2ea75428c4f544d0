"""Relevance of a pool's items to one user."""

import numpy as np
from numpy.typing import NDArray

from divrec.compiled import compiled, prefetch, prefetch_row
from divrec.model.arrays import Floats, Ragged, Rows
from divrec.model.parts import Model, Network, Signals
from divrec.ranking.profile import Profile

# A request reads this many of the latest likes, and this many related items over all of them.
RECENT_LIKES = 64
RELATED_BUDGET = 4096
LATEST_DECAY = 0.8
# Rows are scattered through memory, so they are asked for this many places before they are read.
_AHEAD = 12
# Support for items outside the pool goes to these slots in turn: no branch, and no wait on one address.
_SPARE = 16
USER_FEATURES = (
    "match",
    "taste",
    "title",
    "related",
    "related_to_latest",
    "category_share",
    "history_length",
)
_MATCH, _TASTE, _TITLE, _RELATED, _LATEST, _CATEGORY, _LENGTH, _STATISTICS = range(len(USER_FEATURES) + 1)

Slots = NDArray[np.uint16]


def score(model: Model, profile: Profile, rows: Rows, category_count: int, slots: Slots) -> Floats:
    """`rows` are model rows. `slots` is one zero for each item, and is zeros again afterwards."""
    match profile.scoring:
        case "popularity":
            logits = model.popularity[rows]
        case "match":
            logits = inner_products(model.matching.items, rows, profile.vector)
        case "generator":
            logits = inner_products(model.taste.items, rows, profile.taste)
        case "learned":
            logits = _forward(model.scorer.network, features(model, profile, rows, category_count, slots))
    # PD-GAN's weight of variety is made for a quality between 0 and 1, whatever stands in for its generator.
    return sigmoid(logits) if model.scorer.kind == "generator" else logits


def features(model: Model, profile: Profile, rows: Rows, category_count: int, slots: Slots) -> Floats:
    """Features x rows: USER_FEATURES, then the items' statistics."""
    return _features(
        rows,
        model.matching.items,
        profile.vector,
        model.taste.items,
        profile.taste,
        profile.likes,
        model.scorer.signals,
        model.item_categories,
        category_count,
        slots,
    )


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


@compiled
def inner_products(table: Floats, rows: Rows, vector: Floats) -> Floats:
    products = np.empty(len(rows), np.float32)
    for place, row in enumerate(rows):
        prefetch_row(table, rows[min(place + _AHEAD, len(rows) - 1)])
        total = np.float32(0)
        for column in range(len(vector)):
            total += table[row, column] * vector[column]
        products[place] = total
    return products


@compiled
def _features(
    rows: Rows,
    matching: Floats,
    vector: Floats,
    tastes: Floats,
    taste: Floats,
    likes: Rows,
    signals: Signals,
    item_categories: Ragged,
    category_count: int,
    slots: Slots,
) -> Floats:
    statistics, (related_starts, related), relatedness, (namesake_starts, namesakes), likeness = signals
    starts, categories = item_categories
    recent = likes[-RECENT_LIKES:]
    depth, share = RELATED_BUDGET // len(recent), np.float32(1 / len(recent))
    for item in recent:
        for at in range(
            related_starts[item], min(related_starts[item] + depth, related_starts[item + 1]), 16
        ):
            prefetch(related, at)
            prefetch(relatedness, at)
        prefetch(namesakes, namesake_starts[item])
        prefetch(likeness, namesake_starts[item])
    for place, row in enumerate(rows):
        slots[row] = _SPARE + place
        prefetch_row(statistics, row)
        prefetch(starts, row)

    support = np.zeros((_SPARE + len(rows), 4), np.float32)
    category_shares = np.zeros(category_count, np.float32)
    latest = np.float32((1 - LATEST_DECAY) / (1 - LATEST_DECAY ** len(recent)))
    for item in recent[::-1]:
        first, end = related_starts[item], min(related_starts[item] + depth, related_starts[item + 1])
        for at in range(np.uint64(first), np.uint64(end)):
            slot = max(np.uint64(slots[np.uint32(related[at])]), at % np.uint64(_SPARE))
            support[slot, 0] += share * relatedness[at]
            support[slot, 1] += latest * relatedness[at]
        for at in range(np.uint64(namesake_starts[item]), np.uint64(namesake_starts[item + 1])):
            support[max(np.uint64(slots[np.uint32(namesakes[at])]), at % np.uint64(_SPARE)), 2] += (
                share * likeness[at]
            )
        latest *= np.float32(LATEST_DECAY)
        for at in range(starts[item], starts[item + 1]):
            category_shares[categories[at]] += share / np.float32(starts[item + 1] - starts[item])

    result = np.empty((_STATISTICS + statistics.shape[1], len(rows)), np.float32)
    matches, tasted = inner_products(matching, rows, vector), inner_products(tastes, rows, taste)
    length = np.log(len(likes))
    for place, row in enumerate(rows):
        total, slot = np.float32(0), slots[row]
        for at in range(starts[row], starts[row + 1]):
            total += category_shares[categories[at]]
        result[_MATCH, place], result[_TASTE, place] = matches[place], tasted[place]
        result[_RELATED, place] = np.sqrt(support[slot, 0])
        result[_LATEST, place] = np.sqrt(support[slot, 1])
        result[_TITLE, place] = np.sqrt(support[slot, 2])
        result[_CATEGORY, place] = np.sqrt(total / np.float32(starts[row + 1] - starts[row]))
        result[_LENGTH, place] = length
        for column in range(statistics.shape[1]):
            result[_STATISTICS + column, place] = statistics[row, column]
    for row in rows:
        slots[row] = 0
    return result


@compiled
def _forward(network: Network, inputs: Floats) -> Floats:
    count = inputs.shape[1]
    scores, unit = np.zeros(count, np.float32), np.empty(count, np.float32)
    for feature, weight in enumerate(network.linear):
        for place in range(count):
            scores[place] += weight * inputs[feature, place]
    for at, output in enumerate(network.output):
        unit[:] = network.bias[at]
        for feature, weight in enumerate(network.hidden[at]):
            for place in range(count):
                unit[place] += weight * inputs[feature, place]
        for place in range(count):
            scores[place] += output * max(unit[place], np.float32(0))
    return scores
