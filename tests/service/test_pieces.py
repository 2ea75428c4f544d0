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
from divrec.lru import Lru
from divrec.model.vocabulary import Vocabulary, hash_id
from divrec.recommender import Ranked
from divrec.serving import cursor
from divrec.serving.writer import Writer, rounded
from divrec.settings import Settings
from divrec.storage import cache
from divrec.storage.journal import Journal, user_key

SCORES = st.floats(-(2.0**40), 2.0**40, width=32)


@given(st.dictionaries(st.text(min_size=1), SCORES, max_size=5), st.lists(SCORES, max_size=5))
def test_the_writer_agrees_with_json(first, new, old):
    catalogue = Catalogue(first.model, dict.fromkeys(new, ItemChange()))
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


def test_the_lru_keeps_to_its_budget():
    lru = Lru(10)
    for key in "abac":
        lru.put(key, key, 3)
    lru.get("b")
    lru.put("d", "d", 3)
    assert list(map(lru.get, "abcd")) == [None, "b", "c", "d"]
    lru.put("e", "e", 11)
    assert not any(map(lru.get, "bcde"))


def test_replies_in_memory_expire(monkeypatch):
    replies, now = cache.MemoryCache(Settings(cache_seconds=5)), cache.time.monotonic()
    replies.put(b"key", b"page")
    assert replies.get(b"key") == b"page"
    monkeypatch.setattr(cache.time, "monotonic", lambda: now + 60)
    assert replies.get(b"key") is None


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
