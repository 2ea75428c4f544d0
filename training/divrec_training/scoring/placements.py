"""What each placement is made of, and the fixed weights that it has until there is enough to learn from."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from divrec.model.arrays import Floats
from divrec.model.contents import RUNG_ENDS, Placement, Scorer
from divrec.ranking.features import repeats
from divrec.ranking.features.table import FEATURES, vote_names
from divrec_training.scoring.statistics import STATISTICS

FEATURE_NAMES = (*(name for names in FEATURES for name in names), *STATISTICS)
# Tables whose names start so need orders of several items, visits of several clicks, or sparse data.
OPTIONAL_TABLES = ("together", "follows", "onward", "related_onward")


class Recipe(NamedTuple):
    sources: Mapping[str, float]
    fixed: Mapping[str, float]
    """The weights of a linear scorer."""
    features: tuple[str, ...] = ()
    """What a learned scorer reads. Without any, the fixed one stays."""
    variety: tuple[float, float] = (0.15, 2.0)
    """The uncalibrated weights at diversity 0.5 and 1."""
    new_share: float = 0.2

    def placement(self, tables: Collection[str]) -> Placement:
        sources = {name: share for name, share in self.sources.items() if is_supported(name, tables)}
        fixed = {name: weight for name, weight in self.fixed.items() if is_supported(name, tables)}
        return Placement(sources, Scorer.linear(fixed), flat_weights(self.variety), self.new_share)


def is_supported(name: str, tables: Collection[str]) -> bool:
    return all(table in tables for table in OPTIONAL_TABLES if name.startswith(table))


def flat_weights(levels: tuple[float, float]) -> Floats:
    return np.repeat(np.array(levels, np.float32)[:, None], len(RUNG_ENDS), axis=1)


_EMBEDDINGS = ("match", "taste")
_TERMS = ("terms", "latest_terms", "best_term")
_CONTEXT = ("category_share", "history_length", "context_popularity")
_BASKET = Recipe(
    sources={"together": 0.8, "together_alike": 0.4, "related": 0.2, "title": 0.2, "popular": 0.3},
    fixed={"together_mean": 6, "related_mean": 6, "terms": 1, "match": 0.2, "sales": 0.2},
    features=(
        *_EMBEDDINGS,
        *vote_names("together"),
        *vote_names("together_lasting")[:2],
        *vote_names("together_alike")[:2],
        *vote_names("related"),
        *_TERMS,
        *_CONTEXT,
        *STATISTICS,
    ),
)
RECIPES = {
    "for_you": Recipe(
        sources={"related_onward": 0.4, "vectors": 0.6},
        fixed={"match": 0.7, "related": 4, "related_to_latest": 2, "title": 1},
        features=(
            *_EMBEDDINGS,
            *vote_names("related"),
            *vote_names("related_onward")[:3],
            *("title", "title_of_latest", "category_share", "history_length"),
            *STATISTICS,
        ),
        variety=(0.5, 2.0),
    ),
    "next": Recipe(
        sources={"own": 1.2, "follows": 0.6, "onward": 0.8, "related": 0.4, "popular": 0.2},
        fixed={"match": 0.5, "related_latest": 4, "follows_latest": 4, "own_season": 3},
        features=(
            *_EMBEDDINGS,
            *repeats.NAMES,
            *vote_names("follows"),
            *vote_names("onward"),
            *vote_names("related"),
            *_CONTEXT,
            *STATISTICS,
        ),
    ),
    "basket": _BASKET,
    "own_basket": _BASKET._replace(
        sources={"own": 0.5, **_BASKET.sources},
        fixed={**_BASKET.fixed, "own_season": 2},
        features=(*_BASKET.features, *repeats.NAMES, "user_score"),
    ),
    # Orders do not show which item replaced which, so there is nothing to learn this one from.
    "similar": Recipe(
        sources={"title": 0.3, "related": 0.5, "same_category": 0.5, "vectors": 0.5},
        fixed={"same_categories": 3, "terms": 4, "matching_cosine": 2, "ranking_cosine": 2, "related": 2},
        variety=(0.1, 6.0),
        new_share=0.3,
    ),
    # For a caller's candidates, when none of them has events.
    "new": Recipe(
        sources={"popular": 1.0},
        fixed={"terms": 5, "latest_terms": 2, "match": 0.2},
        features=(*_EMBEDDINGS, *_TERMS, "category_share", "history_length"),
    ),
    "popular": Recipe(sources={"popular": 1.0}, fixed={"recent": 1}, variety=(0.5, 2.0), new_share=0.0),
}
