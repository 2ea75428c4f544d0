"""Every feature that a scorer can read, beside the model's item statistics.

A function returns one value for each candidate, or a row of them for each of its names. A model lists the
names that it reads, so a name keeps its meaning for good: add another in place of changing one.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from divrec.model.arrays import Floats
from divrec.ranking.features import content, repeats
from divrec.ranking.features.candidates import Candidates
from divrec.ranking.features.neighbours import fine_votes, votes
from divrec.ranking.vectors import columns_of, cosines, inner_products

Feature = Callable[[Candidates], Floats]


def statistics(candidates: Candidates) -> Floats:
    return columns_of(candidates.model.statistics.values, candidates.model_rows)


def matching_score(candidates: Candidates) -> Floats:
    return inner_products(candidates.model.matching.items, candidates.model_rows, candidates.context.matching)


def ranking_score(candidates: Candidates) -> Floats:
    return inner_products(candidates.model.ranking.items, candidates.model_rows, candidates.context.ranking)


def user_score(candidates: Candidates) -> Floats:
    """The ranking embedding's score for the user, where the list follows from a basket or an item."""
    return inner_products(candidates.model.ranking.items, candidates.model_rows, candidates.user.ranking)


def item_cosine(embedding_name: str, candidates: Candidates) -> Floats:
    """With the last item. The columns that an offset fills hold popularity, and are left out."""
    embedding, item = getattr(candidates.model, embedding_name), candidates.context.model_likes[-1]
    return cosines(embedding.items, candidates.model_rows, item, (embedding.offset == 0).astype(np.float32))


def history_length(candidates: Candidates) -> Floats:
    return np.full(len(candidates.rows), math.log(max(len(candidates.context.likes), 1)), np.float32)


def context_popularity(candidates: Candidates) -> Floats:
    """The less popular the latest items, the less their neighbours can be trusted."""
    latest = candidates.model.popularity.take(candidates.context.model_likes[-8:]).tolist()
    return np.full(len(candidates.rows), sum(latest) / max(len(latest), 1), np.float32)


def vote_names(table: str) -> tuple[str, ...]:
    """Of the rows that `fine_votes` gives for a table."""
    return tuple(f"{table}_{end}" for end in ("mean", "peak", "latest", "last"))


def _fine(table: str) -> dict[tuple[str, ...], Feature]:
    return {vote_names(table): partial(fine_votes, table)}


FEATURES: dict[tuple[str, ...], Feature] = {
    ("match",): matching_score,
    ("taste",): ranking_score,
    ("user_score",): user_score,
    ("matching_cosine",): partial(item_cosine, "matching"),
    ("ranking_cosine",): partial(item_cosine, "ranking"),
    ("related", "related_to_latest"): partial(votes, "related"),
    ("title", "title_of_latest"): partial(votes, "title"),
    **_fine("related"),
    **_fine("related_onward"),
    **_fine("together"),
    **_fine("together_lasting"),
    **_fine("together_alike"),
    **_fine("follows"),
    **_fine("onward"),
    ("category_share",): content.category_share,
    ("same_categories",): content.same_categories,
    ("terms", "latest_terms", "best_term"): content.terms,
    repeats.NAMES: repeats.repeats,
    ("history_length",): history_length,
    ("context_popularity",): context_popularity,
}
