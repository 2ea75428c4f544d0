import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from click.testing import CliRunner

from divrec.cli import cli
from divrec.errors import DivrecError, UnavailableError
from divrec.model.artifact import Provenance
from divrec.settings import Settings
from divrec.storage import registry as registry_module
from divrec.storage.database import VERSION_TABLE
from divrec.storage.registry import Registry
from divrec.storage.tables import metadata
from tests.service.servers import PASSWORD, Site, free_port

KILLED_WHILE_UPLOADING = """
import os, signal
from divrec.settings import Settings
from divrec.storage import registry

def to_files(*arguments, whole=registry.to_files):
    yield from list(whole(*arguments))[:5]
    os.kill(os.getpid(), signal.SIGKILL)

registry.to_files = to_files
models = registry.Registry(Settings())
models.publish(models.load()[0], registry.Provenance())
"""


@pytest.fixture
def registry(site):
    with site.registry() as registry:
        yield registry


def publish(registry, first, force=False, **provenance):
    return registry.publish(first.model, Provenance(**provenance), force)


def test_the_migrations_build_the_declared_tables(registry):
    with registry.database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


def test_a_clearly_worse_model_is_published_but_not_activated(registry, first):
    with pytest.raises(DivrecError, match="no model has been trained yet"):
        registry.load()
    assert publish(registry, first, lift=9.0, data={"synthetic": True}).activated
    assert publish(registry, first, lift=2.0).activated
    noisy = publish(registry, first, lift=1.8)
    worse, unmeasured = publish(registry, first, lift=1.0), publish(registry, first)
    assert (noisy.activated, worse.activated, unmeasured.activated) == (True, False, False)
    assert "1.00 times popularity's, against 1.80" in worse.reason
    assert registry.load()[1] == noisy.manifest
    assert registry.load(worse.manifest.version)[1] == worse.manifest
    assert publish(registry, first, force=True, lift=1.0).manifest == registry.manifest()


def test_the_commands_switch_and_prune(site, first, monkeypatch):
    def models(*arguments):
        return (
            CliRunner(env=site.environment).invoke(cli, ["models", *arguments], catch_exceptions=False).output
        )

    def statuses():
        return {row["version"]: row["status"] for row in json.loads(models("list", "--json"))}

    a, b, c, d, e = (site.publish(*first.artifact) for _ in range(5))
    assert [models("rollback"), models("rollback")] == [f"Rolled back to {d}.\n", f"Rolled back to {c}.\n"]
    models("activate", a)
    assert statuses() == {a: "active", c: "previous", b: "stored", d: "stored", e: "stored"}
    assert f"{a}  active" in models("list")
    assert json.loads(models("show"))["version"] == a
    models("prune", "--keep", "1")
    assert set(statuses()) == {a, c, e} == {path.name for path in site.settings.home.glob("models/*")}
    models("rollback")
    models("prune", "--keep", "0")
    assert statuses() == {c: "active", a: "stored"}
    with pytest.raises(DivrecError, match="no earlier version"):
        models("rollback")
    with pytest.raises(DivrecError, match=f"no model version '{b}'"):
        models("activate", b)


@pytest.mark.parametrize("damage", ["truncated", "missing", "manifest"])
def test_a_damaged_version_cannot_be_activated(tmp_path, first, damage):
    site = Site(tmp_path)
    old, new = site.publish(*first.artifact), site.publish(*first.artifact)
    path = tmp_path / "models" / old / ("manifest.json" if damage == "manifest" else "popularity.npy")
    content = path.read_bytes()
    path.unlink()
    if damage != "missing":
        path.write_bytes(
            content[:-8] if damage == "truncated" else content.replace(b'ridge": ', b'ridge": -')
        )
    with site.registry() as registry:
        for switch in (lambda: registry.activate(old), registry.rollback):
            with pytest.raises(DivrecError, match=r"damaged|cannot read"):
                switch()
        assert registry.manifest().version == new


def test_a_non_finite_model_is_not_published(registry, first):
    with pytest.raises(DivrecError, match="non-finite"):
        registry.publish(replace(first.model, popularity=first.model.popularity * np.nan), Provenance())
    assert registry.manifests() == []


def test_a_killed_run_publishes_nothing_and_is_pruned_later(site, registry, first, monkeypatch):
    version = site.publish(*first.artifact)
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_WHILE_UPLOADING],
        env=site.environment,
    )
    assert killed.returncode == -signal.SIGKILL
    assert [manifest.version for manifest in registry.manifests()] == registry.lineage() == [version]
    assert registry.prune(0) == []  # it might still be uploading
    monkeypatch.setattr(registry_module, "ABANDONED_AFTER_SECONDS", -5)
    assert len(registry.prune(0)) == 1
    assert [path.name for path in site.settings.home.glob("models/*")] == [version]


def test_concurrent_first_runs_all_publish(site, first):
    with ThreadPoolExecutor(4) as threads:
        versions = list(threads.map(lambda _: site.publish(*first.artifact), range(4)))
    with site.registry() as registry:
        assert sorted(registry.lineage()) == sorted(versions)
        assert all(registry.load(version)[1].version == version for version in versions)


def test_s3_holds_versions_for_machines_that_share_only_the_database(tmp_path, first, minio, s3_keys):
    trainer = Site(tmp_path / "trainer", store_url="s3://models/a/b", database_url=f"sqlite:///{tmp_path}/db")
    versions = [trainer.publish(*first.artifact) for _ in range(4)]
    with trainer.but(home=tmp_path / "server").registry() as registry:
        for version in versions:
            assert np.array_equal(registry.load(version)[0].matching.items, first.model.matching.items)
        assert sorted(path.name for path in tmp_path.glob("server/downloads/*")) == sorted(versions[2:])
        (tmp_path / "server" / "downloads" / versions[2] / "popularity.npy.copy").write_bytes(b"")
        with pytest.raises(DivrecError, match="damaged"):
            registry.load(versions[2])
        registry.load(versions[2])  # the bad copy was dropped
        registry.prune(0)
    assert sorted(path.name for path in minio.folder.glob("data/models/a/b/*")) == sorted(versions[2:])


def test_an_unreachable_store_leaves_nothing_published(tmp_path, first, s3_keys, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    with Site(tmp_path, store_url="s3://models/none").registry() as registry:
        with pytest.raises(UnavailableError, match="cannot use the model store") as raised:
            publish(registry, first)
        assert "\n" not in str(raised.value)
        assert registry.manifests() == []


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"cache": "disk"}, "DIVREC_CACHE: should be memory, off or"),
        ({"device": "tpu"}, "DIVREC_DEVICE: "),
        ({"api_key": " "}, "DIVREC_API_KEY: should not be blank"),
        ({"store_url": "ftp://127.0.0.1/x"}, "DIVREC_STORE_URL: "),
        ({"database_url": f"mysql://me:{PASSWORD}@127.0.0.1/x"}, "DIVREC_DATABASE_URL: "),
        ({"database_url": "sqlite://"}, "DIVREC_DATABASE_URL: "),
        ({"database_url": f"postgres://me:{PASSWORD}@127.0.0.1:PORT/x"}, "cannot use the database"),
    ],
)
def test_a_wrong_setting_is_one_line_without_its_password(tmp_path, values, message):
    values = {name: value.replace("PORT", str(free_port())) for name, value in values.items()}
    with pytest.raises(DivrecError, match=message) as raised:
        Registry(Settings(home=tmp_path, **values))
    assert PASSWORD not in str(raised.value)
    assert "\n" not in str(raised.value)
