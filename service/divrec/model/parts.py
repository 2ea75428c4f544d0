"""What a trained model holds. Arrays have one row for each user or item unless they say otherwise."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from divrec.model.arrays import Floats, Ragged, Rows
from divrec.model.vocabulary import Texts, Vocabulary


@dataclass(frozen=True)
class Tower:
    """An embedding whose user side can be recomputed from a history.

    user = activation(own term + the weighted mean of the history's inputs) + offset

    Under least squares, the user is instead the direction of the implicit-feedback solution over `items`,
    and `inputs` holds their regularised Gram matrix.
    """

    items: Floats
    inputs: Floats
    users: Floats
    """The formula's result for each user's history at training time."""
    own_terms: Floats
    """Empty when users have no parameters of their own; a new user's is zero."""
    offset: Floats
    activation: Literal["unit", "tanh", "identity", "least_squares"]
    alpha: float = 0.0
    recency: float = 0.0
    confidence: float = 0.0
    """For least squares, the average like's boost."""


class Signals(NamedTuple):
    """What the learned scorer knows of items, beyond the towers."""

    statistics: Floats
    related: Ragged
    """The items most often liked together with each item, strongest first."""
    relatedness: Floats
    namesakes: Ragged
    """The items whose titles are most alike."""
    likeness: Floats


class Network(NamedTuple):
    """score = linear . x + output . relu(hidden x + bias)"""

    linear: Floats
    hidden: Floats
    bias: Floats
    output: Floats


@dataclass(frozen=True)
class Scorer:
    kind: Literal["match", "generator", "learned"]
    """The matching tower's inner product, the sigmoid of the taste tower's, or the network's output."""
    signals: Signals
    network: Network


@dataclass(frozen=True)
class Kernel:
    """Variety is measured by log det(I + A A' / ridge) over the factors A, and by an exact category term."""

    factors: Floats
    ridge: float
    factor_weight: float
    category_weight: float


@dataclass(frozen=True)
class Appetite:
    """How a history's spread over categories becomes a multiplier of the diversity weight."""

    users: Floats
    usual_overlap: float
    """The chance that two items of a typical history share their category."""
    centre: float
    slope: float


@dataclass(frozen=True)
class Model:
    users: Vocabulary
    items: Vocabulary
    titles: Texts
    categories: Vocabulary
    item_categories: Ragged
    """At least one each. Rows past the named categories are clusters of the items that had none."""
    likes: Ragged
    """Each user's distinct liked items, oldest first."""
    strengths: Floats
    """One for each like."""
    passed: Ragged
    """What each user has seen without liking it."""
    popularity: Floats
    """Log of recent likes."""
    by_popularity: Rows
    matching: Tower
    taste: Tower
    scorer: Scorer
    kernel: Kernel
    appetite: Appetite
    weights: Floats
    """The weight of variety at diversity 0.5 and at 1 (rows), for each rung of the list (columns)."""
    index: NDArray[np.uint8]
    """The serialised Faiss index over `matching.items`."""
