"""The export against changes over HTTP, through the real commands and two workers."""

import csv
import random
from zipfile import ZipFile

import pytest

from divrec.live.item_changes import ItemChanges
from divrec.live.snapshot import Snapshot
from divrec.storage.item_journal import ItemJournal
from divrec.storage.registry import Registry
from divrec_training.config import configure
from divrec_training.data.load import load_dataset
from divrec_training.data.options import DataOptions
from divrec_training.job import train_and_publish
from divrec_training.stored import read_stored
from tests.service.servers import Service, Site, eventually
from tests.service.test_released_formats import FIXTURE
from tests.shop import QUICK

SOLD = [f"s{number}" for number in range(40)]
UNSOLD = [f"n{number}" for number in range(6)]


class Shop:
    def __init__(self, site, folder):
        self.site, self.folder, pick = site, folder, random.Random(0)
        self.export = {
            item_id: {"title": f"Title {item_id}", "category": f"c{at % 4}", "stock": 5}
            for at, item_id in enumerate(SOLD + UNSOLD)
        }
        self.orders = [(user, item) for user in range(24) for item in pick.sample(SOLD, 5)]
        self.orders += [(24 + at % 4, item) for at, item in enumerate(SOLD)]

    def train(self, with_events=True, items=True, force=True):
        listed = [[item_id, *values.values()] for item_id, values in self.export.items()]
        for name, rows in (
            ("orders", [("user", "item"), *self.orders]),
            ("items", [("item", *next(iter(self.export.values()))), *listed]),
        ):
            with (self.folder / f"{name}.csv").open("w") as file:
                csv.writer(file).writerows(rows)
        files = DataOptions(
            interactions=str(self.folder / "orders.csv"),
            items=str(self.folder / "items.csv") if items else None,
        )
        snapshot, config = read_stored(self.site.settings, with_events), configure("default", QUICK)
        dataset = load_dataset(files, snapshot.stored)
        with Registry(self.site.settings) as registry:
            activated = train_and_publish(dataset, config, 0, registry, "cpu", force, snapshot.stamp)
        self.follow()
        return activated

    def follow(self):
        if hasattr(self, "service"):
            with self.site.registry() as registry:
                self.service.await_version(registry.lineage()[0])

    def roll_back(self):
        with self.site.registry() as registry:
            registry.rollback()
        self.follow()

    def send(self, item_id, **fields):
        return self.service.clients[0].post("/items", items=[{"item_id": item_id, **fields}]).json

    def drop(self, item_id):
        return self.service.clients[0].call("DELETE", f"/items/{item_id}/changes")

    def item(self, item_id):
        return self.service.clients[0].get(f"/items/{item_id}").json

    def offered(self):
        """Each item's title and categories, once every worker lists the same."""

        def agreed():
            lists = [c.recommend("nobody", k=1000, details=True).json["items"] for c in self.service.clients]
            return all(items == lists[0] for items in lists) and lists[0]

        return {item["item_id"]: (item["title"], *item["categories"]) for item in eventually(agreed, 1)}

    def announced(self):
        """The items without events that get more exposure than dead stock."""
        with self.site.registry() as registry:
            (changes := ItemChanges()).refresh(ItemJournal(registry.database))
            catalogue = Snapshot.of(*registry.load(), None, changes).catalogue
        return set(map(catalogue.item_id, (catalogue._announced & catalogue.inventory.is_new).nonzero()[0]))


@pytest.fixture
def shop(tmp_path):
    shop = Shop(Site(tmp_path / "home"), tmp_path)
    shop.train()
    with Service(shop.site) as shop.service:
        yield shop
        assert '"level": "error"' not in shop.service.log, shop.service.log


def test_the_later_word_wins_field_by_field(shop):
    export = shop.export
    shop.send("s0", available=False)
    shop.send("s1", title="Mine", categories=["own"])
    shop.send("s2", title="Mine", categories=["own"])
    shop.send("s3", available=True)
    for item_id in "s4", "n0":
        shop.send(item_id, available=True, title="Mine")
    shop.send("added", title="Added")
    shop.send("soon", title="Soon", categories=["own"])
    shop.send("early", available=False)
    first = shop.offered()

    export["s0"] |= {"title": "Other", "stock": 4}
    export["s1"]["title"], export["s2"]["category"], export["s3"]["stock"] = "Theirs", "c0", 0
    left = {item_id: export.pop(item_id) for item_id in ("s4", "n0")}
    export["soon"] = export["early"] = {"title": "Listed", "category": "", "stock": 1}
    second = {key: value for key, value in first.items() if key not in ("s3", "s4", "n0")}
    second |= {"s1": ("Theirs", "own"), "s2": ("Mine", "c0"), "soon": ("Listed", "own")}
    for with_events in True, False:
        shop.train(with_events)
        assert shop.offered() == second
    assert [shop.item("s1")[key] for key in ("changed", "overruled")] == [["categories"], ["title"]]
    shop.service.stop()
    shop.service.start()
    assert shop.offered() == second
    shop.roll_back()
    shop.roll_back()
    assert shop.offered() == first
    shop.train()

    for item_id in left:
        assert shop.send(item_id, available=True) == {"stored": 1, "unknown": 1}
    assert shop.offered() == second
    shop.send("s1", title="Mine")
    shop.send("s3", available=True)
    for item_id in left:
        assert shop.send(item_id, title="Mine") == {"stored": 1, "unknown": 0}
    third = second | {"s1": first["s1"], "s3": first["s3"], "s4": ("Mine",), "n0": ("Mine",)}
    assert shop.offered() == third
    shop.train()
    assert shop.offered() == third

    export["s0"]["stock"] = 0
    shop.train()
    export["s0"]["stock"] = 9
    shop.train()
    assert shop.offered() == third | {"s0": ("Other", "c0")}


