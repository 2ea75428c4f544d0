"""Whether what a column holds suits a role that its name suggests."""

import re
from collections.abc import Mapping

import polars as pl

from divrec.model.events import USUAL_TYPES, plain
from divrec_training.data.columns import Source
from divrec_training.data.names import VALID, Name, spelling
from divrec_training.data.placeholders import ANY_PLACEHOLDER
from divrec_training.data.values import blank_to_null, parse_numbers, plain_digits

# Runs of neighbouring rows keep the lines of an order together.
RUNS, RUN_ROWS = 20, 2500
TIME = r"\d[-/. ]\w+[-/., ]+\d\d|^[A-Za-z]{3,9} \d|^\d{8,}(\.\d+)?$"
ORDER_NUMBER = r"^(#\S*\d|\S*\d{4})\S*$"
RATING_EVENTS = ("rating", "rate", "rated", "review")
CANCELLED = (
    r"cancel|refunded|^refund$|void|fail|declin|reject|denied|returned|^return$|chargeback|fraud|trash"
    r"|^incomplete$|abandoned|draft$"
)
# As in "partially refunded", "not cancelled" or "cancellation requested".
STILL_STANDS = r"part|^(no|un)|request"
VALUE_NAMES = ("value", "eventvalue")
# What a shop platform calls its kinds of product, which are no categories.
PRODUCT_KINDS = (
    "^(simple|variable|variation|configurable|grouped|bundle|virtual|downloadable|external|physical)\\b"
)
VARIANT_ROWS, OTHER_ROWS = ["variant", "variation", "sku"], ["image", "video", "rule"]
FLAGS = [
    {"0", "1"},
    {"y", "n"},
    {"t", "f"},
    {"yes", "no"},
    {"true", "false"},
    {"yes"},
    {"no"},
    {"true"},
    {"false"},
]
# Larger groups, on average, are ranges or departments.
MAX_VARIANTS = 30


def texts(cells: pl.Series) -> pl.Series:
    """Cells as ids are spelt, and null where they are blank."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
        cells = pl.Series(
            [None if cell in (None, []) else str(cell) for cell in cells.to_list()], dtype=pl.String
        )
    return plain_digits(blank_to_null(cells.cast(pl.String).str.strip_chars()))


class Sample:
    """Some rows of a source, as `texts`."""

    def __init__(self, source: Source) -> None:
        self.source, self._columns = source, dict[str, pl.Series]()

    def __getitem__(self, label: str) -> pl.Series:
        if label not in self._columns:
            cells = self.source.frame[label]
            if (step := len(cells) // RUNS) > RUN_ROWS:
                cells = pl.concat([cells.slice(run * step, RUN_ROWS) for run in range(RUNS)])
            self._columns[label] = texts(cells)
        return self._columns[label]

    def rows(self, **labels: str) -> pl.DataFrame:
        return pl.DataFrame({name: self[label] for name, label in labels.items()})

    def filled(self, label: str, units: list[str], *, as_ids: bool) -> int:
        """How many units have a value. A row's unit is its first value in the `units` columns, or itself."""
        blanks = ANY_PLACEHOLDER if as_ids else ["uncategorized", "uncategorised"]
        is_filled = ~self[label].str.to_lowercase().is_in(blanks).fill_null(True)
        if not units:
            return int(is_filled.sum())
        owners = pl.select(pl.coalesce(*(self[unit] for unit in units))).to_series().filter(is_filled)
        return owners.drop_nulls().n_unique() + owners.null_count()

    def spans(self, label: str, other: str | None) -> bool:
        """Whether some value goes with several values of the `other` column, or without one, several rows."""
        values = self[label].drop_nulls()
        if other:
            values = self.rows(value=label, other=other).drop_nulls().unique()["value"]
        values = values.filter(~values.str.to_lowercase().is_in(ANY_PLACEHOLDER))
        return values.n_unique() < len(values)


