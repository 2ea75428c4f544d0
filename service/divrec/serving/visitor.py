"""Whom a list is for: a user, an anonymous history or one item."""

from typing import NamedTuple

from xxhash import xxh3_128_digest

from divrec.live.snapshot import Snapshot
from divrec.model.arrays import NO_ROWS, Rows
from divrec.ranking.profile import Profile


class Visitor(NamedTuple):
    profile: Profile
    key: bytes
    """Equal within a snapshot only for equal profiles."""

    @property
    def has_history(self) -> bool:
        return self.profile.scoring != "popularity"

    @property
    def liked_rows(self) -> Rows:
        """Catalogue rows, oldest first."""
        return self.profile.seen[: len(self.profile.likes)]


def visitor_of(snapshot: Snapshot, user_row: int | None = None, newer: Rows = NO_ROWS) -> Visitor:
    """A user of the model, or nobody, with the catalogue rows that they have liked since."""
    key = b"%d %b" % (
        -1 if user_row is None else user_row,
        xxh3_128_digest(newer.data) if len(newer) else b"",
    )
    return Visitor(snapshot.recommender.profile(user_row, newer), key)


def item_visitor(snapshot: Snapshot, item_row: int) -> Visitor:
    """Someone who wants more items like this one."""
    return Visitor(snapshot.recommender.item_profile(item_row), b"item %d" % item_row)
