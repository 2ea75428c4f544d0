"""The items source's other columns, as text, numbers, booleans and lists."""

import re

import polars as pl

from divrec.errors import DivrecError
from divrec.model.attributes import MAX_ATTRIBUTES, MAX_NAME_LENGTH, is_attribute_name
from divrec_training.data.columns import Table
from divrec_training.data.lists import TEXTS, joiner, split, typed_lists
from divrec_training.data.names import COUNTS, STOCK, spelling
from divrec_training.data.options import NO_COLUMN
from divrec_training.data.values import blank_to_null, parse_numbers

TYPE_NAMES = {pl.String(): "text", pl.Int64(): "number", pl.Float64(): "number", pl.Boolean(): "boolean"}
NO_TEXT = ["", "NULL", "null", "NaN", "nan", "N/A", "n/a", "#N/A", "(not set)"]
TRUE, FALSE = ["true", "yes", "t", "y"], ["false", "no", "f", "n"]
CURRENCY = (
    r"([A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CAD|AUD|NZD|CHF|JPY|CNY|HKD|SGD|INR|KRW|SEK|NOK|DKK|PLN|CZK|HUF|RON|TRY"
    r"|BRL|MXN|ARS|CLP|ZAR|AED|SAR|ILS|THB|IDR|MYR|PHP|VND|RUB|UAH|kr\.?|zł|Kč|Rs\.?|円|元)"
)
# No leading zeros, and no more digits than a float keeps: those are codes.
NUMBER = (
    r"^[-+\u2212]?((0|[1-9]\d{0,14}|[1-9]\d{0,2}([,.'\u2019\s]\d{2,3})*[,.'\u2019\s]\d{3})([.,]\d+)?|\.\d+)"
    r"([eE][-+]\d\d?)?$"
)
MONEY = re.compile("price|cost")
QUESTION = re.compile(r"^(?i:is|has|can)(?![a-z])|\?$")
PROSE = re.compile("description|bodyhtml|^body$|^content$|excerpt|summary|overview|synopsis")
# Of cells and of a list's parts, on average.
LONG_CELL, LONG_PART = 100, 30


def read_attributes(table: Table, owners: pl.Series, item_ids: pl.Series, *, named: bool) -> pl.DataFrame:
    """A row for each of `item_ids`. `owners` are the ids of the table's rows.

    Long text is left out, unless the columns were `named` by the user.
    """
    columns: dict[str, pl.Series] = {}
    sources = []
    for role in ("attribute", "stock"):
        for name in table.columns.get(role, []):
            cells = _typed(table, name, table.frame[f"{role} {name}"], keep_long=named)
            is_status = spelling(name) in STOCK.keys() - COUNTS
            if cells is None or (role == "stock" and (named or not cells.dtype.is_numeric() or is_status)):
                continue
            columns[_allowed_name(table, name, columns)] = cells
            sources.append(name)
    table.columns["attribute"] = sources
    if not columns:
        del table.columns["attribute"]
        return pl.DataFrame()
    attributes = _by_item(pl.DataFrame(columns), owners, item_ids)
    if attributes.width > MAX_ATTRIBUTES:
        counts = attributes.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
        if (counts > MAX_ATTRIBUTES).any():
            item = int(counts.to_numpy().argmax())
            raise DivrecError(
                f"{table.name}: {item_ids[item]!r} has {counts[item]} attributes, and the limit is"
                f" {MAX_ATTRIBUTES}; name those to keep, as in --attribute-column 'brand,price', or pass none"
            )
    return attributes


def type_names(attributes: pl.DataFrame) -> dict[str, str]:
    return {name: TYPE_NAMES.get(dtype, "list") for name, dtype in attributes.schema.items()}


def _allowed_name(table: Table, name: str, columns: dict[str, pl.Series]) -> str:
    if is_attribute_name(name):
        return name
    allowed = re.sub(r"[=<>!\0]", "_", name)[: MAX_NAME_LENGTH - 10].strip()
    while not is_attribute_name(allowed) or allowed in columns or allowed in table.header:
        allowed += "_"
    table.notes.append(f"{table.name}: a rule cannot name {name!r}, so that attribute is {allowed!r}")
    return allowed


def _by_item(rows: pl.DataFrame, owners: pl.Series, item_ids: pl.Series) -> pl.DataFrame:
    """An item with several rows, such as one for each store, has all their texts and the first number."""
    key = "="  # which is no attribute's name
    rows = rows.with_columns(owners.alias(key))
    if owners.is_duplicated().any():
        texts = [name for name, dtype in rows.drop(key).schema.items() if dtype == pl.String]
        sizes = rows.group_by(key).agg(pl.col(texts).drop_nulls().n_unique()).max()
        rows = rows.with_columns(pl.concat_list(name) for name in texts if sizes[0, name] > 1)
        rows = rows.group_by(key).agg(
            _without_blanks(pl.col(name).explode(empty_as_null=False).implode())
            if dtype == TEXTS
            else pl.col(name).drop_nulls().first()
            for name, dtype in rows.drop(key).schema.items()
        )
    return item_ids.to_frame(key).join(rows, on=key, how="left", maintain_order="left").drop(key)


