"""What the live service has collected, as input for training."""

from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import click
import polars as pl

from divrec.catalogue.precedence import exports_of
from divrec.errors import DivrecError, UnavailableError
from divrec.model.artifact import Provenance
from divrec.model.exported import Exported
from divrec.settings import Settings
from divrec.storage.database import Database
from divrec.storage.item_journal import ItemJournal
from divrec.storage.journal import Journal
from divrec.storage.registry import Registry
from divrec_training.data.changes import Changes
from divrec_training.data.load import Stored
from divrec_training.data.log import STORED_EVENTS


class Reading(NamedTuple):
    stored: Stored
    through: int
    """The sequence number up to which the database was read."""

    def stamp(self, provenance: Provenance) -> Provenance:
        """Record what the model accounts for, so that serving lays exactly the rest over it."""
        marks = {"events_through": self.through, "deletions_through": self.through}
        return provenance.model_copy(update=marks)


def read_stored(settings: Settings, with_events: bool) -> Reading:
    """Deleted and merged users and catalogue changes always; events if asked. No database is created."""
    with closing(Database(settings)) as database:
        if not database.exists():
            return Reading(Stored(), 0)
        database.migrate()
        journal = Journal(database)
        through = journal.sequence()
        # Merges first, since deleting a user turns their merges into deletions.
        merges = [merge for merge in journal.merges() if merge.sequence <= through]
        items = [item for item in ItemJournal(database).items() if item.fields]
        before = _active_export(settings, [item.item_id for item in items]) if items else None
        stored = Stored(
            items=Changes(items, before, through), merges=merges, deletions=journal.deletion_times()
        )
        if with_events:
            stored = replace(stored, events=_events(journal, through))
    return Reading(stored, through)


def _events(journal: Journal, through: int) -> pl.DataFrame:
    batches = (pl.DataFrame(batch, STORED_EVENTS, orient="row") for batch in journal.events(through))
    return pl.concat([STORED_EVENTS.to_frame(), *batches])


def _active_export(settings: Settings, item_ids: list[str]) -> dict[str, Exported | None] | None:
    """A damaged or lost model gives way to the one before it, as in serving, because training is its cure."""
    with Registry(settings) as registry:
        for version in registry.lineage():
            if registry.manifest(version).format == 1:  # it does not tell the export's values from changes
                return None
            try:
                return dict(zip(item_ids, exports_of(registry.load(version)[0], item_ids), strict=True))
            except DivrecError as error:
                if isinstance(error, UnavailableError) and not isinstance(error.__cause__, FileNotFoundError):
                    raise
                click.echo(f"Cannot compare the export with that of {version}: {error}", err=True)
    return None
