"""Reply caches. A key holds everything that its value depends on, so nothing is ever invalidated."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Coroutine
from importlib.metadata import version
from typing import Any

from redis import asyncio as redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import MaxConnectionsError
from xxhash import xxh3_128_hexdigest

from divrec.errors import DivrecError
from divrec.lru import Lru
from divrec.monitoring import metrics
from divrec.settings import Settings

REDIS_TIMEOUT_SECONDS = 0.25
PROBE_SECONDS = 0.5
_ENTRY_BYTES = 400
# Two releases share a Redis during an upgrade.
_RELEASE = version("divrec").encode()
_FAILURES = (redis.RedisError, OSError)

log = logging.getLogger(__name__)


class MemoryCache:
    def __init__(self, settings: Settings) -> None:
        self._seconds = settings.cache_seconds
        self._entries: Lru[bytes, tuple[bytes, float]] = Lru(settings.cache_megabytes << 20)

    def get(self, key: bytes) -> bytes | None:
        entry = self._entries.get(key)
        return entry[0] if entry and time.monotonic() < entry[1] else None

    def put(self, key: bytes, value: bytes) -> None:
        self._entries.put(
            key, (value, time.monotonic() + self._seconds), len(key) + len(value) + _ENTRY_BYTES
        )


class RedisCache:
    """The first failure opens the breaker. Requests then do without Redis until a probe can write again."""

    def __init__(self, settings: Settings) -> None:
        self._seconds = settings.cache_seconds
        self._tasks: set[asyncio.Task[object]] = set()
        self._breaker_open = False
        try:
            self._redis = redis.Redis.from_url(
                settings.cache,
                socket_timeout=REDIS_TIMEOUT_SECONDS,
                socket_connect_timeout=REDIS_TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 0),
            )
        except ValueError:
            raise DivrecError("DIVREC_CACHE: should be like redis://:PASSWORD@HOST:6379/0") from None

    def get(self, key: bytes) -> Awaitable[bytes | None] | None:
        return None if self._breaker_open else self._fetch(key)

    def put(self, key: bytes, value: bytes) -> None:
        if not self._breaker_open:
            self._start(self._call("SET", _name(key), value, "EX", self._seconds))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self._redis.aclose()

    async def _fetch(self, key: bytes) -> bytes | None:
        started = time.perf_counter()
        value: bytes | None = await self._call("GET", _name(key))
        metrics.STAGE_SECONDS("redis").observe(time.perf_counter() - started)
        return value

    async def _call(self, *command: bytes | str | int) -> Any:
        try:
            return await self._redis.execute_command(*command)  # type: ignore[no-untyped-call]
        except MaxConnectionsError:  # this worker is busy, which says nothing of Redis
            return None
        except _FAILURES as error:
            metrics.CACHE_ERRORS.add()
            if not self._breaker_open:
                log.warning("doing without Redis: %s", error)
                self._set_breaker(True)
                self._start(self._recover())
            return None

    async def _recover(self) -> None:
        await asyncio.sleep(PROBE_SECONDS)
        while not await self._call("SET", "divrec:probe", 1, "EX", 1):
            await asyncio.sleep(PROBE_SECONDS)
        log.info("Redis is back")
        self._set_breaker(False)

    def _set_breaker(self, is_open: bool) -> None:
        self._breaker_open = is_open
        metrics.CACHE_BREAKER_OPEN.set(is_open)

    def _start(self, work: Coroutine[Any, Any, object]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)


def open_cache(settings: Settings) -> MemoryCache | RedisCache | None:
    if settings.cache == "off":
        return None
    return MemoryCache(settings) if settings.cache == "memory" else RedisCache(settings)


def _name(key: bytes) -> str:
    return f"divrec:{xxh3_128_hexdigest(_RELEASE + key)}"
