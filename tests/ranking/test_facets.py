"""The kernel's rows of facets, their learned weights, and the first page."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from divrec.catalogue.items import Catalogue, ItemChange
from divrec.model.arrays import Ragged
from divrec.ranking.facets import NO_VALUE
from divrec.recommender import Recommender
from tests.shop import ranked, train_quickly


@pytest.fixture(scope="module")
def model(shop):
    """Categories are paths. Most of a maker's items are in one category, and a colour says nothing."""
    draws, first = np.random.default_rng(0), shop.item_categories.values[shop.item_categories.starts[:-1]]
    makers = np.where(draws.random(len(first)) < 0.8, first, draws.permutation(first))
    attributes = {"maker": makers, "colour": draws.integers(12, size=len(first))}
    described = replace(
        shop,
        titles=[f"The {title.partition(' ')[2]}" for title in shop.titles],
        category_names=[f"Floor {at // 4} > {name}" for at, name in enumerate(shop.category_names)],
        attributes=pl.DataFrame({name: [f"{name} {n}" for n in each] for name, each in attributes.items()}),
    )
    return train_quickly(described)[0]


def without(shop, *, titles):
    bare = replace(shop, category_names=[], item_categories=Ragged.from_lists([[]] * len(shop.item_ids)))
    return train_quickly(replace(bare, titles=[""] * len(shop.item_ids)) if titles else bare)[0]


def row_of(catalogue, item_id):
    values, weights = catalogue.variety.facets.take(catalogue.find([item_id]))
    return list(zip(values.values.tolist(), weights.tolist(), strict=True))


def shared_weight(catalogue, first, second):
    others = dict(row_of(catalogue, second))
    return sum(weight for value, weight in row_of(catalogue, first) if value in others and value != NO_VALUE)


def test_a_facet_weighs_as_much_as_it_says_of_likeness(model):
    weights = model.kernel.facets
    assert weights["category"] == 1
    assert all(0.02 < weights[name] < 1 for name in ("parent", "title", "attributes.maker"))
    assert "attributes.colour" not in weights


def test_without_categories_titles_give_the_variety(shop):
    model = without(shop, titles=False)
    assert model.kernel.facets["title"] == 1
    assert "category" not in model.kernel.facets
    recommender = Recommender(Catalogue(model))

    def true_coverage(diversity):
        lists = (ranked(recommender, user, k=30, diversity=diversity).rows for user in range(50))
        return sum(len(set(shop.item_categories.take(rows).values)) for rows in lists)

    assert true_coverage(0) < true_coverage(0.5) < true_coverage(1)
    assert len(ranked(recommender, 0, k=300, max_per_category=1).rows) == 300


def test_clusters_get_no_recall_by_default_and_still_answer_the_knob(shop):
    usual, widest = without(shop, titles=True).placements["for_you"].weights
    assert usual.max() < 0.1
    assert widest.min() > 0.3


def test_new_items_share_what_their_descriptions_share(model):
    weights = {"title": 0.25, "attributes.maker": 0.125, "parent": 2, "category": 1}
    title, maker = Catalogue(model).title(0), {"maker": "maker 3"}
    items = {
        "first": ItemChange(categories=["Annex > Tea"], title=title, attributes=maker),
        "twin": ItemChange(categories=["Annex > Tea"], title=title, attributes=maker),
        "namesake": ItemChange(categories=["Cellar"], title=title),
        "neighbour": ItemChange(categories=["Annex > Pots"], attributes=maker),
        "stranger": ItemChange(categories=["Loft > Tea"]),
    }
    catalogue = Catalogue(replace(model, kernel=replace(model.kernel, facets=weights)), items)
    shared = {name: shared_weight(catalogue, "first", name) for name in list(items)[1:]}
    assert shared == pytest.approx({"twin": 3.375, "namesake": 0.25, "neighbour": 2.125, "stranger": 0})
    assert shared_weight(catalogue, "namesake", model.items[0]) == pytest.approx(0.25)
    lacking = sum(weight for value, weight in row_of(catalogue, "stranger") if value == NO_VALUE)
    assert lacking == pytest.approx((0.25 + 0.125) / 2)


def test_changes_one_by_one_give_the_rows_of_a_fresh_start(model):
    changes = {
        model.items[3]: ItemChange(categories=["Floor 0 > Fresh", "Attic > Lamps"]),
        "new": ItemChange(categories=["Attic > Rugs"], title="Oak stool, small"),
        model.items[9]: ItemChange(categories=[]),
    }
    catalogue = Catalogue(model)
    for item_id, change in changes.items():
        catalogue = catalogue.changed({item_id: change})
    fresh = catalogue.facet_rows(model.kernel.facets)
    assert catalogue.variety.value_count == fresh.value_count
    for kept, made in zip(
        (*catalogue.variety.facets.values, catalogue.variety.facets.weights),
        (*fresh.values, fresh.weights),
        strict=True,
    ):
        assert kept.tolist() == made.tolist()


def test_the_first_page_seldom_has_three_of_a_family(model):
    catalogue = Catalogue(replace(model, kernel=replace(model.kernel, facets={"title": 1.0})))
    recommender = Recommender(catalogue)

    def crowded(diversity):
        pages = (ranked(recommender, user, k=10, diversity=diversity).rows for user in range(200))
        starts = ([tuple(model.titles[row].replace(",", "").split()[:3]) for row in page] for page in pages)
        return sum(max(Counter(page).values()) > 2 for page in starts)

    with_rule = crowded(0.5)
    catalogue.variety = catalogue.variety._replace(crowding=0.0)
    recommender = Recommender(catalogue)
    assert 5 * with_rule < crowded(0.5) < crowded(0)


def test_the_first_page_spans_three_categories_if_the_history_does(model):
    faint = replace(model.placements["for_you"], weights=model.placements["for_you"].weights * 1e-3)
    recommender = Recommender(Catalogue(replace(model, placements={**model.placements, "for_you": faint})))

    def span(rows):
        return len(set(model.item_categories.take(rows).values.tolist()))

    narrow = [user for user in range(400) if span(ranked(recommender, user, k=10, diversity=0).rows) < 3]
    wide = [user for user in narrow if span(recommender.profile(user).likes) >= 3]
    assert 5 < len(wide) < len(narrow)
    for user in narrow:
        rows = ranked(recommender, user, k=30).rows
        assert (span(rows[:10]) >= 3) == (user in wide)
        assert ranked(recommender, user, k=4).rows.tolist() == rows[:4].tolist()
        assert (
            span(np.append(rows[:4], ranked(recommender, user, rows[:4], k=6).rows)) >= 3 or user not in wide
        )
