from dataclasses import replace

import pytest

from divrec.model.vocabulary import Vocabulary
from divrec_training.data.synthetic import synthetic_shop
from tests.service.facts import ODD_IDS, Facts
from tests.service.servers import Minio, Postgres, Service, Site
from tests.shop import train_quickly


@pytest.fixture(scope="session")
def first(trained):
    """The small shop's model, with awkward ids for its last users and its most popular items."""
    model, provenance = trained
    user_ids = [f"u{model.users[row]}" for row in range(len(model.users))]
    user_ids[-len(ODD_IDS) :] = ODD_IDS
    item_ids = [model.items[row] for row in range(len(model.items))]
    for row, item_id in zip(model.by_popularity, ODD_IDS, strict=False):
        item_ids[row] = item_id
    return Facts(replace(model, users=Vocabulary.of(user_ids), items=Vocabulary.of(item_ids)), provenance)


@pytest.fixture(scope="session")
def second():
    """Another model with many of the same ids, in other rows."""
    shop = synthetic_shop(seed=1, users=300, items=1100)
    shop = replace(
        shop, user_ids=[f"u{user_id}" for user_id in shop.user_ids[::-1]], item_ids=shop.item_ids[::-1]
    )
    return Facts(*train_quickly(shop))


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def minio():
    with Minio() as server:
        yield server


@pytest.fixture
def s3_keys(minio, monkeypatch):
    """For this process; a `Site` passes them to the ones that it starts."""
    for name, value in minio.variables.items():
        monkeypatch.setenv(name, value)
    return minio.variables


def new_site(request, tmp_path_factory, **settings):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    return Site(tmp_path_factory.mktemp("home"), database_url=url, **settings)


@pytest.fixture(params=["sqlite", "postgres"])
def site(request, tmp_path_factory):
    return new_site(request, tmp_path_factory)


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def service(request, tmp_path_factory, first):
    """Two workers on the first model, with the default cache."""
    site = new_site(request, tmp_path_factory)
    site.publish(*first.artifact)
    with Service(site) as service:
        yield service
        assert '"level": "error"' not in service.log, service.log


@pytest.fixture
def client(service):
    with service.client() as client:
        yield client
