import json
import random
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
from divrec.model.events import Kind, purchases
from divrec.model.vocabulary import Vocabulary, hash_id
from divrec.ranking.question import Query
from divrec.recommender import Ranked, Recommender
from divrec.serving import cursor
from divrec.serving.details import details
from divrec.serving.pages import warm
from divrec.serving.reasons import Basis, Reasons
from divrec.serving.visitor import Visitor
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


@given(
    st.text(min_size=1), st.lists(st.text(), min_size=3, max_size=3), st.sets(st.text(min_size=1), max_size=3)
)
def test_details_keep_any_text_as_it_is(first, new_id, titles, categories):
    new_id, (liked, edited, plain) = (
        f"new {new_id}",
        (first.items[row] for row in first.model.by_popularity[:3]),
    )
    changes = {new_id: ItemChange(None, sorted(categories), titles[0]), edited: ItemChange(title=titles[1])}
    catalogue = Catalogue(first.model, changes | {liked: ItemChange(title=titles[2])})
    rows, (liked_row, new_row) = catalogue.find([new_id, edited, plain, "?"]), catalogue.rows([liked, new_id])
    bases = np.array([Basis.NEW, Basis.TOGETHER, Basis.SIMILAR, Basis.GIVEN])
    supporters = np.int32([[-1] * 3, [liked_row, new_row, -1], [new_row, -1, -1], [-1] * 3])

    members = details(catalogue, Writer(catalogue), Reasons(bases, supporters), rows, rows[:0])

    items = [json.loads(b"{%b}" % each[1:]) for each in members.each()]
    assert [item["title"] for item in items] == [*titles[:2], catalogue.title(rows[2]), ""]
    assert [item["categories"] for item in items] == [
        sorted(categories),
        first.categories[edited],
        first.categories[plain],
        [],
    ]
    assert [(item["reason"]["text"], item["reason"]["because_of"]) for item in items] == [
        ("New in the catalogue", []),
        (f"Often chosen together with {titles[2] or liked}", [liked, new_id]),
        (f"Similar to {titles[0] or new_id}", [new_id]),
        ("One of your candidates", []),
    ]


@pytest.mark.parametrize("options", [{}, {"include_seen": True}, {"only_seen": True}])
@pytest.mark.parametrize("basket", [0, 2])
def test_a_trimmed_profile_gives_the_same_lists(first, options, basket):
    model, rows = first.model, first.model.by_popularity
    recommender, newer = Recommender(Catalogue(model)), purchases(rows[[5, 9, 5, 30]], model.now + 60)
    newer["kind"][-1] = Kind.DISLIKE
    whole = Visitor(recommender.profile(3, newer), b"", 3, newer, rows[:basket])
    trimmed = whole._replace(profile=whole.profile.trimmed())

    lists = [
        recommender.recommend(each.question(recommender, Query(50, **options))) for each in (whole, trimmed)
    ]

    assert lists[0].rows.tolist() == lists[1].rows.tolist() != []
    assert lists[0].scores.tolist() == lists[1].scores.tolist()
    assert 2 * trimmed.profile.nbytes < whole.profile.nbytes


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
        return [key for key in keys if replies.get(key)]

    for key in b"a", b"b", b"a", b"c":
        replies.put(key, third)
    assert kept(b"a", b"b", b"c") == [b"a", b"b", b"c"]
    replies.put(b"d", third)
    replies.put(b"too large", third * 4)
    assert kept(b"a", b"b", b"c", b"d", b"too large") == [b"a", b"c", b"d"]
    eventually(lambda: not kept(b"a", b"c", b"d"))


def test_a_change_rebuilds_only_what_it_touches(tmp_path, first):
    site, title = Site(tmp_path), first.model.titles[first.items.index("7")]
    site.publish(*first.artifact)
    with site.registry() as registry:
        updater = Updater(registry, "cpu", warm)

        def rebuilt(item_id, **change):
            def parts(snapshot):
                return {
                    "catalogue": snapshot.catalogue,
                    "revision": snapshot.revision,
                    "ids": snapshot.catalogue.new_ids,
                    "writer": snapshot.per_catalogue(Writer),
                }

            before = parts(updater.snapshot)
            updater.item_journal.change_items([{"item_id": item_id, **change}])
            updater.refresh_items()
            return {name for name, part in parts(updater.snapshot).items() if part is not before[name]}

        assert not rebuilt("7", available=True, title=title, categories=first.categories["7"][::-1])
        assert not rebuilt("arrival", available=True)
        assert rebuilt("arrival", title="Just in") == {"catalogue", "revision", "ids", "writer"}
        for item_id in "7", "arrival":
            for change in {"available": False}, {"title": "Renamed"}:
                assert rebuilt(item_id, **change) == {"catalogue", "revision"}
                sequence = updater.journal.sequence()
                assert not rebuilt(item_id, **change)
                assert updater.journal.sequence() == sequence


def test_workers_agree_on_rows_and_cache_keys_however_often_they_look(site, first):
    site.publish(*first.artifact)
    pick = random.Random(0)
    values = {"available": [True, False], "title": ["Oak mug", "Tea"], "categories": [[], ["Novelties"]]}

    def seen_by(updater):
        updater.refresh_items()
        overlay, catalogue = updater.snapshot.overlay, updater.snapshot.catalogue
        rows = catalogue.rows(["7", *catalogue.new_ids]).tolist()
        items = [(catalogue.title(row), catalogue.category_names(row)) for row in rows]
        return overlay, catalogue.new_ids, items, catalogue.inventory.available.tolist()

    with site.registry() as registry:
        often, seldom = (Updater(registry, "cpu", lambda _: None) for _ in range(2))
        for step in range(1, 211):
            item_id, field = pick.choice(["7", "a", "b", "c"]), pick.choice([*values, None])
            if field:
                often.item_journal.change_items([{"item_id": item_id, field: pick.choice(values[field])}])
            else:
                often.item_journal.drop_changes(item_id)
            seen = seen_by(often)
            assert step % 7 or seen_by(seldom) == seen
        assert seen_by(Updater(registry, "cpu", lambda _: None)) == seen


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
