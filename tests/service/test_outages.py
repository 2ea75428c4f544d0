"""Two replicas on PostgreSQL, S3 and Redis, under a steady load while everything around them fails."""

import itertools
import os
import signal
import threading
import time
from contextlib import contextmanager
from http.client import HTTPException

import obstore.store

from divrec.catalogue.items import Catalogue, ItemChange
from divrec.recommender import Recommender
from tests.service.servers import PASSWORD, Postgres, Redis, Service, Site, eventually
from tests.shop import ranked

USERS = [f"u{number}" for number in range(1, 41)]
CONNECTIONS = 3
LONGEST_SECONDS = 200


def lists_of(facts, hidden):
    recommender = Recommender(Catalogue(facts.model, {hidden: ItemChange(available=False)}))
    return {
        user: [facts.items[row] for row in ranked(recommender, facts.model.users.row(user)).rows]
        for user in USERS
    }


@contextmanager
def steady_load(replicas):
    """Yields the replies, as (user, response), and the replica of each broken connection."""
    replies, broken, done = [], [], threading.Event()
    deadline = time.monotonic() + LONGEST_SECONDS

    def ask(replica):
        with replica.client() as client:
            for user_id in itertools.cycle(USERS):
                if done.wait(0.005) or time.monotonic() > deadline:
                    return
                try:
                    replies.append((user_id, client.recommend(user_id)))
                except (OSError, HTTPException):
                    broken.append(replica)
                    client.close()

    threads = [threading.Thread(target=ask, args=[replica]) for replica in replicas * CONNECTIONS]
    for thread in threads:
        thread.start()
    try:
        yield replies, broken
    finally:
        done.set()
        for thread in threads:
            thread.join()


def test_no_list_fails_or_is_wrong(tmp_path, s3_keys, first, second):
    with Postgres() as database, Redis() as cache:
        shared = {
            "database_url": database.new_database(),
            "store_url": "s3://models/outages",
            "cache": cache.url,
            "cache_share_milliseconds": 0,
        }
        site = Site(tmp_path / "trainer", s3_keys, **shared)
        versions = {site.publish(*first.artifact): first}
        with (
            Service(site.but(home=tmp_path / "a")) as a,
            Service(site.but(home=tmp_path / "b"), workers=1) as b,
        ):
            hidden = next(item for item in a.clients[0].recommend("u1").ids if item in second.items)
            a.clients[0].stock([hidden], False)
            a.clients[0].choose("regular", "P0100")
            a.clients[0].call("DELETE", "/users/u50")
            b.everywhere(lambda client: client.recommend("regular").json["source"] == "personal")
            time.sleep(0.5)
            with steady_load([a, b]) as (replies, broken):
                swap_models(site, [a, b], versions, itertools.cycle([second, first]))
                break_redis(cache)
                assert broken == []
                restart_database(database, a, b)
            assert len(broken) <= CONNECTIONS
            assert b not in broken
            assert PASSWORD not in a.log + b.log

            a.process.kill()  # the workers must not outlive their supervisor
            a.process.wait()
            eventually(lambda: not a.is_listening())

    expected = {facts: lists_of(facts, hidden) for facts in (first, second)}
    for user_id, reply in replies:
        assert reply.ids == expected[versions[reply.json["model_version"]]][user_id]
    assert len({reply.json["model_version"] for _, reply in replies}) == 11
    assert {reply.headers["X-Cache"] for _, reply in replies} == {"hit", "miss"}


def swap_models(site, replicas, versions, models):
    def follow(version):
        for replica in replicas:
            replica.await_version(version)

    for facts in itertools.islice(models, 10):
        versions[version := site.publish(*facts.artifact)] = facts
        follow(version)
    with site.registry() as registry:
        follow(good := registry.rollback())

        # A version that is sound when it is activated, and damaged before any server fetches it.
        withheld = registry.publish(facts.model, facts.artifact[1].model_copy(update={"lift": 0.0}))
        registry.load(corrupt := withheld.manifest.version)
        obstore.store.S3Store.from_url(site.settings.store_url).put(f"{corrupt}/popularity.npy", b"junk")
        registry.activate(corrupt)
        for replica in replicas:
            eventually(lambda client=replica.clients[0]: client.metric("model_refused") == 1)
        follow(good)
        assert registry.rollback() == good
        eventually(lambda: replicas[0].clients[0].metric("model_refused") == 0)


def break_redis(cache):
    cache.kill()
    time.sleep(0.5)
    cache.start()
    time.sleep(1)
    cache.process.send_signal(signal.SIGSTOP)
    time.sleep(1)
    cache.process.send_signal(signal.SIGCONT)


def restart_database(database, a, b):
    """A worker of `a` dies while it is down."""
    [client], event = b.clients, {"user_id": "regular", "item_id": "P0200"}
    regular = client.recommend("regular").json
    database.stop()
    refused = client.post("/events", events=[event])
    assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
    eventually(lambda: client.metric("database_up") == 0)
    assert client.get("/readyz").status == 200
    assert client.recommend("regular").json == regular
    assert client.recommend("u50").json["source"] == "popular"
    os.kill(a.worker_pids()[0], signal.SIGKILL)
    eventually(lambda: "cannot start yet" in a.log, 60)
    database.start()
    eventually(lambda: client.post("/events", events=[event]).status == 200)
    a.connect()
    a.everywhere(
        lambda worker: worker.recommend("regular").json == client.recommend("regular").json != regular
    )
    assert a.clients[0].metric("model_workers") == 2
