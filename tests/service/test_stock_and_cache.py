"""Which cached lists outlive a change of stock."""

import random

import pytest

from divrec.catalogue.items import Catalogue
from divrec.ranking.question import Query
from divrec.recommender import Recommender
from tests.service.servers import Service, Site, eventually


@pytest.fixture(scope="module")
def cached(tmp_path_factory, first):
    site = Site(tmp_path_factory.mktemp("home"))
    site.publish(*first.artifact)
    with Service(site, workers=1) as service:
        yield service.clients[0]


def kept(client, user_id, **options):
    """The list, once the cache has it."""
    eventually(lambda: client.recommend(user_id, **options).headers["X-Cache"] == "hit")
    return client.recommend(user_id, **options).ids


def looked_up(client, user_id, **options):
    reply = client.recommend(user_id, **options)
    return reply.headers["X-Cache"], reply.ids


def test_rows_that_change_nothing_keep_every_list(cached, first):
    before = kept(cached, "u1", details=True)
    sync = [
        {
            "item_id": item,
            "available": True,
            "title": first.model.titles[row],
            "categories": first.categories[item],
        }
        for row, item in enumerate(first.items)
    ]
    for _ in range(2):
        assert cached.post("/items", items=[*sync, {"item_id": "typo", "available": True}]).status == 200
        assert looked_up(cached, "u1", details=True) == ("hit", before)


def test_only_the_lists_that_an_item_is_in_or_could_enter_are_made_again(cached, first):
    before = kept(cached, "u2", k=10)
    recommender = Recommender(Catalogue(first.model))
    question = recommender.question(recommender.profile(first.model.users.row("u2")), Query(100))
    candidates = {first.items[row] for row in recommender.match(question)}
    far = sorted(set(first.items) - candidates - first.seen["u2"])[:20]
    cached.stock(far, False)
    assert looked_up(cached, "u2", k=10) == ("hit", before)
    cached.stock(before[:1], False)
    result, without = looked_up(cached, "u2", k=10)
    assert (result, before[0] in without) == ("miss", False)
    kept(cached, "u2", k=10)
    cached.stock(far, True)
    assert looked_up(cached, "u2", k=10) == ("hit", without)
    cached.stock(before[:1], True)
    assert looked_up(cached, "u2", k=10) == ("miss", before)


@pytest.mark.parametrize("hidden_share", [0.05, 0.7, 0.99])
def test_an_item_that_comes_back_is_in_every_list_that_it_belongs_in(cached, first, hidden_share):
    pick, category = random.Random(0), first.categories["7"][0]
    hidden = pick.sample(first.items, int(hidden_share * len(first.items)))
    kinds = [{"k": 10}, {"k": 100}, {"category": category}, {"max_per_category": 1}, {"include_seen": True}]
    requests = [(f"u{10 + at}", options) for at, options in enumerate(kinds)] + [("nobody", {})]
    cached.stock(hidden, False)
    entered = 0
    for step, item_id in enumerate(hidden[:60]):
        for user_id, options in requests:
            cached.recommend(user_id, **options)
        cached.stock([item_id], True)
        for user_id, options in requests:
            fresh = cached.recommend(user_id, **options, exclude=f"no item {hidden_share} {step}").ids
            entered += item_id in fresh
            assert item_id not in fresh or cached.recommend(user_id, **options).ids == fresh, (user_id, step)
    cached.stock(hidden, True)
    assert entered
