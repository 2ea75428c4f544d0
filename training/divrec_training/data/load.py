"""From the user's tables, and what the service has stored, to one `Dataset`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from divrec.errors import DivrecError
from divrec.storage.users import Merge
from divrec_training.data.attributes import type_names
from divrec_training.data.changes import Changes
from divrec_training.data.choice import choose_columns
from divrec_training.data.columns import Layout, Source, Table
from divrec_training.data.dataset import Dataset, Interactions
from divrec_training.data.doubts import with_other_doubts
from divrec_training.data.events import export_period, join_events
from divrec_training.data.feedback import event_rules
from divrec_training.data.items import read_items
from divrec_training.data.likes import k_core, liked_events, not_liked
from divrec_training.data.log import STORED_EVENTS, read_log, stored_log
from divrec_training.data.options import DataOptions
from divrec_training.data.sources import read_source
from divrec_training.data.summary import count, count_groups
from divrec_training.data.values import distinct

FEEDBACK = ("event", "rating", "quantity", "status")


@dataclass(frozen=True)
class Stored:
    """What the live service has collected."""

    events: pl.DataFrame = field(default_factory=STORED_EVENTS.to_frame)
    """Columns of STORED_EVENTS, in the order of arrival."""
    items: Changes = field(default_factory=Changes)
    deletions: Mapping[int, float] = field(default_factory=dict)
    """When each deleted user's key was deleted. The files' rows up to then are dropped."""
    merges: Sequence[Merge] = ()


def load_dataset(options: DataOptions, stored: Stored | None = None) -> Dataset:
    """Users, items and categories are in the order of their names, whatever the order of the rows."""
    stored = stored or Stored()
    if not options.interactions and stored.events.is_empty():
        raise DivrecError("there are no interactions to read: pass --interactions")
    sources = _sources(options)
    try:
        return _dataset(sources, options, stored)
    except DivrecError as error:
        if not options.interactions:
            raise
        # Reading again costs only a refusal; keeping the text would cost every run its memory.
        source = sources.get("interactions") or _sources(options)["interactions"]
        raise DivrecError(with_other_doubts(str(error), source, options)) from error


def _dataset(sources: dict[str, Source], options: DataOptions, stored: Stored) -> Dataset:
    files, live = stored_log(STORED_EVENTS.to_frame()), stored_log(stored.events)
    tables = choose_columns(sources, live.items.values)
    sources.clear()
    if "interactions" in tables:
        files = read_log(tables["interactions"], options, stored.deletions, stored.merges)
    user_ids = distinct(files.users.values, live.users.values)
    if user_ids.is_empty():
        raise DivrecError("every row belongs to a deleted user, so there is nothing to learn from")

    touched = distinct(files.items.values, live.items.values)
    log = (tables["interactions"], files.items) if options.interactions else None
    catalogue, offer, settled = read_items(options, tables.get("items"), touched, log, stored.items)
    category_names, item_categories = catalogue.category_rows()

    notes = [note for table in tables.values() for note in table.notes]
    if settled.overruled:
        notes.append(f"items whose changes over HTTP give way to this export: {settled.overruled:,}")
    rules, export = event_rules(files, live, options, notes), export_period(files)
    joined = join_events(files, live, user_ids, catalogue.item_ids, rules, export)
    user_rows, events = joined.of_users.user_rows(), joined.of_users.events
    liked = liked_events(joined.of_users)
    seen_only = not_liked(events, liked, rules.min_rating)
    if not liked.any():
        used = [role for role in FEEDBACK if log and role in log[0].columns]
        advice = f"; check {', '.join(f'--{role}-column' for role in used)} (none ignores a column)"
        raise DivrecError(f"no row counts as liking: {'; '.join(seen_only)}{advice * bool(used)}")
    k = options.k_core
    fitted = k_core(user_rows, events["item"], liked, k) if k > 1 else np.ones(len(events), np.bool_)
    rows = Interactions(user_rows, events, fitted, timed=files.times is not None)
    summary = {
        "synthetic": False,
        "sources": {kind: _source(table) for kind, table in tables.items()},
        "rows_read": len(files) + sum(files.dropped.values()),
        "dropped": files.dropped,
        "guest_rows": len(joined.of_guests),
        "stored_events": len(live),
        "matched_events": joined.matched,
        "events_over_limit": joined.over_limit,
        **count(rows, len(user_ids), item_categories, len(category_names)),
        "liked": int(np.count_nonzero(liked)),
        "seen_only": seen_only,
        "outside_k_core": int(np.count_nonzero(~fitted)),
        **offer.summary,
        **count_groups(catalogue.group_ids),
        "attributes": type_names(catalogue.attributes),
        "notes": notes,
    }
    return Dataset(
        user_ids.to_list(),
        catalogue.item_ids.to_list(),
        catalogue.title_list(),
        category_names,
        item_categories,
        rows,
        summary,
        offered=offer.offered,
        fees=offer.fees,
        guest_events=joined.of_guests,
        group_ids=catalogue.group_list(),
        attributes=catalogue.attributes,
        event_rules=rules,
        export=export,
        exported=settled.exported,
    )


def _sources(options: DataOptions) -> dict[str, Source]:
    wanted = [
        (options.interactions, options.interactions_table, Layout.of_interactions(options)),
        (options.items, options.items_table, Layout.of_items(options)),
    ]
    return {layout.kind: read_source(where, part, layout, options) for where, part, layout in wanted if where}


def _source(table: Table) -> dict[str, Any]:
    used = {name for names in table.columns.values() for name in names}
    return {
        "name": table.name,
        "columns": table.columns,
        "unused": [name for name in table.header if name not in used],
    }
