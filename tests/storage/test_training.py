"""From the database and the files to a data set."""

import json
import time

from click.testing import CliRunner

from divrec.model.artifact import Provenance
from divrec.model.events import Kind
from divrec.storage.item_journal import ItemJournal
from divrec_training.commands.inspect import inspect
from divrec_training.stored import read_stored
from tests.data.helpers import load, pairs_of
from tests.storage.test_journal import event


def dataset_of(settings, text, items=None, with_events=True):
    return load(settings.home.parent, text, items, stored=read_stored(settings, with_events).stored)


def test_stored_events_keep_their_meaning_and_are_counted_once(journal, settings):
    journal.add_events(
        [
            event("u", "a", timestamp=9e5, order_id="7"),
            event("u", "b", timestamp=5, event_type="view"),
            event("u", "c", timestamp=6, rating=1),
            event("u", "d", timestamp=7, quantity=-1),
        ]
    )
    dataset = dataset_of(settings, "user,item,time,order_id\nu,a,1,7\nu,d,2,8")
    assert [item for _, item in pairs_of(dataset)] == list("adbcd")
    assert dataset.interactions.events[["kind", "only_in_file"]].tolist() == [
        (Kind.PURCHASE, False),
        (Kind.PURCHASE, True),
        (Kind.INTEREST, False),
        (Kind.DISLIKE, False),
        (Kind.RETURN, False),
    ]
    assert [dataset.summary[key] for key in ("stored_events", "matched_events", "liked")] == [4, 1, 2]


def test_without_events_the_models_mark_still_moves_past_them(journal, settings):
    journal.add_events([event("u", "b")])
    assert pairs_of(dataset_of(settings, "user,item\nu,a", with_events=False)) == [("u", "a")]
    assert read_stored(settings, False).stamp(Provenance()).events_through == journal.sequence()


def test_only_rows_from_after_a_deletion_return(journal, settings):
    journal.delete_user("u")
    dataset = dataset_of(settings, f"user,item,time\nu,old,5\nu,undated,\nu,new,{time.time()}\nv,a,5")
    assert pairs_of(dataset) == [("u", "new"), ("v", "a")]
    assert dataset.summary["dropped"] == {"a deleted user": 2}


def test_a_visitors_rows_go_to_whoever_signed_in_next(journal, settings):
    journal.add_events([event("pc", "a", timestamp=5)])
    text = "user,item,time\npc,a,5\npc,undated,\n"
    for user_id, item_id in (("ann", "b"), ("bo", "c")):
        text += f"pc,{item_id},{time.time()}\n"
        journal.merge_user("pc", user_id)
    journal.merge_user("bo", "bob")
    assert dataset_of(settings, text).user_ids == ["ann", "bob"]
    text += f"pc,d,{time.time()}\n"
    of_ann, others = [("ann", "a"), ("ann", "undated"), ("ann", "b")], [("bob", "c"), ("pc", "d")]
    assert pairs_of(dataset_of(settings, text)) == of_ann + others
    journal.delete_user("ann")
    assert pairs_of(dataset_of(settings, text)) == others


def test_a_merge_does_not_bring_back_a_deleted_visitor(journal, settings):
    journal.delete_user("pc")
    text = f"user,item,time\npc,old,5\npc,new,{time.time()}\n"
    journal.merge_user("pc", "u")
    assert pairs_of(dataset_of(settings, text)) == [("u", "new")]


def test_only_a_described_item_joins_the_items_source(journal, settings):
    journal.add_events([event("u", "typo")])
    ItemJournal(journal._database).change_items(
        [{"item_id": "new", "title": "New"}, {"item_id": "stocked", "available": True}]
    )
    dataset = dataset_of(settings, "user,item\nu,a", "item,title\na,A")
    assert dict(zip(dataset.item_ids, dataset.offered, strict=True)) == {
        "a": True,
        "new": True,
        "typo": False,
    }


def test_inspect_counts_as_training_does_and_creates_nothing(database, settings, tmp_path, request):
    def interactions(*flags):
        variables = {"DIVREC_HOME": str(settings.home), "DIVREC_DATABASE_URL": settings.database_url}
        arguments = ["--json", "--interactions", str(tmp_path / "log.csv"), *flags]
        return json.loads(CliRunner(env=variables).invoke(inspect, arguments).output)["interactions"]

    (tmp_path / "log.csv").write_text("user,item\nu,a\ngone,a\n")
    assert interactions() == 2
    assert (database.exists(), settings.home.exists()) == (False, False)
    journal = request.getfixturevalue("journal")
    journal.delete_user("gone")
    journal.add_events([event("u", item_id) for item_id in "abc"])
    assert [interactions(), interactions("--with-events"), interactions("--no-events")] == [3, 3, 1]
