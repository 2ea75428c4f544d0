"""Asking a placement's sources for candidates, more and more widely until the pool is full."""

import math
from collections.abc import Iterator

import numpy as np

from divrec.catalogue.items import Catalogue
from divrec.catalogue.scope import MAX_KEPT_ROWS, Scope
from divrec.compiled import boxed
from divrec.errors import DivrecError
from divrec.model.arrays import NO_ROWS, Rows
from divrec.model.contents import Placement
from divrec.model.events import Kind
from divrec.ranking.eligibility import Eligibility, Marks
from divrec.ranking.gather import Gathered, Sources, available_stand_ins, gather
from divrec.ranking.index import Index, best_rows
from divrec.ranking.question import Question
from divrec.ranking.rungs import ENDS, POOL_SIZES
from divrec.ranking.sources import SOURCES, TABLES, VECTORS
from divrec.ranking.vectors import compact_products, inner_products

_WIDENING = 3
# One more result from the index costs as much as scoring this many items exactly.
_INDEX_COST = 4
# Boosted items get up to this share of the pool, which is enough to fill the list, from this factor on.
_BOOSTED_SHARE, _STRONG_BOOST = float((ENDS / POOL_SIZES).max()), math.log(30)
# Lists come in a tuple of at least this length, so that numba compiles for it once.
_USUAL_SOURCES = 7


def eligibility_of(catalogue: Catalogue, question: Question) -> Eligibility:
    query, user, inventory = question.query, question.user, catalogue.inventory
    blocked, own = user.hidden, user.likes
    if query.only_seen:
        own = user.history["item"][user.history["kind"] == Kind.PURCHASE]
    if query.include_seen or query.only_seen:
        blocked = user.disliked
        if len(blocked) and len(inventory.next_variant):  # one flavour may be disliked, and another bought
            blocked = blocked[~np.isin(inventory.leads[blocked], inventory.leads[own])]
    if len(question.given) or query.exclude:
        blocked = np.concatenate([blocked, question.given, catalogue.rows(query.exclude)])
    return Eligibility(blocked, user.disliked, own, query.only_seen)


class Matcher:
    """For one placement."""

    def __init__(self, catalogue: Catalogue, index: Index, placement: Placement) -> None:
        if unknown := placement.sources.keys() - {*SOURCES, VECTORS}:
            raise DivrecError(f"the model takes candidates from {min(unknown)!r}, which this divrec lacks")
        self._catalogue, self._index = catalogue, index
        *self._first_sources, self._last_source = placement.sources.items()
        self._padding = (NO_ROWS,) * (_USUAL_SOURCES - 1 - len(placement.sources))
        shares = np.array([0.0, *placement.sources.values()])
        are_neighbours = np.array([False, *(name in TABLES for name in placement.sources)])
        self._sources = boxed(Sources(catalogue.inventory, shares, are_neighbours, placement.new_share))

    def match(self, question: Question, scope: Scope, served: Rows, rungs: int, marks: Marks) -> Gathered:
        eligibility, wanted = eligibility_of(self._catalogue, question), POOL_SIZES.item(rungs - 1)
        boosted, boosted_share = NO_ROWS, 0.0
        if scope.boosts:
            rows, log_boosts, strongest = scope.favoured
            boosted_share = _BOOSTED_SHARE * min(strongest / _STRONG_BOOST, 1)
            scores, known = np.empty(len(rows), np.float32), self._catalogue.inventory.stand_ins.take(rows)
            compact_products(self._catalogue.model.matching.compact, known, question.context.matching, scores)
            count = int(boosted_share * wanted) + len(eligibility.blocked) + wanted // 4
            boosted = best_rows(rows, scores + log_boosts, count)
        lists = [boosted]
        for name, share in self._first_sources:
            lists.append(self._source(name, question, int(share * wanted)))
        for ranked in self._longer_lists(question, eligibility, scope, wanted, marks):
            padded = (*lists, ranked, *self._padding)
            gathered = Gathered._make(
                gather(self._sources, scope.limits, padded, boosted_share, eligibility, served, rungs, marks)
            )
            if gathered.is_full:
                break
        return gathered

    def _longer_lists(
        self, question: Question, eligibility: Eligibility, scope: Scope, wanted: int, marks: Marks
    ) -> Iterator[Rows]:
        """Of the last source. Where few items are eligible, looking at them all is quicker."""
        catalogue, (name, pool_share) = self._catalogue, self._last_source
        available = catalogue.inventory.available_count
        # A user's seen items crowd the top of their ranking, but rarely more than this.
        count = wanted + min(len(eligibility.blocked), 85 + wanted // 3)
        if eligibility.only_own:
            yield from self._exact_lists(question, eligibility.own, count, marks)
            return
        share = max(scope.share * available, 1) / catalogue.size
        fetch = int(count / share)
        # How many of them are eligible varies by chance.
        fetch += int(3 * (fetch * (1 - share)) ** 0.5)
        most = min(available, len(catalogue.model.popularity))
        if scope.filters:
            most = int(min(scope.share * catalogue.size, MAX_KEPT_ROWS)) // _INDEX_COST
        while fetch < most:
            if name == VECTORS:
                yield self._index.search(question.context.matching, fetch)
            else:
                yield self._source(name, question, int(pool_share * wanted))[:fetch]
            fetch *= _WIDENING
        if scope.filters and len(scope.popular_rows) == MAX_KEPT_ROWS:
            yield from self._exact_lists(question, scope.popular_rows, count, marks)
        yield from self._exact_lists(question, scope.all_rows(), count, marks)

    def _exact_lists(self, question: Question, rows: Rows, count: int, marks: Marks) -> Iterator[Rows]:
        inventory = self._catalogue.inventory
        rows = available_stand_ins(inventory.available, inventory.stand_ins, rows, marks)
        if self._last_source[0] != VECTORS:
            yield rows
            return
        # Not from the compact vectors: a shorter list may have its order from an exact index.
        scores = inner_products(self._catalogue.model.matching.items, rows, question.context.matching)
        while count < len(rows):
            yield best_rows(rows, scores, count)
            count *= _WIDENING
        yield best_rows(rows, scores, count)

    def _source(self, name: str, question: Question, count: int) -> Rows:
        return SOURCES[name](self._catalogue.model, self._catalogue.facets, question, count)
