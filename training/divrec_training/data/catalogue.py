"""Items' titles, categories and groups, from whichever table has them."""

from dataclasses import dataclass, field
from unicodedata import normalize

import polars as pl

from divrec.model.arrays import Ragged
from divrec.model.events import plain
from divrec_training.data.columns import Table
from divrec_training.data.lists import TEXTS, joiner, split, typed_lists
from divrec_training.data.names import NOT_CATEGORIES
from divrec_training.data.options import NO_COLUMN
from divrec_training.data.values import NO, YES, Coded, plain_digits, positions_in, single
from divrec_training.data.variants import group_ids

NO_CATEGORY = ["", "(no genres listed)", "(not set)", "None", "NULL", "null", "NaN", "nan"]
PAIRS = {"item": pl.String, "value": pl.String}
CHANGES = pl.Schema(
    {"item_id": pl.String(), "title": pl.String(), "categories": TEXTS, "group_id": pl.String()}
)


@dataclass(frozen=True)
class Descriptions:
    """`titles`, `categories` and `group_ids` are (item, value) pairs."""

    item_ids: pl.Series
    titles: pl.DataFrame
    categories: pl.DataFrame
    group_ids: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=PAIRS))
    attributes: pl.DataFrame = field(default_factory=pl.DataFrame)
    """A row for each of `item_ids`, or no columns."""

    def updated(self, changes: pl.DataFrame) -> "Descriptions":
        """Apply item_id, categories, title and any group_id, where null leaves a field as it was."""
        changes = pl.concat([CHANGES.to_frame(), changes], how="diagonal_relaxed")
        changes = changes.select(CHANGES.names()).cast(CHANGES)

        def override(pairs: pl.DataFrame, column: str) -> pl.DataFrame:
            new = changes.select(item="item_id", value=column).drop_nulls()
            kept = pairs.join(new, on="item", how="anti")
            return pl.concat([kept, _exploded(new) if column == "categories" else new])

        item_ids = pl.concat([self.item_ids, changes["item_id"]]).unique().sort()
        rows = pl.Series(positions_in(self.item_ids, item_ids)).replace(-1, None)
        return Descriptions(
            item_ids,
            override(self.titles, "title"),
            override(self.categories, "categories"),
            override(self.group_ids, "group_id").filter(pl.col("value") != ""),
            self.attributes.select(pl.all().gather(rows)),
        )

    def title_list(self) -> list[str]:
        return self._for_each_item(self.titles)

    def group_list(self) -> list[str]:
        """Empty where no item has a group."""
        return self._for_each_item(self.group_ids) if len(self.group_ids) else []

    def _for_each_item(self, pairs: pl.DataFrame) -> list[str]:
        values = dict(pairs.iter_rows())
        return [values.get(item_id, "") for item_id in self.item_ids.to_list()]

    def category_rows(self) -> tuple[list[str], Ragged]:
        pairs = self.categories.filter(pl.col("item").is_in(self.item_ids.implode())).unique().sort("value")
        names = pairs["value"].unique().sort()
        owners, rows = positions_in(self.item_ids, pairs["item"]), positions_in(names, pairs["value"])
        return names.to_list(), Ragged.from_pairs(owners, rows, len(self.item_ids))


def read_catalogue(
    item_ids: pl.Series, tables: list[tuple[Table, Coded]], separator: str | None
) -> Descriptions:
    """Each field comes from the first table that has it. A table comes with its rows' item ids."""
    found: dict[str, pl.DataFrame] = {}
    for table, items in tables:
        for role in ("title", "category", "group"):
            if role in found:
                table.columns.pop(role, None)
            elif role == "category" and role in table.columns:
                found[role] = _categories(table, items, separator)
            elif role in table.columns:
                found[role] = _commonest(items, single(table, role), role)
    nothing = pl.DataFrame(schema=PAIRS)
    return Descriptions(item_ids, *(found.get(role, nothing) for role in ("title", "category", "group")))


