"""Each kind of list, by the same steps: find the visitor, look in the cache, rank and render a page."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from time import perf_counter
from typing import Literal, NamedTuple, TypeVar, TypeVarTuple

import numpy as np
import orjson

from divrec.errors import NotFoundError
from divrec.live.snapshot import Snapshot
from divrec.monitoring import metrics
from divrec.serving.cached_pages import key_of
from divrec.serving.pages import Page, PageRequest, ranked_page, reranked_page
from divrec.serving.service import Service
from divrec.serving.visitor import Visitor, visitor_of

# Work on more items than this, one by one in Python, leaves the event loop.
MANY_ITEMS = 300
# Compiled code folds this many events in the time that Python takes for one item.
EVENTS_PER_ITEM = 10

CacheResult = Literal["hit", "miss", "off"]
Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


class ListReply(NamedTuple):
    json: bytes
    cache_result: CacheResult


async def for_user(service: Service, snapshot: Snapshot, request: PageRequest, user_id: str) -> ListReply:
    visitor = await service.histories.visitor(snapshot, user_id)
    return await _ranked_list(service, snapshot, visitor, request, user_id)


async def for_session(
    service: Service, snapshot: Snapshot, request: PageRequest, history: Sequence[str], basket: Sequence[str]
) -> ListReply:
    user, catalogue = await _visitor(service, snapshot, request.user_id), snapshot.catalogue

    def extended() -> Visitor:
        visitor = (
            visitor_of(snapshot, user.user_row, user.newer, catalogue.rows(history)) if history else user
        )
        return visitor.with_basket(catalogue.rows(list(dict.fromkeys(basket)))) if basket else visitor

    # A history is added to the user's own events, which are then all folded again.
    folded = user.profile.event_count // EVENTS_PER_ITEM if history else 0
    visitor = await _run(len(history) + len(basket) + folded > MANY_ITEMS, extended)
    return await _ranked_list(service, snapshot, visitor, request, request.user_id)


async def together_with(
    service: Service, snapshot: Snapshot, request: PageRequest, item_id: str
) -> ListReply:
    basket = np.array([_item_row(snapshot, item_id)], np.int32)
    visitor = await _visitor(service, snapshot, request.user_id)
    return await _ranked_list(service, snapshot, visitor.with_basket(basket), request, request.user_id)


async def similar_to(service: Service, snapshot: Snapshot, request: PageRequest, item_id: str) -> ListReply:
    row, visitor = _item_row(snapshot, item_id), await _visitor(service, snapshot, request.user_id)
    return await _ranked_list(service, snapshot, visitor.looking_at(row), request, request.user_id)


async def reranked(
    service: Service, snapshot: Snapshot, request: PageRequest, candidates: Mapping[str, float | None]
) -> ListReply:
    visitor = await _visitor(service, snapshot, request.user_id)
    page = await _run(len(candidates) > MANY_ITEMS, reranked_page, snapshot, visitor, request, candidates)
    source = "personal" if visitor.has_history else "session"
    return ListReply(_reply_json(snapshot, page, user_id=request.user_id, source=source), "off")


def external(snapshot: Snapshot, user_id: str | None) -> ListReply:
    """For an arm in which the caller shows a list of its own."""
    head = {"user_id": user_id, "model_version": snapshot.manifest.version, "source": "external"}
    return ListReply(orjson.dumps(head | {"items": [], "next_cursor": None}), "off")


async def _visitor(service: Service, snapshot: Snapshot, user_id: str | None) -> Visitor:
    return visitor_of(snapshot) if user_id is None else await service.histories.visitor(snapshot, user_id)


def _item_row(snapshot: Snapshot, item_id: str) -> int:
    if (row := snapshot.catalogue.row(item_id)) is None:
        raise NotFoundError(f"unknown item {item_id!r}")
    return row


async def _ranked_list(
    service: Service, snapshot: Snapshot, visitor: Visitor, request: PageRequest, user_id: str | None
) -> ListReply:
    item_count = max(
        len(request.query.exclude), len(visitor.basket), request.query.k if request.extras.show else 0
    )
    cache, is_large = service.cache, item_count > MANY_ITEMS
    result: CacheResult
    if cache is None:
        page, result = await _run(is_large, ranked_page, snapshot, visitor, request), "off"
    else:
        key = key_of(snapshot, visitor, request)
        if found := await cache.get(snapshot, visitor, request, key):
            page, result = found, "hit"
        else:
            started = perf_counter()
            page, result = await _run(is_large, ranked_page, snapshot, visitor, request), "miss"
            cache.put(snapshot, request, key, page, perf_counter() - started)
        metrics.CACHE_LOOKUPS[result].inc()
    source = visitor.source(is_named=bool(user_id))
    return ListReply(_reply_json(snapshot, page, user_id=user_id, source=source), result)


async def _run(is_large: bool, work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    return await asyncio.to_thread(work, *arguments) if is_large else work(*arguments)


def _reply_json(snapshot: Snapshot, page: Page, *, user_id: str | None, source: str) -> bytes:
    metrics.LISTS[source].inc()
    metrics.LIST_CATEGORIES.observe(page.category_count)
    if page.is_short:
        metrics.SHORT_LISTS.inc()
    head = orjson.dumps({"user_id": user_id, "model_version": snapshot.manifest.version, "source": source})
    return b"%b,%b}" % (head[:-1], page.json)
