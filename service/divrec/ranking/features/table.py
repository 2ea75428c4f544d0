"""Every feature that a scorer can read.

Each kind gives a row of values for each of its names. A model lists the names that it reads, so a name keeps
its meaning for good: add another in place of changing one.
"""

from collections.abc import Sequence
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from divrec.compiled import Box, compiled
from divrec.errors import DivrecError
from divrec.model.arrays import NO_ROWS, Floats, Offsets, Ragged, Rows
from divrec.model.compact import Compact
from divrec.model.contents import Model, Neighbours
from divrec.model.events import Events
from divrec.ranking.features import content, repeats
from divrec.ranking.features.candidates import RECENT_LIKES, Slots, assign_slots, clear_slots
from divrec.ranking.features.neighbours import votes
from divrec.ranking.question import Facets
from divrec.ranking.vectors import columns_of, compact_products, cosines

TABLES = (
    "title",
    "related",
    "related_onward",
    "together",
    "together_lasting",
    "together_alike",
    "follows",
    "onward",
)
# The context's popularity is that of this many of its latest items.
_LATEST = 8


class Kind(IntEnum):
    STATISTICS = auto()
    MATCH = auto()
    TASTE = auto()
    USER_SCORE = auto()
    """The ranking embedding's score for the user, where the list follows from a basket or an item."""
    MATCHING_COSINE = auto()
    RANKING_COSINE = auto()
    VOTES = auto()
    FINE_VOTES = auto()
    CATEGORY_SHARE = auto()
    """The square root of the share of the latest likes that is in the candidate's categories."""
    SAME_CATEGORIES = auto()
    TERMS = auto()
    REPEATS = auto()
    HISTORY_LENGTH = auto()
    CONTEXT_POPULARITY = auto()
    """The less popular the latest items, the less their neighbours can be trusted."""


class Feature(NamedTuple):
    kind: Kind
    table: str = TABLES[0]
    """Of neighbours, for votes."""


def vote_names(table: str) -> tuple[str, ...]:
    """Of the rows that fine votes give for a table."""
    return tuple(f"{table}_{end}" for end in ("mean", "peak", "latest", "last"))


FEATURES: dict[tuple[str, ...], Feature] = {
    ("match",): Feature(Kind.MATCH),
    ("taste",): Feature(Kind.TASTE),
    ("user_score",): Feature(Kind.USER_SCORE),
    ("matching_cosine",): Feature(Kind.MATCHING_COSINE),
    ("ranking_cosine",): Feature(Kind.RANKING_COSINE),
    ("related", "related_to_latest"): Feature(Kind.VOTES, "related"),
    ("title", "title_of_latest"): Feature(Kind.VOTES, "title"),
    **{vote_names(table): Feature(Kind.FINE_VOTES, table) for table in TABLES[1:]},
    ("category_share",): Feature(Kind.CATEGORY_SHARE),
    ("same_categories",): Feature(Kind.SAME_CATEGORIES),
    ("terms", "latest_terms", "best_term"): Feature(Kind.TERMS),
    repeats.NAMES: Feature(Kind.REPEATS),
    ("history_length",): Feature(Kind.HISTORY_LENGTH),
    ("context_popularity",): Feature(Kind.CONTEXT_POPULARITY),
}


class Inputs:
    """How to compute features by name."""

    def __init__(self, model: Model, names: Sequence[str]) -> None:
        every = {model.statistics.names: Feature(Kind.STATISTICS)} | FEATURES
        steps, computed = [], list[str]()
        for group, (kind, table) in every.items():
            has_table = kind not in (Kind.VOTES, Kind.FINE_VOTES) or table in model.neighbours
            if has_table and not set(group).isdisjoint(names):
                steps.append((kind, TABLES.index(table), len(computed), len(computed) + len(group)))
                computed += group
        if unknown := [name for name in names if name not in computed]:
            raise DivrecError(f"the model reads the feature {unknown[0]!r}, which this divrec lacks")
        self.steps: Offsets = np.array(steps, np.int64)
        """For `values_of`: each one's kind, its table, and the start and the end of its rows."""
        self.places: Offsets = np.array([computed.index(name) for name in names])
        """Where each name is among those rows."""


