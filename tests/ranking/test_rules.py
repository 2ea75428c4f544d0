"""Rules and variants against a plain reading of the manual."""

import math
import operator
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from divrec.catalogue import fields, scope
from divrec.catalogue.items import Catalogue, ItemChange
from divrec.errors import DivrecError
from divrec.model.events import Kind, purchases
from divrec.model.vocabulary import Vocabulary
from divrec.ranking.index import CpuIndex
from divrec.recommender import Recommender
from divrec.serving.cursor import tags_of
from divrec.serving.rerank import rerank
from divrec.serving.shortfall import shortfall
from divrec_training.indexing import IndexKind, approximation
from divrec_training.variants import pooled, with_variants, without_variants
from tests.shop import query_of, ranked

BRANDS, STORES, SIZES = ["Acme", "Bolt", "1", "a=b, c:d", *map("b{}".format, range(60))], list("LYHX"), "SML"
COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def draw_attributes(pick):
    return {
        "brand": pick.choice([None, *BRANDS, *BRANDS[:1] * 30]),
        "price": pick.choice([None, -1.5, 0, 20, *(pick.randrange(10_000) / 100 for _ in range(20))]),
        "stores": pick.sample(STORES, pick.randrange(3)),
        "organic": pick.choice([None, True, False]),
    }


@pytest.fixture(scope="module")
def sized_shop(shop):
    """Every third item comes in three sizes, which share its events. Categories are paths."""
    pick, draws = random.Random(0), np.random.default_rng(0)
    counts = np.where(np.arange(len(shop.item_ids)) % 3, 1, len(SIZES))
    products, firsts = np.repeat(np.arange(len(counts)), counts), counts.cumsum() - counts
    sizes = [SIZES[row - firsts[at]] if counts[at] > 1 else "" for row, at in enumerate(products)]
    events = shop.interactions.events.copy()
    events["item"] = firsts[events["item"]] + draws.integers(counts[events["item"]])
    return replace(
        shop,
        item_ids=[shop.item_ids[at] + size for at, size in zip(products, sizes, strict=True)],
        titles=[f"{shop.titles[at]} {size}" for at, size in zip(products, sizes, strict=True)],
        category_names=[f"Floor {at % 3} > {name}" for at, name in enumerate(shop.category_names)],
        item_categories=shop.item_categories.take(products),
        interactions=replace(shop.interactions, events=events),
        offered=shop.offered[products],
        fees=shop.fees[products],
        group_ids=[size and shop.item_ids[at] for at, size in zip(products, sizes, strict=True)],
        attributes=pl.DataFrame([draw_attributes(pick) | {"size": size or None} for size in sizes]),
    )


@pytest.fixture(scope="module")
def model(trained, sized_shop):
    return with_variants(replace(trained[0], categories=Vocabulary.of(sized_shop.category_names)), sized_shop)


@pytest.fixture(scope="module")
def recommender(model):
    return Recommender(Catalogue(model))


@pytest.fixture(scope="module")
def changed(sized_shop):
    """Changes of every kind, and what each item is after them."""
    shop, pick = sized_shop, random.Random(1)
    items = {
        item_id: {
            **shop.attributes.row(row, named=True),
            "category": [shop.category_names[at] for at in shop.item_categories.at(row)],
            "group_id": shop.group_ids[row],
        }
        for row, item_id in enumerate(shop.item_ids)
    }
    groups, changes = [*filter(None, shop.group_ids[:90]), "", "fresh", "other"], {}
    for item_id in [*items, *map("new {}".format, range(90))]:
        is_new = item_id not in items
        odds = 0.5 if is_new else 0.05
        changes[item_id] = change = ItemChange(
            available=pick.random() > 0.3,
            categories=pick.sample([*shop.category_names, "Fresh"], pick.randrange(3))
            if pick.random() < odds
            else None,
            title=f"Oak novelty {item_id}" if is_new else None,
            group_id=pick.choice(groups) if pick.random() < odds else None,
            attributes=draw_attributes(pick) | {"sale": pick.random()} if pick.random() < 2 * odds else None,
        )
        fields = {"available": change.available, "category": change.categories, "group_id": change.group_id}
        item = items.setdefault(item_id, {})
        item |= {name: value for name, value in fields.items() if value is not None} | (
            change.attributes or {}
        )
    return changes, items


