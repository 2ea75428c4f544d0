import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from divrec.catalogue.items import Catalogue, ItemChange
from divrec.errors import DivrecError
from divrec.model.arrays import NO_ROWS
from divrec.model.events import purchases
from divrec.ranking.question import Query
from divrec.recommender import Recommender
from tests.shop import likes_of, ranked


@pytest.fixture(scope="module")
def model(trained):
    return trained[0]


@pytest.fixture(scope="module")
def recommender(model):
    return Recommender(Catalogue(model))


def rows_of(recommender, user, served=NO_ROWS, **query):
    return ranked(recommender, user, served, **query).rows


def coverage(recommender, user, **query):
    return len(set(recommender.catalogue.categories.take(rows_of(recommender, user, **query)).values))


def in_categories(model, category_rows):
    return np.isin(
        np.arange(len(model.items)),
        model.item_categories.owners[np.isin(model.item_categories.values, category_rows)],
    )


@pytest.mark.parametrize("diversity", [0, 0.5, 1])
def test_a_user_who_has_seen_all_but_two_items_gets_two(model, recommender, diversity):
    profile = recommender.profile(
        None, recent=np.delete(np.arange(len(model.items), dtype=np.int32), [5, 700])
    )
    assert sorted(ranked(recommender, profile, k=300, diversity=diversity).rows) == [5, 700]


@pytest.mark.parametrize("user", [None, 0, 17])
@pytest.mark.parametrize("cap", [None, 6])
def test_short_lists_and_pages_are_parts_of_the_long_list(recommender, user, cap):
    whole = rows_of(recommender, user, k=1000, max_per_category=cap)
    for start, k in [(0, 7), (0, 130), (7, 20), (95, 300), (990, 50)]:
        page = rows_of(recommender, user, whole[:start], k=k, max_per_category=cap)
        assert page.tolist() == whole[start : start + k].tolist()


def test_an_anonymous_copy_of_a_history_gets_the_exported_vectors_and_the_same_list(model, recommender):
    for user in range(0, len(model.users), 10):
        known, copy = recommender.profile(user), recommender.profile(None, recent=likes_of(model, user))
        np.testing.assert_allclose(copy.matching, known.matching, atol=1e-6)
        np.testing.assert_allclose(copy.ranking, known.ranking, atol=1e-6)
        assert copy.appetite == pytest.approx(known.appetite)
        assert ranked(recommender, copy, k=100).rows.tolist() == rows_of(recommender, user, k=100).tolist()


def test_new_events_leave_the_list_and_pull_it_towards_them(model, recommender):
    before = rows_of(recommender, 3, k=30)
    category = np.bincount(
        model.item_categories.take(before).values, minlength=len(model.categories)
    ).argmin()
    inside = in_categories(model, [category])
    newer = np.append(before[:1], model.by_popularity[inside[model.by_popularity]][:8])

    after = ranked(recommender, recommender.profile(3, purchases(newer, model.now)), k=30).rows

    assert not set(after) & set(newer)
    assert inside[after].sum() > inside[before].sum()


@pytest.mark.parametrize("k", [10, 30])
def test_coverage_rises_with_the_knob(recommender, k):
    levels = [0, 0.25, 0.5, 0.75, 1]
    totals = [
        sum(coverage(recommender, user, k=k, diversity=level) for user in range(100)) for level in levels
    ]
    assert (np.diff(totals) > 0).all()


def test_pure_relevance_is_in_order_of_score(recommender):
    scores = ranked(recommender, 4, k=10, diversity=0).scores
    assert (np.diff(scores) <= 0).all()


def test_the_learned_kernel_changes_lists(model, recommender):
    without = Recommender(Catalogue(replace(model, kernel=replace(model.kernel, factor_weight=0.0))))
    differ = [(rows_of(recommender, user, k=50) != rows_of(without, user, k=50)).any() for user in range(20)]
    assert sum(differ) > 10


def test_similar_items_share_the_category_and_leave_the_item_out(model, recommender):
    shared = []
    for item in model.by_popularity[:50].tolist():
        rows = recommender.recommend(recommender.similar(recommender.profile(None), Query(10), item)).rows
        assert item not in rows
        shared.append(in_categories(model, model.item_categories.at(item))[rows].mean())
    assert np.mean(shared) > 0.9


def test_a_new_item_reaches_the_unfiltered_list_of_a_user_who_likes_its_category(model):
    recommender = Recommender(Catalogue(model, {"new": ItemChange(categories=[model.categories[1]])}))
    fan = recommender.profile(None, recent=model.item_categories.inverted(len(model.categories)).at(1)[:5])
    assert recommender.catalogue.row("new") in ranked(recommender, fan, k=40).rows


def test_an_unknown_category_is_named(recommender):
    with pytest.raises(DivrecError, match="'Nonesuch'"):
        rows_of(recommender, 0, category=["Nonesuch"])


CHANGES = st.builds(
    ItemChange,
    available=st.none() | st.booleans(),
    categories=st.none() | st.lists(st.sampled_from(["Desks", "Toys", "Fresh"]), max_size=2),
    title=st.sampled_from(["Oak mug", "茶杯"]),
    group_id=st.sampled_from([None, "", "g", "h"]),
    attributes=st.none()
    | st.dictionaries(st.sampled_from(["price", "sale"]), st.sampled_from([1, True, None])),
)


@given(steps=st.lists(st.tuples(st.integers(0, 4), CHANGES), max_size=6))
def test_changes_one_at_a_time_equal_a_rebuild(recommender, steps):
    model = recommender.model
    ids = [*(model.items[row] for row in model.by_popularity[[0, 100, -1]]), "a", "b"]
    steps = [(ids[at], change) for at, change in steps]
    catalogue = untouched = Catalogue(model)

    for item_id, each in steps:
        catalogue = catalogue.changed({item_id: each})

    rebuilt = Catalogue(model, dict(steps))
    np.testing.assert_equal(catalogue.inventory, rebuilt.inventory)
    np.testing.assert_equal(catalogue.facets.terms, rebuilt.facets.terms)
    for row in rebuilt.rows(ids).tolist():
        assert json.dumps(catalogue.fields.record(row)) == json.dumps(rebuilt.fields.record(row))
        assert (catalogue.title(row), catalogue.category_names(row)) == (
            rebuilt.title(row),
            rebuilt.category_names(row),
        )
    np.testing.assert_equal(
        (untouched.inventory, untouched.facets), (Catalogue(model).inventory, Catalogue(model).facets)
    )


def test_a_stock_row_for_an_unknown_id_is_no_item(model):
    catalogue = Catalogue(model, {"on": ItemChange(available=True), "off": ItemChange(available=False)})
    assert (catalogue.size, catalogue.withdrawn) == (len(model.items), {"off"})
