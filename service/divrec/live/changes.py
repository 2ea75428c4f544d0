"""Which users have changed, whichever model a worker serves."""

import threading

import numpy as np

from divrec.storage.journal import Journal, user_key

_SLOTS = 1 << 21
# Further behind than this, a worker assumes that every user has changed rather than read on.
CATCH_UP_EVENTS = 500_000


class UserChanges:
    """When each user last changed, in a fixed amount of memory.

    Users who share a slot share a stamp, which only costs them a needless look at the database.
    """

    def __init__(self, journal: Journal) -> None:
        self.deleted: dict[int, int] = {}
        self._journal = journal
        self._stamps = np.zeros(_SLOTS, np.int64).data
        self._floor = self.seen = 0
        """The sequence number of the latest write of any kind, as of the last refresh."""
        self._lock = threading.Lock()

    def stamp(self, key: int) -> int:
        """A sequence number that moves whenever the user changes, to that of the change or beyond."""
        return max(self._stamps[key % _SLOTS], self._floor)

    def refresh(self) -> None:
        with self._lock:
            if (sequence := self._journal.sequence()) == self.seen:
                return
            users, floor = self._journal.latest_users(self.seen, CATCH_UP_EVENTS)
            deletions = self._journal.deletions(self.seen)
            self.deleted.update(deletions)
            self._floor = max(self._floor, floor)
            changed = {user_key(user_id): at for user_id, at in users.items()}
            for key, at in (*changed.items(), *deletions.items()):
                self._stamps[key % _SLOTS] = max(at, self._stamps[key % _SLOTS])
            self.seen = sequence
