"""One table, written in every form, reads back as the same data."""

import csv
import gzip
import io
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from divrec_training.data.load import load_dataset
from divrec_training.data.options import DataOptions
from tests.data.helpers import categories_of, load, rows_of

IDS = ["007", "7", "NA", "null", "1e5", "a/b", "é", "12345678901234567890123", "1.50", "#1", "a b", "x,y;z"]
MINUTES = st.integers(16_000_000, 30_000_000).map(lambda minute: 60 * minute)
ROW = st.tuples(st.sampled_from(IDS), st.sampled_from(IDS), MINUTES, st.sampled_from([1, 2.5, 3.5, 4, 5]))
# The fixed rows span the rating scale, and the 25th says which part of a date is the day.
TABLES = st.lists(ROW, max_size=15).map(
    lambda rows: [("u", "i", 1_703_500_200, 5), ("u", "7", 10**9 + 20, 1), *rows]
)
HEADERS = st.sampled_from(
    [
        ["user_id", "item_id", "timestamp", "rating"],
        ["userId", "movieId", "Date", "Stars"],
        ["CUSTOMER_ID", "SKU", "ORDER_DATE", "RATING"],
        [" Member", "Stock Code ", "created_at", "overall"],
    ]
)


def local(pattern, zone=UTC):
    return lambda seconds: datetime.fromtimestamp(seconds, zone).strftime(pattern)


