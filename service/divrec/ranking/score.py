"""Relevance of a pool's items: a placement's network over its features, less the user's objections."""

from collections.abc import Sequence

import numpy as np

from divrec.compiled import compiled
from divrec.errors import DivrecError
from divrec.model.arrays import Floats, Offsets
from divrec.model.contents import Model, Network
from divrec.ranking.features.candidates import RECENT_LIKES, SPARE_SLOTS, Candidates
from divrec.ranking.features.content import category_shares
from divrec.ranking.features.neighbours import votes
from divrec.ranking.features.table import FEATURES, statistics

# These are fixed, and not learned: people tend to go on choosing the kind of item that they have rated
# low, so a model would learn to offer more of it. Each is the log of the factor by which a chance falls.
DISLIKED_CATEGORY, DISLIKED_TITLE = 8.0, 2.0
IGNORED, MOST_IGNORED = 0.4, 3.0
# A category's penalty follows the square of its share of dislikes, as if it had this many likes more.
BENEFIT_OF_DOUBT = 3


class Inputs:
    """Computes features by name."""

    def __init__(self, model: Model, names: Sequence[str]) -> None:
        table = {model.statistics.names: statistics} | FEATURES
        used = {group: function for group, function in table.items() if not set(group).isdisjoint(names)}
        computed = [name for group in used for name in group]
        if unknown := [name for name in names if name not in computed]:
            raise DivrecError(f"the model reads the feature {unknown[0]!r}, which this divrec lacks")
        self._functions, self._count = list(used.values()), len(computed)
        self.places: Offsets = np.array([computed.index(name) for name in names])
        """Where each name is among the rows that `all_of` gives."""

    def all_of(self, candidates: Candidates) -> Floats:
        """Features x candidates, with any others that the same functions give."""
        values = [function(candidates) for function in self._functions]
        return np.concatenate(values, axis=None).reshape(self._count, len(candidates.rows))


def objections(candidates: Candidates) -> Floats:
    """What the user's dislikes and ignored impressions take off each score."""
    user, rows, total = candidates.user, candidates.rows, np.zeros(len(candidates.rows), np.float32)
    if len(user.ignored):
        counts = np.bincount(candidates.slots[user.ignored], minlength=SPARE_SLOTS + len(rows))
        total += np.minimum(IGNORED * counts[SPARE_SLOTS:][: len(rows)], MOST_IGNORED)
    if len(user.disliked):
        facets, model = candidates.facets, candidates.model
        disliked, liked = (
            len(items) * category_shares(facets.categories, facets.category_count, items, rows)
            for items in (user.disliked, user.likes)
        )
        total += DISLIKED_CATEGORY * (disliked / (disliked + liked + BENEFIT_OF_DOUBT)) ** 2
        known = model.stand_ins[user.disliked[user.disliked < len(model.items)][-RECENT_LIKES:]]
        mean = votes("title", candidates._replace(context=user._replace(model_likes=known)))[0] ** 2
        total += DISLIKED_TITLE * np.minimum(mean * len(known), 1)
    return total


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


@compiled
def forward(network: Network, bounds: Floats, inputs: Floats, places: Offsets) -> Floats:
    """The network's input i is `inputs[places[i]]`, which is clipped in place."""
    count = inputs.shape[1]
    scores, unit = np.zeros(count, np.float32), np.empty(count, np.float32)

    def add(total: Floats, weights: Floats) -> None:
        # Four inputs at a time, which saves three of every four passes over `total`.
        for at in range(0, len(weights) - 3, 4):
            a, b, c, d = weights[at], weights[at + 1], weights[at + 2], weights[at + 3]
            p, q, r, s = places[at], places[at + 1], places[at + 2], places[at + 3]
            p, q, r, s = np.uint64(p), np.uint64(q), np.uint64(r), np.uint64(s)
            for i in range(count):
                total[i] += a * inputs[p, i] + b * inputs[q, i] + c * inputs[r, i] + d * inputs[s, i]
        for at in range(len(weights) - len(weights) % 4, len(weights)):
            weight, row = weights[at], np.uint64(places[at])
            for i in range(count):
                total[i] += weight * inputs[row, i]

    for at in range(bounds.shape[1]):
        low, high, row = bounds[0, at], bounds[1, at], np.uint64(places[at])
        for i in range(count):
            inputs[row, i] = min(max(inputs[row, i], low), high)
    add(scores, network.linear)
    for at, output in enumerate(network.output):
        unit[:] = network.bias[at]
        add(unit, network.hidden[at])
        for i in range(count):
            scores[i] += output * max(unit[i], np.float32(0))
    return scores
