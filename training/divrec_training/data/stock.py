"""Which items the stock and status columns of the items source rule out."""

import polars as pl

from divrec.errors import DivrecError
from divrec.model.events import plain
from divrec_training.data.columns import Table
from divrec_training.data.names import WITHDRAWN
from divrec_training.data.values import NO, YES, Coded, blank_to_null, parse_numbers

# Statuses that rule an item out, spelt as `plain` would. A feed may put a schema.org address before one.
OFF_SALE = (
    "^(httpsschemaorg|httpschemaorg)?(outofstock|nostock|soldout|unavailable|discontinued|deleted|removed"
    "|archived?|delisted|retired|expired|obsolete|endoflife|inactive|disabled|hidden|private|draft|pending"
    "|trash|unpublished|offline|off|(not|nolonger)(available|visible|active|published|instock|forsale).*)$"
)


def unavailable_items(table: Table, items: Coded) -> dict[str, pl.Series]:
    """For each stock column, the ids of the items that it rules out.

    A blank cell says nothing. Of an item's several rows, such as one for each store, one in stock is enough.
    """
    found = {}
    for name in table.columns.get("stock", []):
        cells = table.frame[f"stock {name}"]
        if cells.dtype.is_nested() or cells.dtype == pl.Duration:
            table.notes.append(f"{table.name}: {name!r} holds neither a count nor a status, and is not used")
            continue
        rows = pl.DataFrame({"item": items.values.gather(items.codes), "out": _rules_out(name, cells)})
        found[name] = rows.drop_nulls().group_by("item").agg(pl.col("out").all()).filter("out")["item"]
    if found and pl.concat(found.values()).n_unique() == items.values.drop_nulls().n_unique():
        names = ", ".join(repr(name) for name, item_ids in found.items() if len(item_ids))
        raise DivrecError(
            f"{table.name}: no item is available according to {names};"
            " name the right column with --stock-column, or pass --stock-column none"
        )
    return found


def _rules_out(name: str, cells: pl.Series) -> pl.Series:
    """Null where a cell is blank."""
    text = blank_to_null(cells.cast(pl.String).str.strip_chars().str.to_lowercase())
    numbers = parse_numbers(text)
    is_off_sale = text.str.replace_all(r"[\W_]+", "").str.contains(OFF_SALE)
    if plain(name) in WITHDRAWN:
        # A date says when it was withdrawn.
        is_date = text.str.contains(r"^\d+[-/.]\d+[-/.]\d+")
        return (numbers > 0).fill_null(text.is_in(YES) | is_date | is_off_sale)
    return (numbers <= 0).fill_null(text.is_in(NO) | is_off_sale)
