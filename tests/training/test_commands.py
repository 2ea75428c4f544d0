"""`divrec train` and `divrec serve` as a user runs them."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from divrec_training.data.synthetic import write_shop
from tests.service.servers import DIVREC, Service, Site, environment, free_port, program

ODD_IDS = ["007", "7", "NA", "1e5", "a/b", "é"]
QUICK = "[dgcn]\nepochs = 3\n[kernel]\nsteps = 10\n"


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    items = [*ODD_IDS, *(f"item {n}" for n in range(14))]
    likes = [(user, items[(3 * at + n) % 20]) for at, user in enumerate(ODD_IDS) for n in range(5)]
    write_csv(folder / "likes.csv", [("user_id", "item_id"), *likes])
    categories = [(item, ["", "Toys", "Toys|Games"][at % 3]) for at, item in enumerate(items)]
    write_csv(folder / "items.csv", [("item_id", "categories"), *categories])
    return folder


@pytest.fixture(scope="module")
def site(folder):
    site = Site(folder / "home")
    result = site.run("train", "--interactions", folder / "likes.csv", "--items", folder / "items.csv")
    assert result.returncode == 0, result.stderr
    assert "Published and activated" in result.stdout
    return site


def active_version(site):
    with site.registry() as registry:
        return registry.manifest().version


def assert_one_error_line(result, cause):
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    errors = [line for line in result.stderr.splitlines() if line.startswith("Error")]
    assert errors == result.stderr.splitlines()[-1:]
    assert cause in errors[0]


def test_odd_ids_go_from_file_to_json_unchanged(site):
    with Service(site, workers=1) as service:
        for user in ODD_IDS:
            reply = service.clients[0].recommend(user, k=20, include_seen=True)
            assert (reply.json["user_id"], reply.json["source"]) == (user, "personal")
            assert set(ODD_IDS) < set(reply.ids)
            assert len(service.clients[0].recommend(user, k=20).ids) == 15
        assert service.clients[0].recommend("07").json["source"] == "popular"


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (None, "bad.csv"),
        ([("user_id", "colour"), ("1", "red")], "item"),
        ([("user_id", "item_id")], "no rows"),
    ],
)
def test_bad_input_is_one_line_and_leaves_the_active_model(site, tmp_path, rows, cause):
    before, path = active_version(site), tmp_path / "bad.csv"
    if rows:
        write_csv(path, rows)

    assert_one_error_line(site.run("train", "--interactions", path), cause)
    assert active_version(site) == before


def test_a_model_that_diverges_is_one_line_and_leaves_the_active_model(site, folder, tmp_path):
    before = active_version(site)
    (tmp_path / "wild.toml").write_text("[dgcn]\ngamma = 1e300\n")

    result = site.run("train", "--interactions", folder / "likes.csv", "--config", tmp_path / "wild.toml")

    assert_one_error_line(result, "non-finite")
    assert active_version(site) == before


def test_serving_before_any_training_says_what_to_do(tmp_path):
    assert_one_error_line(Site(tmp_path).run("serve", "--port", free_port()), "divrec train")


def test_a_missing_extra_names_its_install_command(folder):
    code = "import sys; sys.modules['torch'] = None; from divrec.cli import main; main()"
    command = [sys.executable, "-c", code, "train", "--interactions", folder / "likes.csv"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=environment())
    assert_one_error_line(result, "pip install '.[train]'")


def test_two_processes_under_torchrun_publish_one_model_as_good_as_one_process(shop, tmp_path):
    write_shop(shop, tmp_path)
    files = ["--interactions", tmp_path / "interactions.csv", "--items", tmp_path / "items.csv"]
    alone, together = Site(tmp_path / "alone"), Site(tmp_path / "together")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--no-python"]
    address = ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
    loopback = together.environment | {"GLOO_SOCKET_IFNAME": "lo"}

    assert alone.run("train", *files).returncode == 0
    subprocess.run([*launcher, *address, *DIVREC, "train", *files], env=loopback, check=True, timeout=240)

    with alone.registry() as first, together.registry() as second:
        one, two = (registry.manifest().metrics["training"]["dgcn"] for registry in (first, second))
    assert len(list((tmp_path / "together").glob("**/manifest.json"))) == 1
    assert one != two
    assert max(epoch["recall"] for epoch in two) == pytest.approx(max(e["recall"] for e in one), rel=0.02)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_outside_the_checkout_trains_and_serves(source, folder, tmp_path):
    checkout, copy, target = Path(__file__).parents[2], tmp_path / "copy", tmp_path / "installed"
    for name in ("service", "training"):
        shutil.copytree(checkout / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(checkout / name, copy)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, copy], check=True)
        requirement = next(tmp_path.glob("*.whl"))
    else:
        author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for arguments in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "copy"]):
            subprocess.run([program("git"), *arguments], cwd=copy, check=True)
        requirement = f"git+{copy.as_uri()}"
    subprocess.run([*pip, "install", "--no-deps", "--target", target, requirement], check=True)
    # Compiling takes most of a first run, and the other tests cover the compiled code.
    site = Site(tmp_path / "home", extra={"PYTHONPATH": target, "NUMBA_DISABLE_JIT": 1})
    (tmp_path / "quick.toml").write_text(QUICK)
    where = [sys.executable, "-c", "import divrec; print(divrec.__file__)"]

    assert subprocess.check_output(where, env=site.environment, text=True).startswith(os.fspath(target))
    result = site.run("train", "--interactions", folder / "likes.csv", "--config", tmp_path / "quick.toml")
    assert result.returncode == 0, result.stderr
    with Service(site, workers=1) as service:
        assert len(service.clients[0].recommend("007", k=10).ids) == 10
