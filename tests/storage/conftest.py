from contextlib import closing

import pytest

from divrec.settings import Settings
from divrec.storage.database import Database
from divrec.storage.journal import Journal
from tests.service.servers import Postgres


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def settings(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    return Settings(home=tmp_path / "home", database_url=url)


@pytest.fixture
def database(settings):
    with closing(Database(settings)) as database:
        yield database


@pytest.fixture
def journal(database):
    database.migrate()
    return Journal(database)
