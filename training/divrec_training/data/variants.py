"""The items source's variants: their groups, and what each takes from its product."""

import re

import polars as pl

from divrec_training.data.columns import Table
from divrec_training.data.contents import OTHER_ROWS, VARIANT_ROWS, texts
from divrec_training.data.names import COUNTS, PRODUCT_STATUS, spelling
from divrec_training.data.stock import rules_out

# What one size or colour does not get from another.
OF_ONE_VARIANT = re.compile(
    "sale|special|discount|compare|promo|offer|clearance|stock|qty|quantity|inventory|availab|backorder|size"
    "|colou?r|option.*value|variantimage|sku|barcode|gtin|^(ean|upc|isbn|mpn)"
)


def group_ids(cells: pl.Series) -> pl.Series:
    """A database's 0 is no parent."""
    return texts(cells).replace("0", None)


def read_variants(table: Table, touched: pl.Series) -> pl.Series:
    """Set `table`'s group column and fill its blanks. Returns the ids of the rows that head variants."""
    items = texts(table.frame["item"])
    keys = [texts(table.frame.drop_in_place(f"key {name}")) for name in table.columns.pop("key", [])]
    if not {"group", "children", "row kind"} & table.columns.keys():
        return items.clear()
    rows = pl.int_range(len(items), eager=True)
    groups, parents = items.clear(len(items)), rows.clear(len(items))
    if "group" in table.columns:
        groups = group_ids(table.frame["group"])
        by_name = "parent" in spelling(table.columns["group"][0])
        parents = _named_parents(groups, [items, *keys] if by_name else [items])
    if "children" in table.columns:
        parents = parents.fill_null(_listing_parents(texts(table.frame["children"]), items))
    if "row kind" in table.columns:
        kinds = texts(table.frame["row kind"]).str.to_lowercase()
        above = rows.set(kinds.ne_missing("product"), None).forward_fill()
        parents = parents.fill_null(above.set(~kinds.is_in(VARIANT_ROWS).fill_null(False), None))
        table.frame = table.frame.with_columns(
            item=pl.when(~kinds.is_in(OTHER_ROWS).fill_null(False)).then("item")
        )

    names = pl.select(pl.coalesce(items, *keys, groups, "row " + (rows + 1).cast(pl.String))).to_series()
    is_parent = rows.is_in(parents.drop_nulls().implode())
    groups = names.zip_with(is_parent, names.gather(parents).fill_null(groups))
    table.frame = _inherited(table, items, groups.set(is_parent | parents.is_not_null(), None), parents)
    table.frame = table.frame.with_columns(group=groups)
    if "row kind" in table.columns and _only_products_are_logged(items, parents, touched):
        # Such variants are numbered on their own, so their ids may be other products'. They are its rows.
        is_variant = pl.lit(parents.is_not_null())
        table.frame = table.frame.with_columns(
            pl.when(~is_variant).then(pl.col("^title$")),
            item=pl.col("item").gather(parents.fill_null(rows)),
            group=pl.lit(None, pl.String),
        )
        is_parent = is_parent & False
    table.columns.setdefault("group", table.columns.get("children") or table.columns.get("row kind", []))
    for role in ("children", "row kind"):
        table.columns.pop(role, None)
    return items.filter(is_parent).drop_nulls()


def _only_products_are_logged(items: pl.Series, parents: pl.Series, touched: pl.Series) -> bool:
    of_variants = items.filter(~items.is_in(items.filter(parents.is_null()).drop_nulls().implode()))
    is_numbered = items.str.contains(r"^\d+$").all()
    return is_numbered and not touched.is_in(of_variants.implode()).any()


def _rows_of(wanted: pl.Series, ids: pl.Series) -> pl.Series:
    """The first row that has each of the wanted ids."""
    firsts = (ids.is_first_distinct() & ids.is_not_null()).arg_true()
    return wanted.replace_strict(ids.gather(firsts), firsts, default=None, return_dtype=pl.Int64)


