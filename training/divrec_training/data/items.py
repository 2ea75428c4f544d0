"""All that is known of the items: from their source, the interactions and the service's changes."""

from dataclasses import replace
from typing import NamedTuple

import polars as pl

from divrec.errors import DivrecError
from divrec_training.data.attributes import read_attributes
from divrec_training.data.catalogue import Descriptions, adopt_flag_columns, read_catalogue
from divrec_training.data.changes import Changes, Settled
from divrec_training.data.columns import Table
from divrec_training.data.offer import Offer, read_offer
from divrec_training.data.options import NO_COLUMN, DataOptions
from divrec_training.data.stock import unavailable_items
from divrec_training.data.values import Coded, distinct, ids, rounded
from divrec_training.data.variants import only_heading, read_variants


class Items(NamedTuple):
    catalogue: Descriptions
    offer: Offer
    settled: Settled


def read_items(
    options: DataOptions,
    table: Table | None,
    touched: pl.Series,
    log: tuple[Table, Coded] | None,
    changes: Changes,
) -> Items:
    """`touched` are the ids that have events, and `log` is the interactions with their rows' item ids."""
    logs = [log] if log else []
    if table is None:
        for flag, given in (("stock", options.stock_column), ("attribute", options.attribute_column)):
            if given and given.lower() != NO_COLUMN:
                raise DivrecError(f"--{flag}-column names a column of the catalogue; pass that with --items")
        export = read_catalogue(touched, logs, options.category_separator)
        logged = log[1].values.drop_nulls() if log else touched.clear()
        settled = changes.settle(export, logged, read_offer(export, None, {}).offered, has_source=False)
        catalogue = export.updated(settled.descriptions)
        return Items(catalogue, read_offer(catalogue, None, {}), settled)
    heads = read_variants(table, touched)
    listed = _listed_items(table, touched)
    if "category" not in table.columns and options.category_column is None:
        adopt_flag_columns(table)
    item_ids = distinct(touched, listed.values)
    export = read_catalogue(item_ids, [(table, listed), *logs], options.category_separator)
    attributes = read_attributes(
        table, listed.values.gather(listed.codes), item_ids, named=bool(options.attribute_column)
    )
    export = replace(export, attributes=attributes)
    listed_ids, unavailable = distinct(listed.values), unavailable_items(table, listed)
    heads = only_heading(heads, export.group_ids, touched)
    offered = read_offer(export, listed_ids, unavailable, heads).offered
    settled = changes.settle(export, listed_ids, offered, has_source=True)
    catalogue = export.updated(settled.descriptions)
    offer = read_offer(catalogue, distinct(listed_ids, settled.descriptions["item_id"]), unavailable, heads)
    return Items(catalogue, offer, settled)


def _listed_items(table: Table, touched: pl.Series) -> Coded:
    listed = ids(table, "item")
    # A report's last line, or its header again, must not become an item that can be recommended.
    texts = listed.values
    furniture = texts.str.contains(r"(?i)^((grand |sub)?totals?|sum)?[[:punct:] ]*$") | (
        texts == table.columns["item"][0]
    )
    unusable = (
        (furniture & ~texts.is_in(touched.implode())).fill_null(True).to_numpy()[listed.codes]
        | listed.holds(None)
        | rounded(listed)
    )
    if unusable.all():
        raise DivrecError(f"{table.name} has no rows with an item id; name its column with --items-id-column")
    if unusable.any():
        table.notes.append(
            f"{table.name}: skipped {unusable.sum():,} rows with no usable id, such as totals or images"
        )
        table.frame, listed = table.frame.filter(~unusable), listed.where(~unusable)
    if len(touched) and not touched.is_in(listed.values.implode()).any():
        raise DivrecError(
            f"the interactions and {table.name} share no item id: {touched.head(3).to_list()}"
            f" against {distinct(listed.values).head(3).to_list()};"
            " check --item-column and --items-id-column"
        )
    return listed
