"""A variant's name as an order's line gives it, such as "Coat - S / Red", for shops that keep no SKUs."""

import re

import polars as pl

from divrec_training.data.columns import Source
from divrec_training.data.contents import texts
from divrec_training.data.names import WEAK, Name, spelling

OPTION = re.compile(r"option\d*value\d*")


def add_variant_names(items: Source) -> None:
    """Make the product's title with the variant's options one more column that could be the item's id."""
    options = [label for label in items.frame.columns if OPTION.fullmatch(spelling(label))]
    titles, groups = items.candidates["title"], items.candidates["group"]
    if not (options and titles and groups) or items.layout.given["item"]:
        return
    title, group = next(iter(titles)), next(iter(groups))
    cells = pl.DataFrame([texts(items.frame[label]) for label in dict.fromkeys([title, group, *options])])
    values = pl.concat_str(options, separator=" / ", ignore_nulls=True).replace("", None)
    product = pl.col(title).fill_null(pl.col(title).forward_fill().over(group))
    # A product's only variant has a stand-in for its options, which orders leave out.
    is_alone = (values.count().over(group) <= 1) & values.str.contains("(?i)^default").fill_null(True)
    name = pl.when(is_alone).then(pl.col(title)).otherwise(product + " - " + values)
    label = f"{title} with {options[0]}"
    items.frame = items.frame.with_columns(cells.select(name.alias(label)))
    items.candidates["item"][label] = Name(2 * WEAK - 1, label, 0)