class Items(NamedTuple):
    """What features read of a catalogue."""

    stand_ins: Rows
    """Empty if every item is its own."""
    facets: Facets
    trained_categories: Ragged
    rarities: Floats
    popularity: Floats
    statistics: Floats
    matching: Compact
    matching_offset: Floats
    ranking: Compact
    ranking_offset: Floats
    tables: tuple[Neighbours, ...]
    are_clicks: bool

    @classmethod
    def of(cls, model: Model, facets: Facets, stand_ins: Rows) -> "Items":
        none = Neighbours(np.zeros(0, np.int64), NO_ROWS, np.zeros(0, np.float32))
        return cls(
            stand_ins=stand_ins,
            facets=facets,
            trained_categories=model.item_categories,
            rarities=model.terms.rarities,
            popularity=model.popularity,
            statistics=model.statistics.values,
            matching=model.matching.compact,
            matching_offset=model.matching.offset,
            ranking=model.ranking.compact,
            ranking_offset=model.ranking.offset,
            tables=tuple(model.neighbours.get(name, none) for name in TABLES),
            are_clicks="follows" in model.neighbours,
        )


@compiled
def values_of(
    box: Box[Items],
    steps: Offsets,
    rows: Rows,
    slots: Slots,
    events: Events,
    history: Events,
    now: float,
    user_ranking: Floats,
    likes: Rows,
    model_likes: Rows,
    matching: Floats,
    ranking: Floats,
) -> Floats:
    """Features x candidates. Four arguments are of the user's profile, and the last four of the context's."""
    items, known = box.value, rows
    if len(items.stand_ins):
        known = np.empty(len(rows), np.int32)
        for place, row in enumerate(rows):
            known[place] = items.stand_ins[row]
    values, own_slots = np.empty((steps[-1, 3], len(rows)), np.float32), assign_slots(slots, rows, known)
    for step in range(len(steps)):
        kind, out = steps[step, 0], values[steps[step, 2] : steps[step, 3]]
        first = out[0]
        if kind == Kind.STATISTICS:
            columns_of(items.statistics, known, out)
        elif kind == Kind.MATCH:
            compact_products(items.matching, known, matching, first)
        elif kind == Kind.TASTE:
            compact_products(items.ranking, known, ranking, first)
        elif kind == Kind.USER_SCORE:
            compact_products(items.ranking, known, user_ranking, first)
        elif kind == Kind.MATCHING_COSINE:
            cosines(items.matching, known, model_likes[-1], items.matching_offset, first)
        elif kind == Kind.RANKING_COSINE:
            cosines(items.ranking, known, model_likes[-1], items.ranking_offset, first)
        elif kind == Kind.VOTES or kind == Kind.FINE_VOTES:
            votes(items.tables[steps[step, 1]], model_likes, slots, own_slots, kind == Kind.FINE_VOTES, out)
        elif kind == Kind.CATEGORY_SHARE:
            recent = model_likes[-RECENT_LIKES:]
            content.category_shares(
                items.trained_categories, items.facets.category_count, recent, known, first
            )
            for place in range(len(rows)):
                first[place] = np.sqrt(first[place])
        elif kind == Kind.SAME_CATEGORIES:
            content.category_cosines(items.facets.categories, likes[-1], rows, first)
        elif kind == Kind.TERMS:
            content.terms(items.facets.terms, items.facets.term_norms, items.rarities, likes, rows, out)
        elif kind == Kind.REPEATS:
            repeats.repeats(events, history, now, items.are_clicks, slots, out)
        elif kind == Kind.HISTORY_LENGTH:
            first[:] = np.log(max(len(likes), 1))
        else:
            total = 0.0
            for item in model_likes[-_LATEST:]:
                total += items.popularity[item]
            first[:] = total / max(min(len(model_likes), _LATEST), 1)
    clear_slots(slots, rows, known)
    return values
