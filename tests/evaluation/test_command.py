import json
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from click.testing import CliRunner

from divrec.errors import DivrecError
from divrec_training.commands.evaluate import evaluate
from divrec_training.data.load import load_dataset
from divrec_training.data.options import DataOptions
from divrec_training.evaluation.report import report
from divrec_training.evaluation.table import print_table
from tests.service.servers import Service, Site
from tests.shop import likes_of, train_quickly


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("DIVREC_HOME", str(tmp_path / "home"))
    return Site(tmp_path / "home")


@pytest.fixture
def version(site, trained):
    return site.publish(*trained)


def run(*arguments):
    return CliRunner().invoke(evaluate, list(map(str, arguments)), catch_exceptions=False)


def pairs(model, user, liked):
    rows = (
        likes_of(model, user) if liked else sorted(set(range(len(model.items))) - set(likes_of(model, user)))
    )
    return [f"{model.users[user]},{model.items[row]}" for row in rows[:2]]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


def test_without_a_test_file_it_shows_what_training_stored(version, trained):
    stored = trained[1].metrics["results"]
    shown = json.loads(run("--json", "-k", 5, 50, "-k", 3).stdout)
    assert (shown["version"], shown["results"]) == (
        version,
        [row for row in stored if row["k"] in (3, 5, 50)],
    )
    table = run().stdout
    assert all(f"{row['ndcg']:.4f}" in table for row in stored if row["k"] in (10, 100, 300))
    with pytest.raises(DivrecError, match="for another k, pass --test"):
        run("-k", 7)


@pytest.mark.parametrize(
    "arguments", [["-k", 0], ["-k", 5, 1001], [10], ["--user-column", "a"], ["--max-users", 5]]
)
def test_flags_that_make_no_sense_are_refused(version, arguments):
    assert run(*arguments).exit_code == 2


def test_pairs_that_cannot_be_scored_are_dropped_and_counted(version, trained, tmp_path):
    model, path = trained[0], tmp_path / "test.csv"
    fresh, unknown = pairs(model, 0, False), ["nobody,P0001", f"{model.users[1]},nothing"]
    path.write_text(
        "\n".join(["who,what", *fresh, *fresh, *pairs(model, 0, True), *pairs(model, 2, True), *unknown])
    )
    shown = json.loads(
        run("--test", path, "--user-column", "who", "--item-column", "what", "-k", 7, 1000, "--json").stdout
    )
    assert shown["users"] == 1
    assert shown["dropped"] == {
        "the model does not know the user": 1,
        "the model does not know the item": 1,
        "the model was fitted to them": 4,
    }
    assert {row["recall"] for row in shown["results"]} <= {0, 0.5, 1}
    path.write_text("\n".join(["user_id,item_id", *pairs(model, 0, True)]))
    with pytest.raises(
        DivrecError, match=r"no test pair is left to score \(2: the model was fitted to them\)"
    ):
        run("--test", path)


def test_the_report_is_self_contained_and_a_file_name_stays_text(version, trained, tmp_path):
    path = tmp_path / "<img src=x onerror=alert(1)> & co.csv"
    path.write_text("\n".join(["user_id,item_id", *pairs(trained[0], 0, False)]))
    run("--test", path, "-k", 1, 10, "--report", tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text("utf-8"))
    assert path.name in page.text
    assert (page.tags.count("svg"), page.tags.count("table")) == (2 + 3, 2)
    assert not {"script", "link", "img"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    with pytest.raises(DivrecError, match="there is no folder"):
        run("--report", tmp_path / "missing" / "report.html")


def test_a_model_without_figures_says_so(capsys):
    empty = {"version": "v", "users": 0, "results": [], "training": {"dgcn": [{"epoch": 1, "loss": 0.0}]}}
    print_table(empty, short=True)
    assert "too few rows" in capsys.readouterr().out
    assert "too few rows" in Page(report(empty)).text


def test_it_agrees_with_an_outside_judge_of_the_running_service(shared, site):
    folder = shared / "data" / "ml100k"
    data = DataOptions(interactions=str(folder / "train.parquet"), items=str(folder / "items.parquet"))
    site.publish(*train_quickly(load_dataset(data)))
    results = json.loads(run("--test", folder / "test.parquet", "-k", 3, 10, 300, "--json").stdout)["results"]
    ours = [row for row in results if (row["method"], row["diversity"]) == ("divrec", 0.5)]
    with Service(site) as service:
        url = f"http://127.0.0.1:{service.port}"
        command = [
            sys.executable,
            shared / "tools" / "judge.py",
            folder,
            "--url",
            url,
            "-k",
            "3",
            "10",
            "300",
        ]
        verdicts = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    for row, verdict in zip(ours, map(json.loads, verdicts), strict=True):
        for metric in "k", "recall", "precision", "ndcg", "hit_ratio", "coverage", "entropy", "gini":
            assert row[metric] == pytest.approx(verdict[metric], abs=0.001), metric
