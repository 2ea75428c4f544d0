"""A visitor that a worker keeps, what it was made from, and whether that still holds."""

import time
from typing import NamedTuple

import numpy as np

from divrec.live.snapshot import Snapshot
from divrec.model.arrays import Rows
from divrec.serving.user_events import UserEvents
from divrec.serving.visitor import Visitor, visitor_of

# Work on a history of more events than this takes milliseconds, so it leaves the event loop.
LONG_HISTORY = 5000
# Such a history is built no more often than this, however many events it gets. In between, new events only
# hide their items. Lists must follow an event within a second.
REBUILD_SECONDS = 0.5
_ENTRY_BYTES, _ID_BYTES = 1500, 100


class State(NamedTuple):
    """Of one user, as a worker knows it."""

    version: str
    deleted_at: int
    stamp: int
    """It moves forward whenever the user changes."""
    numbering: int
    """It changes whenever the rows of added items may have."""


class Entry(NamedTuple):
    state: State
    events: UserEvents
    other_rows: Rows
    visitor: Visitor
    built_at: float
    hidden_through: int = 0
    """A later stamp than the state's, up to which events have hidden their items."""

    @classmethod
    def of(cls, snapshot: Snapshot, state: State, events: UserEvents, kept: "Entry | None") -> "Entry":
        """The profile is built again only if something that it is made from has changed."""
        rows = events.other_rows(snapshot.catalogue)
        has_same_events = kept and kept.events is events and np.array_equal(rows, kept.other_rows)
        if kept and has_same_events and not kept.hidden_through and kept._has_stand_ins_of(snapshot):
            return kept._replace(state=state)
        visitor = visitor_of(snapshot, events.user_row, events.in_catalogue(snapshot.catalogue))
        if visitor.profile.event_count <= LONG_HISTORY:
            visitor = visitor._replace(profile=visitor.profile.trimmed())
        return cls(state, events, rows, visitor, time.monotonic())

    @property
    def nbytes(self) -> int:
        newer, stored = self.visitor.newer, self.events.stored
        events = stored.nbytes + newer.nbytes * (newer is not stored)
        return _ENTRY_BYTES + _ID_BYTES * len(self.other_rows) + self.visitor.profile.nbytes + events

    def is_current(self, snapshot: Snapshot, wanted: State) -> bool:
        if self.state.stamp >= wanted.stamp:
            return self._fits(snapshot, wanted)
        return self.hidden_through >= wanted.stamp and self.puts_off_rebuild(snapshot, wanted)

    def puts_off_rebuild(self, snapshot: Snapshot, wanted: State) -> bool:
        is_recent = time.monotonic() < self.built_at + REBUILD_SECONDS
        return is_recent and self.visitor.profile.event_count > LONG_HISTORY and self._fits(snapshot, wanted)

    def _fits(self, snapshot: Snapshot, wanted: State) -> bool:
        """In all but the latest events."""
        return (
            self.state.deleted_at >= wanted.deleted_at
            and (
                self.state.numbering == wanted.numbering or not (self.events.other_ids or self.hidden_through)
            )
            and self._has_stand_ins_of(snapshot)
        )

    def _has_stand_ins_of(self, snapshot: Snapshot) -> bool:
        profile = self.visitor.profile
        stand_ins = snapshot.catalogue.inventory.stand_ins.take(profile.likes)
        return stand_ins.tobytes() == profile.model_likes.tobytes()
