"""Who is recorded in which arm, and what is counted for them."""

import time
from collections import Counter
from itertools import count

import pytest

from divrec.catalogue.items import Catalogue, ItemChange
from divrec.errors import UnavailableError
from divrec.live import recorder as recorder_module
from divrec.live.recorder import Recorder
from divrec.results import figures
from divrec.storage.experiments import Arm, Experiment, Experiments
from divrec.storage.first_lists import Group, stays_counted
from divrec.storage.outcomes import Outcomes
from tests.service.facts import ODD_IDS

TEST = Experiment("test", [Arm("a", 0.5, {}), Arm("b", 0.5, {})])


@pytest.fixture
def recorder(journal, database):
    Experiments(database).start(TEST)
    return Recorder(journal)


def note(recorder, *user_ids):
    for user_id in user_ids:
        recorder.note(Group("test", TEST.arm_of(user_id)), user_id)


def in_arm(place, prefix):
    return next(name for name in (f"{prefix}{n}" for n in count()) if TEST.arm_of(name) == place)


def arms_of(journal, *user_ids):
    return [[row["arm"] for row in journal.first_lists_of(user_id)] for user_id in user_ids]


def test_each_user_keeps_their_earliest_list_whichever_worker_stores_first(journal, recorder, monkeypatch):
    monkeypatch.setattr(recorder_module, "BATCH_USERS", 3)
    other, ids = Recorder(journal), [*ODD_IDS, "\x01\n\U0001f600"]
    note(recorder, *ids)
    between = time.time()
    note(other, *ids)
    other.flush()
    recorder.flush()
    note(other, *ids)
    other.flush()
    for user_id in ids:
        [row] = journal.first_lists_of(user_id)
        assert (row["arm"], between - 5 < row["timestamp"] <= between) == ("ab"[TEST.arm_of(user_id)], True)


def test_notes_wait_out_a_failed_write_up_to_their_bound(journal, recorder, monkeypatch):
    def fail(_):
        raise UnavailableError

    monkeypatch.setattr(recorder_module, "MAX_WAITING", 2)
    note(recorder, "x", "y", "z")
    with monkeypatch.context() as outage:
        outage.setattr(journal, "add_first_lists", fail)
        with pytest.raises(UnavailableError):
            recorder.flush()
    recorder.flush()
    assert list(map(len, arms_of(journal, "x", "y", "z"))) == [1, 1, 0]
    note(recorder, "z")
    recorder.flush()
    assert journal.first_lists_of("z")


@pytest.mark.parametrize("is_stored", [True, False], ids=["stored", "waiting"])
def test_deletions_and_merges_reach_a_row(journal, recorder, is_stored):
    gone, stays, guest, cookie, stranger = (in_arm(0, name) for name in ("g", "s", "v", "c", "t"))
    same, other, leaver = in_arm(0, "same"), in_arm(1, "other"), in_arm(0, "leaver")
    note(recorder, gone, stays, guest, cookie, stranger)
    if is_stored:
        recorder.flush()
    before = time.time()
    journal.delete_user(gone)
    journal.merge_user(guest, same)
    journal.merge_user(cookie, other)
    journal.merge_user(stranger, leaver)
    journal.delete_user(leaver)
    note(recorder, same, other)
    recorder.flush()

    assert arms_of(journal, gone, guest, cookie, stranger, leaver) == [[]] * 5
    assert arms_of(journal, stays, same, other) == [["a"], ["a"], [None]]
    assert journal.first_lists_of(same)[0]["timestamp"] < before
    note(recorder, gone, guest, other)
    recorder.flush()
    assert arms_of(journal, gone, guest, other) == [["a"], ["a"], [None]]


def test_people_who_sign_in_stay_in_the_proportions_of_the_shares():
    uneven = Experiment("canary", [Arm("a", 0.8, {}), Arm("b", 0.2, {})])
    kept = Counter(uneven.arm_of(f"u{n}") for n in range(50_000) if stays_counted(uneven, f"v{n}", f"u{n}"))
    assert kept[1] / kept.total() == pytest.approx(0.2, abs=0.015)


@pytest.mark.parametrize("part_users", [1, 100])
def test_figures_of_a_worked_case(journal, database, recorder, trained, monkeypatch, part_users):
    monkeypatch.setattr(figures, "FIRST_PART_USERS", part_users)
    items = {"tea": (4, ["Tea", "Gifts"]), "pot": (30, ["Gifts"]), "bag": (None, [])}
    catalogue = Catalogue(
        trained[0],
        {
            id_: ItemChange(categories=names, attributes={"price": price})
            for id_, (price, names) in items.items()
        },
    )
    looks = [{"event_type": name} for name in ("click", "Page View", "add_to_cart", "impression", "review")]
    done = {
        "ann": [*looks, {"quantity": 3}, {"item_id": "pot", "value": 25, "quantity": 2, "event_type": "Buy"}],
        "bob": [*looks, *looks, {"rating": 5}, {"quantity": 0}, {"timestamp": 1e9}],
        "cat": [{"item_id": "unknown", "value": 7.5}, {"item_id": "bag"}, {"event_type": "return"}],
        "dan": [{"quantity": 2}, {"quantity": -1}, {"item_id": "pot"}, {"event_type": "refund", "value": 1}],
        "eve": [],
    }
    journal.add_events([{"user_id": "eve", "item_id": "pot"}])
    note(recorder, *done, left_out := in_arm(0, "v"))
    recorder.flush()
    journal.merge_user(left_out, in_arm(1, "w"))
    batch = [{"user_id": user, "item_id": "tea"} | event for user, events in done.items() for event in events]
    journal.add_events([*batch, {"user_id": "outsider", "item_id": "pot"}])
    stopped = Experiments(database).stop("test")
    journal.add_events([{"user_id": "eve", "item_id": "pot"}])

    arms, found = figures.read_figures(Outcomes(database, stopped), catalogue)

    assert arms.tolist() == list(map(TEST.arm_of, done))
    assert {name: values.tolist() for name, values in found.items()} == {
        "clicks": [2, 4, 0, 0, 0],
        "purchases": [2, 0, 2, 2, 0],
        "conversion": [1, 0, 1, 1, 0],
        "revenue": [37, 0, 7.5, 33, 0],
        "categories": [2, 0, 0, 2, 0],
    }
