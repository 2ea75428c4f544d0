import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from divrec.errors import DivrecError
from divrec.model.events import Kind, order_hash
from tests.data.helpers import folded_weights, load, pairs_of


def weights(folder, column, cells, **flags):
    rows = (f'u,{at},{at},"{cell}"\n' for at, cell in enumerate(cells))
    return load(folder, f"user,item,time,{column}\n" + "".join(rows), **flags).interactions.weights.tolist()


@pytest.mark.parametrize(
    ("ratings", "liked"),
    [
        ([1, 2, 3, 4, 5, ""], [0, 0, 1, 1, 1, 1]),
        ([1, 5, 6, 10], [0, 0, 1, 1]),
        ([1, 2], [0, 1]),
        ([4, 5], [1, 1]),
        ([1, 1], [1, 1]),
        (["false", "TRUE"], [0, 1]),
        ([-1, 1], [0, 1]),
        (["1,000", "4,500"], [0, 1]),
    ],
)
def test_the_lower_half_of_a_rating_scale_is_only_seen(tmp_path, ratings, liked):
    assert weights(tmp_path, "rating", ratings) == liked


def test_a_threshold_can_be_given_and_must_be_where_the_scale_is_unclear(tmp_path):
    assert weights(tmp_path, "rating", [3, 3.7, 5], min_rating=3.7) == [0, 1, 1]
    with pytest.raises(DivrecError, match="scale is unclear; pass --min-rating"):
        weights(tmp_path, "rating", [1, 2, 3, 4, 5, 99])
    with pytest.raises(DivrecError, match="no row counts as liking: rated below 6"):
        weights(tmp_path, "rating", [5], min_rating=6)
    with pytest.raises(DivrecError, match="--min-rating needs ratings"):
        weights(tmp_path, "price", [5], min_rating=4)


@pytest.mark.parametrize(
    ("column", "cells", "liked"),
    [
        ("quantity", [1, 2, 1], [1, 1, 1]),
        ("quantity", [2, -2], [0, 0]),
        ("quantity", [10, -1], [1, 0]),
        ("quantity", ["1,200", "(5)"], [1, 0]),
        ("quantity", [-1, 1], [0, 1]),
        ("event", ["purchase", "Return", "purchase"], [0, 0, 1]),
        ("event", ["purchase", "impression"], [1, 0]),
        ("rating", [5, 1], [0, 0]),
        ("rating", [1, 5], [0, 1]),
    ],
)
def test_repeats_are_kept_and_a_regret_takes_back_earlier_likes(tmp_path, column, cells, liked):
    rows = "".join(f'u,a,{at},"{cell}"\n' for at, cell in enumerate(cells))
    dataset = load(tmp_path, f"user,item,time,{column}\n{rows}v,a,0,\n")
    assert folded_weights(dataset) == [*liked, 1]
    assert sum(dataset.summary["seen_only"].values()) == liked.count(0)
    assert dataset.summary["liked"] == sum(liked) + 1


def test_event_weights(tmp_path):
    assert weights(tmp_path, "event_type", ["view", "Add to cart", "BUY"]) == [0.25, 0.5, 1]
    assert weights(tmp_path, "event_type", ["view", "view"]) == [1, 1]
    with pytest.raises(DivrecError, match=r"\['poke'\].*--event-weights poke=1"):
        weights(tmp_path, "event_type", ["buy", "poke"])
    given = (("Buy", 3), ("*", 0.5))
    assert weights(tmp_path, "event_type", ["buy", "poke", "refund"], event_weights=given) == [3, 0.5, 0]


@settings(max_examples=30)
@given(st.lists(st.tuples(st.sampled_from("uvwxy"), st.sampled_from("abcde")), max_size=20))
def test_the_k_core_marks_rows_and_drops_none(tmp_path_factory, extra):
    pairs = [(user, item) for user in "uv" for item in "ab"] + extra
    core = set(pairs)
    for _ in range(10):
        core = {
            (user, item)
            for user, item in core
            if sum(u == user for u, _ in core) >= 2 and sum(i == item for _, i in core) >= 2
        }
    dataset = load(tmp_path_factory.mktemp("core"), "user,item\n" + "\n".join(map(",".join, pairs)), k_core=2)
    assert sorted(pairs_of(dataset)) == sorted(pairs)
    assert dataset.interactions.fitted.tolist() == [pair in core for pair in pairs_of(dataset)]


def test_an_empty_k_core_is_an_error(tmp_path):
    with pytest.raises(DivrecError, match="--k-core 2 leaves nothing"):
        load(tmp_path, "user,item\nu,a\nu,a", k_core=2)


def test_events_are_kept_as_they_came(tmp_path):
    events = load(tmp_path, "user,item,time,qty\nu,a,1,2\nu,a,2,-2\nu,b,3,1").interactions.events
    assert events[["kind", "weight", "quantity"]].tolist() == [
        (Kind.PURCHASE, 1, 2),
        (Kind.RETURN, 0, -2),
        (Kind.PURCHASE, 1, 1),
    ]
    assert events["only_in_file"].all()


def test_take_backs_are_counted_among_many_users(tmp_path):
    rows = "".join(f"u{user},a,1,1\nu{user},a,2,{-(user % 2)}\n" for user in range(9000))
    assert load(tmp_path, "user,item,time,qty\n" + rows).summary["liked"] == 4500


def test_the_rules_give_live_events_the_meaning_that_rows_have(tmp_path):
    rules = load(tmp_path, "user,item,event\nu,a,Poke").event_rules
    assert (rules.meaning("poke"), rules.meaning("view")) == ((Kind.PURCHASE, 1), (Kind.INTEREST, 0.25))
    rules = load(tmp_path, "user,item,event,rating\nu,a,view,10\nu,b,cart,").event_rules
    assert (rules.meaning("cart"), rules.min_rating) == ((Kind.PURCHASE, 1), 5.5)
    for_live_events = {"event_weights": (("poke", 0.5),), "event_column": "none"}
    assert load(tmp_path, "user,item\nu,a", **for_live_events).event_rules.meaning("poke")[1] == 0.5


def test_guests_rows_are_kept_by_order(tmp_path):
    text = "InvoiceNo,user,item\n1,u,a\n2,,a\n3,,b\n2,,c\nNULL,,d\n,u,b\n"
    dataset = load(tmp_path, text)
    assert dataset.interactions.events["order"].tolist() == [order_hash("1"), 0]
    guests = [(order, dataset.item_ids[item]) for order, item in dataset.guest_events[["order", "item"]]]
    assert guests == sorted([(order_hash("2"), "a"), (order_hash("2"), "c"), (order_hash("3"), "b")])
    assert [dataset.summary[key] for key in ("rows_read", "guest_rows", "dropped")] == [
        6,
        3,
        {"no user id": 1},
    ]
    assert load(tmp_path, text, order_column="none", allow_dropped=True).summary["dropped"] == {
        "no user id": 4
    }
    with pytest.raises(DivrecError, match=r"rounded.*--order-column none"):
        load(tmp_path, text + "5.1E+12,u,a")


def test_the_export_ends_with_its_latest_row_or_day(tmp_path):
    assert load(tmp_path, "user,item,date\nu,a,1970-01-02 00:01").export == (86_460, 26 * 3600)
    assert load(tmp_path, "user,item,date\nu,a,1970-01-02").export.end == 2 * 86_400
    before = time.time()
    for text in ("user,item,date\nu,a,2999-01-01", "user,item\nu,a"):
        export = load(tmp_path, text).export
        assert before <= export.end <= time.time()
    assert export.tolerance > export.end
