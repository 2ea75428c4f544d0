"""Variant groups, and what a variant takes from its product."""

import polars as pl
import pytest

from divrec_training.data.load import load_dataset
from divrec_training.data.options import DataOptions
from divrec_training.data.summary import print_summary
from tests.data.helpers import by_item, categories_of, load, offered

LOG = "user,item\nu,a\n"


@pytest.mark.parametrize(
    ("items", "flags", "groups"),
    [
        ("item,group_id\na,g\nb,g\nc,", {}, ["g", "g", ""]),
        ("item,parent_id\na,0\nb,a\nc,0", {}, ["a", "a", ""]),
        ("sku,product_id\na,1\nb,1\nc,2", {}, ["1", "1", "2"]),
        ("sku,product_id\na,1\nb,2", {}, []),
        ("item,model\na,m\nb,m", {"group_column": "model"}, ["m", "m"]),
        ("item,item_group_id\na,g\nb,g", {"group_column": "none"}, []),
        ("item,group_id\na,Tea\n" + "".join(f"{item},Tea\n" for item in range(40)), {}, []),
    ],
)
def test_the_group_column(tmp_path, items, flags, groups):
    assert load(tmp_path, LOG, items, **flags).group_ids == groups


def test_groups_may_be_in_the_interactions(tmp_path):
    text = "user,item,model\nu,a,m\nu,b,m\nu,c,NULL"
    assert load(tmp_path, text, group_column="model").group_ids == ["m", "m", ""]
    assert load(tmp_path, text, "item\na\nb\nc", group_column="model").group_ids == ["m", "m", ""]


def test_one_size_gives_another_only_what_describes_the_product(tmp_path):
    items = (
        "item,item_group_id,title,category,brand,price,sale_price,weight,stock,discontinued\n"
        "a,g,A,Tops,Acme,10,8,1,0,yes\nb,g,B,,,,,,,\nc,h,C,Hats,Bolt,5,,2,,\nd,h,D,,,5,,3,,\n"
    )
    dataset = load(tmp_path, LOG, items)
    assert dataset.attributes.row(1, named=True) == {"brand": "Acme", "price": 10} | dict.fromkeys(
        ["sale_price", "weight", "stock"]
    )
    assert (categories_of(dataset)["b"], offered(dataset)) == (["Tops"], ["b", "c", "d"])


def test_a_status_that_only_first_rows_have_covers_the_group(tmp_path):
    items = "item,handle,title,status\na,g,A,active\nb,g,B,\nc,h,C,archived\nd,h,D,\n"
    assert offered(load(tmp_path, LOG, items)) == ["a", "b"]


def test_a_parent_is_offered_only_if_it_is_sold_in_its_variants_place(tmp_path, capsys):
    items = "item,parent,brand\na,p,\np,,Acme\nb,q,\nq,,\nc,r,\nr,,\n"
    dataset = load(tmp_path, LOG + "u,p\nu,q", items)
    assert offered(dataset) == ["a", "b", "c", "q"]
    print_summary(dataset.summary)
    printed = " ".join(capsys.readouterr().out.split())
    assert all(line in printed for line in ("parents 2,", "groups 3, of 6 items", "brand (text)"))


def test_a_variant_may_lend_its_id_to_the_group(tmp_path):
    assert offered(load(tmp_path, LOG, "item,item_group_id\na,b\nb,b")) == ["a", "b"]


def test_typed_columns_are_inherited(tmp_path):
    items = {
        "id": [1, 2],
        "parent_id": [None, 1.0],
        "categories": [["Tops"], []],
        "price": [2.5, float("nan")],
    }
    pl.DataFrame(items).write_parquet(path := tmp_path / "items.parquet")
    (tmp_path / "log.csv").write_text("user,item\nu,2")
    dataset = load_dataset(DataOptions(str(tmp_path / "log.csv"), str(path)))
    assert (categories_of(dataset)["2"], by_item(dataset, dataset.attributes["price"])["2"]) == (
        ["Tops"],
        2.5,
    )


def test_without_skus_a_variant_is_known_by_its_title_and_options(tmp_path):
    items = (
        "handle,title,Option1 Value,Option2 Value,sku,stock\n"
        "coat,Coat,S,Red,,1\ncoat,,M,Red,,0\ncoat,,,,,\npan,Pan,Default Title,,,1\n"
    )
    dataset = load(tmp_path, "user,sku,lineitem_name\nu,,Coat - M / Red\nu,,Pan", items)
    assert offered(dataset) == ["Coat - S / Red", "Pan"]
    assert dataset.group_ids == ["coat", "coat", "pan"]


def test_variants_with_numbers_of_their_own_are_rows_of_the_product_that_is_logged(tmp_path):
    items = "row_type,id,name,stock\nproduct,1,Rug,0\nvariant,2,Red,3\nvariant,3,Blue,0\nproduct,2,Mat,0\n"
    dataset = load(tmp_path, "user,item\nu,1\nu,2", items)
    assert (offered(dataset), dataset.titles, dataset.group_ids) == (["1"], ["Rug", "Mat"], [])


def test_a_name_may_be_both_the_group_and_the_title(tmp_path):
    dataset = load(tmp_path, LOG, "sku,item_name\na,Tee\nb,Tee", group_column="item_name")
    assert dataset.titles == dataset.group_ids == ["Tee", "Tee"]
