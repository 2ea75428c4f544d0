"""What the live service has collected, as input for training."""

from contextlib import closing
from typing import NamedTuple

import polars as pl

from divrec.model.artifact import Provenance
from divrec.settings import Settings
from divrec.storage.database import Database
from divrec.storage.journal import Journal
from divrec_training.data.load import Stored
from divrec_training.data.log import STORED_EVENTS

EVENTS = pl.Schema(list(STORED_EVENTS.items())[:3])

ITEMS = pl.Schema({"item_id": pl.String(), "categories": pl.List(pl.String), "title": pl.String()})


class Snapshot(NamedTuple):
    stored: Stored
    events_through: int
    deletions_through: int

    def stamp(self, provenance: Provenance) -> Provenance:
        """Record what the model contains, so that serving lays exactly the rest over it."""
        marks = {"events_through": self.events_through, "deletions_through": self.deletions_through}
        return provenance.model_copy(update=marks)


def read_stored(settings: Settings, with_events: bool) -> Snapshot:
    """Deleted users always; events and catalogue changes if asked."""
    with closing(Database(settings)) as database:
        database.migrate()
        journal = Journal(database)
        sequence = journal.sequence()
        deletions = {key: at / 1e6 for key, at in journal.deletions().items()}
        if not with_events:
            return Snapshot(Stored(deletions=deletions), 0, sequence)
        batches = [
            pl.DataFrame(list(map(tuple, batch)), EVENTS, orient="row") for batch in journal.events(sequence)
        ]
        # A change of stock alone says nothing that a model could learn.
        described = [
            (item.item_id, item.categories, item.title)
            for item in journal.items()
            if item.categories is not None or item.title is not None
        ]
    events = pl.concat([EVENTS.to_frame(), *batches])
    items = pl.DataFrame(described, ITEMS, orient="row") if described else None
    return Snapshot(Stored(events, items, deletions), sequence, sequence)
