import asyncio
import json
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from divrec.catalogue.items import Catalogue, ItemChange
from divrec.errors import DivrecError
from divrec.live import changes
from divrec.live.updater import Updater
from divrec.model.vocabulary import Vocabulary, hash_id
from divrec.recommender import Ranked
from divrec.serving import cursor
from divrec.serving.pages import warm
from divrec.serving.writer import Writer, rounded
from divrec.settings import Settings
from divrec.storage import cache
from divrec.storage.journal import Journal, user_key
from tests.service.servers import Site, eventually

SCORES = st.floats(-(2.0**40), 2.0**40, width=32)


@given(st.dictionaries(st.text(min_size=1), SCORES, max_size=5), st.lists(SCORES, max_size=5))
def test_the_writer_agrees_with_json(first, new, old):
    catalogue = Catalogue(first.model, dict.fromkeys(new, ItemChange(title="")))
    ids = [*new, *(first.items[row] for row in first.model.by_popularity[: len(old)])]
    ranked = Ranked(catalogue.rows(ids), np.array([*new.values(), *old], np.float32))
    text, coverage = Writer(catalogue).write(ranked)
    expected = [
        {"item_id": item_id, "score": score} | ({} if item_id in first.categories else {"new": True})
        for item_id, score in zip(ids, rounded(ranked.scores), strict=True)
    ]
    assert json.loads(b"[%b]" % text) == expected
    assert coverage == len(first.category_counts(set(ids) & set(first.items)))


@given(st.lists(st.text(), min_size=1, max_size=30), st.data())
def test_any_cut_or_changed_cursor_is_refused(item_ids, data):
    tags = cursor.tags_of(item_ids).tobytes()
    text = cursor.encode(tags).decode()
    assert cursor.decode(text) == tags
    at = data.draw(st.integers(0, len(text) - 1))
    other = data.draw(st.sampled_from("AB_+é= ").filter(lambda letter: letter != text[at]))
    for damaged in text[:at], text[:at] + other + text[at + 1 :], text + other:
        with pytest.raises(DivrecError, match="damaged"):
            cursor.decode(damaged)


def test_items_that_share_a_tag_are_all_found(first):
    by_tag = {}
    twin = next(name for name in map(str, count()) if by_tag.setdefault(hash_id(name) >> 32, name) != name)
    ids = [twin, by_tag[hash_id(twin) >> 32], *first.items[2:]]
    tags = cursor.Tags(Catalogue(replace(first.model, items=Vocabulary.of(ids))))
    rows, twins = tags.rows(cursor.tags_of([twin, "gone", ids[5]]).tobytes())
    assert (len(rows), sorted([*rows, *twins])) == (2, [0, 1, 5])


def test_the_memory_cache_keeps_to_its_budget_and_its_time():
    replies, third = cache.MemoryCache(Settings(cache_megabytes=1, cache_seconds=2)), bytes(300_000)

    def kept(*keys):
        return [key for key in keys if asyncio.run(replies.get(key))]

    for key in b"a", b"b", b"c":
        replies.put(key, third)
    assert kept(b"a")
    replies.put(b"d", third)
    replies.put(b"too large", third * 4)
    assert kept(b"a", b"b", b"c", b"d", b"too large") == [b"a", b"c", b"d"]
    eventually(lambda: not kept(b"a", b"c", b"d"))


def test_what_pages_need_is_rebuilt_for_a_new_item_but_not_for_stock(tmp_path, first):
    site = Site(tmp_path)
    site.publish(*first.artifact)
    with site.registry() as registry:
        updater = Updater(registry, "cpu", warm)

        def writer_after(**change):
            updater.item_journal.change_items([change])
            updater.refresh_items()
            return updater.snapshot.per_catalogue(Writer)

        writer = updater.snapshot.per_catalogue(Writer)
        assert writer_after(item_id="7", available=False) is writer
        assert writer_after(item_id="arrival", available=True) is not writer


def test_a_worker_too_far_behind_suspects_every_user(site, monkeypatch):
    monkeypatch.setattr(changes, "CATCH_UP_EVENTS", 3)
    with site.registry() as registry:
        journal = Journal(registry.database)
        users = changes.UserChanges(journal)
        journal.add_events([{"user_id": "a", "item_id": "i"}])
        users.refresh()
        stamps = [users.stamp(user_key(user_id)) for user_id in "ab"]
        assert stamps == [journal.sequence(), 0]
        journal.add_events([{"user_id": user_id, "item_id": "i"} for user_id in "abccc"])
        users.refresh()
        assert all(users.stamp(user_key(user_id)) > stamps[0] for user_id in "abc")
