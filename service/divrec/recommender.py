"""The one path from a user to a list: match, score, diversify. HTTP, export and evaluation all call it."""

import threading
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from divrec.catalogue.items import Catalogue
from divrec.model.arrays import NO_ROWS, Flags, Floats, Offsets, Ragged, Rows
from divrec.model.parts import Tower
from divrec.ranking.index import CpuIndex, Index
from divrec.ranking.match import Shelf, match
from divrec.ranking.profile import Profile, appetites, encode, unit
from divrec.ranking.rungs import ENDS, MAX_K, rung_count, weights_at
from divrec.ranking.score import features, score
from divrec.ranking.select import NO_CAP, Pool, select

# Enough popularity to keep untouched items from filling a list of similar ones.
SIMILAR_POPULARITY = 0.3

Array = TypeVar("Array", Rows, Floats)


class Query(NamedTuple):
    k: int = 20
    diversity: float = 0.5
    category: Sequence[str] = ()
    exclude_category: Sequence[str] = ()
    exclude: Sequence[str] = ()
    max_per_category: int | None = None
    include_seen: bool = False


class Ranked(NamedTuple):
    rows: Rows
    """Catalogue rows, in the diversified order."""
    scores: Floats


class Recommender:
    """Immutable, and safe to call from several threads."""

    def __init__(self, catalogue: Catalogue, index: Index | None = None) -> None:
        self.catalogue = catalogue
        self.model = catalogue.model
        self.index = index or CpuIndex(self.model.index)
        self._scratch = _Scratch(catalogue.size)

    def profile(self, user_row: int | None, newer: Rows = NO_ROWS) -> Profile:
        """A user of the model (or None), with the catalogue rows that they have liked since, oldest first."""
        model = self.model
        likes, passed, strengths = NO_ROWS, NO_ROWS, model.strengths[:0]
        if user_row is not None:
            span = model.likes.span(user_row)
            likes, strengths = model.likes.values[span], model.strengths[span]
            passed = model.passed.at(user_row) if len(model.passed.values) else NO_ROWS
        if len(newer):
            return self._recomputed(user_row, *_appended(likes, strengths, newer), passed)
        if user_row is None or not len(likes):
            return Profile(model.matching.offset, model.taste.offset, likes, passed, 1.0, "popularity")
        vectors = model.matching.users[user_row], model.taste.users[user_row]
        appetite = float(model.appetite.users[user_row])
        return Profile(*vectors, likes, _joined(likes, passed), appetite, model.scorer.kind)

    def item_profile(self, item_row: int) -> Profile:
        """A user who wants more items like this one."""
        tower, likes = self.model.matching, self.catalogue.shelf.stand_ins[[item_row]]
        vector, popular = tower.items[likes[0]], unit(tower.offset)
        vector = unit(vector - (vector @ popular) * popular) + SIMILAR_POPULARITY * tower.offset
        return Profile(vector, self.model.taste.offset, likes, np.array([item_row], np.int32), 1.0, "match")

    def recommend(self, profile: Profile, query: Query, served: Rows = NO_ROWS) -> Ranked:
        """The next k items after `served`; fewer only if no more are eligible or the list reaches MAX_K."""
        shelf, blocked = self.eligible(profile, query)
        weights, cap = self.weights(profile, query.diversity), query.max_per_category or NO_CAP
        length = min(len(served) + query.k, MAX_K)
        result = Ranked(NO_ROWS, weights[:0])
        while missing := length - len(served):
            pool = self.pool(profile, length, shelf, blocked, served)
            picks = select(pool, self.catalogue.variety, ENDS, weights, served, missing, cap)
            rows = pool.rows[picks]
            result = Ranked(_joined(result.rows, rows), _joined(result.scores, pool.scores[picks]))
            if len(picks) == missing or cap == NO_CAP:
                break
            # The cap has used up the pool: go on among the categories that still have room.
            served = _joined(served, rows)
            counts = np.bincount(self.catalogue.categories.take(served).values)
            counts[slice(*self.catalogue.variety.clusters)] = 0
            full = np.flatnonzero(counts >= cap)
            wider, shelf = shelf, _narrowed(shelf, ~self.catalogue.in_categories(full))
            if shelf.eligible_count == wider.eligible_count:
                break
        return result

    def eligible(self, profile: Profile, query: Query) -> tuple[Shelf, Rows]:
        """The items that pass the query's category filters, and the single rows that are ruled out."""
        catalogue, shelf = self.catalogue, self.catalogue.shelf
        if query.category:
            shelf = _narrowed(shelf, catalogue.in_categories(catalogue.category_rows(query.category)))
        if query.exclude_category:
            shelf = _narrowed(
                shelf, ~catalogue.in_categories(catalogue.category_rows(query.exclude_category))
            )
        blocked = NO_ROWS if query.include_seen else profile.seen
        return shelf, _joined(blocked, catalogue.rows(query.exclude)) if query.exclude else blocked

    def weights(self, profile: Profile, diversity: float) -> Floats:
        return weights_at(self.model.weights, diversity) * profile.appetite

    def candidates(self, profile: Profile, length: int) -> Pool:
        """The scored pool that an unfiltered list of this length is picked from."""
        return self.pool(profile, length, self.catalogue.shelf, profile.seen, NO_ROWS)

    def pool(self, profile: Profile, length: int, shelf: Shelf, blocked: Rows, served: Rows) -> Pool:
        marks = self._scratch.marks
        rows, sizes = match(
            self.model, self.index, shelf, profile, blocked, served, rung_count(length), marks
        )
        return Pool(rows, self.score(profile, rows), sizes)

    def score(self, profile: Profile, rows: Rows) -> Floats:
        count = self.catalogue.category_count
        return score(self.model, profile, self._model_rows(rows), count, self._scratch.slots)

    def features(self, profile: Profile, rows: Rows) -> Floats:
        count = self.catalogue.category_count
        return features(self.model, profile, self._model_rows(rows), count, self._scratch.slots)

    def warm(self) -> None:
        """Compile every kernel, and touch the index."""
        for profile in self.profile(None), self.profile(None, self.model.by_popularity[:1]):
            self.recommend(profile, Query())
        self.recommend(self.item_profile(0), Query())

    def _model_rows(self, rows: Rows) -> Rows:
        return self.catalogue.shelf.stand_ins[rows] if self.catalogue.new_ids else rows

    def _recomputed(self, user_row: int | None, rows: Rows, strengths: Floats, passed: Rows) -> Profile:
        model, likes = self.model, self._model_rows(rows)
        starts: Offsets = np.array([0, len(likes)])
        history = Ragged(starts, likes)

        def vector(tower: Tower) -> Floats:
            own = tower.own_terms[:0] if user_row is None else tower.own_terms[user_row : user_row + 1]
            return np.asarray(encode(tower, history, strengths, model.item_categories, own)[0])

        appetite = float(appetites(model.appetite, history, model.item_categories)[0])
        # The generator has a vector only for the users that it was trained on.
        scoring = "match" if user_row is None and model.scorer.kind == "generator" else model.scorer.kind
        vectors = vector(model.matching), vector(model.taste)
        return Profile(*vectors, likes, _joined(rows, passed), appetite, scoring)


class _Scratch(threading.local):
    """Catalogue-sized work space that the kernels leave zeroed, so that no request allocates one."""

    def __init__(self, size: int) -> None:
        self.marks = np.zeros(size, np.uint8)
        self.slots = np.zeros(size, np.uint16)


def _appended(likes: Rows, strengths: Floats, newer: Rows) -> tuple[Rows, Floats]:
    """The history with `newer` at its end; an item liked again moves there."""
    rows, strengths = np.append(likes, newer), np.append(strengths, np.ones(len(newer), np.float32))
    last = np.sort(len(rows) - 1 - np.unique(rows[::-1], return_index=True)[1])
    return rows[last], strengths[last]


def _narrowed(shelf: Shelf, allowed: Flags) -> Shelf:
    eligible = shelf.eligible & allowed
    return shelf._replace(eligible=eligible, eligible_count=int(np.count_nonzero(eligible)))


def _joined(first: Array, second: Array) -> Array:
    if not len(first) or not len(second):
        return first if len(first) else second
    return np.concatenate([first, second])
