"""The compiled selection against a plain float64 greedy over explicit determinants."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from divrec.model.arrays import NO_ROWS, Ragged
from divrec.ranking.caps import NO_CAP, Caps
from divrec.ranking.select import CATEGORY_RIDGE, Pool, Variety, select

CATEGORIES = 5


def make_variety(random, size, rank, shape, ridge=0.25, factor_weight=1.0, category_weight=1.0):
    factors = random.standard_normal((size, rank)).astype(np.float32)
    if shape == "identical":
        factors[:] = factors[0]
    elif shape == "zero":
        factors[:] = 0
    elif shape == "mixed":
        factors = factors[random.integers(0, min(size, 3), size)] * (random.random((size, 1)) < 0.7)
    categories = Ragged.from_lists(random.permutation(CATEGORIES)[: random.integers(6)] for _ in range(size))
    rows = np.arange(size, dtype=np.int32)
    return Variety(
        factors,
        rows,
        categories,
        CATEGORIES,
        ridge,
        factor_weight,
        category_weight,
        3.0,
        max_square=float((factors**2).sum(axis=1).max()),
    )


def pick(scores, variety, weight, k, cap=NO_CAP):
    pool = Pool(variety.factor_rows, scores, np.array([len(scores)]))
    return select(pool, variety, np.array([1000]), np.array([weight], np.float32), NO_ROWS, k, cap).tolist()


def log_determinant(variety, rows):
    factors = variety.factors[rows].astype(np.float64)
    return np.linalg.slogdet(np.eye(len(rows)) + factors @ factors.T / variety.ridge)[1]


def plain_gain(scores, variety, weight, chosen, row):
    counts = np.bincount([c for other in chosen for c in variety.categories.at(other)], minlength=CATEGORIES)
    own = counts[variety.categories.at(row)]
    novelty = (np.log1p((own + 1) / CATEGORY_RIDGE) - np.log1p(own / CATEGORY_RIDGE)).sum()
    novelty = min(novelty / np.log1p(1 / CATEGORY_RIDGE), variety.max_category_gain)
    volume = log_determinant(variety, [*chosen, row]) - log_determinant(variety, chosen)
    return scores[row] + weight * (variety.factor_weight * volume + variety.category_weight * novelty)


@settings(max_examples=250)
@given(
    seed=st.integers(0, 2**32),
    size=st.integers(1, 24),
    rank=st.sampled_from([1, 3, 16]),
    k=st.integers(1, 30),
    shape=st.sampled_from(["random", "identical", "zero", "mixed"]),
    weight=st.sampled_from([0.0, 0.3, 2.0, 1000.0]),
    ridge=st.sampled_from([0.01, 0.25]),
    category_weight=st.sampled_from([0.0, 1.0]),
    tied=st.booleans(),
)
def test_every_pick_has_the_best_gain(seed, size, rank, k, shape, weight, ridge, category_weight, tied):
    random = np.random.default_rng(seed)
    variety = make_variety(random, size, rank, shape, ridge, 1.0, category_weight)
    scores = random.standard_normal(size).round(0 if tied else 6).astype(np.float32)

    picks = pick(scores, variety, weight, k)

    assert len(picks) == len(set(picks)) == min(k, size)
    for at, row in enumerate(picks):
        rest = set(range(size)) - set(picks[:at])
        gains = {other: plain_gain(scores, variety, weight, picks[:at], other) for other in rest}
        assert gains[row] == pytest.approx(max(gains.values()), abs=1e-4 * (1 + weight))


def test_a_long_list_reaches_the_plain_greedys_objective():
    random = np.random.default_rng(0)
    variety = make_variety(random, 1000, 32, "random", category_weight=0.0)
    scores = random.standard_normal(1000).astype(np.float32)
    factors, plain = variety.factors.astype(np.float64), []
    for _ in range(300):
        inverse = np.linalg.inv(variety.ridge * np.eye(32) + factors[plain].T @ factors[plain])
        gains = scores + 3 * np.log1p((factors @ inverse * factors).sum(axis=1))
        gains[plain] = -np.inf
        plain.append(gains.argmax())

    picks = pick(scores, variety, 3, 300)

    ours, theirs = (scores[rows].sum() + 3 * log_determinant(variety, rows) for rows in (picks, plain))
    assert len(set(picks)) == 300
    assert ours == pytest.approx(theirs, rel=1e-5)


@given(seed=st.integers(0, 2**32), cap=st.integers(1, 3))
def test_a_cap_is_kept_and_stops_the_list_only_when_nothing_fits(seed, cap):
    random = np.random.default_rng(seed)
    variety = make_variety(random, 20, 3, "random")

    caps = Caps(variety.categories, np.full(CATEGORIES, cap, np.int32))
    picks = pick(random.standard_normal(20).astype(np.float32), variety, 0.5, 20, caps)

    counts = np.bincount(variety.categories.take(np.array(picks, int)).values, minlength=CATEGORIES)
    assert counts.max() <= cap
    assert all((counts[variety.categories.at(row)] == cap).any() for row in set(range(20)) - set(picks))


def test_a_rung_picks_only_from_its_own_part_of_the_pool():
    variety = make_variety(np.random.default_rng(0), 6, 3, "zero", category_weight=0.0)
    pool = Pool(variety.factor_rows, np.arange(6, dtype=np.float32), np.array([3, 6]))

    picks = select(pool, variety, np.array([2, 6]), np.ones(2, np.float32), NO_ROWS, 6, NO_CAP)

    assert picks.tolist() == [2, 1, 5, 4, 3, 0]
