"""From a column of dates, times or epoch numbers to epoch seconds. A time without a zone is UTC."""

from itertools import product

import numpy as np
import polars as pl
from numpy.typing import NDArray

from divrec.errors import DivrecError
from divrec_training.data.columns import Table
from divrec_training.data.values import blank_to_null, coded, on_all_cores, parse_numbers, single

PLAIN_DATES = [
    *["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%y", "%d.%m.%Y", "%Y%m%d"],
    *["%d-%b-%y", "%d-%b-%Y", "%d %B %Y", "%B %d %Y", "%d/%b/%Y", "%a %d %B %Y", "%a %B %d %Y"],
]
ORDERS = {
    "day-first": ["%d/%m/%y", "%d/%m/%Y", "%d-%m-%y", "%d-%m-%Y", "%d %m %Y"],
    "month-first": ["%m/%d/%y", "%m/%d/%Y", "%m-%d-%y", "%m-%d-%Y", "%m %d %Y"],
    "year-first": ["%y-%m-%d"],
}
CLOCKS = ["", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p", " %H:%M:%S%.f%#z", " %H:%M%#z"]
EARLIEST, LATEST = -5e9, 1e11  # the years 1811 and 5138


def times(table: Table, date_format: str | None) -> NDArray[np.float64]:
    """NaN where a cell is blank."""
    cells = single(table, "time")
    if cells.dtype in (pl.Date, pl.Datetime):
        seconds = (cells.dt.epoch("us") / 1e6).to_numpy()
    elif date_format not in (None, *ORDERS):
        codes, text = coded(cells)
        text = blank_to_null(text)
        try:
            parsed = _strptime(text, str(date_format))
        except pl.exceptions.ComputeError as error:
            raise DivrecError(f"--date-format {date_format}: {str(error).splitlines()[0]}") from error
        if len(bad := text.filter(parsed.is_null() & text.is_not_null())):
            raise table.reject("time", bad.sort()[0], f"does not fit --date-format {date_format}")
        seconds = parsed.to_numpy()[codes]
    else:
        seconds = _detected(table, cells, date_format)
    if len(odd := np.flatnonzero((seconds < EARLIEST) | (seconds > LATEST))):
        raise table.reject(
            "time", cells[int(odd[0])], "is not a time; correct it, or pass --time-column none"
        )
    return seconds + _time_of_day(table.frame["clock"]) if "clock" in table.columns else seconds


def _time_of_day(cells: pl.Series) -> NDArray[np.float64]:
    codes, text = coded(cells)
    return _parse("1970-01-01 " + text, ["%Y-%m-%d"]).fill_null(0).to_numpy()[codes]


def _detected(table: Table, cells: pl.Series, order: str | None) -> NDArray[np.float64]:
    # Machine-written columns, which are the long ones, keep to one form and need no cleaning.
    sample = cells.gather_every(len(cells) // 1000 + 1).drop_nulls()
    if sample.cast(pl.Float64, strict=False).count() == len(sample):
        numbers = on_all_cores(cells, pl.first().cast(pl.Float64, strict=False))
        if numbers.count() == cells.count():
            return _from_numbers(table, numbers).to_numpy()
    elif pattern := _only_pattern(sample.cast(pl.String), order):
        seconds = _strptime(cells.cast(pl.String), pattern)
        if seconds.count() == cells.count():
            return seconds.to_numpy()

    codes, text = coded(cells)
    text = blank_to_null(text)
    numbers = parse_numbers(text)
    seconds = _from_numbers(table, numbers).fill_null(
        _from_dates(table, text.set(numbers.is_not_null(), None), order)
    )
    return seconds.to_numpy()[codes]


def _only_pattern(sample: pl.Series, order: str | None) -> str | None:
    dates = [*PLAIN_DATES, *(date for name in ([order] if order else ORDERS) for date in ORDERS[name])]
    patterns = [date + clock for date, clock in product(dates, CLOCKS)]
    patterns += [f"%Y-%m-%dT{clock.strip()}" for clock in CLOCKS]
    counts = (
        sample.head(1).to_frame().select(_seconds(pattern).alias(pattern) for pattern in patterns).count()
    )
    fitting = [
        pattern for pattern in patterns if counts[0, pattern] and not _strptime(sample, pattern).has_nulls()
    ]
    return fitting[0] if len(fitting) == 1 else None


def _from_numbers(table: Table, numbers: pl.Series) -> pl.Series:
    values = numbers.to_numpy()
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    for scale, pattern in ((1, "%Y%m%d"), (1e6, "%Y%m%d%H%M%S")):
        if 1900_00_00 * scale < low <= high < 2100_00_00 * scale:
            dates = _strptime(numbers.cast(pl.Int64, strict=False).cast(pl.String), pattern)
            if dates.count() == numbers.count():
                return dates
    if 29_221 <= low <= high < 55_000:  # 1980 to 2050
        table.notes.append(f"{table.name}: times are read as a spreadsheet's day numbers")
        return ((numbers - 25_569) * 86_400).round(3)
    if high >= LATEST:
        # Each value shows its own unit, since logs do switch between seconds and milliseconds.
        unit = np.array([1, 1e3, 1e6, 1e9])[np.searchsorted([1e11, 1e14, 1e17], values, side="right")]
        return pl.Series(values / unit, nan_to_null=True)
    return numbers


def _from_dates(table: Table, text: pl.Series, order: str | None) -> pl.Series:
    tidy = text.str.replace(r"(\d)T(\d)", "${1} ${2}").str.replace(r"(:\d\d),(\d)", "${1}.${2}")
    tidy = tidy.str.replace_all(r"[,\s]+", " ").str.replace(r" ?(UTC|GMT|Z)$", "")
    tidy = tidy.str.replace(r" (?:UTC|GMT)?([+-][\d:]+)$", "${1}")
    plain = _parse(tidy, PLAIN_DATES)
    rest = tidy.set(plain.is_not_null(), None)
    readings = {name: _parse(rest, ORDERS[name]) for name in ([order] if order else ORDERS)}
    (name, best), *others = sorted(readings.items(), key=lambda reading: reading[1].null_count())
    if len(bad := text.filter(best.is_null() & rest.is_not_null())):
        kind = f"a {name} date like the others" if best.count() else "a date"
        advice = "correct it, or pass a --date-format such as '%d/%m/%Y', or --time-column none"
        raise table.reject("time", bad.sort()[0], f"is not {kind}; {advice}")
    for rival, seconds in others:
        if seconds.count() == best.count() and len(unsure := text.filter(seconds != best)):
            problem = f"may be {name} or {rival}; pass --date-format {name} or --date-format {rival}"
            raise table.reject("time", unsure.sort()[0], problem)
    return plain.fill_null(best)


def _parse(text: pl.Series, dates: list[str]) -> pl.Series:
    """Null where no pattern fits. Each pattern is tried on one cell of each shape before all the cells."""
    shapes = pl.DataFrame({"text": text, "shape": text.str.replace_all(r"\d", "0")}).drop_nulls()
    samples = shapes.group_by("shape").head(20)["text"]
    seconds = pl.repeat(None, len(text), dtype=pl.Float64, eager=True)
    for date, clock in product(dates, CLOCKS):
        if _strptime(samples, date + clock).count():
            seconds = seconds.fill_null(_strptime(text.set(seconds.is_not_null(), None), date + clock))
    return seconds


def _strptime(text: pl.Series, pattern: str) -> pl.Series:
    return on_all_cores(text, _seconds(pattern))


def _seconds(pattern: str) -> pl.Expr:
    seconds = (
        pl.first().str.to_datetime(pattern, time_unit="us", strict=False, cache=False).dt.epoch("us") / 1e6
    )
    return pl.when(seconds >= EARLIEST).then(seconds)  # %Y takes "24" for the year 24
