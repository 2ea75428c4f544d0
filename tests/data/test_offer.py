"""Which items are offered, and what else the items source says of them."""

import polars as pl
import pytest

from divrec.errors import DivrecError
from divrec_training.data.load import load_dataset
from divrec_training.data.options import DataOptions
from divrec_training.data.summary import print_summary
from tests.data.helpers import load, offered

LOG = "user,item\nu,a\nu,b\n"


@pytest.mark.parametrize(
    ("column", "yes", "no"),
    [
        ("stock_quantity", "12", "0"),
        ("Qty", "", "-2"),
        ("In stock?", "backorder", "No"),
        ("is_active", "t", "f"),
        ("status", "available", "Archived"),
        ("availability", "preorder", "https://schema.org/OutOfStock"),
        ("discontinued", "0", "1"),
        ("is_hidden", "false", "Y"),
        ("deleted_at", "NULL", "2024-05-01 10:00"),
    ],
)
def test_a_stock_or_status_column_rules_items_out(tmp_path, column, yes, no):
    dataset = load(tmp_path, LOG, f"item,{column}\na,{yes}\nb,{no}\n")
    assert (offered(dataset), dataset.summary["unavailable_items"]) == (["a"], {column: 1})


def test_the_items_source_is_the_catalogue(tmp_path, capsys):
    items = "item,title,stock,published\na,Manual,0,1\na,Manual,3,1\nc,C,0,1\nd,D,5,0\n"
    dataset = load(tmp_path, LOG + "u,Freight\n", items)
    assert (offered(dataset), dataset.summary["fees"]) == (["a"], ["Freight"])
    assert [dataset.summary[key] for key in ("interactions", "offered_items")] == [3, 1]
    print_summary(dataset.summary)
    assert "1 by 'published'" in capsys.readouterr().out


def test_a_flag_names_the_columns_or_ignores_them(tmp_path):
    items = "item,stock,lager,deleted\na,0,1,0\nb,0,0,0\nc,0,1,1\n"
    with pytest.raises(DivrecError, match=r"no item is available according to 'stock'.*--stock-column none"):
        load(tmp_path, LOG, items)
    assert offered(load(tmp_path, LOG, items, stock_column="lager,deleted")) == ["a"]
    assert offered(load(tmp_path, LOG, items, stock_column="none")) == ["a", "b", "c"]
    with pytest.raises(DivrecError, match="with --items"):
        load(tmp_path, LOG, stock_column="stock")


def test_typed_stock_columns(tmp_path):
    items = {
        "item": list("abcd"),
        "active": [True, False, None, True],
        "stock": [1.0, 1.0, float("nan"), 0.0],
    }
    pl.DataFrame(items | {"availability": [["Leeds"]] * 4}).write_parquet(path := tmp_path / "items.parquet")
    (tmp_path / "log.csv").write_text(LOG)
    assert offered(load_dataset(DataOptions(str(tmp_path / "log.csv"), str(path)))) == ["a", "c"]


def test_without_an_items_source_a_title_that_is_all_fee_is_not_offered(tmp_path):
    fees = ["Bank Charges", "Discount", "Next Day Carriage", "P&P", "POSTAGE", "Shipping & handling fee"]
    goods = ["Manual coffee grinder", "Carriage clock", "Postage stamp album", "Owner's manual", "Kleine Fee"]
    rows = "".join(f"u,{at:02},{title}\n" for at, title in enumerate(fees + goods))
    dataset = load(tmp_path, "user,item,description\n" + rows)
    assert dataset.summary["fees"] == fees
    assert dataset.fees.tolist() == (~dataset.offered).tolist() == [True] * 6 + [False] * 5