TIME_STYLES = [
    str,
    lambda seconds: f"{seconds}000",
    lambda seconds: f"{seconds}.0",
    *map(local, ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%dT%H:%M:%S.000Z", "%Y/%m/%d %H:%M"]),
    *map(
        local, ["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M:%S", "%m/%d/%y %H:%M", "%Y%m%d%H%M%S"]
    ),
    *map(local, ["%d-%b-%Y %H:%M", "%B %d, %Y %I:%M:%S %p", "%a, %d %b %Y %H:%M:%S GMT"]),
    local("%Y-%m-%dT%H:%M:%S%z", timezone(timedelta(hours=5, minutes=30))),
    local("%Y-%m-%d %H:%M:%S-08", timezone(timedelta(hours=-8))),
]


def expected(table):
    """Worked out without the readers: a low rating also takes back the likes before it."""
    low = [(user, item, time) for user, item, time, rating in table if rating < 3]
    return [
        (user, item, time, float(not any((u, i) == (user, item) and t >= time for u, i, t in low)))
        for user, item, time, _ in sorted(table, key=lambda row: (row[0], row[2]))
    ]


@settings(max_examples=120)
@given(
    table=TABLES,
    header=st.none() | HEADERS,
    separator=st.sampled_from([",", ";", "\t", "|", "::"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    time_style=st.sampled_from(TIME_STYLES),
    quirks=st.fixed_dictionaries(
        dict.fromkeys(["title", "blank rows", "spaces", "decimal comma", "quoted", "gzip"], st.booleans())
    ),
)
def test_delimited_text(tmp_path_factory, table, header, separator, line_end, encoding, time_style, quirks):
    def line(cells):
        cells = [f" {cell} " if quirks["spaces"] else cell for cell in cells]
        if separator == "::":
            return separator.join(cells)
        quoting = csv.QUOTE_ALL if quirks["quoted"] else csv.QUOTE_MINIMAL
        csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting).writerow(cells)
        return text.getvalue().removesuffix("\r\n")

    point = "," if quirks["decimal comma"] else "."
    lines = [line([u, i, time_style(time), str(rating).replace(".", point)]) for u, i, time, rating in table]
    if quirks["blank rows"]:
        lines[1:1] = ["", separator * 3]
    flags = {"encoding": "cp1252"} if encoding == "cp1252" else {}
    if header:
        lines[:0] = ["Ratings by customer, 2024", "", line(header)][0 if quirks["title"] else 2 :]
    else:
        flags |= {"user_column": "1", "item_column": "2", "time_column": "3", "rating_column": "4"}
    content = line_end.join(lines).encode(encoding)
    path = tmp_path_factory.mktemp("form") / ("log.csv.gz" if quirks["gzip"] else "log.csv")
    path.write_bytes(gzip.compress(content) if quirks["gzip"] else content)
    assert rows_of(load_dataset(DataOptions(str(path), **flags))) == expected(table)


def frame(header, table):
    columns = pl.DataFrame(table, header, orient="row", infer_schema_length=None)
    return columns.with_columns(pl.from_epoch(header[2]))


def parquet(folder, header, table):
    frame(header, table).write_parquet(folder / "log [1].parquet")
    return folder / "log [1].parquet"


def parquet_folder(folder, header, table):
    for day, part in enumerate([table[:1], table[1:]]):
        frame(header, part).write_parquet(folder / f"day={day}" / "part.parquet", mkdir=True)
    (folder / "_SUCCESS").touch()
    return folder


def parquet_glob(folder, header, table):
    return parquet_folder(folder, header, table) / "*" / "*.parquet"


def json_lines(folder, header, table):
    def as_written(cell):
        return int(cell) if isinstance(cell, str) and cell.isdigit() and cell[0] != "0" else cell

    lines = [json.dumps(dict(zip(header, map(as_written, row), strict=True))) for row in table]
    (folder / "log.jsonl").write_text("\n".join(lines), encoding="utf-8-sig")
    return folder / "log.jsonl"


def workbook(folder, header, table):
    with xlsxwriter.Workbook(folder / "log.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet("About").write(0, 0, "An export")
        sheet = book.add_worksheet("Ratings")
        sheet.write(0, 1, "Ratings by customer")
        for at, row in enumerate([header, *frame(header, table).rows()]):
            sheet.write_row(at + 2, 1, [7.0 if cell == "7" else cell for cell in row])
    return folder / "log.xlsx"


def sqlite(folder, header, table):
    with closing(sqlite3.connect(folder / "shop.db")) as database, database:
        database.execute(f"CREATE TABLE 'order' ({', '.join(map(repr, header))})")
        rows = [[7 if cell == "7" else cell for cell in row] for row in table]
        database.executemany("INSERT INTO 'order' VALUES (?, ?, ?, ?)", rows)
    return f"sqlite:///{folder / 'shop.db'}"


@pytest.mark.parametrize("write", [parquet, parquet_folder, parquet_glob, json_lines, workbook, sqlite])
@settings(max_examples=10)
@given(table=TABLES, header=HEADERS)
def test_typed_sources(tmp_path_factory, write, table, header):
    source = write(tmp_path_factory.mktemp("form"), header, table)
    assert rows_of(load_dataset(DataOptions(str(source)))) == expected(table)


GENRES = ["Action", "Children's", "Film noir", "Música"]


def in_one_cell(join):
    return lambda items: [["sku", "genres"], *([item, join(genres)] for item, genres in items.items())]


def one_row_each(items):
    return [["sku", "genre"], *([item, genre] for item, genres in items.items() for genre in genres or [""])]


def one_column_each(items):
    flags = ([item, 1, *(int(genre in genres) for genre in GENRES)] for item, genres in items.items())
    return [["id", "in_stock", *GENRES], *flags]


def as_csv(rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


CATEGORY_FORMS = [
    *map(in_one_cell, ["|".join, ", ".join, ";".join, json.dumps, repr]),
    in_one_cell(lambda genres: "{" + ",".join(f'"{genre}"' for genre in genres) + "}"),
    one_row_each,
]
CATALOGUES = st.dictionaries(st.sampled_from(IDS), st.sets(st.sampled_from(GENRES)).map(sorted)).map(
    lambda items: {"i": ["Action"], "j": GENRES, **items}
)


@pytest.mark.parametrize("form", [*CATEGORY_FORMS, one_column_each])
@settings(max_examples=6)
@given(items=CATALOGUES)
def test_category_forms(tmp_path_factory, form, items):
    dataset = load(tmp_path_factory.mktemp("form"), "user,item\nu,i", as_csv(form(items)))
    assert categories_of(dataset) == items


@settings(max_examples=15)
@given(items=CATALOGUES, form=st.sampled_from(CATEGORY_FORMS))
def test_categories_in_the_interactions(tmp_path_factory, items, form):
    header, *rows = form(items)
    text = as_csv([["user", *header], *(["u", *row] for row in rows)])
    assert categories_of(load(tmp_path_factory.mktemp("form"), text)) == items


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_a_typed_list_is_never_split(tmp_path, suffix):
    items = pl.DataFrame({"item_id": ["a", "b", "c"], "categories": [["x|y", "z, w"], [], None]})
    (items.write_parquet if suffix == "parquet" else items.write_ndjson)(path := tmp_path / f"items.{suffix}")
    (tmp_path / "log.csv").write_text("user,item\nu,a")
    dataset = load_dataset(DataOptions(str(tmp_path / "log.csv"), str(path)))
    assert categories_of(dataset) == {"a": ["x|y", "z, w"], "b": [], "c": []}
