"""Asking a placement's sources for candidates, more and more widely until the pool is full."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from divrec.catalogue.items import Catalogue
from divrec.catalogue.scope import MAX_KEPT_ROWS, Scope
from divrec.model.arrays import NO_ROWS, Floats, Rows
from divrec.model.events import Kind
from divrec.ranking.eligibility import Eligibility, Marks
from divrec.ranking.gather import Gathered, Sources, available_stand_ins, gather
from divrec.ranking.index import Index
from divrec.ranking.question import Question
from divrec.ranking.rungs import ENDS, POOL_SIZES
from divrec.ranking.sources import SOURCES, TABLES, VECTORS
from divrec.ranking.vectors import inner_products

_WIDENING = 3
# One more result from the index costs as much as scoring this many items exactly.
_INDEX_COST = 4
# Boosted items get up to this share of the pool, which is enough to fill the list, from this factor on.
_BOOSTED_SHARE, _STRONG_BOOST = float((ENDS / POOL_SIZES).max()), math.log(30)
_NO_SOURCES = (NO_ROWS,) * (len(SOURCES) + 2)


class Limits(NamedTuple):
    """What one pool may hold."""

    scope: Scope
    served: Rows
    rungs: int


def eligibility_of(catalogue: Catalogue, question: Question, scope: Scope) -> Eligibility:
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
    return Eligibility(inventory, scope.conditions, blocked, user.disliked, own, query.only_seen)


def match(catalogue: Catalogue, index: Index, question: Question, limits: Limits, marks: Marks) -> Gathered:
    model, (scope, served, rungs) = catalogue.model, limits
    placement, eligibility = model.placements[question.placement], eligibility_of(catalogue, question, scope)
    wanted, vector, inventory = int(POOL_SIZES[rungs - 1]), question.context.matching, catalogue.inventory
    *names, last = placement.sources

    def source(name: str) -> Rows:
        return SOURCES[name](model, catalogue.facets, question, int(placement.sources[name] * wanted))

    def longer_lists() -> Iterator[Rows]:
        """Of the last source. Where few items are eligible, looking at them all is quicker."""
        # A user's seen items crowd the top of their ranking, but rarely more than this.
        count = wanted + min(len(eligibility.blocked), 85 + wanted // 3)
        if eligibility.only_own:
            yield from exact_lists(eligibility.own, count)
            return
        share = max(scope.share * inventory.available_count, 1) / catalogue.size
        fetch = int(count / share)
        # How many of them are eligible varies by chance.
        fetch += int(3 * (fetch * (1 - share)) ** 0.5)
        most = min(inventory.available_count, len(model.popularity))
        if scope.filters:
            most = int(min(scope.share * catalogue.size, MAX_KEPT_ROWS)) // _INDEX_COST
        while fetch < most:
            yield index.search(vector, fetch).astype(np.int32) if last == VECTORS else source(last)[:fetch]
            fetch *= _WIDENING
        if scope.filters and len(scope.popular_rows) == MAX_KEPT_ROWS:
            yield from exact_lists(scope.popular_rows, count)
        yield from exact_lists(scope.all_rows(), count)

    def exact_lists(rows: Rows, count: int) -> Iterator[Rows]:
        rows = available_stand_ins(inventory, rows, marks)
        if last != VECTORS:
            yield rows
            return
        scores = inner_products(model.matching.items, rows, vector)
        while count < len(rows):
            yield _best(rows, scores, count)
            count *= _WIDENING
        yield _best(rows, scores, count)

    boosted, boosted_share = NO_ROWS, 0.0
    if scope.boosts:
        rows, log_boosts, strongest = scope.favoured
        boosted_share = _BOOSTED_SHARE * min(strongest / _STRONG_BOOST, 1)
        scores = inner_products(model.matching.items, inventory.stand_ins.take(rows), vector) + log_boosts
        boosted = _best(rows, scores, int(boosted_share * wanted) + len(eligibility.blocked) + wanted // 4)
    lists, shares = [boosted, *map(source, names)], np.array([boosted_share, *placement.sources.values()])
    are_neighbours = np.array([False, *(name in TABLES for name in placement.sources)])
    for ranked in longer_lists():
        # Always a tuple of one length, which numba then compiles once.
        padded = (*lists, ranked, *_NO_SOURCES)[: len(_NO_SOURCES)]
        sources = Sources(padded, shares, are_neighbours, placement.new_share, scope.reserve)
        gathered = gather(sources, eligibility, scope.caps, served, rungs, marks)
        if gathered.is_full:
            break
    return gathered


def _best(rows: Rows, scores: Floats, count: int) -> Rows:
    distances = -scores
    if count < len(rows):
        nearest = distances.argpartition(count)[:count]
        rows, distances = rows.take(nearest), distances.take(nearest)
    return rows.take(distances.argsort())
