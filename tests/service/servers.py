"""Real servers on free loopback ports. Each is stopped by whoever started it."""

import http.client
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families

from divrec.settings import Settings
from divrec.storage.registry import Registry

DIVREC = [sys.executable, "-c", "from divrec.cli import main; main()"]
PASSWORD = "test-only-password"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    if found := shutil.which(name) or (debian and debian[-1]):
        return str(found)
    return pytest.skip(f"{name} is not on PATH")


def eventually(check, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"not true within {seconds} s"
        time.sleep(0.03)
    return result


def environment(**variables):
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("DIVREC_", "AWS_"))
    }
    return inherited | {name: str(value) for name, value in variables.items()}


class Server:
    stop_signal = signal.SIGTERM

    def __init__(self):
        self.port, self.folder = free_port(), Path(tempfile.mkdtemp(prefix="divrec-test-"))
        self.process, self.options = None, {"env": environment()}

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            if self.process:
                self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                self.command(),
                stdout=log,
                stderr=log,
                cwd=self.folder,
                start_new_session=True,
                **self.options,
            )
        try:
            eventually(self._started, 180)
        except BaseException:
            self.kill()
            raise

    def drop_root(self):
        """For those that refuse to run as root."""
        if os.geteuid() == 0:
            shutil.chown(self.folder, "nobody")
            self.options["user"] = "nobody"

    def stop(self):
        self.process.send_signal(self.stop_signal)
        return self.process.wait(40)

    def kill(self):
        """The process and its children, which share its group."""
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def probe(self):
        socket.create_connection(("127.0.0.1", self.port)).close()

    def _started(self):
        assert self.process.poll() is None, self.log
        return self.is_listening()

    def is_listening(self):
        with suppress(OSError, psycopg.OperationalError):
            self.probe()
            return True
        return False


class Redis(Server):
    @property
    def url(self):
        return f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"

    def command(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--requirepass", PASSWORD]
        return [program("redis-server"), *options, "--save", ""]


class Postgres(Server):
    stop_signal = signal.SIGINT

    def __init__(self):
        initdb = program("initdb")
        super().__init__()
        (self.folder / "password").write_text(PASSWORD)
        self.drop_root()
        options = [
            "-U",
            "divrec",
            "-A",
            "password",
            "--pwfile",
            "password",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        ]
        subprocess.run(
            [initdb, "data", *options], cwd=self.folder, capture_output=True, check=True, **self.options
        )

    def command(self):
        return [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"]

    def url(self, name):
        return f"postgresql://divrec:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def probe(self):
        psycopg.connect(self.url("postgres")).close()

    def kill(self):
        if self.process.returncode is None:  # its children have their own groups, so it must end them
            self.stop()

    def new_database(self):
        """An empty schema, which is far quicker to make and remove than a database."""
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {(name := 'test_' + secrets.token_hex(4))}")
        return f"{self.url('postgres')}?options=-csearch_path={name}"


class PgBouncer(Server):
    """In transaction mode, with two connections to a new database that its clients take in turn."""

    def __init__(self, postgres):
        self._program = program("pgbouncer")
        super().__init__()
        self.drop_root()
        with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := 'test_' + secrets.token_hex(4))}")
        self.url = f"postgresql://divrec:{PASSWORD}@127.0.0.1:{self.port}/{name}"
        (self.folder / "users").write_text(f'"divrec" "{PASSWORD}"\n')
        (self.folder / "config").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_file = users\npool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )

    def command(self):
        return [self._program, "config"]


class Minio(Server):
    def __init__(self):
        self._program = program("minio")
        super().__init__()
        (self.folder / "data" / "models").mkdir(parents=True)
        quiet = {"MINIO_UPDATE": "off", "MINIO_CALLHOME_ENABLE": "off", "MINIO_BROWSER": "off"}
        keys = {"MINIO_ROOT_USER": "tester", "MINIO_ROOT_PASSWORD": PASSWORD}
        self.options["env"] = environment(HOME=self.folder, **quiet, **keys)
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
        }

    def command(self):
        return [self._program, "server", "data", "--address", f"127.0.0.1:{self.port}", "--quiet"]

    def probe(self):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", "/minio/health/cluster")
            if connection.getresponse().status != 200:
                raise ConnectionError


class Site:
    """The settings that a deployment's commands and servers share. `program` is what starts divrec."""

    def __init__(self, home, extra=None, program=DIVREC, **settings):
        self.values, self.extra, self.program = {"home": home, **settings}, extra or {}, program
        self.settings = Settings(**self.values)

    def but(self, **settings):
        return Site(extra=self.extra, program=self.program, **self.values | settings)

    @property
    def environment(self):
        named = {f"DIVREC_{name.upper()}": value for name, value in self.values.items() if value is not None}
        return environment(**named, **self.extra)

    def registry(self):
        return Registry(self.settings)

    def publish(self, model, provenance):
        with self.registry() as registry:
            return registry.publish(model, provenance, force=True).manifest.version

    def run(self, *arguments):
        command = [*self.program, *map(str, arguments)]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=240)


