"""From cells to ids and numbers. Cleaning works on the distinct values, which are far fewer than the rows."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from divrec.model.arrays import Flags, Rows
from divrec_training.data.columns import Table

MAX_ID_LENGTH = 256
ROUNDED = r"^\d[.,]\d+[eE]\+\d\d$"
NOT_IDS = {
    r"\n": "spans lines, which points to a stray quotation mark; remove or close it",
    ROUNDED: "is a long number that a spreadsheet has rounded; export the ids as text",
    r'^\[\s*([{"\'].*|.*,.*)\]$': "is a list, not an id; export a row for each of its entries",
    r'^\{".*\}$': "is a JSON object, not an id; export the id as a field of its own",
}
YES = ["1", "1.0", "1,0", "true", "t", "yes", "y", "x"]
NO = ["0", "0.0", "0,0", "false", "f", "no", "n", ""]
BLANKS = ["", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", "(not set)", "[]"]
BLANKS += ["0000-00-00", "0000-00-00 00:00:00"]
DECIMAL_COMMA = r",(\d{1,2}|\d{4,})(e.*)?$|^-?0,|^-?\d{1,3}(\.\d{3}){2,}$|\.\d{3},"


class Coded(NamedTuple):
    """Row i holds `values[codes[i]]`. Values may repeat, and are null where a cell is empty."""

    codes: Rows
    values: pl.Series

    def holds(self, value: str | None) -> Flags:
        return self.marked(self.values.eq_missing(value))

    def marked(self, marks: pl.Series) -> Flags:
        """The rows whose value has a mark."""
        matches = marks.fill_null(False).to_numpy()
        return matches[self.codes] if matches.any() else np.zeros(len(self.codes), np.bool_)

    def where(self, keep: Flags) -> "Coded":
        """Values that no kept row holds become null."""
        codes = self.codes[keep]
        unused = np.bincount(codes, minlength=len(self.values)) == 0
        return Coded(codes, self.values.set(pl.Series(unused), None))

    def rows_in(self, vocabulary: pl.Series) -> Rows:
        """Each row's position in `vocabulary`, or -1."""
        return positions_in(vocabulary, self.values).take(self.codes)


def positions_in(vocabulary: pl.Series, values: pl.Series) -> Rows:
    found = values.cast(pl.Enum(vocabulary), strict=False).to_physical()
    return found.cast(pl.Int32).fill_null(-1).to_numpy()


def distinct(*columns: pl.Series) -> pl.Series:
    return pl.concat(columns).drop_nulls().unique().sort()


def on_all_cores(cells: pl.Series, change: pl.Expr) -> pl.Series:
    return cells.to_frame().lazy().select(change).collect(engine="streaming").to_series()


def coded(cells: pl.Series, *, strip: bool = True) -> Coded:
    categories = pl.Categories.random()
    packed = on_all_cores(cells, pl.first().cast(pl.String).fill_null("").cast(pl.Categorical(categories)))
    codes = packed.to_physical()
    every_code = pl.int_range(pl.lit(codes).max().fill_null(-1).cast(pl.Int64) + 1, dtype=pl.UInt32)
    text = pl.select(every_code.cat.to(packed.dtype).cast(pl.String)).to_series()
    return Coded(
        codes.to_numpy().view(np.int32), (text.str.strip_chars() if strip else text).replace("", None)
    )


def single(table: Table, role: str) -> pl.Series:
    """A column that must hold one text, number or date in each row."""
    cells = table.frame[role]
    if cells.dtype.is_nested() or cells.dtype in (pl.Time, pl.Duration):
        raise table.reject(
            role, cells.dtype, f"is the wrong type of column; choose another with --{role}-column"
        )
    return cells


