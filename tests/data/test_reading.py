"""Awkward files are read rightly, and ambiguous or broken ones get a message that names the cause."""

import gzip
import json
from datetime import timedelta

import polars as pl
import pytest
import xlsxwriter
from click.testing import CliRunner

from divrec.errors import DivrecError
from divrec_training.commands.inspect import inspect
from divrec_training.data.load import load_dataset
from divrec_training.data.options import DataOptions
from tests.data.helpers import categories_of, load, pairs_of, rows_of

LOG = "user,item\nu,a\n"
MANY_ROWS = "u,a\n" * 300_000


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("", {}, "is empty"),
        ("user,item\n", {}, "has no rows"),
        ("user,item\nu,\n", {}, "no row with both"),
        ("who,item\nu,a", {}, "no user column; name it with --user-column; its columns are 'who', 'item'"),
        ("1,2\n3,4", {}, "--user-column.*--item-column; it has no header, so give a position from 1 to 2"),
        ("1,2\n3,4", {"user_column": "0", "item_column": "1"}, "no column '0'.*from 1 to 2"),
        (LOG, {"time_column": "when"}, r"no column 'when' \(--time-column\)"),
        (LOG, {"user_column": "2", "item_column": "item"}, "the same column"),
        ("user_id,customer_id,item\n1,2,3", {}, "'user_id'.* or 'customer_id'.*--user-column"),
        ("user,item,item\n1,2,3", {}, r"\(column 2\) or 'item 3' \(column 3\)"),
        ("user,item,date\nu,a,01/02/2024", {}, "'01/02/2024'.*--date-format day-first"),
        ("user,item,date\nu,a,13/02/2024\nu,b,02/14/2024", {}, "date like the others"),
        ("user,item,date\nu,a,2024-02-30", {}, "'2024-02-30' in 'date' is not a date"),
        ("user,item,date\nu,a,2024-02-03", {"date_format": "%d/%m/%Y"}, "does not fit --date-format"),
        ("user,item,date\nu,a,2024-02-03", {"date_format": "dd/mm/yyyy"}, "--date-format"),
        ("user,item,date\nu,a,2024-02-03", {"date_format": "%H %Q"}, "--date-format"),
        ("user,item,timestamp\nu,a,1e30", {}, "is not a time"),
        ("user,item,rating\nu,a,good", {}, "'good' in 'rating' is not a number"),
        ("user,item\nu,café".encode("cp1252"), {}, "--encoding"),
        ("user,item\nu,a".encode("utf-16-le"), {}, "--encoding"),
        ("user,item\nu,café".encode("cp1252"), {"encoding": "klingon"}, "--encoding"),
        ("user,item\nu,a\nu,b,c\n", {}, "Line: 3"),
        pytest.param(f"user,item\n{MANY_ROWS}u,b,c\n", {}, "Line: 300002", id="late bad line"),
        ('user,item,title\nu,a,x\nu,b,"12 pan\nu,c,y\n', {}, "row 2 of the data is never closed"),
        ('user,item\nu,"a\nu,b"\n', {}, "stray quotation mark"),
        ('user,item\n"{""id"":1}",a', {}, "is a JSON object"),
        ("user,item,rating\nu,a,inf", {}, "'inf' in 'rating' is not a number"),
        (f"user,item\nu,{'x' * 257}", {}, "256 characters"),
        ("user,item\nu,4.71001E+12", {}, "a spreadsheet has rounded"),
        (LOG, {"interactions_table": "orders"}, "is for databases and workbooks"),
    ],
)
def test_one_line_names_the_cause(tmp_path, text, flags, message):
    with pytest.raises(DivrecError, match=message) as error:
        load(tmp_path, text, **flags)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.parquet", b"PAR1"),
        ("a.xlsx", b"PK"),
        ("a.jsonl", b'{"user": 1, "item": 2}\n{"user": '),
        ("a.csv.gz", gzip.compress(LOG.encode())[:-9]),
        ("a.zip", b"PK"),
        ("a.db", b"not a database" * 20),
        ("absent.csv", None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_named(tmp_path, name, content):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(DivrecError, match=name) as error:
        load_dataset(DataOptions(str(tmp_path / name)))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "flags", "pairs"),
    [
        ("user,item\n17850.0,1.0\n17850,1.10", {}, [("17850", "1.0"), ("17850", "1.10")]),
        ("customer,customer_id,session_id,item\nAl,1,s,a", {}, [("1", "a")]),
        ("user_id,customer_id,item\n1,2,a", {"user_column": "Customer ID"}, [("2", "a")]),
        ("who,what\n1,2\n3,4", {"user_column": "1", "item_column": "2"}, [("1", "2"), ("3", "4")]),
        ("1,item\n3,4", {"user_column": "1", "item_column": "2"}, [("1", "item"), ("3", "4")]),
        ("user,product,sku\nu,Lamp,a", {}, [("u", "a")]),
        ("My export\n\n1,2\n3,4", {"user_column": "1", "item_column": "2"}, [("1", "2"), ("3", "4")]),
        ("u,a,Action\nv,b,Drama", {"user_column": "1", "item_column": "2"}, [("u", "a"), ("v", "b")]),
        ("sep=;\nuser;item\nu;a,b", {}, [("u", "a,b")]),
        ("user item\nu a", {"separator": " "}, [("u", "a")]),
        ('user,item,title\nu,a,"two\nlines"\nu,b\nu,c,12" pan', {}, [("u", "a"), ("u", "b"), ("u", "c")]),
        ("user,item\r\nu,a\nu,b\r\n", {}, [("u", "a"), ("u", "b")]),
    ],
)
def test_ids_and_columns(tmp_path, text, flags, pairs):
    assert pairs_of(load(tmp_path, text, **flags)) == pairs


