"""`divrec backup` and `divrec restore`."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import pytest

from divrec.errors import DivrecError
from divrec.storage import backup
from divrec.storage.journal import Journal
from tests.service.servers import PASSWORD, Redis, Service, Site, assert_refused, eventually
from tests.service.test_released_formats import FIXTURE


def add_event(site, item_id):
    with site.registry() as registry:
        Journal(registry.database).add_events([{"user_id": "ann", "item_id": item_id}])


def state_of(site):
    """Its versions, each of which loads, and ann's events."""
    with site.registry() as registry:
        versions = [registry.load(manifest.version)[1].version for manifest in registry.manifests()]
        return versions, [event["item_id"] for event in Journal(registry.database).all_user_events("ann")]


def query(database, sql):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(sql).fetchall()


@pytest.fixture
def site(tmp_path, first):
    """Since its backup in `tmp_path / "backup"`, it has got a second model and a second event."""
    site = Site(tmp_path / "home")
    site.old = site.publish(*first.artifact)
    add_event(site, "before")
    backup.back_up(site.settings, tmp_path / "backup")
    site.new = site.publish(*first.artifact)
    add_event(site, "after")
    return site


def test_a_backup_of_a_live_server_is_restored_after_a_crash(tmp_path, first, second):
    with Redis() as cache:
        site, folder = (
            Site(tmp_path / "home", cache=cache.url, cache_share_milliseconds=0),
            tmp_path / "backup",
        )
        version = site.publish(*first.artifact)
        with Service(site, workers=1) as service:
            [client] = service.clients
            client.choose("u1", client.recommend("u1").ids[0])
            saved = client.recommend("u1")
            assert version in site.run("backup", folder).stdout
            client.choose("u1", saved.ids[0])
            eventually(lambda: client.recommend("u1").headers["X-Cache"] == "hit")
            client.record("crowd", *({"item_id": item_id} for item_id in first.items[:1000]))
            service.await_version(site.publish(*second.artifact))
            assert_refused(site.run("restore", folder), "in use", "stop")
            assert len(client.user("crowd")["events"]) == 1000

            service.kill()
            assert (tmp_path / "home" / "divrec.db-wal").stat().st_size
            assert site.run("restore", folder).returncode == 0
            assert query(tmp_path / "home" / "divrec.db", "PRAGMA integrity_check") == [("ok",)]
            service.start()
            [client] = service.clients
            assert client.recommend("u1").json == saved.json
            # As many events as the list that Redis still holds was made from, but another last one.
            client.choose("u1", saved.ids[1])
            ids = client.recommend("u1", k=100).ids + client.recommend("u1").ids
            assert (saved.ids[0] in ids, saved.ids[1] in ids) == (True, False)
            assert len(client.user("u1")["events"]) == 2


def test_what_a_restore_replaced_can_be_restored(site, tmp_path):
    _, kept = backup.restore(site.settings, tmp_path / "backup")
    assert state_of(site) == ([site.old], ["before"])
    assert [path.name for path in tmp_path.glob("home/models/*")] == [site.old]
    backup.restore(site.settings, kept)
    assert state_of(site) == ([site.new, site.old], ["before", "after"])


@pytest.mark.parametrize("loss", ["home", "database", "garbage"])
def test_a_restore_needs_nothing_of_the_old_home(site, tmp_path, loss):
    home = site.settings.home
    (home / "models" / site.old / "index.npy").write_bytes(b"damaged")
    for name in "divrec.db", "divrec.db-wal", "divrec.db-shm":
        (home / name).write_bytes(b"garbage" * 1000)
    if loss == "home":
        shutil.rmtree(home)
    elif loss == "database":
        (home / "divrec.db").unlink()
    backup.restore(site.settings, tmp_path / "backup")
    assert state_of(site) == ([site.old], ["before"])


