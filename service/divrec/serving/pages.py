"""Ranking a page of a list, and rendering it as JSON."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from time import perf_counter
from typing import NamedTuple

import numpy as np
import orjson

from divrec.catalogue.items import Catalogue
from divrec.live.snapshot import Snapshot
from divrec.model.arrays import NO_ROWS, Rows
from divrec.monitoring import metrics
from divrec.ranking.question import Query, Question
from divrec.serving import cursor
from divrec.serving.details import details
from divrec.serving.json_text import NO_PIECES, Pieces
from divrec.serving.reasons import reasons_for
from divrec.serving.rerank import Reranked, rerank, score_spread
from divrec.serving.shortfall import shortfall
from divrec.serving.visitor import Visitor, visitor_of
from divrec.serving.writer import Writer


class Extras(NamedTuple):
    """What a reply says of an item beside its id and score."""

    details: bool = False
    show: Sequence[str] = ()

    def of(self, snapshot: Snapshot, question: Question | None, rows: Rows, served: Rows) -> Pieces:
        """More members for each row's object, if any. Row -1 is unknown. `question` is None if the caller did
        the ranking."""
        catalogue, members = snapshot.catalogue, NO_PIECES
        if self.details:
            reasons = reasons_for(catalogue, question, rows)
            members = details(catalogue, snapshot.per_catalogue(Writer), reasons, rows, served)
        if not self.show:
            return members
        for name in self.show:
            catalogue.fields.check("show", name)
        records = (catalogue.fields.record(row) if row >= 0 else {} for row in rows.tolist())
        shown = (orjson.dumps({name: record.get(name) for name in self.show}) for record in records)
        return Pieces.of(
            b'%b,"attributes":%b' % pair for pair in zip_longest(members.each(), shown, fillvalue=b"")
        )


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

    @property
    def list_length(self) -> int:
        """With the earlier pages."""
        return len(self.served_tags) // cursor.TAG_BYTES + self.query.k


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

    extras = request.extras.of(snapshot, question, rows, served)
    items, category_count = snapshot.per_catalogue(Writer).write(ranked, extras)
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
    items = _candidates_json(catalogue, picked, request.extras.of(snapshot, scored, rows, picked.served))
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
    snapshot.per_catalogue(Writer).write(
        ranked, Extras(details=True).of(snapshot, question, ranked.rows, NO_ROWS)
    )
    rerank(recommender, snapshot.per_model(score_spread), question, {catalogue.item_id(0): None})


def _candidates_json(catalogue: Catalogue, picked: Reranked, extras: Pieces) -> bytes:
    """As `Writer` gives them, but with a caller's ids and scores."""
    entries = [
        {"item_id": id_, "score": score} for id_, score in zip(picked.item_ids, picked.scores, strict=True)
    ]
    for place in (picked.rows >= len(catalogue.model.items)).nonzero()[0]:
        entries[place]["new"] = True
    if not (members := extras.each()):
        return orjson.dumps(entries)[1:-1]
    return b",".join(
        b"%b%b}" % (orjson.dumps(entry)[:-1], more) for entry, more in zip(entries, members, strict=True)
    )


def _page(request: PageRequest, rows: Rows, items: bytes, tags: bytes, category_count: int, why: str) -> Page:
    if why:
        end = b'null,"short_because":%b' % orjson.dumps(why)
    else:
        end = b"null" if request.is_last else b'"%b"' % cursor.encode(request.served_tags + tags)
    return Page(b'"items":[%b],"next_cursor":%b' % (items, end), bool(why), category_count, rows)


def _observe(started: float, ranked_at: float) -> None:
    metrics.RENDER_SECONDS.observe(perf_counter() - ranked_at)
    metrics.RANK_SECONDS.observe(ranked_at - started)
