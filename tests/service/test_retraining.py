"""Files and live events together: histories before a retraining, after it, and after a rollback."""

import csv
import random
import time
from contextlib import contextmanager

import pytest

from divrec_training.data.load import load_dataset
from divrec_training.data.options import DataOptions
from divrec_training.stored import read_stored
from tests.service.servers import Service
from tests.shop import train_quickly

DAY, START = 86_400, 1_700_000_000
ITEMS = [f"i{at}" for at in range(40)]
COLUMNS = ["user_id", "item_id", "timestamp", "event_type", "rating", "quantity", "order_id"]
TYPES = [None, "purchase", "cart", "view", "impression", "impression", "return", "dislike", "poke"]
WEIGHTS = (("poke", 0.1),)


def random_stream(pick, users=30, visits=12):
    """Each visit's events have one time, and may share an order id."""
    stream = []
    for user in range(users):
        favourites = pick.sample(ITEMS, 10)
        for visit in range(visits):
            shared = {"user_id": str(user), "timestamp": START + pick.randrange(100 * DAY)}
            shared["order_id"] = pick.choice([None, f"{user}-{visit}"])
            stream.append(
                [
                    shared
                    | {
                        "item_id": pick.choice(favourites),
                        "event_type": pick.choice(TYPES),
                        "rating": pick.choice([None] * 8 + [1, 2, 3, 5]),
                        "quantity": pick.choice([None] * 4 + [-1, 0, 1, 3]),
                    }
                    for _ in range(pick.randint(1, 4))
                ]
            )
    pick.shuffle(stream)  # so they arrive in any order
    return [event for visit in stream for event in visit]


def part(stream, way, first_day=0, end_day=100):
    inside = (event for event in stream if first_day <= (event["timestamp"] - START) / DAY < end_day)
    return [event | {"user_id": f"{way} {event['user_id']}"} for event in inside]


def train(site, rows):
    with (path := site.settings.home / "rows.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS)
        writer.writeheader()
        writer.writerows(rows)
    snapshot = read_stored(site.settings, True)
    dataset = load_dataset(DataOptions(interactions=str(path), event_weights=WEIGHTS), snapshot.stored)
    model, provenance = train_quickly(dataset)
    return site.publish(model, snapshot.stamp(provenance))


@contextmanager
def serving(site, rows):
    train(site, rows)
    with Service(site) as service:
        yield service
        assert '"level": "error"' not in service.log, service.log


def hidden(client, user_id, **options):
    return set(ITEMS) - set(client.recommend(user_id, k=len(ITEMS), **options).ids)


@pytest.mark.parametrize("site", ["sqlite"], indirect=True)
def test_a_stream_means_the_same_in_a_file_over_http_and_in_both(site):
    stream = random_stream(random.Random(13))
    users = {event["user_id"] for event in stream}
    in_file = part(stream, "file")

    def send(first_day, end_day):
        events = part(stream, "http", first_day, end_day) + part(stream, "both", max(first_day, 20), end_day)
        assert client.post("/events", events=events).json["stored"] == len(events)
        for user_id in {event["user_id"] for event in events}:
            client.recommend(user_id)  # so that later events are added to a history in memory

    def check():
        seen = set()
        for user in users:
            history = client.user(f"file {user}")["history"]
            gone = {row["item_id"] for row in history if row["state"] in ("purchase", "return", "dislike")}
            disliked = {row["item_id"] for row in history if row["state"] == "dislike"}
            for user_id in (f"{way} {user}" for way in ("file", "http", "both")):
                assert client.user(user_id)["history"] == history, user_id
                assert hidden(client, user_id) == gone, user_id
                assert hidden(client, user_id, include_seen=True) == disliked, user_id
            seen |= {row["state"] for row in history}
        assert len(seen) == 5

    with serving(site, in_file + part(stream, "both", 0, 40)) as service:
        client = service.clients[0]
        refused = client.post("/events", events=[{"user_id": "u", "item_id": "a", "event_type": "prod"}])
        assert " poke, " in refused.json["detail"]
        send(0, 30)
        send(30, 60)
        service.await_version(train(site, in_file + part(stream, "both", 0, 80)))
        send(60, 90)
        send(90, 100)
        check()
        service.roll_back()
        check()


def test_merges_and_deletions_hold_through_a_retraining_and_a_rollback(site):
    def row(user_id, item_id, day, **fields):
        return {"user_id": user_id, "item_id": item_id, "timestamp": START + day * DAY, **fields}

    def check():
        for user_id, counts in expected.items():
            for worker in service.clients:
                history = worker.user(user_id)["history"]
                assert {entry["item_id"]: entry["count"] for entry in history} == counts, user_id
                assert hidden(worker, user_id) == set(counts) - {"i9"}, user_id

    order = row("cookie", "i1", 50, order_id="7")
    rows = [
        *part(random_stream(random.Random(1)), "other"),
        *(row("cookie", "i0", 10), order, row("cookie", "i2", 60), row("ann", "i2", 60.1)),
        *(row("ann", "i3", 20), row("tablet", "i4", 30), row("gone", "i5", 40), row("bo", "i6", 40)),
    ]
    with serving(site, rows) as service:
        client = service.clients[0]
        # The shop's own tables have the order an hour off.
        live = [order | {"timestamp": order["timestamp"] + 3600}, row("cookie", "i9", 70, event_type="view")]
        client.post("/events", events=[*live, rows[-1], row("bo", "i7", 70)])
        client.post("/users/cookie/merge", from_user_id="tablet")
        client.post("/users/ann/merge", from_user_id="cookie")
        client.choose("cookie", "i8")
        client.forget("gone")
        client.record("gone", fresh := {"user_id": "gone", "item_id": "i6", "timestamp": time.time()})
        time.sleep(0.3)  # for the other worker to see it
        expected = {
            "ann": {"i0": 1, "i1": 1, "i2": 2, "i3": 1, "i4": 1, "i9": 1},
            "cookie": {"i8": 1},
            "tablet": {},
            "gone": {"i6": 1},
            "bo": {"i6": 1, "i7": 1},
        }
        check()
        service.await_version(train(site, [*rows, fresh]))
        check()
        service.roll_back()
        check()
        client.forget("ann")
        expected["ann"] = {}
        check()