def fits(role: str, label: str, name: Name, sample: Sample, chosen: Mapping[str, list[str]]) -> bool:
    """A usual name is trusted, except a category's. A weak one must be borne out."""
    roles = {other: labels[0] for other, labels in chosen.items()}
    if role == "category":
        words = sample[label].drop_nulls().str.to_lowercase()
        if 2 * words.str.contains(PRODUCT_KINDS).sum() > len(words) and "type" in spelling(label):
            return False
        if {"order", "item"} <= roles.keys() and _describes_orders(label, sample, roles):
            return False
    if role == "status" and spelling(label) in VALID:  # elsewhere it marks a validation split
        return "order" in roles
    if role == "status" and spelling(label) == "state":  # more often part of an address
        return says_cancelled(texts(sample.source.frame[label].unique())).any()
    if role == "time" and is_clock(sample[label]):
        return False
    if not name.is_weak:
        return True
    words = sample[label].drop_nulls().str.to_lowercase()
    if words.is_empty() or (role != "category" and sample.source.frame[label].dtype.is_nested()):
        return False
    match role:
        case "title":
            return words.str.contains(r"\p{L}").any() and {*words.unique().head(3)} not in FLAGS
        case "user" | "item" | "category":
            return {*words.unique().head(3)} not in FLAGS and not words.str.contains(r"^\d+[.,]\d\d?$").all()
        case "time":
            return _nearly_all(words, TIME)
        case "quantity":
            return not parse_numbers(words).has_nulls()
        case "rating":
            return _is_rating(label, sample, roles)
        case "event":
            return 2 * sum(plain(word) in USUAL_TYPES for word in words.to_list()) > len(words)
        case "order":
            return _is_order(label, sample, words)
        case "group":
            return _is_group(label, sample, roles)
        case "row kind":
            kinds = set(words.unique())
            return words[0] == "product" and {"product"} < kinds <= {"product", *VARIANT_ROWS, *OTHER_ROWS}
    return True


def says_cancelled(text: pl.Series) -> pl.Series:
    words = text.str.to_lowercase().str.replace_all(r"[\W_]+", "")
    return words.str.contains(CANCELLED) & ~words.str.contains(STILL_STANDS)


def is_clock(cells: pl.Series) -> bool:
    """Whether they are times of day, with no date."""
    return _nearly_all(cells.drop_nulls(), r"^\d\d?:\d\d[\d:.]* ?([AaPp][Mm])?$")


def _nearly_all(words: pl.Series, pattern: str) -> bool:
    """A row of totals, or the header again, does not change what a column is."""
    fitting = int(words.str.contains(pattern).sum())
    return len(words) - fitting < min(fitting, 2 + len(words) / 100)


def _describes_orders(label: str, sample: Sample, roles: dict[str, str]) -> bool:
    """An order's own column has one value in each order, whatever the items."""
    rows = sample.rows(order=roles["order"], item=roles["item"], value=label).drop_nulls(["order", "item"])
    value, is_first = rows["value"], rows["order"].is_first_distinct()
    if not value.count() or sample.spans(roles["order"], label):
        return False
    is_skipped = rows.select(pl.col("value").first().over("order")).to_series().filter(~is_first).count()
    if spelling(label) == "tags" or (is_skipped and not value.filter(~is_first).count()):
        return True
    # An item may move to another category, but not again and again.
    counts = rows.filter(pl.len().over("item") > 1).group_by("item", "value").len()
    unusual = counts.group_by("item").agg(pl.col("len").sum() - pl.col("len").max())["len"].sum()
    return 10 * int(unusual) > value.count()


def _is_rating(label: str, sample: Sample, roles: dict[str, str]) -> bool:
    cells = sample[label]
    if spelling(label) in VALUE_NAMES:
        return "event" in roles and cells.filter(is_rating_event(sample[roles["event"]])).count() > 0
    if spelling(label) == "label":
        return {*cells.drop_nulls().unique().head(3)} == {"0", "1"}
    if parse_numbers(cells, small=True).count() < cells.count() or "item" not in roles:
        return False
    # One that never differs for an item is the item's average.
    items = sample[roles["item"]].filter(cells.is_not_null())
    return sample.spans(roles["item"], label) or 2 * items.n_unique() > len(items)


def is_rating_event(types: pl.Series) -> pl.Series:
    return types.str.to_lowercase().is_in(RATING_EVENTS).fill_null(False)


def _is_order(label: str, sample: Sample, words: pl.Series) -> bool:
    """An order has one customer. A bare "name" must also look like an order's number."""
    if spelling(label) == "name" and not _nearly_all(words, ORDER_NUMBER):
        return False
    return not any(sample.spans(label, user) for user in list(sample.source.candidates["user"])[:1])


def _is_group(label: str, sample: Sample, roles: dict[str, str]) -> bool:
    if "item" not in roles:
        return False
    pairs = sample.rows(group=label, item=roles["item"]).drop_nulls().filter(pl.col("group") != "0").unique()
    groups = pairs["group"].n_unique()
    return len(pairs) <= MAX_VARIANTS * groups and (
        groups < len(pairs) or bool(re.search("parent|group", spelling(label)))
    )