def _named_parents(groups: pl.Series, keys: list[pl.Series]) -> pl.Series:
    """A parent's row is in no group itself. Its variants may name it by any of its ids, also as `id:12`."""
    wanted = groups.str.replace(r"^(?i)id:\s*", "")
    found = [_rows_of(wanted, key.set(groups.is_not_null(), None)) for key in keys]
    return pl.select(pl.coalesce(sorted(found, key=pl.Series.null_count))).to_series()


def _listing_parents(children: pl.Series, items: pl.Series) -> pl.Series:
    """From cells such as `a,b` or `sku=a,size=S|sku=b,size=M`."""
    parts = children.str.extract_all(r"[^|;,]+").to_frame("id").with_row_index("row")
    parts = parts.explode("id", empty_as_null=True)
    ids = parts["id"].str.strip_chars(" []\"'").str.replace(r"^(?i)(sku|id)[=:]", "")
    return parts["row"].cast(pl.Int64).gather(_rows_of(items, ids))


def _inherited(table: Table, items: pl.Series, groups: pl.Series, parents: pl.Series) -> pl.DataFrame:
    """`groups` is null in the rows of a group that has a parent's row."""
    frame, in_group = table.frame, groups.is_not_null()
    is_later = in_group & ~groups.is_first_distinct()
    is_untitled = texts(frame["title"]).is_null() if "title" in frame.columns else is_later
    of_product = (
        frame["tracked"].cast(pl.String).str.contains("(?i)product") if "tracked" in frame.columns else None
    )
    filled = []
    for cells in frame.drop("item", "group", "children", "row kind", strict=False):
        role, _, name = cells.name.partition(" ")
        text, is_status = texts(cells), role == "stock" and spelling(name) in PRODUCT_STATUS
        is_own = text.is_not_null()
        if is_status:
            # A variant that is "not visible individually" is sold on its product's page.
            is_own &= ~text.str.contains("(?i)individually").fill_null(False)
        # An item may have several rows, and what one of them says is enough.
        blank = ~is_own & ~items.is_in(items.filter(is_own).implode()).fill_null(False)
        donors = parents.set(~blank, None)
        if is_status:
            donors = parents.set(~(blank | rules_out(name, cells).gather(parents).fill_null(False)), None)
        elif role == "stock" and spelling(name) in COUNTS and of_product is not None:
            donors = parents.set(~(blank | of_product.gather(parents).fill_null(False)), None)

        takes = blank & in_group
        if takes.any():
            values = pl.DataFrame({"group": groups, "value": text}).drop_nulls().unique()["group"]
            if is_status:
                # One size may be withdrawn alone, but a column that only first rows fill is the product's.
                on_every_first = is_own.filter(in_group & ~is_later).all()
                takes &= (is_untitled | on_every_first) & (not is_own.filter(is_later).any())
            elif role not in ("title", "category"):
                takes &= (
                    role == "attribute"
                    and not OF_ONE_VARIANT.search(spelling(name))
                    and values.is_unique().all()
                )
            donors = donors.fill_null(_rows_of(groups, groups.set(~is_own, None)).set(~takes, None))
        filled.append(cells.gather(donors.fill_null(pl.int_range(len(cells), eager=True))))
    return frame.with_columns(filled)


def only_heading(heads: pl.Series, groups: pl.DataFrame, touched: pl.Series) -> pl.Series:
    """Of the `heads`, those that are not sold themselves. `groups` are (item, group) pairs.

    Some shops log the parent and not the variant. A product that nobody has chosen follows the others.
    """
    chosen = groups.filter(pl.col("item").is_in(touched.implode()))
    is_head = chosen["item"].is_in(heads.implode())
    sold = chosen.filter(is_head).join(chosen.filter(~is_head), on="value", how="anti")["item"]
    return (
        heads.clear() if len(sold) and is_head.all() else heads.filter(~heads.is_in(sold.implode())).unique()
    )
