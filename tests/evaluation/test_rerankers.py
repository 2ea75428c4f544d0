import numpy as np
import pytest

from divrec.model.arrays import Ragged
from divrec.ranking.select import Pool
from divrec_training.evaluation.rerankers import CATEGORY_RIDGE, category_variety, dpp, dum, mmr

SIZES = np.array([25, 40])


def case(most_categories):
    """A pool of two rungs, its kernel, its items' cosines and their scaled relevance."""
    random = np.random.default_rng(most_categories)
    lists = [random.choice(7, random.integers(1, most_categories + 1), replace=False) for _ in range(60)]
    pool = Pool(random.permutation(60)[:40].astype(np.int32), random.standard_normal(40, np.float32), SIZES)
    vectors = np.array([np.isin(range(7), lists[row]) / np.sqrt(len(lists[row])) for row in pool.rows])
    relevance = (pool.scores - pool.scores[:25].min()) / np.ptp(pool.scores[:25])
    return pool, category_variety(Ragged.from_lists(lists)), vectors @ vectors.T, relevance


def greedy(pool, worth, k):
    places = []
    for position in range(k):
        free = [place for place in range(SIZES[int(position >= 10)]) if place not in places]
        places.append(max(free, key=lambda place: worth(places, place)))
    return pool.rows[places].tolist()


@pytest.mark.parametrize("most_categories", [1, 3])
@pytest.mark.parametrize("diversity", [0.0, 0.25, 0.6])
def test_mmr_against_its_definition(most_categories, diversity):
    pool, kernel, cosines, relevance = case(most_categories)

    def worth(places, place):
        return (1 - diversity) * relevance[place] - diversity * cosines[place, places].max(initial=0)

    assert mmr(pool, kernel, diversity, 20).tolist() == greedy(pool, worth, 20)


@pytest.mark.parametrize(("most_categories", "ridge"), [(1, 1e-6), (3, CATEGORY_RIDGE)])
def test_the_category_dpp_against_explicit_determinants(most_categories, ridge):
    pool, kernel, cosines, relevance = case(most_categories)

    def worth(places, place):
        both = [*places, place]
        volume = np.linalg.slogdet(np.eye(len(both)) + cosines[np.ix_(both, both)] / ridge)[1]
        return 0.5 * relevance[place] + 0.5 * volume / np.log1p(1 / ridge)

    assert dpp(pool, kernel, 0.5, 20).tolist() == greedy(pool, worth, 20)


def test_dum_takes_each_item_that_adds_a_category_and_then_goes_round_again():
    kernel = category_variety(Ragged.from_lists([[0], [0], [0], [0, 1], [1], [2]]))
    pool = Pool(np.arange(6, dtype=np.int32), np.float32([6, 5, 4, 3, 2, 1]), np.array([6]))
    assert dum(pool, kernel, 10).tolist() == [0, 3, 5, 4, 1, 2]


def test_an_empty_pool_gives_an_empty_list():
    kernel, pool = case(1)[1], Pool(np.int32([]), np.float32([]), np.array([0]))
    assert not any(map(len, (mmr(pool, kernel, 0.5, 5), dpp(pool, kernel, 0.5, 5), dum(pool, kernel, 5))))
