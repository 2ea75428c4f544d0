"""Columns are chosen by what they hold, and a doubtful reading stops with the flags that settle it."""

import pytest

from divrec.errors import DivrecError
from divrec_training.data.load import load_dataset
from divrec_training.data.options import DataOptions
from tests.data.helpers import load, pairs_of, roles_of


@pytest.mark.parametrize(
    ("text", "role", "column"),
    [
        ("user,sku,product_name\nu,,A\nu,,B\nu,c,C", "item", "product_name"),
        ("user,sku,product_name\nu,,A\nu,b,B\nu,c,C", "item", "sku"),
        ("user_id,visitor_id,item\n0,1,a\n,2,a\n5,3,a", "user", "visitor_id"),
        (
            "order_id,customer_id,customer_unique_id,item\n1,a,x,i\n1,a,x,j\n2,b,x,i",
            "user",
            "customer_unique_id",
        ),
        ("order_id,customer_id,email,item\n1,a,x,i\n2,a,x,i\n3,b,x,i", "user", "customer_id"),
        ("order_id,customer_id,customer_city,item\n1,a,x,i\n2,b,x,i", "user", "customer_id"),
        ("shopCustomerId,seller_user_id,item\n1,2,a", "user", "shopCustomerId"),
        ("user,item_weight,order_item_sku\nu,2,a", "item", "order_item_sku"),
        ("user,item,sku\nu,a,", "item", "item"),
        ("user,item,date_paid,date_created\nu,a,2024-01-03,2024-01-02", "time", "date_created"),
        ("user,item,date_paid_gmt,date_created_gmt\nu,a,2024-01-03,2024-01-02", "time", "date_created_gmt"),
        ("user,item,birth_date,time_spent\nu,a,1990-01-03,31", "time", None),
        ("user,item,x_category\nu,a,Toys", "category", "x_category"),
        ("user,item,x_category,department\nu,a,Toys,Kids", "category", "department"),
        ("user,item,customer_category,category_url\nu,a,Trade,/toys", "category", None),
        ("order_id,user,item,category\n1,u,a,Web\n2,v,a,Till\n3,w,a,Phone", "category", None),
        ("order_id,user,item,category\n1,u,a,Web\n1,u,b,", "category", None),
        ("order_id,user,item,category\n1,u,a,Toys\n2,v,a,Toys\n3,w,b,Tea", "category", "category"),
        ("order_id,user,item,tags\n1,u,a,wool\n1,u,b,iron", "category", "tags"),
        ("user,item,my_rating\nu,a,1\nv,a,5", "rating", "my_rating"),
        ("user,item,product_rating,rating_count,risk_score\nu,a,4,7,1\nv,a,4,8,2", "rating", None),
        ("user,item,user_action\nu,a,view", "event", "user_action"),
        ("user,item,event_city\nu,a,Leeds", "event", None),
        ("user,item,qty_shipped\nu,a,0", "quantity", None),
        ("user,item,name\nu,a,Ann", "order", None),
        ("user,item,order\nu,a,1\nv,a,1", "order", None),
        ("Email (Billing),sku\nu,a", "user", "Email (Billing)"),
        ("id_customer,id_product,id_order\n1,2,3", "order", "id_order"),
        ("user,item_id,sku\n" + "".join(f"u,{line},{line % 15}\n" for line in range(300)), "item", "sku"),
        ("user,item,label\nu,a,1\nu,b,0", "rating", "label"),
        ("user,item,label\nu,a,1\nu,b,7", "rating", None),
        ("user,item,product_name_length\nu,a,40", "title", None),
        ("customer_id,customer_unique_id,item\na,x,i\nb,x,j", "user", "customer_unique_id"),
        ("name,user,item\n#1,u,a\n#2,u,a\nTotal,,", "order", "name"),
        ("user,item,type\nu,a,Sale\nu,b,Refund", "event", "type"),
        ("user,item,type\nu,a,Film", "event", None),
        ("user,item,state\nu,a,Ohio", "status", None),
        ("user,item,valid\nu,a,0", "status", None),
        ("user,item,category,product_type\nu,a,Uncategorized,Hats", "category", "product_type"),
        ("user,item,subscription_status\nu,a,cancelled", "status", None),
    ],
)
def test_the_column_for_a_role(tmp_path, text, role, column):
    assert roles_of(load(tmp_path, text)).get(role) == column


def test_a_long_file_is_judged_by_more_than_its_start(tmp_path):
    text = "user,sku,product_name\n" + "u,,A\n" * 30_000 + "u,b,B\n" * 40_000
    assert roles_of(load(tmp_path, text))["item"] == "sku"


