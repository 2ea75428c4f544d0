from dataclasses import replace

import pytest

from divrec.model.vocabulary import Texts, Vocabulary
from tests.explorer.names import ADMIN_KEY, API_KEY, MARKUP, ODD_CATEGORY, ODD_ITEM, ODD_USER
from tests.service.servers import Service, Site


@pytest.fixture(scope="package")
def model(trained):
    """The small shop, with awkward text for its last user, its most popular item and that item's category."""
    model, best = trained[0], trained[0].by_popularity[0]

    def renamed(texts, row, text):
        return [text if other == row else texts[other] for other in range(len(texts))]

    return replace(
        model,
        users=Vocabulary.of(renamed(model.users, len(model.users) - 1, ODD_USER)),
        items=Vocabulary.of(renamed(model.items, best, ODD_ITEM)),
        titles=Texts.of(renamed(model.titles, best, MARKUP)),
        categories=Vocabulary.of(renamed(model.categories, model.item_categories.at(best)[0], ODD_CATEGORY)),
    )


def serving(tmp_path_factory, model, provenance, **settings):
    site = Site(tmp_path_factory.mktemp("home"), **settings)
    site.publish(model, provenance)
    return Service(site, workers=1)


@pytest.fixture(scope="package")
def service(tmp_path_factory, model, trained):
    with serving(tmp_path_factory, model, trained[1]) as service:
        yield service


@pytest.fixture(scope="package")
def locked(tmp_path_factory, model, trained):
    """With both keys, and a model that has no figures and is not labelled synthetic."""
    provenance = trained[1].model_copy(update={"metrics": {"users": 0, "results": []}, "data": {}})
    with serving(tmp_path_factory, model, provenance, api_key=API_KEY, admin_key=ADMIN_KEY) as service:
        yield service


@pytest.fixture
def client(service):
    with service.client() as client:
        yield client
