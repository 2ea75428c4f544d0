"""Guests' placeholders, an order's continuation rows, and orders that did not stand."""

import polars as pl
import pytest

from divrec.errors import DivrecError
from divrec.model.events import Kind, order_hash
from divrec_training.data.load import Stored
from tests.data.helpers import folded_weights, load, rows_of


@pytest.mark.parametrize(
    ("users", "flags", "kept"),
    [
        (["0", "Guest", "NULL", "(not set)", "7"], {}, ["7"]),
        (["0", "1", "2"], {}, ["0", "1", "2"]),
        (["0", "0", "0", "1", "2"], {}, ["1", "2"]),
        (["0", "guest", "NULL", "7"], {"order_column": "none"}, ["0", "7", "NULL"]),
        (["guest", "till", "7"], {"guest_ids": "till"}, ["7", "guest"]),
        (["guest", "7"], {"guest_ids": "none"}, ["7", "guest"]),
    ],
)
def test_placeholders_are_guests_or_are_named(tmp_path, users, flags, kept):
    rows = "".join(f"{order},{user},a\n" for order, user in enumerate(users))
    dataset = load(tmp_path, "order_id,customer_id,sku\n" + rows, **flags)
    assert dataset.user_ids == kept
    assert "guest_ids" in flags or all(
        repr(user) in str(dataset.summary["notes"]) for user in users if user not in "127"
    )


def test_later_rows_of_an_order_take_its_customer_and_time(tmp_path):
    text = "order_id,user,time,item\n1,u,50,a\n1,,,b\n2,v,10,a\n2,w,10,a\n2,,10,c\n"
    dataset = load(tmp_path, text)
    assert rows_of(dataset)[:2] == [("u", "a", 50, 1), ("u", "b", 50, 1)]
    assert dataset.summary["guest_rows"] == 1


@pytest.mark.parametrize(
    ("column", "cells", "weights"),
    [
        ("Order Status", ["Shipped", "Cancelled by buyer", "REFUNDED", "voided"], [1, 0, 0, 0]),
        ("status", ["partially refunded", "not cancelled", "pending", ""], [1, 1, 1, 1]),
        ("shop_order_status", ["done", "canceled"], [1, 0]),
        ("status", ["Completed", "Incomplete", "checkout-draft"], [1, 0, 0]),
        ("status,state", ["custom,complete", "custom,canceled"], [1, 0]),
        ("payment_state", ["paid", "refunded"], [1, 0]),
        ("is_refunded", ["0", "1"], [1, 0]),
        ("cancelled_at", ["NULL", "2024-05-01 10:00"], [1, 0]),
    ],
)
def test_a_cancelled_order_is_no_like(tmp_path, column, cells, weights):
    text = f"user,item,{column}\n" + "".join(f"u,{item},{cell}\n" for item, cell in enumerate(cells))
    assert folded_weights(load(tmp_path, text)) == weights
    assert all(folded_weights(load(tmp_path, text, status_column="none")))


def test_a_line_is_undone_when_all_its_units_are(tmp_path):
    text = "order_id,user,item,qty,qty_refunded,valid\n1,u,a,2,1,1\n1,u,b,2,2,1\n1,u,c,1,,1\n2,u,d,1,0,0"
    assert folded_weights(load(tmp_path, text)) == [1, 0, 1, 0]


def test_a_file_of_nothing_but_returns_names_the_flag(tmp_path):
    with pytest.raises(DivrecError, match=r"no row counts as liking.*--status-column"):
        load(tmp_path, "user,book,status\nu,a,returned")


def test_rows_with_no_order_user_or_time_continue_the_order_above(tmp_path):
    text = "order_id,user,time,item,status\n1,u,50,a,paid\n,,,b,\n2,v,60,a,cancelled\n,,,c,\n"
    assert rows_of(load(tmp_path, text)) == [
        ("u", "a", 50, 1),
        ("u", "b", 50, 1),
        ("v", "a", 60, 0),
        ("v", "c", 60, 0),
    ]
    assert load(tmp_path, text + ",,70,d,\n", allow_dropped=True).summary["dropped"] == {"no user id": 3}


def test_a_refund_on_the_same_day_is_later_by_its_time_of_day(tmp_path):
    text = (
        "user,item,date,sale_time,qty\nu,a,1970-01-02,1:00 PM,-1\nu,a,1970-01-02,9:30 AM,1\nu,b,1970-01-02,,1"
    )
    hours = [(item, time / 3600, weight) for _, item, time, weight in rows_of(load(tmp_path, text))]
    assert hours == [("b", 24, 1), ("a", 33.5, 0), ("a", 37, 0)]


def test_a_returned_line_leaves_the_rest_of_its_order(tmp_path):
    assert folded_weights(load(tmp_path, "order_id,user,item,returned\n1,u,a,yes\n1,u,b,")) == [0, 1]


def test_a_cancelled_order_takes_back_no_other(tmp_path):
    dataset = load(tmp_path, "user,item,time,status\nu,a,1,paid\nu,a,2,cancelled\nu,b,3,cancelled")
    assert dataset.interactions.events["kind"].tolist() == [Kind.PURCHASE, Kind.IMPRESSION, Kind.RETURN]
    assert folded_weights(dataset) == [1, 0, 0]


def test_the_stored_event_of_a_cancelled_order_is_no_like_either(tmp_path):
    event = {"user_id": ["u"], "item_id": ["a"], "time": [105.0], "order_hash": [order_hash("1")]}
    text = "order_id,user,item,time,status\n1,u,a,100,refunded\n2,u,b,200,paid"
    assert folded_weights(load(tmp_path, text, stored=Stored(pl.DataFrame(event)))) == [0, 1]


@pytest.mark.parametrize("ratings", [[0, 0, 0, 2, 9], [-1] * 4 + [1, 6, 7, 8, 9, 10]])
def test_a_heap_of_lowest_ratings_needs_a_flag(tmp_path, ratings):
    text = "user,item,rating\n" + "".join(f"u,{item},{rating}\n" for item, rating in enumerate(ratings))
    with pytest.raises(DivrecError, match=f"--unrated {ratings[0]}.*--min-rating"):
        load(tmp_path, text)
    assert folded_weights(load(tmp_path, text, unrated=ratings[0])) == [not 0 < each < 5 for each in ratings]
    assert folded_weights(load(tmp_path, text, min_rating=5)) == [each >= 5 for each in ratings]