def test_float_ids_are_whole_numbers_while_they_are_exact(tmp_path):
    options = DataOptions(str(tmp_path / "log.parquet"))
    pl.DataFrame({"user": [17850.0, float("nan")], "item": [8801019931536.0, 1.0]}).write_parquet(
        options.interactions
    )
    assert pairs_of(load_dataset(options)) == [("17850", "8801019931536")]
    pl.DataFrame({"user": [2.0**60], "item": [1]}).write_parquet(options.interactions)
    with pytest.raises(DivrecError, match="lost digits"):
        load_dataset(options)


@pytest.mark.parametrize(
    ("cells", "date_format", "days"),
    [
        (["01/02/1970"], "day-first", [31]),
        (["01/02/1970"], "month-first", [1]),
        (["1/1/1970", "2/2/1970"], None, [0, 32]),
        (["2.1.1970"], None, [1]),
        (["19700103"], None, [2]),
        (["03011970"], "%d%m%Y", [2]),
        (["45292.5"], None, [19723.5]),
        (["1704067200", "1704153600000"], None, [19723, 19724]),
        (["1970-01-03", "", "1970-01-05 12:00", "NULL"], None, [2, 2, 2, 4.5]),
    ],
)
def test_dates(tmp_path, cells, date_format, days):
    dataset = load(
        tmp_path, "user,item,date\n" + "".join(f"u,a,{cell}\n" for cell in cells), date_format=date_format
    )
    assert (dataset.interactions.times / 86_400).tolist() == days


def test_every_row_is_kept_or_counted_as_dropped(tmp_path):
    text = "user,item,rating\nu,a,5\n,b,5\nv,,x\n,,\nuser,item,rating\nw,z,4\n"
    summary = load(tmp_path, text, "item,genre\na,x\nb,\n").summary
    assert summary["dropped"] == dict.fromkeys(
        ["the header again", "neither a user nor an item", "no user id", "no item id"], 1
    )
    counts = ["rows_read", "interactions", "users", "items", "catalogue_items", "items_without_category"]
    assert [summary[name] for name in counts] == [6, 2, 2, 2, 3, 2]
    assert summary["unlisted_items"] == {"count": 1, "examples": ["z"]}


def test_a_line_of_totals_is_no_item_unless_someone_chose_it(tmp_path):
    items = "item,price\na,1\n,\nitem,price\nTotal,1\n"
    assert load(tmp_path, LOG, items).item_ids == ["a"]
    assert load(tmp_path, LOG + "u,Total", items).item_ids == ["Total", "a"]


def test_sources_that_share_no_id_are_an_error(tmp_path):
    with pytest.raises(DivrecError, match=r"share no item id.*'007'.*'7'"):
        load(tmp_path, "user,item\nu,007", "item,genre\n7,x")


def test_an_encoding_applies_only_to_the_file_that_needs_it(tmp_path):
    dataset = load(tmp_path, "user,item\nu,é", "item,title\né,Café".encode("cp1252"), encoding="cp1252")
    assert (dataset.item_ids, dataset.titles) == (["é"], ["Café"])


def test_the_catalogue_is_joined_on_the_column_that_the_interactions_use(tmp_path):
    dataset = load(tmp_path, "user,sku\nu,a", "id,product_id,sku,name\n1,2,a,Lamp")
    assert (dataset.item_ids, dataset.titles) == (["a"], ["Lamp"])


def test_the_commonest_description_is_the_title_and_a_customers_name_is_not(tmp_path):
    assert load(tmp_path, "user,item,description\nu,a,damaged\nv,a,Lamp \nw,a,Lamp").titles == ["Lamp"]
    assert load(tmp_path, "user,item,name\nu,a,Someone").titles == [""]


