"""Changes to the store under a server, a slow or silent bucket, and two installations with one database."""

import re
import shutil
import socket
import socketserver
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

from divrec.errors import DivrecError, UnavailableError
from divrec.storage import store
from tests.service.servers import Service, Site, assert_refused, eventually


def mapped_models(pid):
    """The inode of each model's index that a process has mapped."""
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return {line.split()[4] for line in lines if "/index.npy" in line}


def test_workers_share_a_copy_that_the_store_cannot_change_and_let_old_ones_go(tmp_path, first):
    def lists():
        return [client.recommend(f"u{user}", k=50).json for client in service.clients for user in range(1, 9)]

    def share_one_model():
        one, other = map(mapped_models, service.worker_pids())
        return len(one) == 1 and one == other

    def descriptors():
        return [len(list(Path(f"/proc/{pid}/fd").iterdir())) for pid in service.worker_pids()]

    site = Site(tmp_path, cache="off")
    version = site.publish(*first.artifact)
    with Service(site) as service:
        assert share_one_model()
        before, at_first = lists(), descriptors()
        for content in lambda path: bytes(path.stat().st_size), lambda path: b"":
            for path in (tmp_path / "models" / version).iterdir():
                path.write_bytes(content(path))
            assert lists() == before

        for number in range(4):
            service.await_version(site.publish(*first.artifact))
            service.clients[0].choose(f"u{number + 1}", first.items[number])
            service.clients[0].stock([first.items[number]], False)
            assert all(client.similar("7", details=True).ids for client in service.clients)
            lists()
        eventually(share_one_model, 5)
        assert all(now - then < 20 for now, then in zip(descriptors(), at_first, strict=True))
        assert len(list(tmp_path.glob("servers/*/copies/*"))) == 2
        assert service.stop() == 0
    assert list(tmp_path.glob("servers/*")) == []


class Line(socketserver.ThreadingTCPServer):
    """The way to MinIO. `pace(name)` runs before each 4 kB of a file that is downloaded."""

    daemon_threads = True

    def __init__(self, minio):
        self.fetched, self.pace, self._port = [], lambda name: None, minio.port
        super().__init__(("127.0.0.1", 0), None)

    def finish_request(self, client, _):
        def forward():
            nonlocal name
            with suppress(OSError):
                while data := client.recv(2**16):
                    if request := re.match(rb"GET \S*/(\S+)", data):
                        self.fetched.append(name := request[1].decode())
                    server.sendall(data)
                server.shutdown(socket.SHUT_WR)

        name = None
        with socket.create_connection(("127.0.0.1", self._port)) as server, suppress(OSError):
            threading.Thread(target=forward, daemon=True).start()
            while data := server.recv(4096):
                client.sendall(data)
                self.pace(name)


@pytest.fixture
def line(minio, s3_keys, monkeypatch):
    with Line(minio) as line:
        threading.Thread(target=line.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{line.server_address[1]}")
        yield line
        line.shutdown()


@pytest.fixture
def bucket(tmp_path, line, first):
    site = Site(tmp_path, store_url="s3://models/line")
    site.publish(*first.artifact)
    return site


def load(site):
    with site.registry() as registry:
        return registry.load()


def test_a_slow_download_finishes_and_is_made_once_for_a_machine(bucket, line, first, monkeypatch):
    monkeypatch.setenv("AWS_TIMEOUT", "1s")  # in place of the client's 30 seconds for a whole body
    monkeypatch.setattr(store, "SILENCE", timedelta(seconds=1))
    pause = 2.5 * 4096 / first.model.matching.items.nbytes
    line.pace = lambda name: name == "matching.items.npy" and time.sleep(pause)
    with ThreadPoolExecutor(3) as workers:
        loaded = list(workers.map(load, [bucket] * 3))
    assert all(np.array_equal(model.matching.items, first.model.matching.items) for model, _ in loaded)
    assert line.fetched == loaded[0][1].files


def test_a_silent_download_ends_and_the_next_keeps_its_finished_files(bucket, line, monkeypatch):
    monkeypatch.setattr(store, "SILENCE", timedelta(seconds=1))
    mended = threading.Event()
    line.pace = lambda name: name == "matching.items.npy" and mended.wait(20)
    with pytest.raises(UnavailableError, match="cannot use the model store"):
        load(bucket)
    mended.set()
    line.fetched.clear()
    files = load(bucket)[1].files
    assert line.fetched == files[files.index("matching.items.npy") :] != files


def test_an_installation_with_a_store_of_its_own_neither_trains_nor_prunes(site, tmp_path, first):
    versions = [site.publish(*first.artifact) for _ in range(3)]
    url = site.settings.database_url or f"sqlite:///{site.settings.home}/divrec.db"
    other = site.but(home=tmp_path, database_url=url)
    # The file is missing too, so this shows that no data is read first.
    assert_refused(other.run("train", "--interactions", "absent.csv"), versions[-1], "DIVREC_STORE_URL")
    with other.registry() as registry:
        with pytest.raises(DivrecError, match="not in this store"):
            registry.prune(0)
        assert registry.lineage() == versions[::-1]
        registry.check_ready_to_publish(new_store=True)
    with other.but(store_url=str(site.settings.home / "models")).registry() as registry:
        registry.check_ready_to_publish()
        assert registry.prune(0) == versions[:1]


def test_training_is_still_the_cure_for_a_lost_store(site, first):
    site.publish(*first.artifact)
    shutil.rmtree(site.settings.home / "models")
    with site.registry() as registry:
        registry.check_ready_to_publish()
    assert list(site.settings.home.glob("models/*")) == []


def test_a_store_or_database_that_cannot_be_written_is_found_before_training(tmp_path, postgres, s3_keys):
    (tmp_path / "file").touch()
    site = Site(tmp_path, database_url=postgres.new_database())
    site.registry().close()
    for settings, cause in (
        ({"store_url": str(tmp_path / "file" / "models")}, "model store"),
        ({"store_url": "s3://absent-bucket/models"}, "model store"),
        ({"database_url": f"{site.settings.database_url}%20-cdefault_transaction_read_only=on"}, "read-only"),
    ):
        with site.but(**settings).registry() as registry, pytest.raises(UnavailableError, match=cause):
            registry.check_ready_to_publish()
