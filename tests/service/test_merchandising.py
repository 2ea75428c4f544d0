"""Attributes, variants and rules, from a shop's files to replies and exports."""

import csv
import json
import random
from collections import Counter

import polars as pl
import pytest
from click.testing import CliRunner

from divrec.commands.export import export
from tests.service.servers import Service, Site
from tests.service.test_later_word import Shop

SIZES = "SML"


def clothes_shop(site, folder):
    """Forty garments in three sizes."""
    shop, pick = Shop(site, folder), random.Random(0)
    shop.export = {
        f"g{garment}{size}": {
            "title": f"Garment {garment}",
            "category": f"Clothing > {['Shirts', 'Coats'][garment % 2]}" if garment < 30 else "Shoes",
            "stock": 5,
            "item_group_id": f"g{garment}",
            "size": size,
            "brand": ["Acme", "=Bolt", "Café & Co", "Dune"][garment % 4],
            "price": f"{garment + 0.5:.2f}",
            "stores": ["Leeds|York", "York", "Hull|Leeds"][garment % 3],
            "organic": "yes" if garment % 5 else "no",
        }
        for garment in range(40)
        for size in SIZES
    }
    shop.orders = [
        (user, f"g{g}{pick.choice(SIZES)}") for user in range(60) for g in pick.sample(range(40), 5)
    ]
    shop.train()
    return shop


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def served(request, tmp_path_factory):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    shop = clothes_shop(
        Site(tmp_path_factory.mktemp("home"), database_url=url), tmp_path_factory.mktemp("shop")
    )
    with Service(shop.site) as shop.service:
        yield shop
        assert '"level": "error"' not in shop.service.log, shop.service.log


@pytest.fixture
def client(served):
    return served.service.clients[0]


def shown(reply, name):
    assert reply.status == 200, reply.json
    return [item["attributes"][name] for item in reply.json["items"]]


def test_every_list_route_takes_the_rules_on_every_page(served, client):
    rules = {
        "filter": ["price<=27.5", "stores=Leeds", "category=Clothing", "organic=true", "brand!=Dune"],
        "max_per": ["brand:2"],
        "boost": ["3:size=L"],
        "show": ["brand", "price"],
        "k": 4,
    }
    candidates = [{"item_id": item_id} for item_id in served.export]
    for ask in (
        lambda **more: client.recommend("nobody", **more),
        lambda **more: client.similar("g39S", **more),
        lambda **more: client.get("/together/g39S", **more),
        lambda **more: client.post("/recommend", history=["g38M"], basket=["g39S"], **more),
        lambda **more: client.post("/rerank", items=candidates, **more),
    ):
        first = ask(**rules)
        second = ask(**rules, cursor=first.json["next_cursor"])
        items = first.json["items"] + second.json["items"]
        garments = [int(item["item_id"][1:-1]) for item in items]
        assert all(g <= 27 and g % 3 != 1 and g % 5 for g in garments)
        assert len(set(garments)) == 6
        assert Counter(shown(first, "brand") + shown(second, "brand")) == {
            "Acme": 2,
            "=Bolt": 2,
            "Café & Co": 2,
        }
        assert [item["attributes"]["price"] for item in items] == [g + 0.5 for g in garments]
        assert "short_because" not in first.json
        assert "brand:2" in second.json["short_because"]


def test_no_attribute_is_shown_unasked(client):
    text = json.dumps([client.recommend("3", details=True).json, client.get("/explorer/items", q="g1").json])
    assert "Garment" in text
    assert not any(word in text for word in ("attributes", "Acme", "price"))


def test_a_list_has_one_size_of_a_garment_and_none_of_an_owned_one(served, client):
    for user in range(10):
        owned = {item_id for buyer, item_id in served.orders if buyer == user}
        reply = client.recommend(str(user), k=100, details=True)
        assert sorted(id_[:-1] for id_ in [*reply.ids, *owned]) == sorted(f"g{g}" for g in range(40))
        assert {id_ for item in reply.json["items"] for id_ in item["reason"]["because_of"]} <= owned
        assert set(client.recommend(str(user), only_seen=True).ids) == owned


