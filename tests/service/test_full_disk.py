"""On a small file system, which is mounted in a namespace that needs no root."""

import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from divrec.storage.server_folder import MEMORY
from tests.service.servers import DIVREC, Service, Site, assert_refused, eventually, program


class Disk:
    """`program` sees it at `path`, and this process at `outside`."""

    def __init__(self, path, pid):
        self.path, self.outside = path, Path(f"/proc/{pid}/root{path}")
        self.program = [program("nsenter"), f"--target={pid}", "-U", "-m", "--preserve-credentials", *DIVREC]

    def fill(self):
        with (self.outside / "filler").open("ab", buffering=0) as filler, suppress(OSError):
            while True:
                filler.write(bytes(2**16))

    def free(self):
        (self.outside / "filler").unlink()


@pytest.fixture
def disk(tmp_path):
    (path := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=32m disk "$0" && echo mounted && read line'
    command = [program("unshare"), "-Urm", "sh", "-c", script, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this user cannot mount a file system in a namespace")
        yield Disk(path, holder.pid)


@pytest.fixture
def site(tmp_path, disk, first):
    Site(tmp_path / "home").publish(*first.artifact)
    shutil.copytree(tmp_path / "home", disk.outside / "home")
    return Site(disk.path / "home", program=disk.program, cache="off")


def write(client, item_id):
    return client.post("/events", events=[{"user_id": "u1", "item_id": item_id}]).status


def is_up(client):
    return client.metric("database_up"), client.get("/readyz").json["database"]


def test_a_disk_that_fills_shows_as_a_database_that_is_down(site, disk):
    with Service(site, workers=1) as service:
        [client] = service.clients
        assert "there is no room to copy model" in service.log
        chosen = client.recommend("u1").ids[0]
        assert write(client, chosen) == 200
        disk.fill()
        eventually(lambda: write(client, "7") == 503)
        eventually(lambda: is_up(client) == (0, "down"), 2)
        # Each new route and status is a new series of metrics.
        for reply in client.similar("7"), client.get("/together/7"), client.post("/recommend", history=["7"]):
            assert reply.ids
        assert chosen in [event["item_id"] for event in client.user("u1")["events"]]
        assert chosen not in client.recommend("u1").ids
        assert is_up(client) == (0, "down")
        disk.free()
        eventually(lambda: is_up(client) == (1, "up"), 5)
        assert write(client, "7") == 200


def test_a_server_starts_on_a_full_disk_and_a_backup_leaves_it(site, disk, tmp_path):
    before = set(MEMORY.iterdir())
    disk.fill()
    assert site.run("backup", tmp_path / "backup").returncode == 0
    assert_refused(site.run("restore", tmp_path / "backup"), "No space left")
    assert_refused(site.run("train", "--interactions", "absent.csv"), "disk is full")
    with Service(site) as service:
        one, other = service.clients
        listed = one.recommend("u1")
        assert (listed.json["source"], listed.json) == ("personal", other.recommend("u1").json)
        assert (one.metric("lists_total"), is_up(one), write(one, "7")) == (2, (0, "down"), 503)
        [folder] = set(MEMORY.glob("divrec-server-*")) - before
        disk.free()
        eventually(lambda: is_up(one) == (1, "up"), 5)
        assert write(one, listed.ids[0]) == 200
        service.everywhere(lambda client: listed.ids[0] not in client.recommend("u1").ids)
        assert service.stop() == 0
    assert not folder.exists()


def test_a_full_tmpdir_is_one_line(disk, tmp_path):
    (tmp_path / "log.csv").write_text("user,item\n" + "ann,apple\n" * 100_000)
    (disk.outside / "spare").write_bytes(bytes(2**16))
    disk.fill()
    (disk.outside / "spare").unlink()  # Python passes over a TMPDIR that has no room at all
    site = Site(tmp_path / "home", {"TMPDIR": disk.path}, disk.program)
    assert_refused(site.run("train", "--interactions", tmp_path / "log.csv"), "No space left", "TMPDIR")