@pytest.fixture(scope="module")
def quantised(model, changed):
    """Few probes of many lists, so that searches come short and have to widen."""
    items = model.matching.items
    kind = IndexKind(items.shape[1] // 2, lists=32, probes=4)
    index = approximation(kind, items, np.arange(len(items)), np.random.default_rng(0))
    return Recommender(
        Catalogue(model, changed[0]), CpuIndex(index, model.matching.compact, model.by_popularity)
    )


def values_of(item, field):
    value = item.get(field)
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def holds(item, field, sign, wanted):
    values = values_of(item, field)
    if sign in COMPARE:
        return any(COMPARE[sign](value, wanted) for value in values)
    found = wanted in values or (field == "category" and any(v.startswith(f"{wanted} > ") for v in values))
    return found == (sign == "=")


def passes(item, conditions):
    any_of = {field for field, sign, _ in conditions if sign == "="}
    return all(holds(item, *each) for each in conditions if each[1] != "=") and all(
        any(holds(item, *each) for each in conditions if each[:2] == (field, "=")) for field in any_of
    )


def written(condition):
    return "{}{}{}".format(*condition)


def conditions(categories):
    equality, prices = st.sampled_from(["=", "!="]), st.sampled_from([-1.5, 0, 0.5, 3, 20, 50, 99])
    choices = {
        "brand": [*BRANDS[:5], "Nobody"],
        "stores": STORES,
        "organic": [True, False],
        "size": list(SIZES),
        "category": [*categories[:4], "Floor 0", "Floor 1", "Floor", "Fresh"],
        "group_id": ["fresh"],
    }
    numbers = st.tuples(st.sampled_from(["price", "sale"]), st.sampled_from([*COMPARE, "=", "!="]), prices)
    texts = [
        st.tuples(st.just(field), equality, st.sampled_from(values)) for field, values in choices.items()
    ]
    return st.one_of(numbers, *texts)


@settings(max_examples=500)
@given(data=st.data())
def test_no_item_breaks_a_rule_and_no_list_is_short_while_items_are_eligible(
    sized_shop, changed, quantised, data
):
    catalogue, items, draw = quantised.catalogue, changed[1], data.draw
    condition, some_ids = (
        conditions(sized_shop.category_names),
        st.lists(st.sampled_from(list(items)), max_size=3),
    )
    filters, exclude, basket = draw(st.lists(condition, max_size=3)), draw(some_ids), draw(some_ids)
    names = st.sampled_from(["brand", "stores", "category", "size", "price"])
    caps = draw(st.dictionaries(names, st.sampled_from([1, 2, 30]), max_size=2))
    boosts = draw(st.lists(st.tuples(st.sampled_from([0.01, 2, 1000]), condition), max_size=2))
    repeats = draw(st.sampled_from([{}, {}, {"include_seen": True}, {"only_seen": True}]))
    query = query_of(
        diversity=draw(st.sampled_from([0, 0.5, 1])),
        filter=list(map(written, filters)),
        max_per=[f"{field}:{most}" for field, most in caps.items()],
        boost=[f"{factor}:{written(each)}" for factor, each in boosts],
        exclude=exclude,
        **repeats,
    )
    dislikes = purchases(catalogue.rows(draw(some_ids)), catalogue.model.now + 1)
    dislikes["kind"], dislikes["weight"] = Kind.DISLIKE, 0
    profile = quantised.profile(draw(st.none() | st.integers(0, len(sized_shop.user_ids) - 1)), dislikes)
    route, candidates = draw(st.sampled_from(["list", "list", "similar", "rerank"])), items
    if route == "similar" and (basket := basket[:1]):
        question = quantised.similar(profile, query, catalogue.row(basket[0]))
    else:
        question = quantised.question(profile, query, catalogue.rows(basket))
    if route == "rerank":
        candidates = {
            "unknown": {"available": True},
            **dict(list(items.items())[draw(st.integers(0, 7)) :: 2][:400]),
        }
        items = items | candidates

    listed, is_short = [], False
    for k in draw(st.lists(st.sampled_from([1, 10, 11, 120, 300]), min_size=1, max_size=3)):
        page = question._replace(query=query._replace(k=k))
        if route == "rerank":
            ids = rerank(quantised, 1.0, page, dict.fromkeys(candidates), tags_of(listed).tobytes()).item_ids
        else:
            ids = list(
                map(catalogue.item_id, quantised.recommend(page, catalogue.rows(listed)).rows.tolist())
            )
        assert len(ids) <= k
        listed += ids
        if is_short := len(ids) < k:
            break

    def product(item_id):
        return items[item_id].get("group_id") or ("alone", item_id)

    hidden, disliked, liked = (
        set(map(catalogue.item_id, rows)) for rows in (profile.hidden, profile.disliked, profile.likes)
    )
    out = set(map(product, disliked)) - set(map(product, liked)) if repeats else set(map(product, hidden))
    out |= set(map(product, exclude + basket))
    eligible = {
        item_id
        for item_id in candidates
        if items[item_id]["available"] and passes(items[item_id], filters)
        if product(item_id) not in out and item_id not in disliked
        if item_id in hidden or "only_seen" not in repeats
    }
    counts = Counter(
        (field, value) for id_ in listed for field in caps for value in values_of(items[id_], field)
    )
    products = set(map(product, listed))
    assert set(listed) <= eligible
    assert len(products) == len(listed)
    assert all(count <= caps[field] for (field, _), count in counts.items())
    for item_id in eligible if is_short else ():
        is_capped = any(counts[f, value] == caps[f] for f in caps for value in values_of(items[item_id], f))
        assert is_capped or product(item_id) in products, item_id


def test_a_filter_is_kept_where_only_the_most_popular_items_are_at_hand(model, monkeypatch):
    whole = ranked(Recommender(Catalogue(model)), 3, k=1000, filter=["price<50"]).rows
    monkeypatch.setattr(scope, "MAX_KEPT_ROWS", 40)
    assert set(ranked(Recommender(Catalogue(model)), 3, k=1000, filter=["price<50"]).rows) == set(whole)


def test_a_scope_keeps_its_caps_when_other_caps_push_out_their_numbering(model, monkeypatch):
    monkeypatch.setattr(fields, "KEPT_NUMBERINGS", 1)
    catalogue, rules = Catalogue(model), query_of(max_per=["price:1"]).rules
    catalogue.fields.numbering(("price",))
    # The first price is gone again, but keeps its number, below all the others.
    for price in -99, 20:
        catalogue = catalogue.changed({model.items[0]: ItemChange(attributes={"price": price})})
    capped, first = catalogue.scopes.of(rules), np.zeros(1, np.int32)
    assert not capped.after(first).passes(first)[0]
    catalogue.fields.numbering(("brand",))
    assert not capped.after(first).passes(first)[0]


def test_a_boost_multiplies_the_chance(recommender):
    catalogue, question = recommender.catalogue, recommender.question(recommender.profile(3), query_of())
    rows = np.arange(catalogue.size, dtype=np.int32)
    boosted = question._replace(query=query_of(boost=["2:brand=Acme", "0.5:price>50", "3:stores!=L"]))
    factors = [
        2 ** holds(item, "brand", "=", "Acme")
        * 0.5 ** holds(item, "price", ">", 50)
        * 3 ** holds(item, "stores", "!=", "L")
        for item in map(catalogue.attributes, rows)
    ]
    np.testing.assert_allclose(
        np.exp(recommender.score(boosted, rows) - recommender.score(question, rows)), factors, 1e-4
    )


@pytest.mark.parametrize(
    ("boost", "condition"), [("1e6:price<3", ("price", "<", 3)), ("1e-6:price<97", ("price", ">=", 97))]
)
@pytest.mark.parametrize("user", [None, 3])
def test_a_strong_boost_reaches_past_the_pool(recommender, user, boost, condition):
    rows = ranked(recommender, user, k=10, boost=[boost], filter=["price>=-9"]).rows
    assert all(holds(recommender.catalogue.attributes(row), *condition) for row in rows)


def sizes_in(recommender, user, **options):
    rows = ranked(recommender, user, k=100, **options).rows
    return Counter(filter(None, (recommender.catalogue.attributes(row).get("size") for row in rows)))


def test_filters_and_boosts_choose_the_variant(recommender):
    assert len(sizes_in(recommender, 3)) == 3
    assert set(sizes_in(recommender, 3, boost=["1.1:size=L"])) == {"L"}
    assert set(sizes_in(recommender, 3, filter=["size=S"])) == {"S"}


def test_variants_change_no_list_but_for_their_ids(trained, sized_shop, shop, recommender):
    plain, catalogue = Recommender(Catalogue(trained[0])), recommender.catalogue
    assert (pooled(sized_shop).interactions.events == shop.interactions.events).all()
    # Two sizes of one item count as two likes.
    users = [u for u in range(40) if len(plain.profile(u).likes) == len(recommender.profile(u).likes)]
    assert len(users) > 10
    for user in users:
        before, after = ranked(plain, user, k=50), ranked(recommender, user, k=50)
        assert catalogue.inventory.leads[after.rows].tolist() == before.rows.tolist()
        assert after.scores.tolist() == before.scores.tolist()


def test_the_best_seller_in_stock_stands_for_its_group(model, sized_shop, recommender):
    sales = Counter(sized_shop.item_ids[row] for row in sized_shop.interactions.item_rows)
    group_id = next(filter(None, map(recommender.catalogue.group_id, model.by_popularity)))
    variants = sorted((group_id + size for size in SIZES), key=sales.get, reverse=True)
    for gone in range(len(SIZES) + 1):
        catalogue = Catalogue(model, dict.fromkeys(variants[:gone], ItemChange(available=False)))
        ids = map(catalogue.item_id, ranked(Recommender(catalogue), None, k=100).rows)
        assert [item_id for item_id in ids if item_id in variants] == variants[gone:][:1]


@pytest.mark.parametrize("repeats", ["include_seen", "only_seen"])
def test_a_repeat_is_of_the_variant_that_was_bought(model, recommender, repeats):
    catalogue, bought = recommender.catalogue, np.array([len(model.popularity)], np.int32)
    profile, group_id = recommender.profile(None, recent=bought), catalogue.group_id(bought[0])

    def offered(**options):
        rows = ranked(recommender, profile, k=1000, **options).rows
        return [row for row in rows if catalogue.group_id(row) == group_id]

    assert (offered(**{repeats: True}), offered()) == ([bought[0]], [])


def test_evaluation_counts_any_variant_as_its_product(trained, model, shop, sized_shop):
    products, test = without_variants(model, sized_shop)
    assert (products.events == trained[0].events).all()
    assert (
        products.items.rows(test.item_ids)[test.interactions.item_rows] == shop.interactions.item_rows
    ).all()


def test_a_short_list_says_why(model, recommender):
    group_id, other = list(dict.fromkeys(filter(None, map(recommender.catalogue.group_id, range(20)))))[:2]
    catalogue = Catalogue(model, {f"{other}{size}": ItemChange(available=False) for size in SIZES})

    def why(**options):
        question = recommender.question(recommender.profile(None), query_of(**options))
        rows, _, is_capped = Recommender(catalogue).recommend(question)
        return shortfall(catalogue, question, rows, is_capped)

    both, total = [f"group_id={group_id}", f"group_id={other}"], catalogue.size
    start = f"Items in the catalogue: {total:,}. Left out: {total - 6:,} by the filters,"
    assert (
        why(filter=both, max_per=["brand:5"]) == f"{start} 2 as variants of listed items, 3 as unavailable."
    )
    assert why(filter=both, exclude=[f"{group_id}S"]) == f"{start} 3 as seen or excluded, 3 as unavailable."
    assert why(only_seen=True) == "Items bought: 0."
    assert why(filter=["brand=Acme"], max_per=["brand:2"]).endswith("no room for the other items: brand:2.")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"filter": ["Brand=Acme"]}, "filter: unknown field 'Brand'; did you mean 'brand'"),
        ({"filter": ["brand<5"]}, "'brand' is not a number"),
        ({"filter": ["category>5"]}, "'category' is not a number"),
        ({"filter": ["organic>0"]}, "'organic' is not a number"),
        ({"filter": ["price<cheap"]}, "price< needs a number"),
        ({"filter": ["price<nan"]}, "needs a number"),
        ({"filter": ["price<__import__('os')"]}, "needs a number"),
        ({"filter": ["price"]}, "as in price<=20"),
        ({"filter": ["brand= "]}, "as in price<=20"),
        ({"filter": [" =x"]}, "as in price<=20"),
        ({"max_per": ["colour:2"]}, "max_per: unknown field 'colour'"),
        ({"max_per": ["brand:0"]}, "as in brand:2"),
        ({"max_per": ["brand"]}, "as in brand:2"),
        ({"boost": ["0:brand=Acme"]}, "should start with a factor"),
        ({"boost": ["brand=Acme"]}, "should start with a factor"),
        ({"boost": ["2:colour=red"]}, "boost: unknown field 'colour'"),
        ({"filter": ["price>1"] * 30, "show": ["price"] * 21}, "51 rules, and the limit is 50"),
        ({"category": ["Floor"]}, "unknown category 'Floor'"),
    ],
)
def test_a_wrong_rule_is_named(recommender, options, message):
    with pytest.raises(DivrecError, match=message):
        ranked(recommender, 0, **options)


