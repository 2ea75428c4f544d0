import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from divrec.errors import DivrecError
from divrec_training.data.load import Stored
from tests.data.helpers import categories_of, load, pairs_of, rows_of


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
    assert dataset.interactions.weights.tolist() == [*liked, 1]
    assert sum(dataset.summary["seen_only"].values()) == liked.count(0)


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


EVENTS = pl.DataFrame({"user_id": ["u", "u", "gone"], "item_id": ["z", "y", "a"], "time": [15.0, 5.0, 1.0]})


def test_stored_events_join_the_files_by_time_and_always_count(tmp_path):
    text = "user,item,time,rating\nu,a,10,5\nu,z,20,1\ngone,b,1,5\n"
    dataset = load(tmp_path, text, stored=Stored(EVENTS, deleted_users={"gone"}.__contains__))
    assert rows_of(dataset) == [
        ("gone", "a", 1, 1),
        ("u", "y", 5, 1),
        ("u", "a", 10, 1),
        ("u", "z", 15, 1),
        ("u", "z", 20, 0),
    ]
    assert dataset.summary["dropped"] == {"a deleted user": 1}


def test_a_deleted_user_leaves_no_trace(tmp_path):
    dataset = load(tmp_path, "user,item\nu,a\ngone,b", stored=Stored(deleted_users={"gone"}.__contains__))
    assert (dataset.user_ids, dataset.item_ids) == (["u"], ["a"])


@pytest.mark.parametrize("columns", ["user,item", "user,item,time,rating,event,quantity,genre,title"])
def test_every_user_of_the_files_may_be_deleted(tmp_path, columns):
    text = f"{columns}\nx,a\n"
    with pytest.raises(DivrecError, match="every row belongs to a deleted user"):
        load(tmp_path, text, stored=Stored(deleted_users=bool))
    assert load(tmp_path, text, stored=Stored(EVENTS, deleted_users=bool)).user_ids == ["gone", "u"]


def test_without_timestamps_stored_events_come_last(tmp_path):
    dataset = load(tmp_path, "user,item\nu,b\nu,a", stored=Stored(EVENTS))
    assert dataset.interactions.times is None
    assert [item for user, item in pairs_of(dataset) if user == "u"] == ["b", "a", "y", "z"]


def test_stored_events_alone_are_enough(tmp_path):
    assert rows_of(load(tmp_path, None, stored=Stored(EVENTS)))[1:] == [("u", "y", 5, 1), ("u", "z", 15, 1)]
    with pytest.raises(DivrecError, match="no interactions"):
        load(tmp_path, None, stored=Stored(EVENTS.clear()))


def test_stored_items_override_only_the_fields_that_they_set(tmp_path):
    changes = pl.DataFrame(
        {
            "item_id": ["a", "b", "c", "new"],
            "categories": [["z"], None, [], None],
            "title": [None, "B2", None, "N"],
        }
    )
    items = "item,title,genre\na,A,x\nb,B,y\nc,C,y"
    dataset = load(tmp_path, "user,item\nu,a", items, stored=Stored(items=changes))
    assert categories_of(dataset) == {"a": ["z"], "b": ["y"], "c": [], "new": []}
    assert (dataset.titles, dataset.category_names) == (["A", "B2", "C", "N"], ["y", "z"])
