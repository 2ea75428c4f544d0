"""The items source's other columns that describe groups of items, as a brand does."""

import polars as pl

from divrec_training.data.columns import Table
from divrec_training.data.values import Coded, blank_to_null

MAX_LENGTH = 100
# On average, a value must be shared by this many items.
MIN_ITEMS_PER_VALUE = 2
# Prices, sizes and dates do not start with a letter.
WORD = r"^\W*\p{L}"


def read_attributes(table: Table, items: Coded, item_ids: pl.Series) -> dict[str, list[str | None]]:
    """For each column of short, repeating text, the first value that each of `item_ids` has."""
    attributes = {}
    owners = items.values.gather(items.codes)
    for name in table.columns.pop("other", []):
        cells = table.frame[f"other {name}"]
        if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
            continue
        pairs = pl.DataFrame(
            {"item": owners, "value": blank_to_null(cells.cast(pl.String).str.strip_chars())}
        )
        pairs = pairs.drop_nulls().unique("item", keep="first")
        values = pairs["value"]
        if (
            values.n_unique() * MIN_ITEMS_PER_VALUE <= len(values)
            and (values.str.len_chars() <= MAX_LENGTH).all()
            and 2 * values.str.contains(WORD).sum() > len(values)
        ):
            attributes[name] = item_ids.replace_strict(pairs["item"], values, default=None).to_list()
    if attributes:
        table.columns["attribute"] = list(attributes)
    return attributes