def test_the_category_options_are_rules(recommender, sized_shop):
    name = sized_shop.category_names[3]
    options = ranked(recommender, 0, category=["Floor 0"], exclude_category=[name], max_per_category=2)
    rules = ranked(
        recommender,
        0,
        filter=["category = Floor 0", f"category!={name.replace(' > ', '>')}"],
        max_per=["category:2"],
    )
    assert options.rows.tolist() == rules.rows.tolist() != []


def test_bounds_are_exact(model):
    prices = {"a": 0.1, "b": math.nextafter(0.1, 1), "c": 1_700_000_000_001, "d": 1_700_000_000_002}
    catalogue = Catalogue(
        model, {id_: ItemChange(title=id_, attributes={"x": x}) for id_, x in prices.items()}
    )
    rows = ranked(Recommender(catalogue), 0, filter=["x>0.1", "x<=1700000000001"]).rows
    assert sorted(map(catalogue.item_id, rows)) == ["b", "c"]


def test_similar_items_keep_new_ones_to_their_share(model):
    catalogue = Catalogue(model)
    item = int(model.by_popularity[0])
    small = {"categories": ["Tiny"], "title": catalogue.title(item)}
    changes = {f"new {n}": ItemChange(**small) for n in range(40)} | {
        catalogue.item_id(item): ItemChange(**small)
    }
    recommender = Recommender(Catalogue(model, changes))
    rows = recommender.recommend(recommender.similar(recommender.profile(None), query_of(k=10), item)).rows
    assert np.count_nonzero(rows >= len(model.items)) == 3
