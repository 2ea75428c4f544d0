"""Events, stock and deletions on a two-worker server. Each test has its own users."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

import pytest

from divrec.storage.journal import Journal
from divrec_training.data.load import load_dataset
from divrec_training.data.options import DataOptions
from divrec_training.data.synthetic import write_shop
from divrec_training.stored import read_stored
from tests.service.facts import Facts
from tests.service.servers import Service, Site, eventually
from tests.shop import train_quickly


def history(site, user_id):
    with site.registry() as registry:
        return [event["item_id"] for event in Journal(registry.database).all_user_events(user_id)]


def test_chosen_items_leave_the_list_and_it_moves_toward_them(service, client, first):
    before = [worker.recommend("u20", diversity=0).ids for worker in service.clients][0]  # noqa: RUF015 (cached on each)
    far = next(
        name for name in first.category_counts(first.items) if name not in first.category_counts(before)
    )
    chosen = [*before[:2], *first.members(far)[:8]]
    client.choose("u20", *chosen)
    service.everywhere(lambda worker: not set(chosen) & set(worker.recommend("u20", diversity=0).ids))
    after = [worker.recommend("u20", diversity=0).ids for worker in service.clients]
    assert after[0] == after[1]
    assert len(after[0]) == 20
    assert first.category_counts(after[0])[far] > 0


def test_a_new_user_gets_personal_lists_in_the_order_of_their_timestamps(service, client, first):
    for worker in service.clients:
        assert worker.recommend("new/é").json["source"] == "popular"
    moments = ["2024-01-01T12:00:00+05:00", 1_704_096_000, "2024-01-01 09:00:00", 1_704_103_200_000, None]
    items = first.items[100:600:100]
    events = [{"user_id": "new/é", "item_id": i, "timestamp": t} for i, t in zip(items, moments, strict=True)]
    assert client.post("/events", events=events[::-1]).json == {"stored": 5, "duplicates": 0}
    assert history(service.site, "new/é") == items
    service.everywhere(lambda worker: worker.recommend("new/é").json["source"] == "personal")
    assert client.recommend("new/é").json["items"] == client.post("/recommend", history=items).json["items"]


def test_a_new_worker_has_read_the_latest_users_before_they_ask(tmp_path, first):
    site, chosen = Site(tmp_path, cache="off"), first.items[100:600:100]
    site.publish(*first.artifact)
    with site.registry() as registry:
        rows = [{"user_id": user, "item_id": item} for user in ("u3", "stranger") for item in chosen]
        Journal(registry.database).add_events(rows)
    with Service(site, workers=1) as service:
        [client] = service.clients
        assert not set(chosen) & set(client.recommend("u3", k=1000).ids)
        assert set(client.recommend("stranger", only_seen=True).ids) == set(chosen)
        assert client.metric("stage_seconds_count", stage="history") == 0


def test_a_very_long_history_is_read_whole(client, first):
    client.choose("collector", *first.items[:-5] * 3)
    assert set(client.recommend("collector").ids) - {"arrival", "not in the model"} == set(first.items[-5:])


def test_a_repeated_event_id_is_stored_once(service, client):
    events = [{"user_id": "twice", "item_id": item, "event_id": f"e-{item}"} for item in "aab"]
    assert client.post("/events", events=events).json == {"stored": 2, "duplicates": 1}
    assert client.post("/events", events=events).json == {"stored": 0, "duplicates": 3}
    assert history(service.site, "twice") == ["a", "b"]


@pytest.mark.parametrize(
    "fault",
    [
        {"item_id": 7},
        {"item_id": ""},
        {"item_id": "x" * 257},
        {"timestamp": "soon"},
        {"stars": 1},
        {"event_type": "poke"},
        {"event_type": "👎"},
        {"event_type": "view" + " " * 100},
        {"rating": True},
        {"rating": float("nan")},
        {"quantity": 1e300},
        {"value": float("inf")},
    ],
)
def test_one_bad_row_refuses_the_batch_and_is_named(service, client, fault):
    good = {"user_id": "careless", "item_id": "7"}
    reply = client.post("/events", events=[good, good, good | fault, good])
    assert (reply.status, reply.json["detail"].partition(":")[0]) == (422, f"events[2].{next(iter(fault))}")
    assert history(service.site, "careless") == []


def test_a_new_item_is_offered_at_once_and_earlier_events_for_it_count(service, client, first):
    category = first.categories[first.items[0]][0]
    client.choose("early", "arrival")
    assert client.recommend("early").json["source"] == "popular"
    client.post("/items", items=[{"item_id": "arrival", "categories": [category, "Novelties"]}])
    client.post("/items", items=[{"item_id": "arrival", "title": "Just in"}])

    def offered(worker):
        found = worker.recommend("u21", category="Novelties", details=True).json.get("items", [])
        return [(item["title"], item["new"], item["reason"]["basis"]) for item in found] == [
            ("Just in", True, "new")
        ]

    service.everywhere(offered)
    plain = client.recommend("u21", category=category, k=1000).json["items"]
    assert [item["item_id"] for item in plain if item.get("new")] == ["arrival"]
    assert client.recommend("early").json["source"] == "personal"
    assert "arrival" not in client.recommend("early", category=category, k=1000).ids
    assert len(client.similar("arrival").ids) == 20
    page = client.recommend("u21", category="Novelties", k=1)
    assert client.recommend("u21", category="Novelties", cursor=page.json["next_cursor"]).ids == []


def test_an_unavailable_item_leaves_every_route_and_stays_gone(service, client, first, second, tmp_path):
    cursor = client.recommend("u22", k=5).json["next_cursor"]
    candidates = [{"item_id": item_id} for item_id in ["not in the model", *first.items[:60]]]

    def lists(worker):
        return [
            worker.recommend("u22").ids,
            worker.recommend("u22", cursor=cursor).ids,
            worker.recommend("nobody").ids,
            worker.post("/recommend", history=first.items[:3]).ids,
            worker.similar("P0500").ids,
            worker.post("/rerank", items=candidates).ids,
        ]

    hidden = {item_id for worker in service.clients for ids in lists(worker) for item_id in ids[:3]}
    hidden.add("not in the model")

    def gone(worker):
        return all(len(ids) == 20 and not hidden & set(ids) for ids in lists(worker))

    client.stock(hidden, False)
    service.everywhere(gone)
    client.post("/items", items=[{"item_id": item_id, "title": "Renamed"} for item_id in hidden])
    service.await_version(service.site.publish(*second.artifact))
    service.everywhere(gone)
    service.roll_back()
    service.everywhere(gone)
    before = lists(client)
    assert service.stop() == 0
    service.start()
    assert lists(service.clients[0]) == before

    assert service.site.run("export", "--output", tmp_path / "all.jsonl").returncode == 0
    exported = [json.loads(line) for line in (tmp_path / "all.jsonl").read_text().splitlines()]
    assert not hidden & {item["item_id"] for line in exported for item in line["items"]}
    service.clients[0].stock(hidden - {"not in the model"}, True)
    service.everywhere(lambda worker: hidden & set(worker.recommend("u22").ids))


def test_paging_goes_on_across_an_event_and_a_model(service, client, second):
    pages = [client.recommend("u23", k=50)]
    coming = client.recommend("u23", k=50, cursor=pages[0].json["next_cursor"]).ids[:3]
    client.choose("u23", pages[0].ids[0], *coming)
    pages.append(client.recommend("u23", k=50, cursor=pages[-1].json["next_cursor"]))
    service.await_version(version := service.site.publish(*second.artifact))
    pages.append(client.recommend("u23", k=500, cursor=pages[-1].json["next_cursor"]))
    service.roll_back()
    assert pages[-1].json["model_version"] == version
    assert len({item_id for page in pages for item_id in page.ids} - set(coming)) == 600


def test_a_deleted_user_is_unknown_also_after_a_rollback(service, client, first, second):
    service.await_version(service.site.publish(*second.artifact))
    client.choose("u24", "P0100", "P0200")
    service.everywhere(lambda worker: worker.recommend("u24").json["source"] == "personal")
    assert client.call("DELETE", "/users/u24").json == {"user_id": "u24", "deleted_events": 2}

    def unknown(worker):
        return worker.recommend("u24", k=300).json == worker.recommend("nobody", k=300).json | {
            "user_id": "u24"
        }

    service.everywhere(unknown)
    service.roll_back()
    assert all(map(unknown, service.clients))
    assert history(service.site, "u24") == []
    client.choose("u24", "P0300")
    assert client.recommend("u24").ids == client.post("/recommend", history=["P0300"]).ids


def test_no_worker_misses_an_event_of_many_writers(service, first):
    items = first.items[300:330]

    def write(writer):
        with service.client() as own:
            for item_id in items:
                own.choose(f"writer{writer}", item_id)
                own.recommend(f"writer{(writer + 1) % 12}")  # so that half-written histories get cached

    with ThreadPoolExecutor(12) as threads:
        list(threads.map(write, range(12)))
    expected = service.clients[0].post("/recommend", history=items).json["items"]
    for writer in range(12):
        service.everywhere(
            lambda worker, at=writer: worker.recommend(f"writer{at}").json["items"] == expected
        )


def test_kill_9_loses_no_acknowledged_event(service):
    acknowledged, counter = [], itertools.count()

    def write():
        with service.client() as own, suppress(OSError, HTTPException):
            for batch in itertools.islice(counter, 5000):
                own.choose("killed", *(f"{batch}-{row}" for row in range(10)))
                acknowledged.append(batch)

    writers = [threading.Thread(target=write) for _ in range(4)]
    for writer in writers:
        writer.start()
    eventually(lambda: len(acknowledged) > 60)
    service.kill()
    for writer in writers:
        writer.join()
    service.start()
    stored = history(service.site, "killed")
    batches = {int(item_id.partition("-")[0]) for item_id in stored}
    assert batches >= set(acknowledged)
    assert len(stored) == 10 * len(batches)


def test_training_with_events_applies_each_once_and_forgets_deleted_users(site, shop, trained, tmp_path):
    write_shop(shop, tmp_path)
    files = DataOptions(interactions=str(tmp_path / "interactions.csv"), items=str(tmp_path / "items.csv"))
    site.publish(*trained)
    with Service(site) as service:
        client = service.clients[0]
        client.choose("fresh", "P0001", "P0002", "arrival")
        client.choose("2", "P0003")
        client.post("/items", items=[{"item_id": "arrival", "categories": ["Novelties"], "title": "Just in"}])
        client.stock(["P0004"], False)
        client.call("DELETE", "/users/2")
        before = client.recommend("fresh", k=1000).ids

        plain = load_dataset(files, read_stored(site.settings, False).stored)
        assert not {"2", "fresh"} & set(plain.user_ids)
        snapshot = read_stored(site.settings, True)
        assert load_dataset(DataOptions(), snapshot.stored).user_ids == ["fresh"]
        client.choose("late", "P0005")
        model, provenance = train_quickly(load_dataset(files, snapshot.stored))
        facts = Facts(model, snapshot.stamp(provenance))
        assert facts.likes["fresh"] == ["P0001", "P0002", "arrival"]
        assert (facts.categories["arrival"], "2" in facts.users) == (["Novelties"], False)

        service.await_version(site.publish(*facts.artifact))
        reads = client.metric("stage_seconds_count", stage="history")
        assert not {"P0001", "arrival", "P0004"} & set(client.recommend("fresh", k=1000).ids)
        assert client.metric("stage_seconds_count", stage="history") == reads
        assert [client.recommend(user).json["source"] for user in ("late", "2")] == ["personal", "popular"]
        service.roll_back()
        assert client.recommend("fresh", k=1000).ids == before