def ids(table: Table, role: str) -> Coded:
    """A few ids that a spreadsheet has rounded are left for the caller to drop; see `rounded`."""
    cells = single(table, role)
    optional = role == "order"
    way_out = ", or pass --order-column none" if optional else ""
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
        if len(huge := cells.filter(cells.abs() > 2.0 ** (24 if cells.dtype == pl.Float32 else 53))):
            raise table.reject(role, huge[0], f"has lost digits as a float; export the ids as text{way_out}")
    elif cells.dtype == pl.Binary:
        cells = cells.bin.encode("hex")
    codes, values = coded(cells)
    if optional:
        values = blank_to_null(values)
    for pattern, problem in NOT_IDS.items():
        if len(bad := values.filter(values.str.contains(pattern))):
            count = np.count_nonzero(rounded(Coded(codes, values)))
            if (
                pattern == ROUNDED
                and not optional
                and 2 * count < len(codes)
                and count <= max(3, len(codes) / 20)
            ):
                continue
            raise table.reject(role, bad.sort()[0], problem + way_out)
    if len(long := values.filter(values.str.len_chars() > MAX_ID_LENGTH)):
        raise table.reject(
            role,
            long[0],
            f"is over the {MAX_ID_LENGTH} characters that an id may have; choose another column{way_out}",
        )
    return Coded(codes, plain_digits(values))


def rounded(ids: Coded) -> Flags:
    return ids.marked(ids.values.str.contains(ROUNDED))


def plain_digits(text: pl.Series) -> pl.Series:
    """17850.0 is 17850 in a column of whole numbers. Among other names, "1.0" is a name like any other.

    An apostrophe before digits only keeps a spreadsheet from taking them for a number.
    """
    if text.str.starts_with("'").any():
        text = text.str.replace(r"^'(\d[\d-]*)$", "${1}")
    whole = text.str.contains(r"^-?(0|[1-9]\d*)([.,]0+)?$|" + ROUNDED).all()
    return text.str.replace(r"[.,]0+$", "") if whole else text


def blank_to_null(text: pl.Series) -> pl.Series:
    return text.set(text.str.to_lowercase().is_in(BLANKS).fill_null(False), None)


def parse_numbers(text: pl.Series, *, small: bool = False) -> pl.Series:
    """Null where a cell is no number. In `small` numbers a comma never marks thousands."""
    text = (
        text.str.normalize("NFKC")
        .str.to_lowercase()
        .replace({"true": "1", "yes": "1", "false": "0", "no": "0"})
    )
    text = text.str.replace_all(r"[\s'\u2019]", "").str.replace("\u2212", "-")
    text = text.str.replace(r"^\((.+)\)$|^(.+)-$", "-${1}${2}")  # as accountants write a return
    if small or text.str.contains(DECIMAL_COMMA).any():
        thousands = r"^-?\d{1,3}(\.\d{3})+,\d+$|^-?\d{1,3}(\.\d{3}){2,}$"
        grouped = text.str.contains(thousands if small else thousands + r"|^-?[1-9]\d{0,2}\.\d{3}$")
        text = text.str.replace_all(".", "", literal=True).zip_with(grouped.fill_null(False), text)
        text = text.str.replace(",", ".")
    else:
        text = text.str.replace_all(r",(\d{3})", "${1}")
    parsed = text.cast(pl.Float64, strict=False)
    return parsed.set(~parsed.is_finite().fill_null(True), None)


def numbers(table: Table, role: str) -> NDArray[np.float32]:
    """NaN where a cell is blank."""
    cells = single(table, role)
    if cells.dtype.is_numeric() and not np.isinf(values := cells.cast(pl.Float32).to_numpy()).any():
        return values
    codes, text = coded(cells)
    text = blank_to_null(text)
    parsed = parse_numbers(text, small=role == "rating")
    if len(bad := text.filter(parsed.is_null() & text.is_not_null())):
        raise table.reject(role, bad.sort()[0], f"is not a number; correct it, or pass --{role}-column none")
    # Where no other number has a point, 1.200 may be a weight or twelve hundred.
    pointed = text.filter(text.str.contains(".", literal=True))
    if role == "quantity" and len(pointed) and pointed.str.contains(r"^-?[1-9]\d{0,2}\.\d{3}$").all():
        example = pointed.sort()[0]
        number = parsed.filter(text == example)[0]
        table.notes.append(f"{table.name}: the quantity {example!r} is read as {number:g}")
    return parsed.cast(pl.Float32).to_numpy()[codes]
