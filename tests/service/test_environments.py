"""An old SQLite, PgBouncer, PostgreSQL's limit on connections, and a Python without fcntl."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from zipfile import ZipFile

import pytest
import yaml

from divrec.errors import UnavailableError
from divrec.storage import engines
from divrec.storage.item_journal import ItemJournal
from divrec.storage.journal import Journal
from tests.service.servers import PgBouncer, Service, Site, assert_refused
from tests.service.test_released_formats import FIXTURE

ROOT = Path(__file__).parents[2]
# Python's module was built for a newer SQLite, and names two functions that divrec never calls.
ON_OLD_SQLITE = """
import os, sys
sys.setdlopenflags(os.RTLD_LAZY)
import sqlite3
assert sqlite3.sqlite_version_info < (3, 35)
from divrec.cli import main
main()
"""


def test_an_old_home_is_upgraded_and_used_on_sqlite_3_34(tmp_path):
    if not (library := os.environ.get("OLD_SQLITE")):
        pytest.skip("OLD_SQLITE does not name a libsqlite3 older than 3.35")
    with ZipFile(FIXTURE) as archive:
        archive.extractall(tmp_path)
    site = Site(tmp_path, {"LD_PRELOAD": library}, [sys.executable, "-c", ON_OLD_SQLITE])
    with Service(site, workers=1) as service:
        [client] = service.clients
        assert client.record("visitor", *[{"item_id": "P0010", "event_id": "once"}] * 2) == 1
        assert client.post("/users/ann/merge", from_user_id="visitor").status == 200
        client.stock(["P0012"], False)
        assert client.recommend("ann").json["source"] == "personal"
        assert client.forget("ann") == 1
        for arguments in ["models", "rollback"], ["models", "prune"], ["backup", tmp_path / "backup"]:
            assert site.run(*arguments).returncode == 0
    assert site.run("restore", tmp_path / "backup").returncode == 0


def test_writes_work_behind_pgbouncer(postgres, tmp_path, first):
    def work(number):
        with site.registry() as registry:
            registry.check_ready_to_publish()
            journal, items = Journal(registry.database), ItemJournal(registry.database)
            # psycopg would prepare a statement at its sixth use, unless a read's rollback came between.
            for step in range(12):
                journal.add_events([{"user_id": f"visitor {number}", "item_id": f"item {step}"}])
            for step in range(12):
                items.change_items([{"item_id": f"item {number}", "title": f"Title {step}"}])
            journal.merge_user(f"visitor {number}", f"user {number}")
            return journal.delete_user(f"user {number}")

    with PgBouncer(postgres) as pooler, ThreadPoolExecutor(4) as threads:
        site = Site(tmp_path, database_url=pooler.url)
        assert list(threads.map(work, range(4))) == [12] * 4
        version = site.publish(*first.artifact)
        with site.registry() as registry, registry.database.reading() as connection:
            assert registry.load()[1].version == version
            assert connection.exec_driver_sql("SHOW lock_timeout").scalar() == "0"
            assert not connection.exec_driver_sql("SELECT * FROM pg_locks WHERE locktype = 'advisory'").all()


def test_the_largest_deployment_fits_postgresqls_connections(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(engines, "LOCK_SECONDS", 0.1)
    held = []
    with Site(tmp_path, database_url=postgres.new_database()).registry() as registry, ExitStack() as stack:
        with pytest.raises(UnavailableError):
            held.extend(stack.enter_context(registry.database.reading()) for _ in range(20))
        limit = held[0].exec_driver_sql("SELECT boot_val FROM pg_settings WHERE name = 'max_connections'")
        limit = int(limit.scalar())
    resources = yaml.safe_load_all((ROOT / "deploy/kubernetes/serving.yaml").read_text())
    specs = {resource["kind"]: resource["spec"] for resource in resources}
    arguments = specs["Deployment"]["template"]["spec"]["containers"][0]["args"]
    surge = specs["Deployment"]["strategy"]["rollingUpdate"]["maxSurge"]
    replicas = specs["HorizontalPodAutoscaler"]["maxReplicas"] + surge
    assert len(held) == 8
    assert replicas * int(arguments[arguments.index("--workers") + 1]) * len(held) < limit - 10


@pytest.mark.parametrize("arguments", [["serve", "--port", 0], ["models", "list"]])
def test_a_python_without_fcntl_gets_one_line(tmp_path, arguments):
    code = "import sys; sys.modules['fcntl'] = None; from divrec.cli import main; main()"
    assert_refused(Site(tmp_path, program=[sys.executable, "-c", code]).run(*arguments), "Windows", "WSL")
