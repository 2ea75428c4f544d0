"""Diversifying a caller's own candidates."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from divrec.catalogue.items import Catalogue
from divrec.matching import eligibility_of
from divrec.model.arrays import Ragged, Rows
from divrec.model.attributes import GROUP
from divrec.ranking.facets import NO_VALUE, Weighted
from divrec.ranking.question import Query, Question
from divrec.ranking.rungs import ENDS
from divrec.ranking.select import Pool, Variety, select
from divrec.recommender import Recommender
from divrec.serving.cursor import tags_of, unpack
from divrec.serving.shortfall import shortfall
from divrec.serving.writer import rounded

Doubles = NDArray[np.float64]
# In standard deviations for each place: enough to keep the caller's order among near ties in float32.
_TIE_BREAK = 2e-5
_SPREAD_USERS, _SPREAD_ITEMS = 16, 100


class Reranked(NamedTuple):
    item_ids: list[str]
    rows: Rows
    """Catalogue rows, or -1."""
    scores: list[float]
    served: Rows
    personalised: bool
    shortfall: str
    """Why there are fewer than k, if there are."""


def score_spread(recommender: Recommender) -> float:
    """How much a user's best scores usually differ: the scale that the weights of variety were set for."""
    model, spreads = recommender.model, []
    for user_row in range(0, len(model.users), len(model.users) // _SPREAD_USERS + 1):
        user = recommender.profile(user_row)
        rows = recommender.index.search(user.matching, _SPREAD_ITEMS)
        if len(rows):
            spreads.append(recommender.score(recommender.question(user, Query()), rows).std())
    return float(np.mean(spreads or [0])) or 1.0


def rerank(
    recommender: Recommender,
    spread: float,
    question: Question,
    candidates: Mapping[str, float | None],
    served_tags: bytes = b"",
) -> Reranked:
    """Relevance is the caller's scores; without any, the model's for a known user, or else the order."""
    catalogue, item_ids, query = recommender.catalogue, list(candidates), question.query
    rows, inventory = catalogue.find(item_ids), catalogue.inventory
    caps = dict(query.rules.caps) | ({GROUP: 1} if len(inventory.next_variant) else {})
    scope = catalogue.scopes.of(query.rules._replace(caps=tuple(caps.items())))
    known, shown = rows >= 0, np.array(list(candidates.values()), np.float64)
    missing = np.isnan(shown)
    personalised = bool(missing.all() and known.any() and question.placement != "popular")
    if personalised:
        if inventory.is_new[rows[known]].all():
            question = question._replace(placement="new")
        scores = recommender.score(question, rows[known])
        scores = np.append(scores, np.median(scores))[np.where(known, known.cumsum() - 1, -1)]
        shown = rounded(scores)
    elif missing.all():
        shown = np.arange(len(rows), 0, -1.0)
    else:
        shown[missing] = shown[~missing].min()
    order = np.argsort(-shown, kind="stable")
    if not personalised:
        scores = np.empty(len(rows), np.float32)
        scores[order] = spread * (_standardised(shown[order]) - _TIE_BREAK * np.arange(len(rows)))
        scores += scope.log_boosts(rows)

    eligibility, leads = eligibility_of(catalogue, question), inventory.leads
    is_out = np.isin(leads[rows], leads[eligibility.blocked]) | np.isin(rows, eligibility.disliked)
    eligible = scope.passes(rows) & (~known | inventory.available[rows] & ~is_out)
    if eligibility.only_own:
        eligible &= np.isin(rows, eligibility.own)
    if excluded := {*query.exclude, *catalogue.withdrawn.intersection(item_ids)}:
        eligible[[item_id in excluded for item_id in item_ids]] = False
    served = rows[:0]
    if served_tags:
        served = np.flatnonzero(np.isin(tags_of(item_ids), unpack(served_tags))).astype(np.int32)
        eligible[served] = False
    places = order[eligible[order]].astype(np.int32)
    pool = Pool(places, scores[places], np.full(len(ENDS), len(places)))
    weights, rooms = recommender.weights(question), scope.caps
    if caps:
        rooms = rooms._replace(values=rooms.values.take(np.where(known, rows, catalogue.size)))
    picks = places[select(pool, _variety(catalogue, rows), ENDS, weights, served, query.k, rooms)]
    picked_ids, why = [item_ids[pick] for pick in picks.tolist()], ""
    if len(picks) < query.k:
        listed, left = rows[np.append(served, picks)], rows[np.setdiff1d(places, picks)]
        is_capped = not np.isin(leads[left], leads[listed[listed >= 0]]).all()
        why = shortfall(catalogue, question, listed, is_capped, rows)
    earlier = rows[served[known[served]]]
    return Reranked(picked_ids, rows[picks], shown[picks].tolist(), earlier, personalised, why)


def _standardised(scores: Doubles) -> Doubles:
    if not len(scores) or scores.min() == scores.max():
        return np.zeros(len(scores))
    scores = scores / np.abs(scores).max()  # so that no square overflows
    return np.asarray((scores - scores.mean()) / scores.std())


def _variety(catalogue: Catalogue, rows: Rows) -> Variety:
    """Indexed by candidate. Nothing says that an unknown item repeats another, so it is all new."""
    variety, weights = catalogue.variety, catalogue.model.kernel.facets
    known, unknown = rows >= 0, np.flatnonzero(rows < 0).astype(np.int32)
    factors = np.zeros((len(rows), variety.factors.shape[1]), np.float32)
    factors[known] = variety.factors[variety.factor_rows[rows[known]]]
    facets = variety.facets.take(rows.clip(0))
    if len(unknown):
        no_values = Ragged(np.arange(len(unknown) + 1), np.full(len(unknown), NO_VALUE, np.int32))
        facets = facets.replaced(unknown, Weighted.evenly(no_values, sum(weights.values())), len(rows))
    return variety._replace(factors=factors, factor_rows=np.arange(len(rows), dtype=np.int32), facets=facets)
