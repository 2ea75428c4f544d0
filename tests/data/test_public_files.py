"""Public data sets as their publishers ship them, read with the flags that the docs give."""

import json
import shlex

import pytest
from click.testing import CliRunner

from divrec_training.commands.inspect import inspect

RATINGS = "--user-column 1 --item-column 2 --rating-column 3 --time-column 4 --title-column 2"
TAOBAO = "--user-column 1 --item-column 2 --category-column 3 --event-column 4 --time-column 5"
FOLDERS = {
    "ml-100k": (
        f"u.data --items u.item {RATINGS} --category-column 6-24 --encoding latin-1",
        {"interactions": 100_000, "users": 943, "items": 1682, "categories": 19},
    ),
    "ml-latest-small": (
        "ratings.csv --items movies.csv",
        {"interactions": 100_836, "users": 610, "items": 9724, "categories": 19},
    ),
    "movietweetings": (
        f"ratings.dat --items movies.dat {RATINGS} --category-column 3",
        {"interactions": 100_000, "users": 16_554, "items": 10_506},
    ),
    "tafeng": ("transactions.csv", {"interactions": 33_769, "items_without_category": 0}),
    "taobao": (f"UserBehavior.csv {TAOBAO}", {"interactions": 20_000, "items_without_category": 0}),
    "online-retail": ("'Online Retail.xlsx'", {"rows_read": 49_999, "categories": 0}),
}


@pytest.mark.parametrize("folder", FOLDERS)
def test_published_counts(shared, monkeypatch, folder):
    flags, counts = FOLDERS[folder]
    monkeypatch.chdir(shared / "data" / "raw" / folder)
    result = CliRunner().invoke(
        inspect, ["--json", "--interactions", *shlex.split(flags)], catch_exceptions=False
    )
    summary = json.loads(result.output)
    assert {name: summary[name] for name in counts} == counts
