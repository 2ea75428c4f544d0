"""What the service has stored, together with the files."""

import polars as pl
import pytest

from divrec.errors import DivrecError
from divrec.ranking.history import MAX_STORED_EVENTS
from divrec.storage.item_journal import StoredItem
from divrec.storage.journal import user_key
from divrec_training.data.changes import Changes
from divrec_training.data.load import Stored
from tests.data.helpers import categories_of, load, pairs_of, rows_of

EVENTS = pl.DataFrame({"user_id": ["u", "u", "gone"], "item_id": ["z", "y", "a"], "time": [15.0, 5.0, 1.0]})
GONE = {user_key("gone"): 9.0}


def test_stored_events_join_the_files_by_time(tmp_path):
    text = "user,item,time,rating\nu,a,10,5\nu,z,20,1\ngone,b,1,5\n"
    dataset = load(tmp_path, text, stored=Stored(EVENTS, deletions=GONE))
    assert rows_of(dataset) == [
        ("gone", "a", 1, 1),
        ("u", "y", 5, 1),
        ("u", "a", 10, 1),
        ("u", "z", 15, 0),
        ("u", "z", 20, 0),
    ]
    assert dataset.summary["dropped"] == {"a deleted user": 1}


def test_a_deleted_user_leaves_no_trace(tmp_path):
    dataset = load(tmp_path, "user,item\nu,a\ngone,b", stored=Stored(deletions=GONE))
    assert (dataset.user_ids, dataset.item_ids) == (["u"], ["a"])


@pytest.mark.parametrize("columns", ["user,item", "user,item,time,rating,event,quantity,genre,title"])
def test_every_user_of_the_files_may_be_deleted(tmp_path, columns):
    text = f"{columns}\nx,a\n"
    with pytest.raises(DivrecError, match="every row belongs to a deleted user"):
        load(tmp_path, text, stored=Stored(deletions={user_key("x"): 9.0}))
    assert load(tmp_path, text, stored=Stored(EVENTS, deletions={user_key("x"): 9.0})).user_ids == [
        "gone",
        "u",
    ]


def test_without_timestamps_stored_events_come_last(tmp_path):
    dataset = load(tmp_path, "user,item\nu,b\nu,a", stored=Stored(EVENTS))
    assert dataset.interactions.times is None
    assert [item for user, item in pairs_of(dataset) if user == "u"] == ["b", "a", "y", "z"]


@pytest.mark.parametrize(
    ("row", "times", "matched"),
    [
        ("2024-03-25 10:00,buy", [10, 10], 1),
        ("2024-03-25 12:00,buy", [10], 1),
        ("2024-03-25,buy", [23], 1),
        ("2024-03-25 10:00,buy", [12], 0),
        ("2024-03-25 10:00,buy", [-100], 0),
        ("2024-03-25 10:00,view", [10], 0),
        (",buy", [-100, 10], 1),
    ],
)
def test_a_row_stands_for_one_stored_event_of_its_kind_and_time(tmp_path, row, times, matched):
    events = pl.DataFrame({"user_id": "u", "item_id": "a", "time": [1711324800 + 3600 * at for at in times]})
    summary = load(tmp_path, f"user,item,time,event\nu,a,{row}", stored=Stored(events)).summary
    assert (summary["matched_events"], summary["interactions"]) == (matched, 1 + len(times) - matched)


def test_only_stored_events_are_limited(tmp_path):
    many = MAX_STORED_EVENTS + 3
    events = pl.DataFrame({"user_id": "u", "item_id": "a", "time": range(many)})
    dataset = load(tmp_path, "user,item\n" + "v,a\n" * many, stored=Stored(events))
    assert (dataset.summary["events_over_limit"], dataset.interactions.events["time"][0]) == (3, 3)
    assert dataset.summary["interactions"] == 2 * many - 3


def test_stored_events_share_the_scales_of_the_files(tmp_path):
    def rules(text, **columns):
        return load(tmp_path, text, stored=Stored(EVENTS.with_columns(**columns))).event_rules

    assert rules("user,item,event\nu,a,view").meaning("view")[1] == 0.25
    assert rules("user,item,rating\nu,a,5", rating=10).min_rating == 3
    assert rules("user,item\nu,a", rating=1).min_rating == 3
    assert rules("user,item\nu,a", event_type=pl.lit("poke")).meaning("poke") is None


def test_stored_events_alone_are_enough(tmp_path):
    assert rows_of(load(tmp_path, None, stored=Stored(EVENTS)))[1:] == [("u", "y", 5, 1), ("u", "z", 15, 1)]
    with pytest.raises(DivrecError, match="no interactions"):
        load(tmp_path, None, stored=Stored(EVENTS.clear()))


def test_stored_items_override_only_the_fields_that_they_set(tmp_path):
    changes = Changes(
        [
            StoredItem("a", categories=["z"]),
            StoredItem("b", title="B2"),
            StoredItem("c", categories=[]),
            StoredItem("new", title="N"),
        ]
    )
    items = "item,title,genre\na,A,x\nb,B,y\nc,C,y"
    dataset = load(tmp_path, "user,item\nu,a", items, stored=Stored(items=changes))
    assert categories_of(dataset) == {"a": ["z"], "b": ["y"], "c": [], "new": []}
    assert (dataset.titles, dataset.category_names) == (["A", "B2", "C", "N"], ["y", "z"])
