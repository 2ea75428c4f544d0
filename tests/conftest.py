import os
from pathlib import Path

import pytest
from hypothesis import settings

from divrec_training.data.synthetic import synthetic_shop
from tests.shop import train_quickly

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared")
    return folder


@pytest.fixture(scope="session")
def shop():
    return synthetic_shop(users=500, items=1200)


@pytest.fixture(scope="session")
def trained(shop):
    """(model, provenance) of the small synthetic shop."""
    return train_quickly(shop)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a skip means that a server or data set is missing, so it fails. Only a GPU may be absent."""
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
    return report