def _without_blanks(lists: pl.Expr) -> pl.Expr:
    part = pl.element().str.strip_chars()
    lists = lists.list.eval(part.filter(~part.is_in(NO_TEXT))).list.unique(maintain_order=True)
    return pl.when(lists.list.len() > 0).then(lists)


def _typed(table: Table, name: str, cells: pl.Series, *, keep_long: bool) -> pl.Series | None:
    """None for a column that is empty, long text or of no usable type."""
    if cells.dtype in (pl.Struct, pl.Binary, pl.Duration, pl.Object):
        return None
    if cells.dtype.is_nested():
        cells = pl.select(_without_blanks(pl.lit(typed_lists(cells)))).to_series()
    elif cells.dtype.is_float() or cells.dtype.is_decimal():
        cells = cells.cast(pl.String).cast(pl.Float64)  # through text, a Float32's 19.99 stays 19.99
        cells = cells.set(~cells.is_finite().fill_null(True), None)
    elif cells.dtype != pl.Boolean:
        text = cells.cast(pl.String).str.strip_chars()
        text = text.set(text.is_in(NO_TEXT).fill_null(True), None)
        if (filled := blank_to_null(text)).count():
            if (booleans := _booleans(name, filled)) is not None:
                return booleans
            if (numbers := _numbers(table, name, filled)) is not None:
                return numbers
        return _text(name, text, keep_long=keep_long) if text.count() else None
    return cells if cells.count() else None


def _booleans(name: str, text: pl.Series) -> pl.Series | None:
    """A column of 0 and 1 may be a count, and one of nothing but F a gender."""
    words = text.str.to_lowercase()
    seen = set(words.drop_nulls().unique().head(5))
    if QUESTION.search(name) and seen <= {"0", "1"}:
        return words == "1"
    is_clear = (
        seen in ({"t", "f"}, {"y", "n"}) or any(len(word) > 1 for word in seen) or QUESTION.search(name)
    )
    return words.is_in(TRUE) if is_clear and seen <= {*TRUE, *FALSE} else None


def _numbers(table: Table, name: str, text: pl.Series) -> pl.Series | None:
    text = text.str.normalize("NFKC")
    bare = text.str.replace(rf"^(-?){CURRENCY}\s*", "${1}").str.replace(rf"(,-)?\s*{CURRENCY}$", "")
    fits = bare.str.contains(NUMBER).fill_null(False)
    is_money = bool(MONEY.search(spelling(name))) or bool((fits & (bare != text)).any())
    # "Call us" in a column of prices must not take away every `price<=20`.
    if fits.sum() < text.count() and not (is_money and 2 * fits.sum() > text.count()):
        return None
    if spelling(name).endswith(("ids", "sizes")) and bare.str.contains(",").any():
        return None
    bare = bare.set(~fits, None)
    pointed = bare.filter(bare.str.contains(r"[.,]"))
    if len(pointed) and pointed.str.contains(r"^-?[1-9]\d{0,2}\.\d{3}$").all():
        example = pointed.sort()[0]
        bare = bare.str.replace(".", "", literal=True) if is_money else bare
        reading = example.replace(".", "") if is_money else example
        table.notes.append(f"{table.name}: {example!r} in {name!r} is read as {float(reading):g}")
    numbers = parse_numbers(bare)
    if len(odd := text.filter(numbers.is_null() & text.is_not_null())):
        if not is_money:
            return None
        table.notes.append(f"{table.name}: {odd.sort()[0][:80]!r} in {name!r} is no number, and is left out")
    is_whole = (numbers == numbers.round()).all() and not is_money
    return numbers.cast(pl.Int64, strict=False) if is_whole else numbers


def _text(name: str, text: pl.Series, *, keep_long: bool) -> pl.Series | None:
    # An address is long, and no prose.
    is_address = text.str.contains(r"^https?://").sum() * 2 > text.count()
    is_long = _mean_length(text) > LONG_CELL and not is_address
    is_prose = PROSE.search(spelling(name)) or (is_long and _mean_length(_pieces(text)) > LONG_PART)
    if is_prose:
        return text if keep_long else None
    if not text.str.contains(r"[|;,\]}]").any() and not name.endswith("_seq"):
        return text
    separator, _ = joiner(name, text.drop_nulls(), names_things=True)
    lists = split(text, separator)
    if separator == NO_COLUMN and lists.list.join("|").eq_missing(text).all():
        return text if keep_long or not is_long else None
    return pl.select(_without_blanks(pl.lit(lists))).to_series()


def _pieces(text: pl.Series) -> pl.Series:
    return text.head(1000).str.extract_all(r"[^|;,]+").explode(empty_as_null=False)


def _mean_length(text: pl.Series) -> float:
    return float(text.str.len_chars().sum()) / max(text.count(), 1)
