"""Notes who got a list in an experiment, and stores the notes in batches."""

import logging
import threading
import time
from collections import defaultdict
from contextlib import suppress
from itertools import islice

from divrec.errors import UnavailableError
from divrec.monitoring import metrics
from divrec.storage.first_lists import Group
from divrec.storage.journal import Journal

FLUSH_SECONDS = 0.5
# What an outage of the database may leave waiting in one worker, at about 150 bytes each.
MAX_WAITING = 200_000
BATCH_USERS = 2000
LAST_FLUSH_SECONDS = 1.5

log = logging.getLogger(__name__)


class Recorder:
    """It does not know who is stored already. The database keeps each user's earliest time."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._waiting: dict[tuple[Group, str], float] = {}
        self._flushing, self._stopped = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._repeat, daemon=True)

    def note(self, group: Group, user_id: str) -> None:
        if len(self._waiting) < MAX_WAITING:
            self._waiting.setdefault((group, user_id), time.time())
        elif (group, user_id) not in self._waiting:
            metrics.UNRECORDED_LISTS.inc()

    def flush(self) -> None:
        """A note is removed only once it is committed. `note` needs no lock, because it only adds."""
        with self._flushing:
            notes = iter(self._waiting.copy().items())
            while batch := list(islice(notes, BATCH_USERS)):
                times: dict[Group, dict[str, float]] = defaultdict(dict)
                for (group, user_id), moment in batch:
                    times[group][user_id] = moment
                self._journal.add_first_lists(times)
                for key, _ in batch:
                    del self._waiting[key]

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join(LAST_FLUSH_SECONDS)
        if self._waiting:
            log.error("the lists of %d users in experiments could not be recorded", len(self._waiting))

    def _repeat(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._stopped.wait(FLUSH_SECONDS)
            try:
                with suppress(UnavailableError):  # the updater reports it
                    self.flush()
            except Exception:
                log.exception("recording the lists of experiments failed")