@pytest.mark.parametrize(
    ("options", "detail"),
    [
        ({"show": "cost"}, "show: unknown field 'cost'"),
        ({"filter": "brand<5"}, "'brand' is not a number"),
        ({"filter": ["price>1"] * 51}, "at most 50"),
        ({"filter": "price>1", "show": ["price"] * 50}, "the limit is 50"),
    ],
)
def test_a_wrong_rule_is_a_422(client, options, detail):
    reply = client.recommend("1", **options)
    assert (reply.status, detail in reply.json["detail"]) == (422, True), reply.json


def test_a_value_that_no_item_has_matches_nothing(client):
    reply = client.recommend("1", filter="brand=' OR 1=1 --").json
    assert reply["items"] == []
    assert reply["short_because"] == "Items in the catalogue: 120. Left out: 120 by the filters."


def test_a_new_price_reaches_lists_that_ask_and_costs_no_other_its_cache(served, client):
    cheap = {"filter": "price<0.2", "show": ["price", "brand"]}
    assert all(
        c.recommend("nobody", **cheap).ids == [] and c.recommend("2").ids for c in served.service.clients
    )
    served.send("g7M", attributes={"price": "0.10", "brand": None, "sale": True})
    served.service.everywhere(lambda c: c.recommend("nobody", **cheap).ids == ["g7M"])
    assert client.recommend("nobody", **cheap).json["items"][0]["attributes"] == {"price": 0.1, "brand": None}
    assert client.recommend("nobody", filter="sale=yes").ids == ["g7M"]
    assert client.recommend("2").headers["X-Cache"] == "hit"
    assert served.drop("g7M").json["dropped"] == ["attributes.price", "attributes.brand", "attributes.sale"]
    served.service.everywhere(lambda c: c.recommend("nobody", **cheap).ids == [])


def test_any_size_that_comes_back_brings_its_garment_into_a_cached_list(served, client):
    garment = client.recommend("nobody", k=5).ids[0][:-1]
    for size in SIZES:
        client.stock([garment + other for other in SIZES], False)
        assert not any(id_[:-1] == garment for id_ in client.recommend("nobody", k=5).ids)
        client.stock([garment + size], True)
        assert client.recommend("nobody", k=5).ids[0] == garment + size
    for size in SIZES:
        served.drop(garment + size)


def test_a_new_size_inherits_from_its_group_and_takes_its_place(served, client):
    before = client.recommend("nobody", k=5).json["items"][0]
    garment = before["item_id"][:-1]
    assert served.send("big", group_id=garment, attributes={"size": "XL"}) == {"stored": 1, "unknown": 0}
    item, small = served.item("big"), served.item(f"{garment}S")
    assert item["attributes"] == small["attributes"] | {"size": "XL"}
    assert all(item[field] == small[field] for field in ("title", "categories", "group_id"))
    [listed] = client.recommend("nobody", filter="size=XL").json["items"]
    assert (listed["item_id"], listed["score"]) == ("big", before["score"])
    assert "big" not in client.recommend("nobody", k=100).ids
    served.drop("big")


@pytest.mark.parametrize(
    ("attributes", "detail"),
    [
        ({"a": {"b": 1}}, "items[1].attributes.a: should be a number"),
        ({"a": [1]}, "should be a number"),
        ({"a": "x" * 1001}, "should be a number"),
        ({"a<b": 1}, "none of = < > !"),
        ({"category": "x"}, "is not category"),
        ({f"a{n}": n for n in range(101)}, "at most 100"),
        ({f"a{n}": n for n in range(99)}, "and the limit is 100"),
    ],
)
def test_a_wrong_attribute_is_refused_with_its_batch(served, client, attributes, detail):
    rows = [{"item_id": "g1S", "attributes": {"price": 1}}, {"item_id": "g2S", "attributes": attributes}]
    reply = client.post("/items", items=rows)
    assert (reply.status, detail in reply.json["detail"]) == (422, True), reply.json
    assert served.item("g1S")["changed"] == []


