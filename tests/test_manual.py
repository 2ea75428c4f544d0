"""The demo, and the manual's examples and links."""

import json
import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from divrec_training.config import load_config
from tests.service.servers import DIVREC, Server, Service, Site, environment, program

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


class Demo(Server):
    def command(self):
        return [*DIVREC, "demo", "--port", str(self.port)]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    demo = Demo()
    demo.real_home = tmp_path_factory.mktemp("real") / "home"
    demo.options["env"] = environment(DIVREC_HOME=demo.real_home)
    with demo:
        yield demo


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def shell(command, folder, home):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = environment(PATH=path, DIVREC_HOME=home)
    result = subprocess.run(command, shell=True, cwd=folder, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout


def curl(example, server):
    command = example.replace("curl", f"{program('curl')} -sS --fail-with-body", 1)
    return json.loads(shell(command.replace(":8000", f":{server.port}"), server.folder, server.folder))


def test_the_demo_prints_urls_that_work_and_leaves_a_real_deployment_alone(demo):
    bodies = []
    for url in re.findall(r": +(http://\S+)", demo.log):
        with urllib.request.urlopen(url) as reply:
            bodies.append(reply.read())
    assert b'"source":"personal"' in bodies[0]
    assert b"<html" in bodies[1]
    assert "synthetic" in demo.log
    assert not demo.real_home.exists()


def test_the_api_pages_examples_work(demo):
    *requests, export = blocks("docs/api.md", "sh")
    listing, session, reranked = (curl(example, demo) for example in requests)
    shown = [json.loads(block) for block in blocks("docs/api.md", "json")]

    assert listing.keys() == shown[0].keys()
    assert (session["source"], len(session["items"]), len(reranked["items"])) == ("session", 10, 2)
    (demo.folder / "users.txt").write_text("42\n")
    shell(re.sub(r"[][]", "", export), demo.folder, demo.folder / "divrec-demo")
    assert (demo.folder / "lists.parquet").exists()


def test_the_placements_pages_examples_work(demo):
    for example in blocks("docs/placements.md", "sh"):
        reply = curl(example, demo)
        assert (reply["user_id"], reply["source"], len(reply["items"])) == ("42", "personal", 5)


def test_the_rules_pages_examples_work(demo):
    write, request = blocks("docs/rules.md", "sh")
    [shown] = map(json.loads, blocks("docs/rules.md", "json"))
    curl(write, demo)
    reply = curl(request, demo)  # the demo has one worker, which shows its own changes at once
    assert (reply.keys(), reply["short_because"]) == (shown.keys(), shown["short_because"])
    assert [item | {"score": 0} for item in reply["items"]] == [shown["items"][0] | {"score": 0}]


def test_the_events_pages_examples_work(demo):
    replies = [curl(example, demo) for example in blocks("docs/events.md", "sh")]
    assert replies == [json.loads(block) for block in blocks("docs/events.md", "json")]


def test_the_experiments_pages_examples_work(demo):
    started, listing, report = (curl(example, demo) for example in blocks("docs/experiments.md", "sh"))
    assert (started["status"], report["arms"][listing["arm"]]["users"]) == ("running", 1)


def test_the_readmes_own_data_example_works(demo, tmp_path):
    _, own_data, request = blocks("README.md", "sh")
    _, train, serve = own_data.splitlines()

    shell(train, demo.folder / "divrec-demo", tmp_path)

    assert serve == "divrec serve"
    with Service(Site(tmp_path), workers=1) as service:
        assert len(curl(request, service)["items"]) == 300


def test_the_config_example_loads(tmp_path):
    (tmp_path / "config.toml").write_text(blocks("docs/training.md", "toml")[0])
    assert load_config("default", tmp_path / "config.toml").variety.recall_budget == 0.08


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
