import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from divrec.model.events import EventRules, Export, Kind, order_hash
from divrec.ranking import history
from divrec.ranking.history import fold, merged, whole, within_limit

DAY = 86_400


def events_of(types, items=0, times=None, rules=None, **columns):
    columns = {name: np.array(values, np.float32) for name, values in columns.items()}
    times = np.arange(1, len(types) + 1) if times is None else times
    items, rows = np.broadcast_to(items, len(types)).astype(np.int32), np.arange(len(types))
    return (rules or EventRules()).events(items, times, types=types or [None], type_rows=rows, **columns)


def entries_of(events):
    return fold(whole(events), events).entries


@pytest.mark.parametrize(
    ("types", "kind", "strength", "count"),
    [
        ("purchase", Kind.PURCHASE, 1, 1),
        ("view Add-to-cart view", Kind.INTEREST, 0.5, 3),
        ("purchase view impression", Kind.PURCHASE, 1, 2),
        ("impression", Kind.IMPRESSION, 0, 0),
        ("view purchase return", Kind.RETURN, 0, 0),
        ("purchase return view", Kind.RETURN, 0.25, 1),
        ("purchase return purchase", Kind.PURCHASE, 1, 1),
        ("purchase dislike view return", Kind.DISLIKE, 0, 0),
        ("dislike purchase", Kind.PURCHASE, 1, 1),
        ("dislike purchase return", Kind.RETURN, 0, 0),
    ],
)
def test_where_a_user_stands_with_an_item(types, kind, strength, count):
    [entry] = entries_of(events_of(types.split()))
    assert (entry["kind"], entry["strength"], entry["count"]) == (kind, strength, count)


@pytest.mark.parametrize(
    ("columns", "kind"),
    [
        ({"quantities": [10, -1]}, Kind.PURCHASE),
        ({"quantities": [2, -2]}, Kind.RETURN),
        ({"quantities": [-1, 1]}, Kind.PURCHASE),
        ({"quantities": [0, 0]}, Kind.IMPRESSION),
        ({"ratings": [5, 2]}, Kind.DISLIKE),
        ({"ratings": [2, np.nan]}, Kind.PURCHASE),
    ],
)
def test_quantities_and_ratings(columns, kind):
    assert entries_of(events_of([None, None], **columns))["kind"].tolist() == [kind]


def test_the_strongest_type_counts_as_a_purchase_and_flags_name_more_types():
    assert EventRules(strongest=0.25).meaning("view") == (Kind.PURCHASE, 1)
    assert EventRules(strongest=0.5).meaning("view") == (Kind.INTEREST, 0.5)
    rules = EventRules({"poke": 0.1, "view": 0, "buy": 3}, strongest=3)
    meanings = [(Kind.INTEREST, 0.1), (Kind.IMPRESSION, 0), (Kind.PURCHASE, 3), None]
    assert list(map(rules.meaning, ["Poke", "view", "buy", "wave"])) == meanings
    assert "poke" in rules.known_types()


def test_impressions_add_up_until_a_response_or_a_long_pause():
    def count(types, days):
        return entries_of(events_of(types.split(), times=DAY * np.array(days)))["impressions"][0]

    assert count("impression impression impression", [100, 101, 102]) == 3
    assert count("impression view impression", [100, 101, 102]) == 1
    assert count("impression impression impression", [100, 101, 130]) == 1


STREAMS = st.lists(
    st.tuples(st.sampled_from(["buy", "view", "impression", "return", "dislike"]), st.integers(0, 5)),
    max_size=30,
)


@given(st.lists(STREAMS, min_size=1, max_size=4))
def test_each_item_has_one_entry_whoever_else_is_folded_with_it(streams):
    users = [events_of([name for name, _ in rows], np.array([item for _, item in rows])) for rows in streams]
    together = fold(np.cumsum([0, *map(len, users)]), np.concatenate(users))
    for user, events in enumerate(users):
        entries = together.entries[together.starts[user] : together.starts[user + 1]]
        assert entries.tolist() == entries_of(events).tolist()
        assert sorted(entries["item"]) == sorted(set(events["item"]))
        assert (np.diff(entries["last"][entries["count"] > 0]) > 0).all()


def test_a_stored_event_that_the_file_has_counts_once_and_an_old_one_is_old():
    file = events_of(["buy"] * 3, [1, 1, 2], DAY * np.array([10, 20, 20]), orders=[0, 0, 7])
    file["only_in_file"] = True

    def times_after(types, items, days, **columns):
        newer = events_of(types, items, DAY * np.array(days), **columns)
        return (merged(file, newer, Export(20 * DAY, DAY))["time"] / DAY).tolist()

    assert times_after(["buy", "buy"], 1, [10.5, 20]) == [10, 20, 20]
    assert times_after(["buy", "buy"], 1, [9.5, 10]) == [9.5, 10, 20, 20]
    assert times_after(["view", "buy", "buy"], 1, [10, 1, 20.5]) == [1, 10, 10, 20, 20, 20.5]
    assert times_after(["buy", "buy"], 2, [20, 25], orders=[8, 7]) == [10, 20, 20, 20]
    assert order_hash(None) == 0 < order_hash("a") < 2**32


def test_impressions_push_out_no_purchase():
    events = events_of(["buy", *["impression"] * (history.MAX_STORED_EVENTS + 2)])
    assert np.flatnonzero(~within_limit(whole(events), events)).tolist() == [1, 2]
