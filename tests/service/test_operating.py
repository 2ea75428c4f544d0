"""Keys, Redis, metrics, logs, overload, and starting and stopping."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
import redis
from prometheus_client.parser import text_string_to_metric_families

from divrec.api.options import page_request
from divrec.api.schemas import ListOptions
from divrec.api.server import _bind
from divrec.errors import DivrecError
from divrec.live.item_changes import ItemChanges
from divrec.live.snapshot import Snapshot
from divrec.serving.cached_pages import key_of, pack, unpack
from divrec.serving.page_cache import PageCache
from divrec.serving.pages import ranked_page
from divrec.serving.visitor import visitor_of
from divrec.settings import Settings
from tests.service.servers import PASSWORD, Client, Redis, Service, Site, eventually

API_KEY, ADMIN_KEY = "test-api-key", "test-admin-key"
QUEUE = 16


@pytest.fixture(scope="module")
def cache():
    with Redis() as server:
        yield server


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, cache, first):
    keys = {"api_key": API_KEY, "admin_key": ADMIN_KEY}
    sharing_all = {"cache": cache.url, "cache_share_milliseconds": 0}
    site = Site(tmp_path_factory.mktemp("home"), **sharing_all, access_log=True, max_queue=QUEUE, **keys)
    site.publish(*first.artifact)
    with Service(site) as service:
        yield service


def is_cached(service, user_id):
    return all(client.recommend(user_id).headers["X-Cache"] == "hit" for client in service.clients)


@pytest.mark.parametrize(
    ("key", "statuses"),
    [(None, [401] * 5), ("test-api-ké", [401] * 5), (API_KEY, [200] * 3 + [403] * 2), (ADMIN_KEY, [200] * 5)],
)
def test_each_key_opens_its_routes(guarded, key, statuses):
    with Client(guarded.port, key) as client:
        assert [client.get(path).status for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
        replies = [
            client.recommend("u1"),
            client.post("/rerank", items=[]),
            client.post("/events", events=[]),
            client.post("/items", items=[]),
            client.call("DELETE", "/users/nobody"),
        ]
    assert [reply.status for reply in replies] == statuses


def test_the_api_key_gets_full_reasons(guarded, first):
    candidates = [{"item_id": item_id} for item_id in first.items[:50]]
    with Client(guarded.port, API_KEY) as shop:
        for reply in (
            shop.recommend("u2", details=True),
            shop.post("/rerank", user_id="u2", items=candidates, details=True),
        ):
            cited = {liked for item in reply.json["items"] for liked in item["reason"]["because_of"]}
            assert set() < cited <= set(first.likes["u2"])


def test_a_key_works_at_any_host_and_is_checked_before_the_body(guarded):
    with Client(guarded.port, API_KEY) as shop, Client(guarded.port) as stranger:
        for path in "/recommend/u1", "/metrics":
            assert shop.call("GET", path, headers={"Host": "divrec.shop.test"}).status == 200
        assert shop.call("POST", "/items", b"", {"Content-Length": "100"}).status == 403
        assert stranger.call("POST", "/events", b"", {"Content-Length": "100"}).status == 401


def test_a_form_cannot_write(guarded):
    assert (
        guarded.clients[0].call("POST", "/events", {"events": []}, {"Content-Type": "text/plain"}).status
        == 415
    )


def test_redis_is_shared_and_every_key_expires(guarded, cache):
    one, other = guarded.clients
    fresh = eventually(lambda: is_cached(guarded, "u3")) and one.recommend("u4")
    assert fresh.headers["X-Cache"] == "miss"
    time.sleep(0.2)  # the entry is written after the reply
    assert (reply := other.recommend("u4")).headers["X-Cache"] == "hit"
    assert reply.json == fresh.json
    one.choose("u4", fresh.ids[0])
    guarded.everywhere(lambda client: fresh.ids[0] not in client.recommend("u4").ids)
    with redis.Redis.from_url(cache.url) as store:
        assert all(0 < store.ttl(key) <= 300 for key in store.keys("divrec:" + "?" * 32))
        assert store.info("keyspace")["db0"]["keys"] == store.info("keyspace")["db0"]["expires"] > 0


def test_only_costly_kinds_of_list_go_to_redis_and_a_repeat_never_asks_it(cache, first, tmp_path):
    site = Site(tmp_path, cache=cache.url.replace("/0", "/1"))
    site.publish(*first.artifact)
    with site.registry() as registry:
        snapshot = Snapshot.of(first.model, registry.manifest(), None, ItemChanges())

    async def run(store):
        one, other = PageCache(site.settings), PageCache(site.settings)

        def make(replica, user_row, k, cost_seconds):
            visitor, request = visitor_of(snapshot, user_row), page_request(ListOptions(k=k))
            key = key_of(snapshot, visitor, request)
            replica.put(snapshot, request, key, ranked_page(snapshot, visitor, request), cost_seconds)
            return snapshot, visitor, request, key

        def lookups():
            return store.info("stats")["keyspace_hits"] + store.info("stats")["keyspace_misses"]

        make(other, 0, 10, 0.0002)
        cheap, costly = make(one, 1, 10, 0.0002), make(one, 1, 900, 0.01)
        await asyncio.to_thread(eventually, lambda: store.dbsize() == 1)
        before = lookups()
        assert [bool(await other.get(*asked)) for asked in (cheap, costly, costly)] == [False, True, True]
        assert (
            (await one.get(*cheap)).json != (await one.get(*costly)).json == (await other.get(*costly)).json
        )
        assert lookups() == before + 1
        assert unpack(pack(snapshot, await one.get(*cheap), -1)) is None
        await one.close()
        await other.close()

    with redis.Redis.from_url(site.settings.cache) as store:
        asyncio.run(run(store))


@pytest.mark.parametrize("fault", ["dead", "frozen", "full"])
def test_lists_outlive_redis_and_caching_resumes(guarded, cache, fault):
    eventually(lambda: is_cached(guarded, "u5"))
    expected = guarded.clients[0].recommend("u5").json

    def limit(memory):
        with redis.Redis.from_url(cache.url) as store:
            store.config_set("maxmemory", memory)

    harm, heal = {
        "dead": (cache.kill, cache.start),
        "frozen": (
            lambda: cache.process.send_signal(signal.SIGSTOP),
            lambda: cache.process.send_signal(signal.SIGCONT),
        ),
        "full": (lambda: limit(1), lambda: limit(0)),
    }[fault]
    harm()
    try:
        assert all(
            len(client.recommend("u6", k=len(fault) + ord(fault[1])).ids) > 100 for client in guarded.clients
        )
        guarded.everywhere(lambda client: client.metric("cache_breaker_open") == 1)
        lookups = guarded.clients[0].metric("stage_seconds_count", stage="redis")
        assert all(client.recommend("u5").json == expected for client in guarded.clients)
        assert len(guarded.clients[0].recommend("u8", k=ord(fault[1])).ids) > 100
        assert guarded.clients[0].metric("stage_seconds_count", stage="redis") == lookups
    finally:
        heal()
    guarded.everywhere(lambda client: client.metric("cache_breaker_open") == 0)
    one, other = guarded.clients
    one.recommend("u7", k=ord(fault[1]))
    time.sleep(0.2)  # the entry is written after the reply
    assert other.recommend("u7", k=ord(fault[1])).headers["X-Cache"] == "hit"


def test_metrics_add_up_over_workers_at_once(guarded, first):
    one, other = guarded.clients
    series = [
        ("requests_total", {"route": "/recommend/{user_id}", "status": "200"}),
        ("requests_total", {"route": "/recommend/{user_id}", "status": "422"}),
        ("request_seconds_bucket", {"route": "/recommend/{user_id}", "le": "+Inf"}),
        ("lists_total", {"source": "popular"}),
        ("short_lists_total", {}),
        ("cache_lookups_total", {}),
        ("list_categories_sum", {}),
    ]
    before, covered = [one.metric(name, **labels) for name, labels in series], 0
    for client in (one, other, other):
        replies = (
            client.recommend("u9"),
            client.recommend("nobody", k=1000, category=first.categories["7"][0]),
        )
        covered += sum(len(first.category_counts(reply.ids)) for reply in replies)
        client.recommend("u9", k=0)
    after = [one.metric(name, **labels) for name, labels in series]
    assert [b - a for a, b in zip(before, after, strict=True)] == [6, 3, 9, 3, 3, 6, covered]
    assert one.metric("model_workers", version=replies[0].json["model_version"]) == 2
    assert 0 < one.metric("event_lag_seconds") < 3
    assert 0 < one.metric("model_age_seconds") < 3600
    assert "u9" not in one.get("/metrics").json


def test_one_worker_has_the_same_series_as_several(guarded, first, tmp_path):
    def names(client):
        client.recommend("u9")
        families = text_string_to_metric_families(client.get("/metrics").json)
        return {sample.name for family in families for sample in family.samples}

    (site := Site(tmp_path)).publish(*first.artifact)
    with Service(site, workers=1) as service:
        assert names(service.clients[0]) == names(guarded.clients[0])
        assert 0 < service.clients[0].metric("model_age_seconds") < 3600


def test_logs_are_json_with_request_ids_and_no_secrets(guarded):
    reply = guarded.clients[0].call("GET", "/recommend/private-person", headers={"X-Request-Id": "trace-1"})
    assert reply.headers["X-Request-Id"] == "trace-1"
    [line] = [
        line for line in map(json.loads, guarded.log.splitlines()) if line.get("request_id") == "trace-1"
    ]
    assert (line["route"], line["status"]) == ("/recommend/{user_id}", 200)
    assert not any(secret in guarded.log for secret in (API_KEY, ADMIN_KEY, PASSWORD, "private-person"))


def test_a_burst_beyond_the_queue_gets_503(guarded):
    pids = guarded.worker_pids()
    with ExitStack() as stack:
        clients = [stack.enter_context(guarded.client()) for _ in range(6 * QUEUE)]
        for client in clients:
            client.get("/healthz")
        for pid in pids:  # paused workers find the whole burst waiting, as busy ones would
            os.kill(pid, signal.SIGSTOP)
        for client in clients:
            client.request("GET", "/recommend/u1", headers=client.headers)
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
        replies = [stack.enter_context(client.getresponse()) for client in clients]
    outcomes = Counter((reply.status, reply.headers["Retry-After"]) for reply in replies)
    assert set(outcomes) == {(200, None), (503, "1")}
    assert outcomes[200, None] >= QUEUE
    assert guarded.clients[0].metric("shed_requests_total") == outcomes[503, "1"]
    shed = guarded.clients[0].metric("requests_total", route="/recommend/{user_id}", status="503")
    assert shed == outcomes[503, "1"]
    assert all(client.recommend("u1").status == 200 for client in guarded.clients * 2 * QUEUE)


def test_workers_hold_no_training_library(guarded):
    if sys.platform != "linux":
        pytest.skip("it reads /proc")
    for pid in guarded.worker_pids():
        mapped = Path(f"/proc/{pid}/maps").read_text()
        assert "faiss" in mapped
        assert not any(name in mapped for name in ("/torch/", "polars", "duckdb", "/scipy/sparse"))


def test_the_openapi_document_holds_under_generated_requests(tmp_path, first):
    site = Site(tmp_path, cache="off")
    site.publish(*first.artifact)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    with Service(site, workers=1) as service:
        assert service.clients[0].recommend("u1").headers["X-Cache"] == "off"
        command = [
            sys.executable,
            "-m",
            "schemathesis.cli",
            "run",
            f"http://127.0.0.1:{service.port}/openapi.json",
        ]
        options = ["--checks", checks, "--phases", "coverage,fuzzing", "--max-examples", "15", "--seed", "1"]
        result = subprocess.run(
            [*command, *options], cwd=tmp_path, capture_output=True, text=True, timeout=240
        )
        assert result.returncode == 0, result.stdout + result.stderr + service.log
        service.connect()
        assert service.clients[0].metric("requests_total", route="/rerank", status="200") > 0


def test_sigterm_finishes_a_request_in_flight_and_a_damaged_model_gives_way(tmp_path, first):
    site = Site(tmp_path)
    good, damaged = site.publish(*first.artifact), site.publish(*first.artifact)
    (tmp_path / "models" / damaged / "popularity.npy").write_bytes(b"")
    body = json.dumps({"events": [{"user_id": "u", "item_id": "i"}]}).encode()
    with Service(site, workers=1) as service:
        [client] = service.clients
        assert (client.recommend("u1").json["model_version"], client.metric("model_refused")) == (good, 1)
        client.request(
            "POST", "/events", body[:9], {"Content-Type": "application/json", "Content-Length": len(body)}
        )
        time.sleep(0.2)
        service.process.terminate()
        eventually(lambda: not service.is_listening())
        client.send(body[9:])
        assert json.load(client.getresponse()) == {"stored": 1, "duplicates": 0}
        assert service.process.wait(30) == 0
        assert not list((tmp_path / "servers").iterdir())


@pytest.mark.parametrize("workers", [1, 2])
def test_serving_before_training_is_one_line(tmp_path, workers):
    result = Site(tmp_path).run("serve", "--port", 0, "--workers", workers)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "no model has been trained yet" in result.stderr


@pytest.mark.parametrize("option", ["socket_timout=1", "ssl_cert_reqs=none", "decode_responses=true"])
def test_a_wrong_option_in_the_redis_url_is_refused_at_start(tmp_path, cache, option):
    result = Site(tmp_path, cache=f"{cache.url}?{option}").run("serve", "--port", 0)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert option.partition("=")[0] in result.stderr
    assert PASSWORD not in result.stderr


def test_another_address_needs_a_key_and_a_taken_port_is_named():
    for keyless in Settings(), Settings(admin_key="b"):
        with pytest.raises(DivrecError, match="set DIVREC_API_KEY, or pass --allow-no-keys"):
            _bind(keyless, "0.0.0.0", 0)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(DivrecError, match="already in use"):
        _bind(Settings(), "localhost", taken.getsockname()[1])
