"""The routes that write. Each answers after the commit, and once this worker has applied the change."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from divrec.api.messages import Reply
from divrec.api.schemas import Events, Items
from divrec.errors import UnavailableError
from divrec.live.follower import POLL_SECONDS, Follower
from divrec.monitoring import metrics
from divrec.storage.database import LOCK_SECONDS

WRITE_SECONDS = 2 * LOCK_SECONDS


class Writes:
    def __init__(self, follower: Follower) -> None:
        self._follower, self._journal = follower, follower.journal
        # The database takes one writer at a time, so more threads would only fight over its lock.
        self._writer = ThreadPoolExecutor(1, "writer")
        self._appliers = ThreadPoolExecutor(2, "applier")

    async def events(self, body: Events, admin: bool) -> Reply:
        """Record that users chose items. A batch is stored whole or not at all."""
        batch = list(map(vars, body.events))
        stored = await self._write(lambda: self._journal.add_events(batch), self._follower.users.refresh)
        metrics.EVENTS("stored").add(stored)
        metrics.EVENTS("duplicate").add(len(batch) - stored)
        return Reply.of({"stored": stored, "duplicates": len(batch) - stored})

    async def items(self, body: Items, admin: bool) -> Reply:
        """Add items, or change their availability, categories or title."""
        batch = list(map(vars, body.items))
        stored = await self._write(lambda: self._journal.change_items(batch), self._follower.refresh_items)
        return Reply.of({"stored": stored})

    async def delete_user(self, user_id: str, admin: bool) -> Reply:
        """Remove a user's events, and serve them as unknown whatever a model or a file knows of them."""
        count = await self._write(lambda: self._journal.delete_user(user_id), self._follower.users.refresh)
        await asyncio.sleep(2 * POLL_SECONDS)  # for the other workers to see it
        return Reply.of({"user_id": user_id, "deleted_events": count})

    async def _write(self, write: Callable[[], int], apply: Callable[[], None]) -> int:
        if not self._follower.database_up:
            raise UnavailableError("the database is down")
        try:
            async with asyncio.timeout(WRITE_SECONDS):
                count = await asyncio.wrap_future(self._writer.submit(write))
        except TimeoutError:
            raise UnavailableError("the database did not answer in time") from None
        with suppress(UnavailableError, TimeoutError):  # it is committed, so a later poll applies it
            await asyncio.wait_for(asyncio.wrap_future(self._appliers.submit(apply)), LOCK_SECONDS)
        return count
