"""Ranking a page of a list, and rendering it as JSON."""

from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import orjson

from divrec.catalogue.items import Catalogue
from divrec.live.snapshot import Snapshot
from divrec.model.arrays import NO_ROWS, Rows
from divrec.monitoring import metrics
from divrec.ranking.question import Query, Question
from divrec.recommender import Ranked
from divrec.serving import cursor
from divrec.serving.reasons import details
from divrec.serving.rerank import rerank, score_spread
from divrec.serving.shortfall import shortfall
from divrec.serving.visitor import Visitor, visitor_of
from divrec.serving.writer import Writer, rounded

Entry = dict[str, Any]


class Extras(NamedTuple):
    """What a reply says of an item beside its id and score."""

    details: bool = False
    show: Sequence[str] = ()

    def of(self, catalogue: Catalogue, question: Question | None, rows: Rows, served: Rows) -> list[Entry]:
        """One for each row, if any. Row -1 is unknown. `question` is None if the caller did the ranking."""
        if not any(self):
            return []
        for name in self.show:
            catalogue.fields.check("show", name)
        entries = list(details(catalogue, question, rows, served)) if self.details else [{} for _ in rows]
        for entry, row in zip(entries, rows.tolist() if self.show else (), strict=False):
            record = catalogue.fields.record(row) if row >= 0 else {}
            entry["attributes"] = {name: record.get(name) for name in self.show}
        return entries


class PageRequest(NamedTuple):
    """A request's list options, ready for use."""

    query: Query
    extras: Extras
    served_tags: bytes
    """The items of earlier pages, from the cursor."""
    is_last: bool
    """The page reaches the longest list."""
    key: bytes
    """Equal only for equal options."""
    reads_attributes: bool = False
    user_id: str | None = None
    """Where a route's path names none."""


class Page(NamedTuple):
    """It names no user, so that visitors with the same history share it in the cache."""

    json: bytes
    """The reply's members from `items` on."""
    is_short: bool
    category_count: int
    rows: Rows


def ranked_page(snapshot: Snapshot, visitor: Visitor, request: PageRequest) -> Page:
    started, query, served = perf_counter(), request.query, NO_ROWS
    catalogue, tags = snapshot.catalogue, snapshot.per_catalogue(cursor.Tags)
    if request.served_tags:
        served, twins = tags.rows(request.served_tags)
        query = query._replace(exclude=[*query.exclude, *map(catalogue.item_id, twins)])
    question = visitor.question(snapshot.recommender, query)
    ranked = snapshot.recommender.recommend(question, served)
    ranked_at, rows = perf_counter(), ranked.rows

    items, category_count = items_json(snapshot, ranked, request.extras.of(catalogue, question, rows, served))
    why = (
        shortfall(catalogue, question, np.append(served, rows), ranked.is_capped)
        if len(rows) < query.k
        else ""
    )
    page = _page(request, rows, items, tags.by_row.take(rows).tobytes(), category_count, why)
    _observe(started, ranked_at)
    return page


def reranked_page(
    snapshot: Snapshot, visitor: Visitor, request: PageRequest, candidates: Mapping[str, float | None]
) -> Page:
    """`candidates` has the caller's score, if any, for each item id."""
    started, catalogue, spread = perf_counter(), snapshot.catalogue, snapshot.per_model(score_spread)
    question = visitor.question(snapshot.recommender, request.query)
    picked = rerank(snapshot.recommender, spread, question, candidates, request.served_tags)
    ranked_at, rows = perf_counter(), picked.rows

    scored = question if picked.personalised else None
    extras = request.extras.of(catalogue, scored, rows, picked.served)
    items = _items_json(snapshot, rows, item_ids=picked.item_ids, scores=picked.scores, extras=extras)
    category_count = len(set(catalogue.categories.take(rows[rows >= 0]).values.tolist()))
    page = _page(
        request, rows, items, cursor.tags_of(picked.item_ids).tobytes(), category_count, picked.shortfall
    )
    _observe(started, ranked_at)
    return page


def warm(snapshot: Snapshot) -> None:
    """Compile the loops and build the tables that pages need, so that no request waits for them."""
    recommender, catalogue = snapshot.recommender, snapshot.catalogue
    recommender.warm()
    question = visitor_of(snapshot, recent=catalogue.model.by_popularity[:1]).question(recommender, Query())
    ranked = recommender.recommend(question)
    snapshot.per_catalogue(cursor.Tags)
    snapshot.per_catalogue(Writer).write(ranked)
    list(details(catalogue, question, ranked.rows, NO_ROWS))
    rerank(recommender, snapshot.per_model(score_spread), question, {catalogue.item_id(0): None})


def items_json(snapshot: Snapshot, ranked: Ranked, extras: Sequence[Entry]) -> tuple[bytes, int]:
    """The objects joined by commas, and how many categories they cover."""
    items, category_count = snapshot.per_catalogue(Writer).write(ranked)
    if extras:
        item_ids = list(map(snapshot.catalogue.item_id, ranked.rows.tolist()))
        scores = rounded(ranked.scores).tolist()
        items = _items_json(snapshot, ranked.rows, item_ids=item_ids, scores=scores, extras=extras)
    return items, category_count


def _items_json(
    snapshot: Snapshot,
    rows: Rows,
    *,
    item_ids: list[str],
    scores: list[float],
    extras: Sequence[Entry],
) -> bytes:
    """The objects joined by commas, as `Writer` gives them."""
    entries = [{"item_id": item_id, "score": score} for item_id, score in zip(item_ids, scores, strict=True)]
    for place in (rows >= len(snapshot.catalogue.model.items)).nonzero()[0]:
        entries[place]["new"] = True
    for entry, extra in zip(entries, extras, strict=False):
        entry.update(extra)
    return orjson.dumps(entries)[1:-1]


def _page(request: PageRequest, rows: Rows, items: bytes, tags: bytes, category_count: int, why: str) -> Page:
    if why:
        end = b'null,"short_because":%b' % orjson.dumps(why)
    else:
        end = b"null" if request.is_last else b'"%b"' % cursor.encode(request.served_tags + tags)
    return Page(b'"items":[%b],"next_cursor":%b' % (items, end), bool(why), category_count, rows)


def _observe(started: float, ranked_at: float) -> None:
    metrics.RENDER_SECONDS.observe(perf_counter() - ranked_at)
    metrics.RANK_SECONDS.observe(ranked_at - started)
