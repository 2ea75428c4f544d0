"""docker-compose.yml's own commands and variables, run as processes on loopback."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from tests.deploy.image import ROOT, Image
from tests.service.servers import Server, environment, eventually, program

PORTS = {"service": 8000, "postgres": 5432, "redis": 6379, "prometheus": 9090}
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/divrec.json").read_text())
ALERTS = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())["groups"][0]["rules"]


def compose(*overrides, env_file=os.devnull, **variables):
    """The services as compose resolves them, whatever the developer's own .env says."""
    files = [f"--file={name}" for name in ("docker-compose.yml", *overrides)]
    command = [program("docker-compose"), *files, f"--env-file={env_file}", "--profile=*"]
    done = subprocess.run(
        [*command, "config", "--format=json"],
        cwd=ROOT,
        env={"PATH": os.environ["PATH"], **variables},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


class Stack:
    """Only addresses and paths are changed: each container's become loopback ports and local folders."""

    def __init__(self, services, folder, ports):
        self.services, self.folder, self.ports = services, folder, ports
        # Serving runs in the replayed image. Training's takes gigabytes, so it runs in this environment.
        self.programs = {"training": Path(sys.executable).parent}
        Image("training").copy_into(folder / "app")
        shutil.copytree(ROOT / "deploy/prometheus", folder / "etc/prometheus")
        config = folder / "etc/prometheus/prometheus.yml"
        config.write_text(self.local(config.read_text()).replace("_interval: 15s", "_interval: 1s"))

    def local(self, text):
        for name, port in PORTS.items():
            text = re.sub(
                rf"(\b{name}|0\.0\.0\.0|127\.0\.0\.1):{port}\b", f"127.0.0.1:{self.ports[name]}", text
            )
            text = str(self.ports[name]) if text == str(port) else text
        text = re.sub(r"(^|=)(?=/(app|etc|prometheus|var)\b)", rf"\g<1>{self.folder}", text)
        return text.replace("0.0.0.0", "127.0.0.1")

    def command(self, name, *arguments):
        service = self.services[name]
        if "build" not in service:
            # The Prometheus image's entry point is its program; the Redis image has none to add.
            words = [name] * service["command"][0].startswith("-") + service["command"]
            return [program(words[0]), *map(self.local, words[1:])]
        target = service["build"]["target"]
        first, *rest = service.get("entrypoint") or Image(target).command("ENTRYPOINT")
        return [
            self.programs[target] / first,
            *map(self.local, rest + (service.get("command") or [])),
            *arguments,
        ]

    def environment(self, name):
        service = self.services[name]
        variables = Image(service["build"]["target"]).variables() if "build" in service else {}
        variables |= service.get("environment", {})
        if name == "service":
            variables["NUMBA_CACHE_DIR"] = str(self.folder / "numba")
        else:
            variables.pop("NUMBA_CACHE_DIR", None)  # the checkout's compiled kernels save half a minute
        return environment(**{key: self.local(value) for key, value in variables.items()}, TMPDIR=self.folder)

    def run(self, name, *arguments):
        service = self.services[name]
        sources = {volume["target"]: volume["source"] for volume in service["volumes"]}
        done = subprocess.run(
            self.command(name, *arguments),
            cwd=sources.get(service.get("working_dir"), self.folder),
            env=self.environment(name),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def is_healthy(self, name):
        if name == "service":
            first, *rest = Image("serving").command("HEALTHCHECK")
            first = self.programs["serving"] / first
        else:
            _, first, *rest = self.services[name]["healthcheck"]["test"]
            first = program(first)
        return subprocess.run([first, *map(self.local, rest)], capture_output=True).returncode == 0


class Container(Server):
    def __init__(self, stack, name, *arguments):
        super().__init__()
        self.stack, self.name, self.arguments, self.port = stack, name, arguments, stack.ports[name]
        self.options["env"] = stack.environment(name)

    def command(self):
        return [*self.stack.command(self.name), *self.arguments]

    def start(self):
        super().start()
        try:
            eventually(lambda: self.stack.is_healthy(self.name))
        except BaseException:
            self.kill()
            raise
