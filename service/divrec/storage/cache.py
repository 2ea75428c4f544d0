"""Reply caches. A value is only ever replaced: whoever reads one checks that it still holds."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Coroutine
from importlib.metadata import version
from typing import Any

from redis import asyncio as redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import MaxConnectionsError
from xxhash import xxh3_128_hexdigest

from divrec.errors import DivrecError
from divrec.monitoring import metrics
from divrec.settings import Settings

REDIS_TIMEOUT_SECONDS = 0.25
PROBE_SECONDS = 0.5
_ENTRY_BYTES = 300
# Two releases share a Redis during an upgrade.
_RELEASE = version("divrec").encode()
_FAILURES = (redis.RedisError, OSError)

log = logging.getLogger(__name__)


class MemoryCache:
    """All values live equally long, so the oldest is both the first to expire and the one to make room.

    cachetools' TTLCache would add a twentieth to the cost of a short list.
    """

    def __init__(self, settings: Settings) -> None:
        self._seconds = settings.cache_seconds
        self._budget = self._free_bytes = settings.cache_megabytes << 20
        self._entries = OrderedDict[bytes, tuple[float, bytes]]()

    def get(self, key: bytes) -> bytes | None:
        entry = self._entries.get(key)
        return entry[1] if entry and entry[0] > time.monotonic() else None

    def put(self, key: bytes, value: bytes) -> None:
        entries, now = self._entries, time.monotonic()
        if len(value) > self._budget:
            return
        if key in entries:
            self._remove(key)
        entries[key] = now + self._seconds, value
        self._free_bytes -= len(value) + _ENTRY_BYTES
        while entries and (self._free_bytes < 0 or entries[next(iter(entries))][0] <= now):
            self._remove(next(iter(entries)))

    def _remove(self, key: bytes) -> None:
        self._free_bytes += len(self._entries.pop(key)[1]) + _ENTRY_BYTES


class RedisCache:
    """The first failure opens the breaker. Requests then do without Redis until a probe can write again."""

    def __init__(self, settings: Settings) -> None:
        self._seconds = settings.cache_seconds
        self._tasks: set[asyncio.Task[object]] = set()
        self._breaker_open = False
        self._redis = _client(settings.cache)

    async def get(self, key: bytes) -> bytes | None:
        if self._breaker_open:
            return None
        started = time.perf_counter()
        value: bytes | None = await self._call("GET", _name(key))
        metrics.REDIS_SECONDS.observe(time.perf_counter() - started)
        return value

    def put(self, key: bytes, value: bytes) -> None:
        if not self._breaker_open:
            self._start(self._call("SET", _name(key), value, "EX", self._seconds))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self._redis.aclose()

    async def _call(self, *command: bytes | str | int) -> Any:
        try:
            return await self._redis.execute_command(*command)  # type: ignore[no-untyped-call]
        except MaxConnectionsError:  # this worker is busy, which says nothing of Redis
            return None
        except _FAILURES as error:
            metrics.CACHE_ERRORS.inc()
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


def _client(url: str) -> redis.Redis:
    try:
        client = redis.Redis.from_url(
            url,
            socket_timeout=REDIS_TIMEOUT_SECONDS,
            socket_connect_timeout=REDIS_TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 0),
        )
        # The URL's options are first used here. It does not connect, so Redis may still be down.
        connection = client.connection_pool.make_connection()  # type: ignore[no-untyped-call]
    except ValueError:
        raise DivrecError("DIVREC_CACHE: should be like redis://:PASSWORD@HOST:6379/0") from None
    except (TypeError, redis.RedisError) as error:
        raise DivrecError(f"DIVREC_CACHE: the URL has an unknown or wrong option ({error})") from None
    if connection.encoder.decode_responses:
        raise DivrecError("DIVREC_CACHE: leave out decode_responses, as cached lists are not text")
    return client


def _name(key: bytes) -> str:
    return f"divrec:{xxh3_128_hexdigest(_RELEASE + key)}"
