"""Writes. Each returns after the commit, and once this worker has applied the change."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from divrec.errors import UnavailableError
from divrec.live.updater import POLL_SECONDS, Updater
from divrec.monitoring import metrics
from divrec.storage.database import LOCK_SECONDS
from divrec.storage.experiments import Experiments
from divrec.storage.item_journal import ItemJournal

WRITE_SECONDS = 2 * LOCK_SECONDS

Result = TypeVar("Result")


class Writes:
    def __init__(self, updater: Updater) -> None:
        self._updater, self._journal = updater, updater.journal
        # The database takes one writer at a time, so more threads would only fight over its lock.
        self._writer = ThreadPoolExecutor(1, "writer")
        self._appliers = ThreadPoolExecutor(2, "applier")

    async def add_events(self, batch: Sequence[Mapping[str, Any]]) -> int:
        """Counts those that were not duplicates."""
        stored = await self._write(lambda: self._journal.add_events(batch), self._updater.users.refresh)
        metrics.EVENTS_STORED.inc(stored)
        metrics.EVENTS_DUPLICATE.inc(len(batch) - stored)
        return stored

    async def change_items(self, write: Callable[[ItemJournal], Result]) -> Result:
        return await self._write(lambda: write(self._updater.item_journal), self._updater.refresh_items)

    async def delete_user(self, user_id: str) -> int:
        """Counts their events."""
        count = await self._write(lambda: self._journal.delete_user(user_id), self._updater.users.refresh)
        await asyncio.sleep(2 * POLL_SECONDS)  # for the other workers to see it
        return count

    async def merge_user(self, from_user_id: str, to_user_id: str) -> int:
        """Counts the events that moved."""
        return await self._write(
            lambda: self._journal.merge_user(from_user_id, to_user_id), self._updater.users.refresh
        )

    async def change_experiment(self, write: Callable[[Experiments], Result]) -> Result:
        updater = self._updater
        result = await self._write(lambda: write(updater.experiments), updater.refresh_experiments)
        await asyncio.sleep(3 * POLL_SECONDS)  # for the other workers to see it
        return result

    async def _write(self, write: Callable[[], Result], apply: Callable[[], None]) -> Result:
        if not self._updater.database_up:
            raise UnavailableError("the database is down")
        try:
            async with asyncio.timeout(WRITE_SECONDS):
                result = await asyncio.wrap_future(self._writer.submit(write))
        except TimeoutError:
            raise UnavailableError("the database did not answer in time") from None
        with suppress(UnavailableError, TimeoutError):  # it is committed, so a later poll applies it
            await asyncio.wait_for(asyncio.wrap_future(self._appliers.submit(apply)), LOCK_SECONDS)
        return result
