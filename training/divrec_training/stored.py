"""What the live service has collected, as input for training."""

from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from divrec.model.artifact import Provenance
from divrec.settings import Settings
from divrec.storage.database import Database
from divrec.storage.item_journal import ItemJournal
from divrec.storage.journal import Journal
from divrec_training.data.load import STORED_ITEMS, Stored
from divrec_training.data.log import STORED_EVENTS


class Snapshot(NamedTuple):
    stored: Stored
    through: int
    """The sequence number up to which the database was read."""

    def stamp(self, provenance: Provenance) -> Provenance:
        """Record what the model accounts for, so that serving lays exactly the rest over it."""
        marks = {"events_through": self.through, "deletions_through": self.through}
        return provenance.model_copy(update=marks)


def read_stored(settings: Settings, with_events: bool) -> Snapshot:
    """Deleted and merged users always; events and catalogue changes if asked. No database is created."""
    with closing(Database(settings)) as database:
        if not database.exists():
            return Snapshot(Stored(), 0)
        database.migrate()
        journal = Journal(database)
        through = journal.sequence()
        # Merges first, since deleting a user turns their merges into deletions.
        merges = [merge for merge in journal.merges() if merge.sequence <= through]
        stored = Stored(merges=merges, deletions=journal.deletion_times())
        if with_events:
            stored = replace(stored, events=_events(journal, through), items=_items(ItemJournal(database)))
    return Snapshot(stored, through)


def _events(journal: Journal, through: int) -> pl.DataFrame:
    batches = (pl.DataFrame(batch, STORED_EVENTS, orient="row") for batch in journal.events(through))
    return pl.concat([STORED_EVENTS.to_frame(), *batches])


def _items(journal: ItemJournal) -> pl.DataFrame:
    # A change of stock alone makes no product, and says nothing that a model could learn.
    described = [
        (item.item_id, item.categories, item.title)
        for item in journal.items()
        if item.categories is not None or item.title is not None
    ]
    return pl.DataFrame(described, STORED_ITEMS, orient="row")
