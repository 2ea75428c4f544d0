"""One `docker compose up`, replayed, with the service in a clean install of the serving image's steps."""

import json
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest

from divrec_training.data.synthetic import synthetic_shop, write_shop
from tests.deploy.image import ROOT, Image
from tests.deploy.stack import ALERTS, DASHBOARD, PORTS, Container, Stack, compose
from tests.service.servers import PASSWORD, Client, Postgres, environment, eventually, free_port

PANELS = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stack")
    write_shop(synthetic_shop(seed=3, users=200, items=150), folder / "mine")
    services = compose(POSTGRES_PASSWORD=PASSWORD, DATA_FOLDER=str(folder / "mine"))
    with ExitStack() as running:
        postgres = running.enter_context(Postgres())
        wanted = services["postgres"]["environment"]
        assert f"//{wanted['POSTGRES_USER']}:{wanted['POSTGRES_PASSWORD']}@" in postgres.url("postgres")
        with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {wanted['POSTGRES_DB']}")
        stack = Stack(services, folder, {name: free_port() for name in PORTS} | {"postgres": postgres.port})
        assert stack.is_healthy("postgres")
        running.enter_context(Container(stack, "redis", "--bind", "127.0.0.1"))
        with ThreadPoolExecutor() as threads:
            installed = threads.submit(Image("serving").install, folder / "image")
            stack.run("demo")
            stack.programs["serving"] = installed.result()
        assert not stack.is_healthy("service")
        running.enter_context(Container(stack, "service"))
        running.enter_context(Container(stack, "prometheus"))
        yield stack


@pytest.fixture
def client(stack):
    with Client(stack.ports["service"]) as client:
        yield client


@pytest.fixture
def ask(stack):
    """The values of a PromQL expression."""
    with Client(stack.ports["prometheus"]) as prometheus:

        def ask(expression):
            reply = prometheus.get("/api/v1/query", query=expression.replace("$__rate_interval", "1m"))
            assert reply.status == 200, (expression, reply.json)
            return [float(series["value"][1]) for series in reply.json["data"]["result"]]

        eventually(lambda: ask('up{job="divrec"}') == [1])
        yield ask


def test_the_serving_image_serves_without_torch(stack, client):
    found = "import importlib.util as u; print([bool(u.find_spec(n)) for n in ('torch', 'polars', 'faiss')])"
    assert (
        subprocess.check_output([stack.programs["serving"] / "python", "-c", found])
        == b"[False, False, True]\n"
    )
    assert client.get("/explorer/static/explorer.js").status == 200
    reply = client.recommend("1", k=300)
    assert (len(set(reply.ids)), reply.json["source"]) == (300, "personal")


def test_replies_are_cached_and_redis_is_asked(stack, client):
    eventually(lambda: client.recommend("2").headers["X-Cache"] == "hit")
    assert client.metric("stage_seconds_count", stage="redis") > 0


def test_prometheus_counts_the_requests_of_both_workers(stack, ask):
    route = "/similar/{item_id}"
    sent = Counter()

    def reach_both_workers():
        with Client(stack.ports["service"]) as client:
            assert all(client.similar("P0001", k=k + 1).status == 200 for k in range(7))
            client.choose("3", "P0002", "P0003")
            missing = client.similar("no such item")
        assert missing.status == 404
        # A request id starts with a mark of the worker that made it.
        sent[missing.headers["X-Request-Id"].partition("-")[0]] += 1
        return len(sent) == 2

    eventually(reach_both_workers)
    rounds, finished = sent.total(), time.time()
    eventually(lambda: ask("timestamp(up)")[0] > finished)
    assert ask(f'divrec_requests_total{{route="{route}", status="200"}}') == [7 * rounds]
    assert ask(f'divrec_requests_total{{route="{route}", status="404"}}') == [rounds]
    assert ask(f'divrec_request_seconds_count{{route="{route}"}}') == [8 * rounds]
    assert ask('divrec_events_total{result="stored"}') == [2 * rounds]
    assert ask("divrec_model_workers") == [2]


def test_every_panel_has_data(ask):
    eventually(lambda: ask("count_over_time(up[1m]) > 2"))
    assert [expression for expression in PANELS if not ask(expression)] == []


def test_every_selector_names_series_that_exist(ask):
    expressions = PANELS + [alert["expr"] for alert in ALERTS]
    selectors = {
        found for text in expressions for found in re.findall(r"\b(?:divrec_\w+|up)(?:\{.*?\})?", text)
    }
    assert len(selectors) > 20
    assert [selector for selector in selectors if not ask(selector)] == []


def test_prometheus_has_the_alerts_and_none_fires(stack, ask):
    with Client(stack.ports["prometheus"]) as prometheus:
        [group] = prometheus.get("/api/v1/rules").json["data"]["groups"]
    assert [rule["name"] for rule in group["rules"]] == [alert["alert"] for alert in ALERTS]
    assert [rule["name"] for rule in group["rules"] if rule["health"] == "err"] == []
    assert ask('ALERTS{alertstate="firing"}') == []


def test_a_users_model_replaces_the_demo_and_survives_the_next_up(stack, client):
    def active():
        return json.loads(stack.run("trainer", "models", "show"))

    assert active()["data"]["synthetic"]
    stack.run("trainer", "train", "--interactions", "interactions.csv", "--items", "items.csv")
    assert "Keeping" in stack.run("demo")
    mine = active()
    assert (mine["data"]["synthetic"], mine["data"]["users"]) == (False, 200)
    eventually(lambda: client.recommend("1").json["model_version"] == mine["version"])


def test_the_first_model_ends_with_one_line_on_a_bad_setting(tmp_path):
    command = [sys.executable, ROOT / "deploy/first_model.py"]
    variables = environment(DIVREC_HOME=tmp_path, DIVREC_DEVICE="abacus")
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 1
    assert re.fullmatch(r"Error: .*DIVREC_DEVICE.*\n", done.stderr)