@pytest.mark.parametrize(
    ("log", "items", "columns"),
    [
        ("user,product_id,sku\nu,1,a", "sku,name\na,A", ("sku", "sku")),
        ("user,item_id\nu,71", "product_id,variant_id\n7,71", ("item_id", "variant_id")),
        ("user,item\nu,AB-1", "id,reference\n1,AB-1", ("item", "reference")),
        ("user,sku,product_name\nu,,A\nu,,B\nu,c,C", "sku,title\n,A\n,B\nc,C", ("product_name", "title")),
        ("user,product_id\nu,1\nu,2\nu,3", "id,product_id\n1,3\n2,8\n3,9", ("product_id", "product_id")),
    ],
)
def test_the_item_id_is_the_one_that_both_sources_have(tmp_path, log, items, columns):
    dataset = load(tmp_path, log, items)
    assert (roles_of(dataset)["item"], roles_of(dataset, "items")["item"]) == columns


def test_one_message_names_every_flag(tmp_path):
    log = "user_id,customer_id,what,start_date,end_date\n1,2,a,2024-01-02,2024-01-03"
    with pytest.raises(
        DivrecError, match=r"--user-column.*--time-column.*--item-column.*--items-id.*--group"
    ):
        load(tmp_path, log, "thing,size\na,1", group_column="model")
    flags = {"user_column": "user_id", "item_column": "what", "time_column": "end_date"}
    assert pairs_of(load(tmp_path, log, "thing,size\na,1", **flags)) == [("1", "a")]


def test_the_message_also_names_the_flags_that_the_values_need(tmp_path):
    log = "user,product_id,sku,date,event,rating\nu,1,a,01/02/2024,nudge,0\nu,2,b,03/04/2024,buy,0\n"
    log += "user,product_id,sku,date,event,rating\nu,3,c,03/04/2024,buy,9\n"
    needed = {
        "item_column": "sku",
        "date_format": "day-first",
        "event_weights": (("nudge", 0.5),),
        "unrated": 0,
    }
    flags = {}
    for name, value in needed.items():
        with pytest.raises(DivrecError) as refusal:
            load(tmp_path, log, **flags)
        named = [each for each in needed if f"--{each.replace('_', '-')}" in str(refusal.value)]
        assert named == [each for each in needed if each not in flags]
        assert "is not a" not in str(refusal.value)  # as the repeated header is not
        flags[name] = value
    assert len(pairs_of(load(tmp_path, log, **flags))) == 3


def test_a_reading_that_drops_most_rows_stops(tmp_path):
    text = "user,sku\nu,a\nv,\nw,\n"
    with pytest.raises(DivrecError, match=r"2 have no item id in 'sku'.*--item-column.*--allow-dropped"):
        load(tmp_path, text, item_column="sku")
    assert pairs_of(load(tmp_path, text, allow_dropped=True)) == [("u", "a")]


def test_a_few_rounded_ids_are_dropped_and_many_are_an_error(tmp_path):
    text = "user,item\n" + "u,17.0\n" * 40
    dataset = load(tmp_path, text + "u,4.71E+12\n" * 2, "item\n17\n4.71E+12\n18")
    assert (dataset.item_ids, dataset.summary["dropped"]) == (
        ["17", "18"],
        {"an id that a spreadsheet has rounded": 2},
    )
    with pytest.raises(DivrecError, match="a spreadsheet has rounded"):
        load(tmp_path, text + "u,4.71E+12\n" * 10)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('user,item\nu,"[1, 2]"', "in 'item' is a list"),
        ('user,item\nu,a\nv,b\nw,"a, b"\nx,"b, c"', "'a, b' in 'item' lists several items"),
        ("user,Line 1 SKU,Line 2 SKU\nu,a,b\nv,a,\nw,b,", "'Line 1 SKU' and 'Line 2 SKU' may hold several"),
        ("user,details\nu,a|b", "found no item column"),
    ],
)
def test_several_items_in_a_row_are_no_id(tmp_path, text, problem):
    with pytest.raises(DivrecError, match=f"{problem}.*export a row for each"):
        load(tmp_path, text)


def test_names_with_commas_are_ids(tmp_path):
    text = 'user,item\nu,"Salt, fine"\nu,"Salt, coarse"\nu,Pepper'
    assert load(tmp_path, text).item_ids == ["Pepper", "Salt, coarse", "Salt, fine"]


def test_an_apostrophe_before_digits_is_a_spreadsheets(tmp_path):
    dataset = load(tmp_path, "user,sku\nu,007\nu,'tis", "sku\n'007\n'tis")
    assert dataset.item_ids == ["'tis", "007"]


def test_a_note_names_a_fuller_column(tmp_path):
    dataset = load(tmp_path, "user,sku,product_name\nu,,A\nu,b,B\nu,c,C")
    assert "'product_name' is fuller than 'sku' (--item-column)" in dataset.summary["notes"][0]


def test_files_may_name_their_columns_differently(tmp_path):
    (tmp_path / "1.csv").write_text("userId,sku\nu,a")
    (tmp_path / "2.csv").write_text("item_id,customer_id\nb,v")
    assert pairs_of(load_dataset(DataOptions(str(tmp_path)))) == [("u", "a"), ("v", "b")]
    (tmp_path / "3.csv").write_text("user,item,rating\nw,c,1")
    with pytest.raises(DivrecError, match="different columns"):
        load_dataset(DataOptions(str(tmp_path)))
