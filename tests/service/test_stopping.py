"""What is left when a worker or a server ends, and how long that takes."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import psycopg
import pytest

from divrec.api.server import GRACE_SECONDS
from tests.service.servers import Postgres, Service, Site, eventually


@contextmanager
def frozen(database):
    pids = [database.process.pid]
    try:
        with psycopg.connect(database.url("postgres")) as connection:
            os.kill(pids[0], signal.SIGSTOP)  # first, so that it starts no process after the listing
            others = connection.execute("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")
            pids += [pid for [pid] in others]
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def look_up(service, _):
    with service.client() as client:
        return client.get("/users/u1").status


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_ends_a_server_whose_database_is_frozen(tmp_path, first, workers):
    with Postgres() as database:
        site = Site(tmp_path, database_url=database.new_database())
        site.publish(*first.artifact)
        with (
            Service(site, workers) as service,
            socket.create_connection(("127.0.0.1", service.port)) as upload,
        ):
            client = service.clients[0]
            client.choose("u1", "7")
            # With connections to spare, a poll hangs on one and does not fail to make one.
            with ThreadPoolExecutor(8) as threads:
                assert set(threads.map(partial(look_up, service), range(100))) == {200}
            if workers == 1:  # it holds the server for all the time that requests get
                upload.sendall(
                    b"POST /events HTTP/1.1\r\nHost: localhost\r\n"
                    b"Content-Type: application/json\r\nContent-Length: 9\r\n\r\n"
                )
            with frozen(database):
                assert client.recommend("u1").status == 200  # its thread is left waiting for the events
                assert client.metric("stale_lists_total") == 1
                eventually(lambda: client.metric("event_lag_seconds") > 3)
                eventually(lambda: client.metric("database_up") == 0, 5)
                service.process.terminate()
                assert service.process.wait(GRACE_SECONDS) == 0
    assert list((tmp_path / "servers").iterdir()) == []


def test_a_dead_workers_counts_stay_and_its_gauges_go(tmp_path, first):
    site = Site(tmp_path)
    old = site.publish(*first.artifact)
    with Service(site) as service:
        assert [client.recommend("u1").status for client in service.clients] == [200, 200]
        os.kill(service.worker_pids()[0], signal.SIGKILL)
        eventually(lambda: len(service.worker_pids()) == 3, 120)
        service.connect()
        client = service.clients[0]
        assert (client.metric("lists_total"), client.metric("model_loads_total")) == (2, 3)
        assert client.metric("model_workers") == 2
        new = site.publish(*first.artifact)
        eventually(lambda: client.metric("model_workers", version=new) == 2)
        assert old not in client.get("/metrics").json


def test_servers_that_share_a_home_remove_only_the_folders_of_dead_ones(tmp_path, first):
    site = Site(tmp_path)
    site.publish(*first.artifact)
    with Service(site, workers=1) as steady, Service(site, workers=1) as killed:
        before = set((tmp_path / "servers").iterdir())
        steady.clients[0].recommend("u1")
        killed.kill()
        killed.start()
        after = set((tmp_path / "servers").iterdir())
        assert (len(before), len(after), len(before & after)) == (2, 2, 1)
        assert [service.clients[0].metric("lists_total") for service in (steady, killed)] == [1, 0]
