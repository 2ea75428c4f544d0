"""All that is known of the items: from their source, the interactions and the service's changes."""

from dataclasses import replace
from typing import NamedTuple

import polars as pl

from divrec.errors import DivrecError
from divrec_training.data.attributes import read_attributes
from divrec_training.data.catalogue import Descriptions, adopt_flag_columns, read_catalogue
from divrec_training.data.changes import Changes, Settled
from divrec_training.data.columns import Layout, Table
from divrec_training.data.offer import Offer, read_offer
from divrec_training.data.options import DataOptions
from divrec_training.data.sources import read_source
from divrec_training.data.stock import unavailable_items
from divrec_training.data.values import Coded, distinct, ids


class Items(NamedTuple):
    source: Table | None
    catalogue: Descriptions
    offer: Offer
    settled: Settled


def read_items(
    options: DataOptions, touched: pl.Series, log: tuple[Table, Coded] | None, changes: Changes
) -> Items:
    """`touched` are the ids that have events, and `log` is the interactions with their rows' item ids."""
    logs = [log] if log else []
    if not options.items:
        if options.stock_column:
            raise DivrecError("--stock-column names a column of the catalogue; pass that with --items")
        export = read_catalogue(touched, logs, options.category_separator)
        logged = log[1].values.drop_nulls() if log else touched.clear()
        settled = changes.settle(export, logged, read_offer(export, None, {}).offered, has_source=False)
        catalogue = export.updated(settled.descriptions)
        return Items(None, catalogue, read_offer(catalogue, None, {}), settled)
    layout = Layout.of_items(options, log[0] if log else None)
    table = read_source(options.items, options.items_table, layout, options)
    listed = _listed_items(table, touched)
    if "category" not in table.columns and options.category_column is None:
        adopt_flag_columns(table)
    item_ids = distinct(touched, listed.values)
    export = read_catalogue(item_ids, [(table, listed), *logs], options.category_separator)
    attributes = read_attributes(table, listed.values.gather(listed.codes), item_ids, named=False)
    export = replace(export, attributes=attributes)
    listed_ids, unavailable = distinct(listed.values), unavailable_items(table, listed)
    offered = read_offer(export, listed_ids, unavailable).offered
    settled = changes.settle(export, listed_ids, offered, has_source=True)
    catalogue = export.updated(settled.descriptions)
    offer = read_offer(catalogue, distinct(listed_ids, settled.descriptions["item_id"]), unavailable)
    return Items(table, catalogue, offer, settled)


def _listed_items(table: Table, touched: pl.Series) -> Coded:
    listed = ids(table, "item")
    # A report's last line, or its header again, must not become an item that can be recommended.
    texts = listed.values
    furniture = texts.str.contains(r"(?i)^((grand |sub)?totals?|sum)?[[:punct:] ]*$") | (
        texts == table.columns["item"][0]
    )
    unusable = (furniture & ~texts.is_in(touched.implode())).fill_null(True).to_numpy()[
        listed.codes
    ] | listed.holds(None)
    if unusable.all():
        raise DivrecError(f"{table.name} has no rows with an item id")
    if unusable.any():
        table.notes.append(
            f"{table.name}: skipped {unusable.sum():,} rows that are totals or have no item id"
        )
        table.frame, listed = table.frame.filter(~unusable), listed.where(~unusable)
    if len(touched) and not touched.is_in(listed.values.implode()).any():
        raise DivrecError(
            f"the interactions and {table.name} share no item id: {touched.head(3).to_list()}"
            f" against {distinct(listed.values).head(3).to_list()};"
            " check --item-column and --items-id-column"
        )
    return listed
