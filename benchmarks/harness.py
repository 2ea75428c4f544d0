"""A served model on loopback, and wrk to load it. Needs Linux and wrk."""

import http.client
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

WRK_SCRIPT = """
local paths, at = {}, 0
function init(args)
  for line in io.lines(args[1]) do
    local path, body = line:match("([^\\t]*)\\t?(.*)")
    local json = {["Content-Type"] = "application/json"}
    paths[#paths + 1] = body == "" and wrk.format("GET", path) or wrk.format("POST", path, json, body)
  end
end
function request() at = at % #paths + 1 return paths[at] end
"""


def show(**figures):
    print(
        json.dumps({name: round(v, 2) if isinstance(v, float) else v for name, v in figures.items()}),
        flush=True,
    )


def servers_module():
    """The tests' module that runs Redis and PostgreSQL on loopback."""
    sys.path.append(str(Path(__file__).parents[1]))
    return import_module("tests.service.servers")


def rate_ratio(first, second, seconds=1, rounds=5):
    """The median of the first's rate over the second's. Each is a worker and its paths."""
    return statistics.median(
        first[0].per_second(first[1], seconds) / second[0].per_second(second[1], seconds)
        for _ in range(rounds)
    )


def alone(function, *arguments):
    """In a fresh process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


class Worker:
    def __init__(self, process, port):
        self.process, self.port = process, port
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)

    def call(self, path, body=None):
        self.connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
        reply = self.connection.getresponse()
        content = reply.read()
        if reply.status != 200:
            sys.exit(f"{path[:80]}: {reply.status} {content[:200]!r}")
        return content

    def private_megabytes(self):
        return (
            int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1])
            / 1024
        )

    def per_second(self, paths, seconds):
        """Requests a second, as wrk goes round these paths on two connections. A body follows a tab."""
        with tempfile.TemporaryDirectory() as folder:
            script, listed = Path(folder, "load.lua"), Path(folder, "paths")
            script.write_text(WRK_SCRIPT)
            listed.write_text("\n".join(paths))
            url = f"http://127.0.0.1:{self.port}"
            command = ["wrk", "-t1", "-c2", f"-d{seconds}s", "-s", script, url, "--", listed]
            report = subprocess.check_output(command, text=True)
        if "Non-2xx" in report or "Socket errors" in report:
            sys.exit(report)
        return float(re.search(r"Requests/sec:\s*(\S+)", report)[1])


def serving(home, cache="off", **extra):
    """One worker on one core."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("DIVREC_")}
    variables |= {"DIVREC_HOME": str(home), "DIVREC_CACHE": cache, **extra}
    return listening(["serve"], variables, "taskset", "-c", str(min(os.sched_getaffinity(0))))


@contextmanager
def listening(arguments, variables, *launcher):
    """A divrec command that takes a port, once it answers there."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*launcher, Path(sys.executable).with_name("divrec"), *arguments, "--port", str(port)]
    started = time.perf_counter()
    with subprocess.Popen(
        command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.02)
            worker = Worker(process, port)
            worker.start_seconds = time.perf_counter() - started
            with closing(worker.connection):
                yield worker
        finally:
            process.terminate()
