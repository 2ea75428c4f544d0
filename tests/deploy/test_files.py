"""What can be checked of the deployment files by reading them."""

import re
import subprocess
from pathlib import Path

import click
import pytest
import yaml

from divrec.api.server import GRACE_SECONDS
from divrec.cli import cli
from divrec.settings import Settings
from tests.deploy.image import ROOT, Image
from tests.deploy.stack import ALERTS, compose
from tests.service.servers import program

TARGETS = ["serving", "serving-gpu", "training", "training-gpu"]
SETTINGS = {f"DIVREC_{name.upper()}" for name in Settings.model_fields}


def read(path):
    return (ROOT / path).read_text()


def parsed(arguments):
    """A divrec command line's options. A wrong one raises."""
    command = cli
    while isinstance(command, click.Group):
        name, *arguments = arguments
        command = command.get_command(None, name)
    return command.make_context(name, arguments).params


@pytest.mark.parametrize("target", TARGETS)
def test_an_image_copies_what_exists_and_drops_root(target):
    image, (first, *rules) = Image(target), re.findall(r"(?m)^[^#\n].*", read(".dockerignore"))
    assert first == "*"
    for source, _ in image.copies():
        assert (ROOT / source).exists()
        assert f"!{source}" in rules
    instruction, user = image.steps[-1]
    assert instruction == "USER"
    assert f"--uid {user} " in image.all("RUN")[0]
    assert f"--home-dir {image.variables()['DIVREC_HOME']} " in image.all("RUN")[0]
    [extras] = re.findall(r"\.\[(.*)\]", image.all("RUN")[-1])
    assert all(f"\n{extra} = [" in read("pyproject.toml") for extra in extras.split(","))
    assert ("train" in extras) == target.startswith("training")


@pytest.mark.parametrize("overrides", [(), ("docker-compose.gpu.yml",)])
def test_compose_refers_only_to_what_exists(overrides):
    services = compose(*overrides)
    for service in services.values():
        if "build" in service:
            assert service["build"]["target"] in TARGETS
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert all(Path(v["source"]).exists() for v in service.get("volumes", []) if v["type"] == "bind")
        assert {name for name in service.get("environment", {}) if name.startswith("DIVREC_")} <= SETTINGS
        for name, need in service.get("depends_on", {}).items():
            assert need["condition"] != "service_healthy" or "healthcheck" in services[name]
    assert services["service"]["build"]["target"] == ("serving-gpu" if overrides else "serving")
    assert int(services["service"]["stop_grace_period"].removesuffix("s")) > GRACE_SECONDS


@pytest.mark.parametrize("overrides", [(), ("docker-compose.gpu.yml",)])
def test_the_retrain_profile_trains_every_six_hours_where_the_trainer_does(overrides):
    services = compose(*overrides, TRAIN_OPTIONS="--interactions 'my orders.csv'")
    retrainer, trainer = services["retrainer"], services["trainer"]
    options = parsed(retrainer["command"])
    assert (options["every"], options["interactions"]) == (6 * 3600, "my orders.csv")
    assert retrainer["profiles"] == ["retrain"]
    assert all(retrainer[key] == trainer[key] for key in ("build", "environment", "working_dir"))
    models, data = trainer["volumes"]
    assert retrainer["volumes"] == [models, data | {"read_only": True}]
    assert parsed(compose(*overrides)["retrainer"]["command"])["items"] == "products.csv"


def test_the_trainer_may_write_exports_and_reports_where_it_runs():
    trainer = compose()["trainer"]
    [folder] = [volume for volume in trainer["volumes"] if volume["target"] == trainer["working_dir"]]
    assert (folder["type"], folder.get("read_only", False)) == ("bind", False)


def test_the_example_settings_are_all_of_them_at_their_defaults():
    assert compose(env_file=".env.example") == compose()
    used = set(re.findall(r"\$\{(\w+)", read("docker-compose.yml")))
    assert set(re.findall(r"(?m)^(\w+)=", read(".env.example"))) == used


def test_grafana_finds_its_dashboard_and_prometheus():
    services = compose()
    mounts = {volume["target"]: Path(volume["source"]) for volume in services["grafana"]["volumes"]}
    [provider] = yaml.safe_load(read("deploy/grafana/providers.yml"))["providers"]
    home = Path(services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert str(home.parent) == provider["options"]["path"]
    assert (mounts[str(home.parent)] / home.name).is_file()
    [source] = yaml.safe_load(read("deploy/grafana/datasources.yml"))["datasources"]
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"


@pytest.mark.parametrize("arguments", ["check config prometheus.yml", "test rules alerts.test.yml"])
def test_promtool_passes(arguments):
    subprocess.run([program("promtool"), *arguments.split()], cwd=ROOT / "deploy/prometheus", check=True)


def test_every_alert_is_tested_and_explained():
    names = {alert["alert"] for alert in ALERTS}
    assert set(re.findall(r"- alertname: (\w+)", read("deploy/prometheus/alerts.test.yml"))) == names
    assert set(re.findall(r"`(Divrec\w+)`", read("docs/deploying.md"))) == names


def test_kubernetes_runs_commands_and_settings_that_exist():
    plan = yaml.safe_load(read("deploy/kubernetes/kustomization.yaml"))
    specs = {
        resource["kind"]: resource["spec"]
        for name in plan["resources"]
        for resource in yaml.safe_load_all(read(f"deploy/kubernetes/{name}"))
    }
    serving = specs["Deployment"]["template"]["spec"]
    training = specs["CronJob"]["jobTemplate"]["spec"]["template"]["spec"]
    for pod in serving, training:
        for container in pod["containers"] + pod.get("initContainers", []):
            parsed(container["args"])
            assert container["image"] in {image["name"] for image in plan["images"]}
            variables = Image(container["image"].removeprefix("divrec-")).variables()
            writable = {mount["mountPath"] for mount in container["volumeMounts"]}
            assert {variables["DIVREC_HOME"], str(Path(variables["NUMBA_CACHE_DIR"]).parent)} <= writable
    [server] = serving["containers"]
    assert parsed(server["args"])["port"] == server["ports"][0]["containerPort"]
    pause = int(server["lifecycle"]["preStop"]["exec"]["command"][1])
    assert serving["terminationGracePeriodSeconds"] > pause + GRACE_SECONDS
    assert set(re.findall(r"DIVREC_\w+", str(plan) + read("docs/deploying.md"))) <= SETTINGS
