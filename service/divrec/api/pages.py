"""A page is what the cache keeps of a list: a summary for the metrics, then the reply from its items on."""

import struct
from collections.abc import Iterable
from time import perf_counter
from typing import Any

import orjson

from divrec.api.messages import Ask, Headers, Reply
from divrec.api.schemas import Candidates
from divrec.live.view import View
from divrec.model.arrays import NO_ROWS, Rows
from divrec.monitoring import metrics
from divrec.ranking.profile import Profile
from divrec.serving import cursor
from divrec.serving.reasons import details
from divrec.serving.rerank import rerank
from divrec.serving.writer import rounded

# Whether the list is short, and how many categories it has.
_SUMMARY = struct.Struct("<?I")
_RANK, _RENDER = map(metrics.STAGE_SECONDS, ("rank", "render"))
_LISTS = {source.encode(): metrics.LISTS(source) for source in metrics.SOURCES}


def ranked_page(view: View, profile: Profile, ask: Ask, show_history: bool) -> bytes:
    started, query, served = perf_counter(), ask.query, NO_ROWS
    if ask.served_tags:
        served, twins = view.tags.rows(ask.served_tags)
        query = query._replace(exclude=[*query.exclude, *map(view.catalogue.item_id, twins)])
    ranked = view.recommender.recommend(profile, query, served)
    _RANK.observe((ranked_at := perf_counter()) - started)
    items, coverage = view.writer.write(ranked)
    if ask.details:
        rows = ranked.rows
        entries = _entries(
            view, list(map(view.catalogue.item_id, rows.tolist())), rows, rounded(ranked.scores).tolist()
        )
        items = _with_details(entries, details(view.catalogue, profile, rows, served, show_history))
    page = _finished(ask, items, view.tags.by_row.take(ranked.rows).tobytes(), coverage)
    _RENDER.observe(perf_counter() - ranked_at)
    return page


def reranked_page(view: View, profile: Profile, body: Candidates, ask: Ask, show_history: bool) -> bytes:
    started, catalogue = perf_counter(), view.catalogue
    candidates: dict[str, float | None] = {}
    for item in body.items:
        candidates.setdefault(item["item_id"], item.get("score"))
    item_ids, rows, scores, served, personalised = rerank(
        view.recommender, view.spread, profile, candidates, ask.query, ask.served_tags
    )
    _RANK.observe((ranked_at := perf_counter()) - started)
    extras = (
        details(catalogue, profile if personalised else None, rows, served, show_history)
        if ask.details
        else ()
    )
    items = _with_details(_entries(view, item_ids, rows, scores), extras)
    coverage = len(set(catalogue.categories.take(rows[rows >= 0]).values.tolist()))
    page = _finished(ask, items, cursor.tags_of(item_ids).tobytes(), coverage)
    _RENDER.observe(perf_counter() - ranked_at)
    return page


def reply_with(view: View, user_id: str | None, source: bytes, headers: Headers, page: bytes) -> Reply:
    is_short, coverage = _SUMMARY.unpack_from(page)
    _LISTS[source].add()
    metrics.LIST_CATEGORIES.observe(coverage)
    if is_short:
        metrics.SHORT_LISTS.add()
    fields = orjson.dumps(user_id), view.version, source, page[_SUMMARY.size :]
    return Reply(200, b'{"user_id":%b,"model_version":"%b","source":"%b","items":[%b' % fields, headers)


def _entries(view: View, item_ids: list[str], rows: Rows, scores: list[float]) -> list[dict[str, Any]]:
    entries = [{"item_id": item_id, "score": score} for item_id, score in zip(item_ids, scores, strict=True)]
    for place in (rows >= len(view.catalogue.model.items)).nonzero()[0]:
        entries[place]["new"] = True
    return entries


def _with_details(entries: list[dict[str, Any]], extras: Iterable[dict[str, Any]]) -> bytes:
    for entry, extra in zip(entries, extras, strict=False):
        entry.update(extra)
    return orjson.dumps(entries)[1:-1]


def _finished(ask: Ask, items: bytes, tags: bytes, coverage: int) -> bytes:
    is_short = len(tags) < ask.query.k * cursor.TAG_BYTES
    following = b"null" if is_short or ask.is_last else b'"%b"' % cursor.encode(ask.served_tags + tags)
    return b'%b%b],"next_cursor":%b}' % (_SUMMARY.pack(is_short, coverage), items, following)