@pytest.mark.parametrize(
    ("items", "flags", "categories"),
    [
        ('item,category\na,"Health, beauty"\nb,Toys', {}, ["Health, beauty"]),
        ('item,category\na,"Health, beauty"\nb,Health', {}, ["Health", "beauty"]),
        ("item,category\na,x/y", {"category_separator": "/"}, ["x", "y"]),
        ("item,category\na,x|y", {"category_separator": "none"}, ["x|y"]),
        ("item,category\na,x", {"category_column": "none"}, []),
        ("item,room,style\na,Hall,Rustic", {"category_column": "room,style"}, ["Hall", "Rustic"]),
        ("a,Lamp,0,1\nb,Desk,1,0", {"category_column": "3-4"}, ["column 4"]),
        ("item,category_id\na,1\nb,0", {}, ["1"]),
    ],
)
def test_category_cells(tmp_path, items, flags, categories):
    assert categories_of(load(tmp_path, LOG, items, **flags))["a"] == categories


def test_typed_columns_of_any_kind_may_be_in_a_catalogue(tmp_path):
    items = {"item": ["a"], "genres": [[{"id": 1, "name": "Drama"}]], "length": [timedelta(hours=2)]}
    pl.DataFrame(items).write_parquet(path := tmp_path / "items.parquet")
    (tmp_path / "log.csv").write_text(LOG)
    options = DataOptions(str(tmp_path / "log.csv"), str(path))
    dataset = load_dataset(options)
    assert (dataset.category_names, dataset.summary["sources"]["items"]["unused"]) == (["Drama"], ["length"])
    pl.DataFrame(items).drop("genres").write_parquet(path)
    assert load_dataset(options).category_names == []


def test_an_id_that_looks_missing_is_kept_and_pointed_out(tmp_path):
    dataset = load(tmp_path, "user,item\nNULL,a")
    assert dataset.user_ids == ["NULL"]
    assert "'NULL'" in dataset.summary["notes"][0]


def test_lookalike_categories_are_pointed_out(tmp_path):
    dataset = load(tmp_path, LOG, "item,genre\na,Toys\nb,toys")
    assert dataset.category_names == ["Toys", "toys"]
    assert "'Toys', 'toys'" in dataset.summary["notes"][0]


def test_numbers_may_change_their_form_far_down_a_file(tmp_path):
    dataset = load(tmp_path, "user;item;rating\n" + "u;a;5\n" * 100 + "u;b;1,5\nu;c;N/A\n")
    assert dataset.interactions.weights[-3:].tolist() == [1, 0, 1]


def test_a_point_that_may_mark_thousands_is_pointed_out(tmp_path):
    notes = load(tmp_path, "user;item;qty\nu;a;1.200\nu;b;3").summary["notes"]
    assert notes[0].endswith("'1.200' is read as 1.2")


def test_a_named_category_column_may_be_in_either_source(tmp_path):
    log, items = "user,item,shelf\nu,a,top", "item,category\na,x"
    assert categories_of(load(tmp_path, log, items, category_column="shelf")) == {"a": ["top"]}
    with pytest.raises(DivrecError, match="no column 'aisle'"):
        load(tmp_path, log, items, category_column="aisle")


def test_two_sheets_that_fit_need_a_choice(tmp_path):
    with xlsxwriter.Workbook(path := str(tmp_path / "book.xlsx")) as book:
        for name in ("May", "June"):
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, ["user", "item"])
            sheet.write_row(1, 0, [name, 8801019931536])
    with pytest.raises(DivrecError, match=r"'May', 'June'.*--interactions-table"):
        load_dataset(DataOptions(path))
    assert rows_of(load_dataset(DataOptions(path, interactions_table="June"))) == [
        ("June", "8801019931536", None, 1)
    ]


def test_inspect_prints_json_or_a_table_in_which_text_stays_text(tmp_path):
    (tmp_path / "log.csv").write_text("[/bold]\x1b[2J,item,event\nu,a,buy\nv,a,poke\n")
    flags = ["--interactions", str(tmp_path / "log.csv"), "--user-column", "1", "--event-weights", "poke=0"]
    summary = json.loads(CliRunner().invoke(inspect, [*flags, "--json"]).output)
    counts = [
        summary[name] for name in ("rows_read", "interactions", "liked", "users", "items", "categories")
    ]
    assert counts == [2, 2, 1, 2, 1, 0]
    table = CliRunner().invoke(inspect, flags).output
    assert "[/bold]" in table
    assert "\x1b[2J" not in table
    assert "TYPE=WEIGHT" in CliRunner().invoke(inspect, [*flags, "--event-weights", "buy=-1"]).output
