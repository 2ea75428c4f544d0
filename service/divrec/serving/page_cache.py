"""Where pages are cached: in the worker's memory and, if they are costly to make, in Redis too."""

from collections.abc import Hashable

from divrec.live.snapshot import Snapshot
from divrec.ranking.rungs import rung_count
from divrec.serving.cached_pages import has_same_stock, outlives_changes, pack, restamped, unpack
from divrec.serving.pages import Page, PageRequest
from divrec.serving.visitor import Visitor
from divrec.settings import Settings
from divrec.storage.cache import MemoryCache, RedisCache

# Each page moves the cost of its kind this far towards its own.
_SMOOTHING = 0.1


class PageCache:
    """Asking Redis and then telling it takes as long as ranking a usual list. So it is used only for the
    kinds of request that have lately cost this worker many times that. For the event loop's thread."""

    def __init__(self, settings: Settings) -> None:
        self._seconds, self._costly_seconds = settings.cache_seconds, settings.cache_share_milliseconds / 1000
        self._memory = MemoryCache(settings)
        self._redis = None if settings.cache == "memory" else RedisCache(settings)
        self._costs: dict[Hashable, float] = {}

    async def get(
        self, snapshot: Snapshot, visitor: Visitor, request: PageRequest, key: bytes
    ) -> Page | None:
        if (packed := self._memory.get(key)) and (page := unpack(packed)):
            if has_same_stock(snapshot, packed):
                return page
            if outlives_changes(snapshot, visitor, request, packed, page):
                self._memory.put(key, restamped(snapshot, packed))
                return page
        if (
            self._redis is None
            or self._costs.get(_kind_of(request), self._costly_seconds) < self._costly_seconds
        ):
            return None
        # Another worker may have seen changes of stock that came and went between two of this one's polls.
        if (packed := await self._redis.get(key)) and has_same_stock(snapshot, packed):
            self._memory.put(key, restamped(snapshot, packed))
            return unpack(packed)
        return None

    def put(
        self, snapshot: Snapshot, request: PageRequest, key: bytes, page: Page, cost_seconds: float
    ) -> None:
        self._memory.put(key, packed := pack(snapshot, page, self._seconds))
        if self._redis:
            cost = self._costs.get(kind := _kind_of(request), cost_seconds)
            self._costs[kind] = cost = cost + _SMOOTHING * (cost_seconds - cost)
            if cost >= self._costly_seconds:
                self._redis.put(key, packed)

    async def close(self) -> None:
        if self._redis:
            await self._redis.close()


def _kind_of(request: PageRequest) -> Hashable:
    """Requests of one kind cost about the same, and there are only a few hundred kinds."""
    rungs, rules, (details, show) = rung_count(request.list_length), request.query.rules, request.extras
    return rungs, details, not show, not rules.filters, not rules.caps, not rules.boosts