def test_the_later_word_wins_for_each_attribute_and_the_group(tmp_path):
    shop = clothes_shop(Site(tmp_path / "home"), tmp_path)

    def now(item_id, *names):
        item = shop.item(item_id)
        return [item["group_id"], *map(item["attributes"].get, names)], item["overruled"]

    with Service(shop.site, workers=1) as shop.service:
        shop.send("g1S", group_id="g2", attributes={"price": 9, "brand": "Mine", "size": None})
        shop.send("g3S", group_id="")
        shop.send("stray", group_id="nothing", attributes={"price": 1})
        shop.export["g1S"]["price"], shop.export["g3S"]["item_group_id"] = "7.25", "g4"
        for _ in range(2):
            shop.train()
            assert now("g1S", "price", "brand", "size") == (["g2", 7.25, "Mine", None], ["attributes.price"])
            assert now("g3S") == (["g4"], ["group_id"])
        assert not shop.item("stray")["known"]
        shop.send("g1S", attributes={"price": 9})
        assert now("g1S", "price") == (["g2", 9], [])
        shop.drop("g1S")
        assert now("g1S", "price", "brand", "size") == (["g1", 7.25, "=Bolt", "S"], [])
        assert len(shop.service.clients[0].recommend("nobody", k=100).ids) == 40


@pytest.mark.parametrize(
    ("placement", "path", "options"),
    [
        ("for-you", "/recommend/7", {}),
        ("next-order", "/recommend/7", {"include_seen": True}),
        ("buy-again", "/recommend/7", {"only_seen": True}),
        ("similar", "/similar/g1M", {}),
        ("together", "/together/g1M", {}),
    ],
)
def test_an_export_has_the_lists_of_each_placement(
    served, client, tmp_path, monkeypatch, placement, path, options
):
    # The command sets up a process of its own, and this one is shared.
    monkeypatch.setattr("divrec.threads.single_threaded", lambda: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    rules = {"filter": "price>1", "max_per": "brand:3", "boost": "2:size=L", "exclude_category": "Shoes"}
    reply = client.get(path, **rules, **options, show=["brand", "stores", "price"], details=True).json
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in rules.items()]
    flags += ["--details", "--show=brand", "--show=stores", "--show=price", f"--placement={placement}"]
    owner, owner_id = "user_id" if "recommend" in path else "from_item_id", path.split("/")[-1]
    folder = tmp_path / "lists [1] %20?"
    folder.mkdir()
    pl.DataFrame({owner.removeprefix("from_"): [owner_id]}).write_parquet(ids := tmp_path / "ids")
    flags += ["--users" if owner == "user_id" else "--items", str(ids.rename(folder / "[1] %20?.parquet"))]
    for name in "a.jsonl", "a.csv", "a.parquet":
        result = CliRunner(env=served.site.environment).invoke(
            export, ["--output", str(folder / name), *flags]
        )
        assert result.exit_code == 0, repr(result.exception)

    line = json.loads((folder / "a.jsonl").read_text())
    assert reply["items"]
    assert (line[owner], line["items"], line["short_because"]) == (
        owner_id,
        reply["items"],
        reply["short_because"],
    )
    expected = [
        (owner_id, item["item_id"], item["title"], item["reason"]["text"], *item["attributes"].values())
        for item in reply["items"]
    ]
    columns = [owner, "item_id", "title", "reason", "brand", "stores", "price"]
    assert pl.read_parquet((folder / "a.parquet").read_bytes())[columns].rows() == expected
    with (folder / "a.csv").open(encoding="utf-8", newline="") as file:
        cells = [tuple(map(row.get, columns)) for row in csv.DictReader(file)]
    assert cells == [(*row[:4], row[4].replace("=", "'="), "|".join(row[5]), str(row[6])) for row in expected]