class Response(NamedTuple):
    status: int
    json: Any
    headers: Any

    @property
    def ids(self):
        assert self.status == 200, self.json
        return [item["item_id"] for item in self.json["items"]]


class Client(http.client.HTTPConnection):
    """One kept-alive connection, and so one worker."""

    def __init__(self, port, key=None):
        super().__init__("127.0.0.1", port, timeout=30)
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def call(self, method, path, body=None, headers=None):
        given = (
            self.headers | ({} if body is None else {"Content-Type": "application/json"}) | (headers or {})
        )
        self.request(method, path, json.dumps(body) if isinstance(body, dict) else body, given)
        reply = self.getresponse()
        content = reply.read()
        is_json = reply.headers["Content-Type"] == "application/json"
        return Response(reply.status, json.loads(content) if is_json else content.decode(), reply.headers)

    def get(self, path, **options):
        return self.call("GET", f"{path}?{urlencode(options, doseq=True)}".rstrip("?"))

    def post(self, path, **body):
        return self.call("POST", path, body)

    def recommend(self, user_id, **options):
        return self.get(f"/recommend/{quote(user_id, safe='')}", **options)

    def similar(self, item_id, **options):
        return self.get(f"/similar/{quote(item_id, safe='')}", **options)

    def record(self, user_id, *events):
        """Counts those that were stored."""
        reply = self.post("/events", events=[{"user_id": user_id} | event for event in events])
        assert reply.status == 200, reply.json
        return reply.json["stored"]

    def choose(self, user_id, *item_ids):
        self.record(user_id, *({"item_id": item_id} for item_id in item_ids))

    def user(self, user_id):
        reply = self.get(f"/users/{quote(user_id, safe='')}")
        assert reply.status == 200, reply.json
        return reply.json

    def forget(self, user_id):
        return self.call("DELETE", f"/users/{quote(user_id, safe='')}").json["deleted_events"]

    def stock(self, item_ids, available):
        reply = self.post("/items", items=[{"item_id": item, "available": available} for item in item_ids])
        assert reply.status == 200, reply.json

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").json)
        samples = [
            sample for family in families for sample in family.samples if sample.name == f"divrec_{name}"
        ]
        assert samples, f"no metric {name}"
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


class Service(Server):
    """`divrec serve`. `clients` has one connection to each worker."""

    def __init__(self, site, workers=2):
        super().__init__()
        self.site, self.workers, self.clients = site, workers, []
        self.options["env"] = site.environment | {"TMPDIR": str(self.folder)}

    def command(self):
        return [*self.site.program, "serve", "--port", str(self.port), "--workers", str(self.workers)]

    def start(self):
        super().start()
        self.connect()

    def kill(self):
        self.disconnect()
        super().kill()
        eventually(lambda: not self.is_listening())

    def client(self):
        return Client(self.port, self.site.values.get("admin_key"))

    def connect(self):
        """A request id starts with a mark of the worker that made it."""
        self.disconnect()
        by_worker = {}

        def reach_all():
            batch = [self.client() for _ in range(4 * self.workers)]
            for client in batch:
                client.connect()
            for client in batch:
                worker = client.get("/readyz").headers["X-Request-Id"].partition("-")[0]
                if by_worker.setdefault(worker, client) is not client:
                    client.close()
            return len(by_worker) == self.workers

        eventually(reach_all, 90)
        self.clients = list(by_worker.values())

    def worker_pids(self):
        lines = map(json.loads, self.log.splitlines())
        return list(
            dict.fromkeys(line["pid"] for line in lines if line["message"].startswith("serving model"))
        )

    def disconnect(self):
        for client in self.clients:
            client.close()

    def await_version(self, version):
        eventually(lambda: all(c.get("/readyz").json["model_version"] == version for c in self.clients))

    def roll_back(self):
        with self.site.registry() as registry:
            self.await_version(registry.rollback())

    def everywhere(self, check):
        """Within the promised second, on every worker."""
        eventually(lambda: all(check(client) for client in self.clients), 1)


def assert_refused(result, *causes):
    """A command ended with one line that names these."""
    assert (result.returncode, "Traceback" in result.stderr) == (1, False), result.stderr
    line = result.stderr.splitlines()[-1]
    assert line.startswith("Error: ")
    assert all(cause in line for cause in causes), line