def _pairs(items: Coded, cells: pl.Series) -> pl.DataFrame:
    """The distinct (item, value) pairs, with how many rows have each."""
    counted = pl.DataFrame({"item": items.codes, "value": cells}).group_by("item", "value").len()
    return counted.with_columns(item=items.values.gather(counted["item"])).drop_nulls()


def _commonest(items: Coded, cells: pl.Series, role: str) -> pl.DataFrame:
    """An order log describes an item many times, now and then as "damaged": the commonest wording wins."""
    pairs = _pairs(items, cells.cast(pl.String))
    pairs = pairs.with_columns(pl.col("value").str.strip_chars()).filter(pl.col("value") != "")
    if role == "group":
        pairs = pairs.with_columns(group_ids(pairs["value"])).drop_nulls()
    ranked = pairs.group_by("item", "value").sum().sort("len", "value", descending=[True, False])
    return ranked.unique("item", keep="first").drop("len")


def _is_flag(cells: pl.Series) -> bool:
    simple = cells.dtype.is_numeric() or cells.dtype in (pl.String, pl.Boolean)
    return simple and _words(cells.unique()).is_in(YES + NO).all()


def _words(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars().str.to_lowercase()


def adopt_flag_columns(table: Table) -> None:
    """Where no column is named like a category, two or more columns of 0 and 1 are the categories."""
    flags = [
        name
        for name in table.columns.get("attribute", [])
        if _is_flag(cells := table.frame[f"attribute {name}"])
        and cells.count()
        and not NOT_CATEGORIES.search(plain(name))
    ]
    # A few such columns among many others are attributes, and so are a few that say yes and no in words.
    in_words = any(_words(table.frame[f"attribute {name}"]).str.contains("[a-z]").any() for name in flags)
    if len(flags) > (3 if in_words else 1) and 3 * len(flags) >= len(table.columns["attribute"]):
        table.columns["category"] = flags
        table.columns["attribute"] = [name for name in table.columns["attribute"] if name not in flags]
        table.frame = table.frame.rename({f"attribute {name}": f"category {name}" for name in flags})


def _categories(table: Table, items: Coded, separator: str | None) -> pl.DataFrame:
    columns = {
        cells.name.removeprefix("category "): cells
        for cells in table.frame
        if cells.name.startswith("category ")
    }
    parts = []
    for name, cells in columns.items():
        if len(columns) > 1 and _is_flag(cells):
            pairs = _pairs(items, _words(cells).is_in(YES)).filter("value").with_columns(value=pl.lit(name))
        elif cells.dtype.is_nested():
            pairs = _exploded(_pairs(items, typed_lists(cells)))
        else:
            pairs = _pairs(items, cells.cast(pl.String))
            pairs = _exploded(pairs.with_columns(value=_split(table, name, pairs["value"], separator)))
        parts.append(pairs.select("item", pl.col("value").str.strip_chars()))
    pairs = pl.concat(parts).filter(~pl.col("value").is_in(NO_CATEGORY))
    _note_lookalikes(table, pairs["value"].unique().sort().to_list())
    return pairs.with_columns(plain_digits(pairs["value"]))


def _note_lookalikes(table: Table, names: list[str]) -> None:
    """They are not merged, because a request filters on the exact name."""
    first: dict[str, str] = {}
    for name in names:
        if (other := first.setdefault(normalize("NFKC", name).casefold().rstrip("."), name)) != name:
            table.notes.append(f"categories that differ only in spelling stay apart: {other!a}, {name!a}")
            return


def _exploded(pairs: pl.DataFrame) -> pl.DataFrame:
    return pairs.explode("value", empty_as_null=False).drop_nulls()


def _split(table: Table, name: str, cells: pl.Series, separator: str | None) -> pl.Series:
    if separator is None:
        separator, example = joiner(name, cells)
        if example:
            reading = "one category" if separator == NO_COLUMN else "several categories"
            table.notes.append(f"{example[:80]!r} is read as {reading} (--category-separator)")
    return split(cells, separator)
