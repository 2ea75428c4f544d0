"""What each event sent over HTTP does, on a two-worker server. Each test has its own users."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

from divrec.ranking.history import MAX_STORED_EVENTS


def states(client, user_id):
    return {row["item_id"]: row["state"] for row in client.user(user_id)["history"]}


def reads(client):
    return client.metric("stage_seconds_count", stage="history")


def test_each_type_pulls_and_hides_as_the_manual_says(service, client, first):
    category = first.categories[first.items[100]][0]
    sent = [
        ({}, "purchase", 1),
        ({"rating": 5, "event_type": "view"}, "purchase", 1),
        ({"event_type": "Add to cart"}, "interest", 0.5),
        ({"event_type": "view"}, "interest", 0.25),
        ({"event_type": "impression"}, "impression", 0),
        ({"quantity": -1, "order_id": "9", "value": -4.5}, "return", 0),
        ({"event_type": "dislike"}, "dislike", 0),
        ({"rating": 1}, "dislike", 0),
    ]
    items = first.members(category)[: len(sent)]
    client.record("typed", *({"item_id": item} | row for item, (row, *_) in zip(items, sent, strict=True)))
    history = client.user("typed")["history"]
    assert [(row["state"], row["strength"]) for row in history] == [row[1:] for row in sent]

    def offered(worker, **options):
        return set(items) & set(worker.recommend("typed", category=category, k=1000, **options).ids)

    service.everywhere(lambda worker: offered(worker) == set(items[2:5]))
    assert offered(client, include_seen=True) == set(items[:6])


def test_an_unknown_type_lists_the_known_ones(client):
    reply = client.post("/events", events=[{"user_id": "u", "item_id": "a", "event_type": "poke"}])
    assert reply.status == 422
    assert "events[0].event_type: unknown type 'poke'; the known ones are purchase, " in reply.json["detail"]


def test_a_rejected_item_brings_none_of_its_kind(client, first):
    before = client.recommend("u30", diversity=0).ids
    categories = first.category_counts([*before, *first.likes["u30"]])
    film = next(item for item in first.items[20:] if not categories.keys() & set(first.categories[item]))
    sequels = set(client.similar(film, k=10, diversity=0).ids) - set(before)
    client.record("fan", {"item_id": film, "rating": 5})
    assert sequels & set(client.recommend("fan", diversity=0).ids) - set(
        client.recommend("nobody", diversity=0).ids
    )
    for user_id in ("u30", "critic"):
        client.record(user_id, {"item_id": film, "rating": 1})
    assert not sequels & set(client.recommend("u30", diversity=0).ids)
    assert client.recommend("critic").json["source"] == "popular"


def test_an_event_dated_2005_is_old_history(client, first):
    old, new = [item for item in first.items if item not in first.seen["u31"]][20:22]
    client.choose("u31", new)
    client.recommend("u31")
    client.record("u31", {"item_id": old, "timestamp": "2005-06-01T00:00:00Z"})
    likes = [row["item_id"] for row in client.get("/explorer/history", user_id="u31").json["items"]]
    assert likes[::-1] == [old, *first.likes["u31"], new]


def test_a_batch_without_timestamps_keeps_its_order(client, first):
    items = first.items[700:400:-10]
    client.choose("clicker", *items)
    assert list(states(client, "clicker")) == items
    client.record("undecided", *({"item_id": "a", "event_type": name} for name in ("dislike", "like")))
    assert states(client, "undecided") == {"a": "purchase"}


def test_an_access_request_shows_everything_and_a_deletion_leaves_nothing(service, client, first):
    user_id, fields = (
        "person/é@example.invalid",
        {"rating": 4.5, "quantity": 2, "order_id": "7", "value": 9.5},
    )
    dated = {"item_id": "in no catalogue", "timestamp": 1e9, "event_id": None, "event_type": "buy", **fields}
    batch = [dated, {"item_id": "P0100", "event_id": "retried"}]
    client.record(user_id, *batch)
    held = client.user(user_id)
    assert (held["events"][0], len(held["events"])) == (dated, 2)
    assert held["history"][0] == {
        "item_id": "in no catalogue",
        "state": "purchase",
        "strength": 1,
        "count": 1,
        "impressions": 0,
        "first_time": 1e9,
        "last_time": 1e9,
    }
    assert set(states(client, "u32")) == first.seen["u32"]
    service.everywhere(lambda worker: worker.recommend(user_id).json["source"] == "personal")

    assert client.forget(user_id) == 2
    assert client.record(user_id, *batch) == 0
    for path in service.site.settings.home.glob("divrec.db*"):
        assert user_id.encode() not in path.read_bytes()
    for worker in service.clients:
        assert worker.user(user_id) == worker.user("nobody") | {"user_id": user_id}
    lists = "history", "events", "file_rows", "experiments"
    assert client.user("nobody") == {"user_id": "nobody"} | {name: [] for name in lists}
    client.choose(user_id, "P0200")
    fresh = client.post("/recommend", history=["P0200"]).ids
    service.everywhere(lambda worker: worker.recommend(user_id).ids == fresh)


def test_a_visitor_who_signs_in_brings_their_events(service, client, tmp_path):
    client.choose("customer", "P0100")
    client.choose("cookie", "P0200", "P0300")
    service.everywhere(lambda worker: worker.recommend("cookie").json["source"] == "personal")
    for count in (2, 0):
        reply = client.post("/users/customer/merge", from_user_id="cookie")
        assert reply.json == {"user_id": "customer", "merged_events": count}
    assert client.post("/users/cookie/merge", from_user_id="cookie").status == 422
    both = client.post("/recommend", history=["P0100", "P0200", "P0300"]).ids
    service.everywhere(lambda worker: worker.recommend("customer").ids == both)
    service.everywhere(lambda worker: worker.recommend("cookie").json["source"] == "popular")

    client.post("/users/only%20merged/merge", from_user_id="u33")
    client.record("customer", {"item_id": both[0], "event_type": "view"}, {"item_id": both[1], "rating": 1})
    assert service.site.run("export", "--output", tmp_path / "all.jsonl").returncode == 0
    lines = map(json.loads, (tmp_path / "all.jsonl").read_text().splitlines())
    exported = {line["user_id"]: line["items"] for line in lines}
    assert not {"cookie", "u33"} & exported.keys()
    for user_id in ("customer", "only merged"):
        assert exported[user_id] == client.recommend(user_id).json["items"]


def test_a_busy_id_is_bounded_and_read_once(service, client, first):
    client.record("busy", {"item_id": "P0100", "timestamp": 1}, {"item_id": "P0200", "event_type": "view"})
    for prefix in ("early", "late"):
        views = [{"item_id": f"{prefix}{at % 50}", "event_type": "view"} for at in range(MAX_STORED_EVENTS)]
        client.record("busy", *views)
    assert list(states(client, "busy")) == ["P0100", *(f"late{at}" for at in range(50))]
    time.sleep(0.3)  # for both workers to see the last batch

    def ask(_):
        with service.client() as own:
            return own.recommend("busy").ids

    before = reads(client)
    with ThreadPoolExecutor(12) as threads:
        lists = list(threads.map(ask, range(12)))
    lists += [worker.recommend("busy").ids for worker in service.clients]
    assert (reads(client) - before, len(set(map(tuple, lists)))) == (service.workers, 1)

    client.stock(["P0900"], False)
    client.post("/items", items=[{"item_id": "late7", "title": "Just in"}])
    assert client.get("/explorer/history", user_id="busy").json["count"] == 2
    assert reads(client) - before == service.workers
    for item_id in lists[0][:3]:
        client.choose("busy", item_id)
        assert item_id not in client.recommend("busy", k=1000).ids
    service.everywhere(lambda worker: worker.get("/explorer/history", user_id="busy").json["count"] == 5)
    assert client.metric("stale_lists_total") == 0