def test_a_withheld_export_or_a_damaged_model_costs_no_change(shop):
    shop.send("s0", available=False)
    shop.send("s1", title="Mine")
    before, whole = shop.offered(), shop.export
    shop.export = dict(list(whole.items())[30:])
    assert not shop.train(force=False)
    shop.export = whole
    shop.train()
    with shop.site.registry() as registry:
        next(shop.site.settings.home.glob(f"**/{registry.lineage()[0]}/offered.npy")).unlink()
    shop.train()
    assert shop.offered() == before


def test_dropping_a_change_leads_back_to_the_export_also_after_training_with_it(shop):
    plain = shop.offered()
    shop.send("s0", available=False)
    shop.send("n1", title="Title n1", categories=["c1"])
    for item_id in "s1", "n0", "added", "soon":
        shop.send(item_id, title="Mine", categories=["own"])
    assert shop.announced() == {"n0", "added", "soon"}
    shop.export["soon"] = {"title": "Mine", "category": "own", "stock": 1}
    shop.train()
    shop.train()
    assert shop.announced() == {"n0", "added", "soon"}
    shop.send("late", title="Late")
    assert shop.item("s1") == {
        "item_id": "s1",
        "known": True,
        "available": True,
        "title": "Mine",
        "categories": ["own"],
        "group_id": None,
        "attributes": {"stock": 5},
        "changed": ["categories", "title"],
        "overruled": [],
    }

    assert shop.drop("s0").json == {"item_id": "s0", "dropped": ["available"]}
    assert all(shop.drop(item_id).status == 200 for item_id in ("s0", "s1", "n0", "added", "soon", "late"))
    assert shop.offered() == plain | {"soon": ("Mine", "own")}
    assert (shop.item("s1")["changed"], shop.announced()) == (
        [],
        {"added", "soon"},
    )  # they came after the first model
    assert (shop.drop("late").status, shop.item("late")) == (404, {"detail": "unknown item 'late'"})


def test_a_stock_row_makes_no_product_and_is_kept(shop):
    plain, client = shop.offered(), shop.service.clients[0]
    rows = {"typo": True, "a/b": False, "s0": True}
    reply = client.post("/items", items=[{"item_id": key, "available": value} for key, value in rows.items()])
    assert reply.json == {"stored": 3, "unknown": 2}
    assert [shop.item("a%2Fb")[key] for key in ("known", "available", "changed")] == [
        False,
        False,
        ["available"],
    ]
    client.choose("buyer", "typo", "a/b")
    assert shop.offered() == plain
    shop.train()
    assert shop.offered() == plain
    shop.send("typo", title="Real")
    shop.send("a/b", title="Real")
    assert shop.offered() == plain | {"typo": ("Real",)}
    assert shop.drop("a%2Fb").json["dropped"] == ["available", "title"]


def test_without_an_items_source_no_change_is_lost(shop):
    shop.send("s0", available=False)
    shop.send("s1", title="Mine")
    shop.send("added", title="Added")
    shop.service.clients[0].choose("buyer", "added")
    for with_events in True, False:
        shop.train(with_events, items=False)
        offered = shop.offered()
        assert (offered["s1"], offered["added"], "s0" in offered) == (("Mine",), ("Added",), False)


def test_the_first_training_after_an_upgrade_keeps_every_change(tmp_path):
    with ZipFile(FIXTURE) as archive:
        archive.extractall(tmp_path / "home")
    shop = Shop(Site(tmp_path / "home"), tmp_path)
    shop.export |= {f"P001{n}": {"title": "Theirs", "category": "c0", "stock": 1} for n in (1, 2, 3)}
    shop.train()
    with Service(shop.site, workers=1) as shop.service:
        offered = shop.offered()
    assert (offered["P0012"], offered["P0013"]) == (("Renamed", "c0"), ("Theirs", "Desks"))
    assert (offered["arrival"][0], "P0011" in offered) == ("Just in", False)
