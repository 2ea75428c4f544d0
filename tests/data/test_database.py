import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa

from divrec.errors import DivrecError
from divrec_training.data.load import load_dataset
from divrec_training.data.options import DataOptions
from tests.data.helpers import categories_of, pairs_of, rows_of
from tests.service.servers import Postgres


@pytest.fixture
def shop(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript(
            """
            CREATE TABLE orders (customer_id, sku, note);
            INSERT INTO orders VALUES (1, '007', '50%'), (2, 7, 'a:b'), (NULL, 7, '');
            CREATE TABLE products (id, category);
            INSERT INTO products VALUES ('007', 'Spies');
            """
        )
    return f"sqlite:///{tmp_path / 'shop.db'}"


def test_tables_and_queries(shop):
    dataset = load_dataset(DataOptions(shop, shop, "orders", "main.products"))
    assert pairs_of(dataset) == [("1", "007"), ("2", "7")]
    assert categories_of(dataset) == {"007": ["Spies"], "7": []}
    query = "select * from orders where note like '%:b'"
    assert pairs_of(load_dataset(DataOptions(shop, interactions_table=query))) == [("2", "7")]


@pytest.mark.parametrize(
    ("table", "message"),
    [(None, "--interactions-table.*'orders', 'products'"), ("sales", "no such table: sales")],
)
def test_the_table_must_be_clear(shop, table, message):
    with pytest.raises(DivrecError, match=message):
        load_dataset(DataOptions(shop, interactions_table=table))


def test_a_missing_sqlite_file_is_not_created(tmp_path):
    with pytest.raises(DivrecError, match="no such file"):
        load_dataset(DataOptions(f"sqlite:///{tmp_path / 'absent.db'}"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:sesame@/shop?host={folder}",
        "postgres://me@/shop?host={folder}&password=sesame",
        "postgres://me@/shop?host={folder}&password=open@sesame",
        "postgresql://me:open@sesame@/shop?host={folder}",
        "postgresql://me:sesame?a=b@/shop?host={folder}",
        "postgresql:/me:sesame@/shop",
        "nosuchsql://me:sesame@/shop",
    ],
)
def test_no_message_shows_the_password(tmp_path, url):
    """The host is an empty folder, in which PostgreSQL's client finds no socket."""
    options = DataOptions(url.format(folder=tmp_path))
    with pytest.raises(DivrecError) as error:
        load_dataset(options)
    assert "sesame" not in f"{error.value} {options}"


def test_postgresql_types_survive_and_the_summary_has_no_password():
    with Postgres() as server:
        url = sa.make_url(server.new_database())
        with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
            connection.exec_driver_sql(
                """
                CREATE TABLE "Orders" (customer_id uuid, sku numeric, created_at timestamptz, genres text[]);
                INSERT INTO "Orders"
                VALUES (md5('a')::uuid, 12345678901234567890123, '1970-01-01 02:00+01', '{"a, b",c}');
                """
            )
        url = url.set(password=url.password or "sesame")
        dataset = load_dataset(DataOptions(url.render_as_string(hide_password=False)))
    user_id, item_id = "0cc175b9-c0f1-b6a8-31c3-99e269772661", "12345678901234567890123"
    assert rows_of(dataset) == [(user_id, item_id, 3600, 1)]
    assert categories_of(dataset) == {item_id: ["a, b", "c"]}
    assert url.password not in str(dataset.summary)


@pytest.mark.parametrize("name", ["shop [1].db", "shop%20a.db", "shop?.db", "a:b#c@d.sqlite"])
def test_a_file_name_is_never_taken_for_a_url_or_a_pattern(shop, tmp_path, name):
    path = (tmp_path / "shop.db").rename(tmp_path / name)
    for decoy in ("shop 1.db", "shop a.db", "shopx.db", "shop"):
        (tmp_path / decoy).touch()
    assert pairs_of(load_dataset(DataOptions(str(path), interactions_table="orders"))) == [
        ("1", "007"),
        ("2", "7"),
    ]
