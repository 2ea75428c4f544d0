"""Whom a list is for, and the basket or the item that it is about."""

from typing import NamedTuple

import numpy as np
from xxhash import xxh3_128_digest

from divrec.live.snapshot import Snapshot
from divrec.model.arrays import NO_ROWS, Rows
from divrec.model.events import NO_EVENTS, Events
from divrec.ranking.profile import Profile
from divrec.ranking.question import Query, Question
from divrec.recommender import Recommender


class Visitor(NamedTuple):
    profile: Profile
    key: bytes
    """Equal within a snapshot only for equal visitors."""
    user_row: int | None
    newer: Events
    basket: Rows = NO_ROWS
    similar_to: int | None = None

    @property
    def has_history(self) -> bool:
        return bool(len(self.profile.likes))

    def source(self, is_named: bool) -> str:
        """What a reply says that the list comes from."""
        if self.has_history and is_named:
            return "personal"
        return "session" if self.has_history or len(self.basket) or self.similar_to is not None else "popular"

    def with_basket(self, rows: Rows) -> "Visitor":
        return self._replace(basket=rows, key=b"%b basket %b" % (self.key, xxh3_128_digest(rows.data)))

    def looking_at(self, item_row: int) -> "Visitor":
        return self._replace(similar_to=item_row, key=b"%b item %d" % (self.key, item_row))

    def hiding(self, other: "Visitor") -> "Visitor":
        """Also without the items that are kept out of the other's lists."""
        own, more = self.profile, other.profile
        profile = own._replace(
            hidden=np.append(own.hidden, more.hidden), disliked=np.append(own.disliked, more.disliked)
        )
        return self._replace(profile=profile, key=b"hiding %b" % xxh3_128_digest(self.key + other.key))

    def question(self, recommender: Recommender, query: Query) -> Question:
        if self.similar_to is None:
            question = recommender.question(self.profile, query, self.basket)
        else:
            question = recommender.similar(self.profile, query, self.similar_to)
        if not (self.profile.is_trimmed and recommender.reads_events(question)):
            return question
        profile = self.profile.restored(recommender.events(self.user_row, self.newer))
        return self._replace(profile=profile).question(recommender, query)


def visitor_of(
    snapshot: Snapshot, user_row: int | None = None, newer: Events = NO_EVENTS, recent: Rows = NO_ROWS
) -> Visitor:
    """A user of the model, or nobody; their events since, oldest first; and a request's own history."""
    key = b"%d" % (-1 if user_row is None else user_row)
    if len(newer) or len(recent):
        key += b" %d %b" % (len(newer), xxh3_128_digest(newer.tobytes() + recent.tobytes()))
    return Visitor(snapshot.recommender.profile(user_row, newer, recent), key, user_row, newer)
