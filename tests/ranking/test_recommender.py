from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from divrec.catalogue.items import Catalogue, ItemChange
from divrec.errors import DivrecError
from divrec.model.arrays import NO_ROWS
from divrec.recommender import Query, Recommender


@pytest.fixture(scope="module")
def model(trained):
    return trained[0]


@pytest.fixture(scope="module")
def recommender(model):
    return Recommender(Catalogue(model))


@pytest.fixture(scope="module")
def changed(model):
    """A third of the items gone, some moved, and new ones in old, new and no categories."""
    changes = {model.items[row]: ItemChange(available=False) for row in range(0, len(model.items), 3)}
    changes |= {model.items[row]: ItemChange(categories=[model.categories[0]]) for row in range(1, 90, 3)}
    kinds = [[model.categories[1]], ["Fresh"], None, [model.categories[2], "Fresh"]]
    changes |= {f"new {n}": ItemChange(n % 7 != 0, kinds[n % 4]) for n in range(60)}
    return Recommender(Catalogue(model, changes))


def rows_of(recommender, user, served=NO_ROWS, **query):
    return recommender.recommend(recommender.profile(user), Query(**query), served).rows


def coverage(recommender, user, **query):
    return len(set(recommender.catalogue.categories.take(rows_of(recommender, user, **query)).values))


@given(data=st.data())
def test_lists_are_distinct_eligible_and_full(model, changed, data):
    catalogue = changed.catalogue
    names = st.sampled_from([*(model.categories[row] for row in range(len(model.categories))), "Fresh"])
    user = data.draw(st.none() | st.integers(0, len(model.users) - 1))
    query = Query(
        k=data.draw(st.sampled_from([1, 10, 11, 120, 300, 1000])),
        diversity=data.draw(st.sampled_from([0, 0.5, 1])),
        category=data.draw(st.lists(names, max_size=3)),
        exclude_category=data.draw(st.lists(names, max_size=3)),
        exclude=[catalogue.item_id(row) for row in data.draw(st.lists(st.integers(0, catalogue.size - 1)))],
        max_per_category=data.draw(st.sampled_from([None, 1, 4])),
        include_seen=data.draw(st.booleans()),
    )
    profile = changed.profile(user)

    rows = changed.recommend(profile, query).rows.tolist()

    eligible = {
        row
        for row in np.flatnonzero(catalogue.shelf.eligible).tolist()
        if (not query.category or set(query.category) & set(catalogue.category_names(row)))
        and not set(query.exclude_category) & set(catalogue.category_names(row))
        and catalogue.item_id(row) not in query.exclude
        and (query.include_seen or row not in profile.seen)
    }
    counts = Counter(name for row in rows for name in catalogue.category_names(row))
    cap = query.max_per_category or 1001
    assert len(set(rows)) == len(rows) <= query.k
    assert set(rows) <= eligible
    assert max(counts.values(), default=0) <= cap
    if len(rows) < query.k:
        assert all(cap in map(counts.get, catalogue.category_names(row)) for row in eligible - set(rows))


@pytest.mark.parametrize("diversity", [0, 0.5, 1])
def test_a_user_who_has_seen_all_but_two_items_gets_two(model, recommender, diversity):
    profile = recommender.profile(None, np.delete(np.arange(len(model.items), dtype=np.int32), [5, 700]))
    assert sorted(recommender.recommend(profile, Query(300, diversity)).rows) == [5, 700]


@pytest.mark.parametrize("user", [None, 0, 17])
@pytest.mark.parametrize("cap", [None, 6])
def test_short_lists_and_pages_are_parts_of_the_long_list(recommender, user, cap):
    whole = rows_of(recommender, user, k=1000, max_per_category=cap)
    for start, k in [(0, 7), (0, 130), (7, 20), (95, 300), (990, 50)]:
        page = rows_of(recommender, user, whole[:start], k=k, max_per_category=cap)
        assert page.tolist() == whole[start : start + k].tolist()


def test_an_anonymous_copy_of_a_history_gets_the_exported_vectors_and_the_same_list(model, recommender):
    for user in range(0, len(model.users), 10):
        known, copy = recommender.profile(user), recommender.profile(None, model.likes.at(user))
        np.testing.assert_allclose(copy.vector, known.vector, atol=1e-6)
        np.testing.assert_allclose(copy.taste, known.taste, atol=1e-6)
        assert copy.appetite == pytest.approx(known.appetite)
        assert (
            recommender.recommend(copy, Query(100)).rows.tolist()
            == rows_of(recommender, user, k=100).tolist()
        )


def test_new_events_leave_the_list_and_pull_it_towards_them(model, recommender):
    before = rows_of(recommender, 3, k=30)
    category = np.bincount(
        model.item_categories.take(before).values, minlength=len(model.categories)
    ).argmin()
    inside = recommender.catalogue.in_categories([category])
    newer = np.append(before[:1], model.by_popularity[inside[model.by_popularity]][:8])

    after = recommender.recommend(recommender.profile(3, newer), Query(30)).rows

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
    scores = recommender.recommend(recommender.profile(4), Query(10, diversity=0)).scores
    assert (np.diff(scores) <= 0).all()


def test_the_learned_kernel_changes_lists(model, recommender):
    without = Recommender(Catalogue(replace(model, kernel=replace(model.kernel, factor_weight=0.0))))
    differ = [(rows_of(recommender, user, k=50) != rows_of(without, user, k=50)).any() for user in range(20)]
    assert sum(differ) > 10


def test_similar_items_share_the_category_and_leave_the_item_out(model, recommender):
    shared = []
    for item in model.by_popularity[:50].tolist():
        rows = recommender.recommend(recommender.item_profile(item), Query(10, diversity=0)).rows
        assert item not in rows
        shared.append(recommender.catalogue.in_categories(model.item_categories.at(item))[rows].mean())
    assert np.mean(shared) > 10 / len(model.categories)  # ten times chance


def test_a_new_item_reaches_the_unfiltered_list_of_a_user_who_likes_its_category(model):
    recommender = Recommender(Catalogue(model, {"new": ItemChange(categories=[model.categories[1]])}))
    fan = recommender.profile(None, model.item_categories.inverted(len(model.categories)).at(1)[:5])
    assert recommender.catalogue.row("new") in recommender.recommend(fan, Query(40)).rows


def test_an_unknown_category_is_named(recommender):
    with pytest.raises(DivrecError, match="'Nonesuch'"):
        rows_of(recommender, 0, category=["Nonesuch"])


def test_restocking_equals_a_rebuild(model):
    gone = {model.items[row]: False for row in model.by_popularity[:200].tolist()} | {"new": False}
    before = Catalogue(model, {"new": ItemChange(), model.items[0]: ItemChange(available=False)})
    stock = gone | {model.items[0]: True}

    rebuilt = Catalogue(model, {item_id: ItemChange(available) for item_id, available in stock.items()})

    np.testing.assert_equal(before.restocked(stock).shelf, rebuilt.shelf)
    assert before.shelf.eligible_count == len(model.items)
