"""The compiled selection against a plain float64 greedy over explicit determinants."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from divrec.model.arrays import NO_ROWS, Ragged
from divrec.model.contents import Kernel
from divrec.ranking.caps import NO_CAP, Caps
from divrec.ranking.facets import FAMILY_COUNT, NO_VALUE, Weighted
from divrec.ranking.select import VALUE_RIDGE, Pool, Variety, select

# Two families, and six other values.
FAMILIES, VALUES = range(2), range(FAMILY_COUNT, FAMILY_COUNT + 6)


def make_variety(random, size, rank, shape, ridge=0.25, facet_weight=1.0):
    """Each item has a family or none, and then some other values."""
    factors = random.standard_normal((size, rank)).astype(np.float32)
    if shape == "identical":
        factors[:] = factors[0]
    elif shape == "zero":
        factors[:] = 0
    elif shape == "mixed":
        factors = factors[random.integers(0, min(size, 3), size)] * (random.random((size, 1)) < 0.7)
    values = Ragged.from_lists(
        [
            random.choice([NO_VALUE, *FAMILIES]),
            *random.permutation(VALUES)[: random.integers(6)],
        ]
        for _ in range(size)
    )
    facets = Weighted(values, facet_weight * random.random(len(values.values), np.float32))
    variety = Variety.of(Kernel(factors, ridge, 1.0, {}), np.arange(size, dtype=np.int32), facets)
    return variety._replace(crowding=2.5 * facet_weight)


def pick(scores, variety, weight, k, cap=NO_CAP):
    pool = Pool(variety.factor_rows, scores, np.array([len(scores)]))
    return select(pool, variety, np.array([1000]), np.array([weight], np.float32), NO_ROWS, k, cap).tolist()


def log_determinant(variety, rows):
    factors = variety.factors[rows].astype(np.float64)
    return np.linalg.slogdet(np.eye(len(rows)) + factors @ factors.T / variety.ridge)[1]


def plain_gain(scores, variety, weight, chosen, row):
    """A value's kernel is all ones among the items that have it."""

    def of_value(count):
        return np.linalg.slogdet(np.eye(count) + np.ones((count, count)) / VALUE_RIDGE)[1]

    (values, weights), novelty = variety.facets, 0.0
    for value, share in zip(values.at(row), weights[values.span(row)].tolist(), strict=True):
        count = sum(value in values.at(other) for other in chosen) if value != NO_VALUE else 0
        novelty += share * (of_value(count + 1) - of_value(count)) / of_value(1)
        novelty -= variety.crowding * (value in FAMILIES and count >= 2)
    volume = log_determinant(variety, [*chosen, row]) - log_determinant(variety, chosen)
    return scores[row] + weight * (variety.factor_weight * volume + novelty)


@settings(max_examples=250)
@given(
    seed=st.integers(0, 2**32),
    size=st.integers(1, 24),
    rank=st.sampled_from([1, 3, 16]),
    k=st.integers(1, 30),
    shape=st.sampled_from(["random", "identical", "zero", "mixed"]),
    weight=st.sampled_from([0.0, 0.3, 2.0, 1000.0]),
    ridge=st.sampled_from([0.01, 0.25]),
    facet_weight=st.sampled_from([0.0, 1.0]),
    tied=st.booleans(),
)
def test_every_pick_has_the_best_gain(seed, size, rank, k, shape, weight, ridge, facet_weight, tied):
    random = np.random.default_rng(seed)
    variety = make_variety(random, size, rank, shape, ridge, facet_weight)
    scores = random.standard_normal(size).round(0 if tied else 6).astype(np.float32)

    picks = pick(scores, variety, weight, k)

    assert len(picks) == len(set(picks)) == min(k, size)
    for at, row in enumerate(picks):
        rest = set(range(size)) - set(picks[:at])
        gains = {other: plain_gain(scores, variety, weight, picks[:at], other) for other in rest}
        assert gains[row] == pytest.approx(max(gains.values()), abs=1e-4 * (1 + weight))


def test_a_long_list_reaches_the_plain_greedys_objective():
    random = np.random.default_rng(0)
    variety = make_variety(random, 1000, 32, "random", facet_weight=0.0)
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

    values = variety.facets.values.where(variety.facets.values.values >= VALUES.start)
    caps = Caps(values, np.full(VALUES.stop, cap, np.int32))
    picks = pick(random.standard_normal(20).astype(np.float32), variety, 0.5, 20, caps)

    counts = np.bincount(values.take(np.array(picks, int)).values, minlength=VALUES.stop)
    assert counts.max() <= cap
    assert all((counts[values.at(row)] == cap).any() for row in set(range(20)) - set(picks))


def test_a_family_is_held_to_two_places_only_on_the_first_page():
    families = Ragged.from_lists([[0]] * 6 + [[NO_VALUE]] * 6)
    variety = make_variety(np.random.default_rng(0), 12, 3, "zero")._replace(
        facets=Weighted.evenly(families, 0)
    )
    pool = Pool(variety.factor_rows, -0.1 * np.arange(12, dtype=np.float32), np.array([12, 12]))

    picks = select(pool, variety, np.array([4, 12]), np.ones(2, np.float32), NO_ROWS, 6, NO_CAP)

    assert picks.tolist() == [0, 1, 6, 7, 2, 3]


def test_factors_count_until_their_gain_is_flat_however_the_list_is_paged():
    random = np.random.default_rng(0)
    variety = make_variety(random, 200, 16, "random", facet_weight=0.0)._replace(factor_weight=0.1)
    pool = Pool(variety.factor_rows, random.random(200, np.float32) / 10, np.array([200] * 3))
    ends, weights, flat = np.array([10, 20, 50]), np.ones(3, np.float32), variety.without_flat_gains()

    picks, exact = (select(pool, each, ends, weights, NO_ROWS, 50, NO_CAP) for each in (flat, variety))

    assert picks[:20].tolist() == exact[:20].tolist()
    assert (np.diff(pool.scores[picks[20:]]) <= 0).all()
    assert not (np.diff(pool.scores[exact[20:]]) <= 0).all()
    for first in 15, 20, 30:
        rest = np.setdiff1d(pool.rows, picks[:first])
        later = Pool(rest, pool.scores[rest], np.array([len(rest)] * 3))
        page = select(later, flat, ends, weights, picks[:first], 50 - first, NO_CAP)
        assert rest[page].tolist() == picks[first:].tolist()


def test_a_rung_picks_only_from_its_own_part_of_the_pool():
    variety = make_variety(np.random.default_rng(0), 6, 3, "zero", facet_weight=0.0)
    pool = Pool(variety.factor_rows, np.arange(6, dtype=np.float32), np.array([3, 6]))

    picks = select(pool, variety, np.array([2, 6]), np.ones(2, np.float32), NO_ROWS, 6, NO_CAP)

    assert picks.tolist() == [2, 1, 5, 4, 3, 0]