def test_any_open_connection_refuses_a_restore(site, tmp_path):
    with site.registry(), pytest.raises(DivrecError, match="in use"):
        backup.restore(site.settings, tmp_path / "backup")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("model", "index.npy fails its checksum"),
        ("database", "damaged|malformed"),
        ("manifest", "list of models is damaged"),
        ("unfinished", "not a finished backup"),
        ("newer", "a newer divrec"),
        ("rename", "Input/output"),
    ],
)
def test_a_failed_restore_changes_nothing(site, tmp_path, monkeypatch, fault, cause):
    def rename(path, target, real=Path.rename):
        if ".restoring" in str(path):
            raise OSError(5, "Input/output error")
        return real(path, target)

    folder, before = tmp_path / "backup", sorted(site.settings.home.rglob("*"))
    database = folder / "divrec.db"
    {
        "model": lambda: (folder / "models" / site.old / "index.npy").write_bytes(b""),
        "database": lambda: database.write_bytes(database.read_bytes().replace(b"before", b"bEfore", 1)),
        "manifest": lambda: query(database, "UPDATE divrec_models SET manifest = substr(manifest, 2)"),
        "unfinished": database.unlink,
        "newer": lambda: query(database, "UPDATE divrec_schema SET version_num = 'later'"),
        "rename": lambda: monkeypatch.setattr(Path, "rename", rename),
    }[fault]()
    with pytest.raises(DivrecError, match=cause):
        backup.restore(site.settings, folder)
    assert sorted(site.settings.home.rglob("*")) == before
    assert state_of(site) == ([site.new, site.old], ["before", "after"])


def test_a_damaged_model_does_not_cost_the_events(site, tmp_path):
    (tmp_path / "home" / "models" / site.new / "index.npy").unlink()
    result = site.run("backup", tmp_path / "second")
    assert_refused(result, "lacks the active model")
    assert f"{site.new} is damaged" in result.stderr
    backup.restore((other := Site(tmp_path / "other")).settings, tmp_path / "second")
    assert state_of(other) == ([site.old], ["before", "after"])

    (tmp_path / "second" / "models" / site.old / "index.npy").unlink()
    assert other.run("restore", tmp_path / "second", "--skip-damaged").returncode == 0
    assert state_of(other) == ([], ["before", "after"])


def test_trainings_and_a_prune_during_a_backup_leave_it_whole(site, tmp_path, first, monkeypatch):
    def interfere(name, content, manifest, verify=backup.verify):
        if name == "manifest.json" and not later:
            later.extend(site.publish(*first.artifact) for _ in range(2))
            with site.registry() as registry:
                assert len(registry.prune(0)) == 2
        verify(name, content, manifest)

    later = []
    monkeypatch.setattr(backup, "verify", interfere)
    contents = backup.back_up(site.settings, tmp_path / "second")
    assert (contents.active, contents.left_out) == (later[1], {})
    assert {path.name for path in tmp_path.glob("second/models/*")} == set(later)
    backup.restore((other := Site(tmp_path / "other")).settings, tmp_path / "second")
    assert state_of(other) == state_of(site)


def test_a_home_of_the_first_release_goes_both_ways_without_a_migration(tmp_path):
    with ZipFile(FIXTURE) as archive:
        archive.extractall(home := tmp_path / "home")
    site, versions = Site(home), list(json.loads((home / "replies.json").read_text()))
    events = query(home / "divrec.db", "SELECT * FROM divrec_events")
    assert backup.back_up(site.settings, tmp_path / "backup").active == versions[0]
    assert query(home / "divrec.db", "SELECT * FROM divrec_schema") == [("0001",)]
    add_event(site, "after the upgrade")
    backup.restore(site.settings, tmp_path / "backup")
    assert query(home / "divrec.db", "SELECT * FROM divrec_schema") == [("0001",)]
    assert query(home / "divrec.db", "SELECT * FROM divrec_events") == events != []
    assert state_of(site) == (versions, [])


def test_a_backup_overwrites_nothing_and_invents_nothing(site, tmp_path):
    with pytest.raises(DivrecError, match="not empty"):
        backup.back_up(site.settings, tmp_path / "backup")
    with pytest.raises(DivrecError, match="there is no database"):
        backup.back_up(Site(tmp_path / "typo").settings, tmp_path / "second")
    with pytest.raises(DivrecError, match="the database itself"):
        backup.restore(site.settings, site.settings.home)


@pytest.mark.parametrize("action", [backup.back_up, backup.restore])
@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"database_url": f"postgresql://me:{PASSWORD}@127.0.0.1/shop"}, "pg_dump"),
        ({"store_url": "s3://models/shop"}, "aws s3 sync"),
    ],
)
def test_other_storage_gets_told_what_to_use(tmp_path, action, settings, advice):
    with pytest.raises(DivrecError, match=advice) as raised:
        action(Site(tmp_path, **settings).settings, tmp_path / "backup")
    assert PASSWORD not in str(raised.value)
    assert list(tmp_path.iterdir()) == []
