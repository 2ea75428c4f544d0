"""What a trained model holds. Arrays have one row for each user or item unless they say otherwise.

A group of variants is learned as one item, its lead. The other variants come last among the items, and the
learned tables (popularity, statistics, neighbours, embeddings and the kernel) have no rows for them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from divrec.model.arrays import NO_ROWS, Flags, Floats, Offsets, Ragged, Rows
from divrec.model.attributes import Attributes
from divrec.model.compact import Compact
from divrec.model.events import EventRules, Events, Export
from divrec.model.exported import ExportedItems
from divrec.model.vocabulary import Texts, Vocabulary

# A list is built in rungs, which end at these lengths.
RUNG_ENDS = (10, 20, 50, 100, 200, 300, 500, 1000)
WORD, CATEGORY_NAME, FIRST_ATTRIBUTE = range(3)


def _no_table() -> Floats:
    return np.zeros((0, 0), np.float32)


@dataclass(frozen=True, kw_only=True)
class Embedding:
    """Item vectors, and how to compute a user's from a history.

    user = activation(own term + the weighted mean of the history's inputs) + offset

    Under least squares, the user is instead the direction of the implicit-feedback solution over `items`.
    """

    items: Floats
    offset: Floats
    activation: Literal["unit", "tanh", "identity", "least_squares"]
    users: Floats = field(default_factory=_no_table)
    """The result for each user's history at training time."""
    inputs: Floats = field(default_factory=_no_table)
    own_terms: Floats = field(default_factory=_no_table)
    """Empty when users have no parameters of their own; a new user's is zero."""
    alpha: float = 0.0
    recency: float = 0.0
    gram: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    """For least squares, the regularised Gram matrix of `items`, which is diagonal."""
    confidence: float = 0.0
    """For least squares, the average like's boost."""

    @cached_property
    def compact(self) -> Compact:
        return Compact.of(self.items)


class Neighbours(NamedTuple):
    """Item i's are `items[starts[i]:starts[i + 1]]`, strongest first."""

    starts: Offsets
    items: Rows
    strengths: Floats


@dataclass(frozen=True)
class Statistics:
    names: tuple[str, ...]
    values: Floats
    """Items x names."""


@dataclass(frozen=True)
class Terms:
    """What describes items: the words of their titles, their categories and their attributes."""

    vocabulary: Vocabulary
    rarities: Floats
    """Each term's inverse document frequency, which is its weight in every item that has it."""
    fields: NDArray[np.uint8]
    """What each term is: WORD, CATEGORY_NAME, or FIRST_ATTRIBUTE plus the place of its attribute."""
    of_items: Ragged
    norms: Floats
    """The length of each item's vector of weights."""
    postings: Ragged
    """For each term, its most popular items."""
    attributes: tuple[str, ...] = ()
    """The attributes whose values are terms."""


class Network(NamedTuple):
    """score = linear . x + output . relu(hidden x + bias)"""

    linear: Floats
    hidden: Floats
    bias: Floats
    output: Floats


@dataclass(frozen=True)
class Scorer:
    features: tuple[str, ...]
    """The network's inputs in order: names from `ranking.features`, or of the model's statistics."""
    network: Network
    bounds: Floats = field(default_factory=_no_table)
    """If any, the lowest and the highest value (rows) of each input. Beyond them the network only guesses."""
    sigmoid: bool = False
    """PD-GAN's weight of variety is made for a quality between 0 and 1. Other scores are log-chances."""

    @classmethod
    def linear(cls, weights: Mapping[str, float], sigmoid: bool = False) -> Self:
        hidden, none = np.zeros((0, len(weights)), np.float32), np.zeros(0, np.float32)
        network = Network(np.array(list(weights.values()), np.float32), hidden, none, none)
        return cls(tuple(weights), network, sigmoid=sigmoid)


@dataclass(frozen=True)
class Placement:
    """How one kind of list is made."""

    sources: Mapping[str, float]
    """Names from `ranking.sources`, each with its share of the pool. The last one also fills it up."""
    scorer: Scorer
    weights: Floats
    """The weight of variety at diversity 0.5 and at 1 (rows), for each rung of the list (columns)."""
    new_share: float = 0.2
    """The most places that items without events may take, unless nothing else is eligible."""
    min_categories: int = 0
    """From the default diversity up, the first page spans this many if the user's history does."""


@dataclass(frozen=True)
class Kernel:
    """Variety is measured by log det(I + A A' / ridge) over the factors A, and by the facets' values."""

    factors: Floats
    ridge: float
    factor_weight: float
    facets: Mapping[str, float]
    """The weights of those of `ranking.facets` that have any."""


@dataclass(frozen=True)
class Appetite:
    """How a history's spread over categories becomes a multiplier of the diversity weight."""

    users: Floats
    usual_overlap: float
    """The chance that two items of a typical history share their category."""
    centre: float
    slope: float


@dataclass(frozen=True, kw_only=True)
class Model:
    users: Vocabulary
    event_starts: Offsets
    events: Events
    """User u's are `events[event_starts[u]:event_starts[u + 1]]`, oldest first."""
    event_rules: EventRules
    export: Export
    now: float
    """The time of the latest event, so that an old export means what it meant then."""

    items: Vocabulary
    titles: Texts
    categories: Vocabulary
    item_categories: Ragged
    """At least one each. Rows past the named categories are clusters of the items that had none."""
    terms: Terms
    attributes: Attributes = field(default_factory=Attributes.of)
    offered: Flags
    fees: Flags
    stand_ins: Rows
    """The item whose behaviour describes each one: itself, its lead or, without events, one like it."""
    arrivals: Rows = field(default_factory=NO_ROWS.copy)
    """The items without events that came after the shop's first model, and so are not dead stock."""
    unsold_share: float
    """The share of all choices that the items without events are expected to get between them."""

    popularity: Floats
    """Log of recent likes."""
    by_popularity: Rows
    statistics: Statistics
    neighbours: Mapping[str, Neighbours]
    matching: Embedding
    """The embedding that the index searches."""
    ranking: Embedding
    """A second one, which only scorers read."""
    index: NDArray[np.uint8]
    """The serialised Faiss index over `matching.items`."""

    placements: Mapping[str, Placement]
    kernel: Kernel
    appetite: Appetite
    rung_ends: tuple[int, ...] = RUNG_ENDS
    exported: ExportedItems = field(default_factory=ExportedItems.of)

    @cached_property
    def is_new(self) -> Flags:
        """For each item, whether neither it nor a variant of it has events."""
        groups, rows = self.attributes.groups(len(self.items)), np.arange(len(self.items))
        return np.asarray((self.stand_ins != rows) & ((groups < 0) | (groups[self.stand_ins] != groups)))

    def event_count(self, user_row: int) -> int:
        return self.event_starts.item(user_row + 1) - self.event_starts.item(user_row)

    def events_of(self, user_row: int) -> Events:
        return self.events[self.event_starts.item(user_row) : self.event_starts.item(user_row + 1)]
