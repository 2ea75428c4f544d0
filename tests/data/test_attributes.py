"""The items source's other columns become typed attributes."""

import csv
import io
from datetime import date
from decimal import Decimal

import polars as pl
import pytest

from divrec.errors import DivrecError
from divrec_training.data.catalogue import PAIRS, Descriptions
from divrec_training.data.load import load_dataset
from divrec_training.data.options import DataOptions
from divrec_training.scoring.terms import item_terms
from tests.data.helpers import load

LOG = "user,item\nu,0\n"
PROSE = "It is soft, warm, light, and keeps its shape through many years of washing and wear. " * 3


def with_column(folder, name, cells, **flags):
    csv.writer(text := io.StringIO()).writerows([["item", name], *enumerate(cells)])
    return load(folder, LOG, text.getvalue(), **flags)


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("price", ["19.99", "", "5"], [19.99, None, 5.0]),
        ("price", ["19,99", "1.299,00 €", "2.500"], [19.99, 1299.0, 2500.0]),
        ("price", ["$1,299.00", "15.00 USD", "-$2"], [1299.0, 15.0, -2.0]),
        ("price", ["1.299 €", "899 €"], [1299.0, 899.0]),
        ("price", ["1", "2", "Call us"], [1.0, 2.0, None]),
        ("weight", ["0,500", "1,250"], [0.5, 1.25]),
        ("pages", ["1,200", "N/A", "7"], [1200, None, 7]),
        ("stock", ["1", "0"], [1, 0]),
        ("zip", ["01234", "99501"], ["01234", "99501"]),
        ("serial", ["12345678901234567890", "1"], ["12345678901234567890", "1"]),
        ("model", ["ABC123", "1e5"], ["ABC123", "1e5"]),
        ("size", ["38", "40", "XL"], ["38", "40", "XL"]),
        ("added", ["2024-01-02", "03.01.2024"], ["2024-01-02", "03.01.2024"]),
        ("vegan", ["Yes", "no", ""], [True, False, None]),
        ("Is featured?", ["1", "0"], [True, False]),
        ("gender", ["F", "F"], ["F", "F"]),
        ("region", ["NA", "EU", "NULL"], ["NA", "EU", None]),
        ("brand", ["Acme, Inc.", "Bolt, Inc.", "P&amp;Q"], ["Acme, Inc.", "Bolt, Inc.", "P&amp;Q"]),
        ("colour", ["red, blue", "red"], [["red", "blue"], ["red"]]),
        ("stores", ["Leeds|York", "", "Hull"], [["Leeds", "York"], None, ["Hull"]]),
        ("store", ['["Leeds"]', "[]"], [["Leeds"], None]),
        ("sizes", ["38,40", "40"], [["38", "40"], ["40"]]),
        ("link", ["https://shop.test/" + "p" * 150], ["https://shop.test/" + "p" * 150]),
    ],
)
def test_cells_as_people_save_them(tmp_path, name, cells, values):
    read = with_column(tmp_path, name, cells).attributes[name]
    assert (read.to_list(), read.dtype) == (values, pl.Series(values).dtype)


@pytest.mark.parametrize(("name", "cell"), [("blurb", PROSE), ("Body (HTML)", "<p>Soft</p>"), ("notes", "")])
def test_free_text_and_empty_columns_are_none(tmp_path, name, cell):
    summary = with_column(tmp_path, name, [cell, cell]).summary
    assert (summary["attributes"], summary["sources"]["items"]["unused"]) == ({}, [name])


def test_an_item_with_a_row_for_each_store_is_in_all_of_them(tmp_path):
    dataset = load(tmp_path, LOG + "u,a", "item,store,brand,price\na,Leeds,,\na,York,Acme,2\nb,,Bolt,3\n")
    assert dataset.attributes.rows() == [(None,) * 3, (["Leeds", "York"], "Acme", 2), (None, "Bolt", 3)]
    assert dataset.summary["attributes"] == {"store": "list", "brand": "text", "price": "number"}


def test_typed_columns(tmp_path):
    columns = {
        "price": pl.Series([19.99, float("nan")], dtype=pl.Float32),
        "cost": [Decimal("1.250"), None],
        "pages": pl.Series([3, 4], dtype=pl.UInt8),
        "rooms": [[1, 2], []],
        "added": [date(2024, 1, 2), None],
        "vegan": [True, None],
    }
    pl.DataFrame({"item": ["0", "1"], **columns}).write_parquet(path := tmp_path / "items.parquet")
    (tmp_path / "log.csv").write_text(LOG)
    rows = load_dataset(DataOptions(str(tmp_path / "log.csv"), str(path))).attributes.rows()
    assert rows == [(19.99, 1.25, 3, ["1", "2"], "2024-01-02", True), (None, None, 4, None, None, None)]


def test_a_name_that_no_rule_could_hold_is_changed(tmp_path):
    dataset = load(tmp_path, LOG, "item,categories,category,size>2\n0,x,y,z")
    assert dataset.attributes.columns == ["category_", "size_2"]
    assert "'size>2', so that attribute is 'size_2'" in dataset.summary["notes"][-1]


def test_the_limit_is_for_each_item(tmp_path):
    header = "item," + ",".join(f"a{at}" for at in range(101))
    assert load(tmp_path, LOG, f"{header}\n0,{'v,' * 100}\n1,,{'v,' * 99}v").attributes.width == 101
    with pytest.raises(DivrecError, match=r"'0' has 101 attributes.*--attribute-column"):
        load(tmp_path, LOG, f"{header}\n0{',v' * 101}")


def test_only_short_text_that_repeats_is_a_term(tmp_path):
    rows = "".join(f"{item},Acme,9.99,2024-01-01,/p/{item}\n" for item in range(4))
    assert len(item_terms(load(tmp_path, LOG, "item,brand,price,added,link\n" + rows)).rarities) == 1


def test_changes_set_and_remove_groups_and_leave_attributes():
    nothing, groups = pl.DataFrame(schema=PAIRS), pl.DataFrame({"item": ["b", "c"], "value": ["g", "g"]})
    export = Descriptions(pl.Series(["b", "c"]), nothing, nothing, groups, pl.DataFrame({"price": [1, 2]}))
    changes = {"item_id": list("abc"), "title": None, "categories": None, "group_id": ["h", None, ""]}
    updated = export.updated(pl.DataFrame(changes))
    assert (updated.group_list(), updated.attributes["price"].to_list()) == (["h", "g", ""], [None, 1, 2])


def test_a_number_may_have_an_exponent_or_wide_digits(tmp_path):
    items = "item,weight\n0,0E-8\n1,1.5e+02\n2,\uff11\uff12"
    assert load(tmp_path, LOG, items).attributes["weight"].to_list() == [0, 150, 12]


def test_a_flag_names_the_attributes(tmp_path):
    items = "item,brand,cost,description,stock\n0,Acme,2,Soft,3"
    assert load(tmp_path, LOG, items, attribute_column="description,brand").attributes.rows() == [
        ("Soft", "Acme")
    ]
    assert load(tmp_path, LOG, items, attribute_column="none").attributes.width == 0
