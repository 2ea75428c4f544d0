"""Relevance of a pool's items: a placement's network over its features, less the user's objections."""

from typing import NamedTuple

import numpy as np

from divrec.compiled import Box, compiled, inlined
from divrec.model.arrays import Floats, Offsets, Rows
from divrec.model.contents import Network, Scorer
from divrec.ranking.features.content import category_shares
from divrec.ranking.profile import Profile
from divrec.ranking.question import Facets

# These are fixed, and not learned: people tend to go on choosing the kind of item that they have rated
# low, so a model would learn to offer more of it. Each is the log of the factor by which a chance falls.
DISLIKED_CATEGORY, DISLIKED_TITLE = 8.0, 2.0
IGNORED, MOST_IGNORED = 0.4, 3.0
# A category's penalty follows the square of its share of dislikes, as if it had this many likes more.
BENEFIT_OF_DOUBT = 3
# The network takes this many candidates at a time, so that their values stay in the nearest cache.
_TILE = 320


def objections(user: Profile, facets: Facets, rows: Rows, like_disliked: Floats) -> Floats:
    """What the user's ignored impressions and dislikes take off each score. `like_disliked` sums the likeness
    of each row's title to the disliked ones."""
    ignored = np.sort(user.ignored)
    counts = ignored.searchsorted(rows, "right") - ignored.searchsorted(rows)
    total = np.minimum(IGNORED * counts, MOST_IGNORED) + DISLIKED_TITLE * np.minimum(like_disliked, 1)
    if len(user.disliked):
        disliked, liked = np.empty((2, len(rows)), np.float32)
        for items, shares in (user.disliked, disliked), (user.likes, liked):
            category_shares(facets.categories, facets.category_count, items, rows, shares)
            shares *= len(items)
        total += DISLIKED_CATEGORY * (disliked / (disliked + liked + BENEFIT_OF_DOUBT)) ** 2
    return np.asarray(total, np.float32)


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


class Layers(NamedTuple):
    """A scorer, with zeros added so that it has a multiple of four inputs and of four hidden units."""

    network: Network
    bounds: Floats
    places: Offsets
    """Where each input is among the rows of the features' values."""
    discounts: Floats
    """Added to the score of each catalogue row, unless it is empty."""

    @classmethod
    def of(cls, scorer: Scorer, places: Offsets, discounts: Floats) -> "Layers":
        def padded(array: Floats) -> Floats:
            return np.pad(array, [(0, -size % 4) for size in array.shape])

        unbounded = np.array([[-np.inf], [np.inf]], np.float32).repeat(len(places), axis=1)
        bounds = scorer.bounds if scorer.bounds.size else unbounded
        return cls(Network(*map(padded, scorer.network)), bounds, places, discounts)


@compiled
def forward(layers: Box[Layers], values: Floats, rows: Rows) -> Floats:
    (linear, hidden, bias, output), bounds, places, discounts = layers.value
    scores = np.zeros(len(rows), np.float32)
    if len(discounts):
        for place, row in enumerate(rows):
            scores[place] = discounts[np.uint32(row)]
    # Rows of four hidden units, then of the inputs. A fixed width tells the compiler that they are apart.
    tile, zero = np.zeros((4 + len(linear)) * _TILE, np.float32), np.float32(0)
    for start in range(0, len(rows), _TILE):
        totals = scores[start : start + _TILE]
        count = -(-len(totals) // 16) * 16
        for at in range(len(places)):
            low, high, weight = bounds[0, at], bounds[1, at], linear[at]
            given, clipped = values[places[at], start:], tile[(4 + at) * _TILE :]
            for i in range(len(totals)):
                clipped[i] = min(max(given[i], low), high)
                totals[i] += weight * clipped[i]
        # Four units by four inputs at a time, which makes eight products for each three numbers moved.
        for unit in range(0, len(output), 4):
            for at in range(4):
                tile[at * _TILE : at * _TILE + count] = bias[unit + at]
            for at in range(0, len(linear), 4):
                a, b = _four(hidden[unit], at), _four(hidden[unit + 1], at)
                c, d = _four(hidden[unit + 2], at), _four(hidden[unit + 3], at)
                inputs = tile[(4 + at) * _TILE :]
                for i in range(count):
                    x = inputs[i], inputs[i + _TILE], inputs[i + 2 * _TILE], inputs[i + 3 * _TILE]
                    tile[i] += _dot(a, x)
                    tile[i + _TILE] += _dot(b, x)
                    tile[i + 2 * _TILE] += _dot(c, x)
                    tile[i + 3 * _TILE] += _dot(d, x)
            weights = _four(output, unit)
            for i in range(len(totals)):
                p, q, r, s = tile[i], tile[i + _TILE], tile[i + 2 * _TILE], tile[i + 3 * _TILE]
                totals[i] += _dot(weights, (max(p, zero), max(q, zero), max(r, zero), max(s, zero)))
    return scores


Four = tuple[np.float32, np.float32, np.float32, np.float32]


@inlined
def _four(values: Floats, at: int) -> Four:
    return values[at], values[at + 1], values[at + 2], values[at + 3]


@inlined
def _dot(a: Four, b: Four) -> np.float32:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]
