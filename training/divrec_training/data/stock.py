"""Which items the stock and status columns of the items source rule out."""

import polars as pl

from divrec.errors import DivrecError
from divrec_training.data.columns import Table
from divrec_training.data.names import COUNTS, WITHDRAWN, spelling
from divrec_training.data.values import NO, YES, Coded, blank_to_null, parse_numbers

# Statuses that rule an item out, spelt without spaces. A feed may put a schema.org address before one.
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
        if not _is_simple(cells):
            table.notes.append(f"{table.name}: {name!r} holds neither a count nor a status, and is not used")
            continue
        out = rules_out(name, cells)
        if spelling(name) in COUNTS:
            out = out.set(_sells_without_stock(table), None)
        rows = pl.DataFrame({"item": items.values.gather(items.codes), "out": out})
        found[name] = rows.drop_nulls().group_by("item").agg(pl.col("out").all()).filter("out")["item"]
    if found and pl.concat(found.values()).n_unique() == items.values.drop_nulls().n_unique():
        names = ", ".join(repr(name) for name, item_ids in found.items() if len(item_ids))
        raise DivrecError(
            f"{table.name}: no item is available according to {names};"
            " name the right column with --stock-column, or pass --stock-column none"
        )
    return found


def _is_simple(cells: pl.Series) -> bool:
    return not cells.dtype.is_nested() and cells.dtype != pl.Duration


def _words(cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.String) if _is_simple(cells) else pl.Series(dtype=pl.String).clear(len(cells))
    return text.str.strip_chars().str.to_lowercase()


def _sells_without_stock(table: Table) -> pl.Series:
    """The rows whose count says nothing, as it is not kept or back orders are taken."""
    rows = pl.repeat(False, len(table.frame), eager=True)
    if "tracked" in table.columns:
        # A tracker is a program's name, or blank.
        blank = "" if "tracker" in spelling(table.columns["tracked"][0]) else "yes"
        rows |= _words(table.frame["tracked"]).fill_null(blank).is_in([*NO, "none"])
    if "backorders" in table.columns:
        rows |= _words(table.frame["backorders"]).is_in([*YES, "2", "continue", "notify"]).fill_null(False)
    return rows


def says_yes(text: pl.Series) -> pl.Series:
    """A date says when it happened."""
    return (parse_numbers(text) > 0).fill_null(text.is_in(YES) | text.str.contains(r"^\d+[-/.]\w+[-/.]\d+"))


def rules_out(name: str, cells: pl.Series) -> pl.Series:
    """Null where a cell is blank."""
    text = blank_to_null(_words(cells))
    is_off_sale = text.str.replace_all(r"[\W_]+", "").str.contains(OFF_SALE)
    if spelling(name) in WITHDRAWN:
        return says_yes(text) | is_off_sale
    numbers = parse_numbers(text)
    # Where 1 is online, 2 is a third state, such as disabled or pending.
    is_third = (numbers == 2) & spelling(name).endswith(("online", "published"))
    return ((numbers <= 0) | is_third).fill_null(text.is_in(NO) | is_off_sale)
