import random
import time

import pytest
from alembic import command, config
from sqlalchemy import text

from divrec.errors import DivrecError
from divrec.storage import journal as journal_module
from divrec.storage.item_journal import ItemJournal, StoredItem
from divrec.storage.journal import Journal, user_key


def event(user_id, item_id, **fields):
    return {"user_id": user_id, "item_id": item_id, **fields}


def rows_of(journal, user_id, after=0, limit=100):
    return [row for part in journal.user_events(user_id, after, limit) for row in part]


def items_of(journal, user_id, after=0):
    return [row.item_id for row in rows_of(journal, user_id, after)]


def test_a_database_of_the_first_schema_keeps_everything(database, settings):
    settings.home.mkdir()
    alembic = config.Config()
    alembic.set_main_option("script_location", "divrec.storage:migrations")
    with database.reading() as connection:
        alembic.attributes["connection"] = connection
        command.upgrade(alembic, "0001")
        for row in (
            "divrec_events VALUES (5, 'u', 'a', 7.5, 'e1')",
            "divrec_items VALUES ('a', 6, 6, false, '[\"Tea\"]', 'Green')",
            f"divrec_deletions VALUES ({user_key('gone')}, 1700000000500000)",
        ):
            connection.execute(text(f"INSERT INTO {row}"))
        connection.commit()

    database.migrate()

    journal = Journal(database)
    assert rows_of(journal, "u") == [(5, "a", 7.5, None, None, None, None)]
    [item] = ItemJournal(journal._database).items()
    assert item == StoredItem("a", False, ["Tea"], "Green", None, 6, 6, 6, 6, added=6, sequence=6)
    assert journal.deletions() == {user_key("gone"): 1700000000500000}
    assert journal.deletion_times() == {user_key("gone"): 1700000000.5}
    assert journal.add_events([event("u", "a", event_id="e1"), event("gone", "a", timestamp=1.6e9)]) == 0


def test_every_field_comes_back_even_at_its_longest(journal):
    letters = random.Random(0).choices(range(0x10000, 0x20000), k=900)
    user_id, item_id, order_id, kind = (
        "".join(map(chr, letters[at : at + 256])) for at in (0, 256, 512, 800)
    )
    fields = {"event_type": kind, "rating": 4.5, "quantity": 2, "order_id": order_id, "value": 19.99}
    sent = {"item_id": item_id, "timestamp": 9, "event_id": "e", **fields}
    journal.add_events([event(user_id, "later"), {"user_id": user_id, **sent}, event("other", "x")])
    assert [journal.all_user_events(user_id)[0], len(journal.all_user_events(user_id))] == [sent, 2]


def test_events_are_read_on_from_a_sequence_number(journal, monkeypatch):
    journal.add_events([event(user, item, timestamp=-at) for at, item in enumerate("abc") for user in "uv"])
    first = rows_of(journal, "u", limit=2)
    assert [row.item_id for row in first] == ["a", "b"]
    assert items_of(journal, "u", first[-1].sequence) == ["c"]
    monkeypatch.setattr(journal_module, "BATCH_EVENTS", 2)
    batches = journal.events(through=first[-1].sequence)
    assert [[row[0] + row[1] for row in batch] for batch in batches] == [["ua", "va"], ["ub"]]


def test_the_latest_users_say_where_they_were_cut_off(journal):
    journal.add_events([event(user_id, "a") for user_id in "uvvv"])
    last = journal.sequence()
    assert journal.latest_users(0, 9) == ({"u": last - 3, "v": last}, 0)
    assert journal.latest_users(0, 2) == ({"v": last}, last - 1)


def test_a_retry_does_not_bring_a_deleted_user_back_and_later_events_count(journal):
    batch = [event("u", "a", event_id="e1"), event("u", "b", timestamp=time.time())]
    journal.add_events(batch)
    assert journal.delete_user("u") == 2
    assert journal.add_events(batch) == 0
    later = [
        event("u", "c", event_id="e2"),
        event("u", "d", timestamp=time.time()),
        event("v", "e", timestamp=1),
    ]
    assert journal.add_events([*batch, *later]) == 3
    assert items_of(journal, "u") == ["c", "d"]
    assert journal.delete_user("u") == 2
    assert journal.add_events([*batch, *later[:2]]) == 0


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_a_deleted_id_is_nowhere_in_sqlites_files(journal, settings):
    def stored_bytes():
        return b"".join(path.read_bytes() for path in settings.home.iterdir())

    user_ids, choose = [f"person-{at}@example.invalid" for at in range(150)], random.Random(0).choice
    for batch in range(30):
        senders = [choose(user_ids) for _ in range(200)]
        journal.add_events(
            [event(id_, "a", event_id=f"{id_}/{batch}/{at}") for at, id_ in enumerate(senders)]
        )
    journal.merge_user("visitor", user_ids[0])
    for user_id in user_ids:
        assert user_id.encode() in stored_bytes()
        journal.delete_user(user_id)
        assert stored_bytes().count(user_id.encode()) == 0


def test_a_merge_shows_as_new_events_of_one_user_and_the_end_of_the_other(journal):
    batch = [event("visitor", "a", event_id="e1"), event("u", "b"), event("visitor", "c")]
    journal.add_events(batch)
    seen = journal.sequence()
    assert [journal.merge_user("visitor", "u"), journal.merge_user("visitor", "u")] == [2, 0]
    assert (items_of(journal, "u", seen), items_of(journal, "visitor")) == (["a", "c"], [])
    assert journal.deletions(seen) == {user_key("visitor"): journal.merges()[-1].sequence}
    assert (journal.add_events(batch[:1]), journal.deletion_times()) == (0, {})

    seen = journal.sequence()
    journal.merge_user("only in the files", "w")
    assert list(journal.latest_users(seen, 9)[0]) == journal.active_users(seen) == ["w"]
    assert [merge.visitor_key for merge in journal.merges(user_id="w")] == [user_key("only in the files")]
    with pytest.raises(DivrecError, match="into itself"):
        journal.merge_user("u", "u")


def test_a_deletion_covers_the_users_visitors(journal):
    batch = [event("visitor", "a", event_id="e1"), event("visitor", "b", timestamp=5)]
    journal.add_events([*batch, event("phone", "old", timestamp=5)])
    journal.merge_user("visitor", "u")
    assert journal.delete_user("u") == 2
    assert journal.add_events([*batch, event("phone", "new")]) == 1
    journal.merge_user("phone", "u")
    assert items_of(journal, "u") == ["new"]
