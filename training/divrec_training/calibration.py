"""Choosing how much variety each stretch of the list gets, and each user."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from divrec.catalogue.items import Catalogue
from divrec.compiled import compiled
from divrec.model.arrays import NO_ROWS, Floats, Ragged, Rows, is_among, starts_of
from divrec.model.attributes import CATEGORY
from divrec.model.contents import RUNG_ENDS, Appetite
from divrec.ranking.appetite import appetites, overlaps, varieties
from divrec.ranking.caps import NO_CAP
from divrec.ranking.facets import Weighted
from divrec.ranking.question import Query
from divrec.ranking.rungs import ENDS
from divrec.ranking.select import Pool, Variety, select
from divrec.recommender import Recommender
from divrec_training.distributed import in_threads
from divrec_training.replay import Case

# Where each stretch (1-10, 11-100, beyond) is measured.
STRETCH_ENDS = (10, 100, 300)
# Scores are log-chances, so the largest weight lets a new category outrank an item 400 times as likely.
GRID = np.append(0, np.geomspace(0.05, 6, 63))
ENOUGH_COVERAGE = 0.995
# Lucky hits may not carry a weight past this multiple of the budget in expected recall.
# It is above 1 because a scorer overrates the items that it ranks first, and so the cost of dropping them.
EXPECTED_SLACK = 4 / 3
# Expected recall is trusted to within this share of the budget. Counted hits weigh in by their own precision.
EXPECTED_ERROR = 0.25
# Titles are a blunter guide than categories, so like variety takes this multiple of the budget.
UNCATEGORISED_BUDGET = 1.25
# diversity=1 may cost this share of recall.
WIDEST_BUDGET = 0.3
# A short list has few hits, so it takes more users to measure; it is also cheap.
USERS, WIDEST_USERS, MIN_USERS = (6000, 2500, 1200), (600, 200, 100), 30


class Outcome(NamedTuple):
    recalls: NDArray[np.float64]
    """For each user."""
    expected_recall: float
    """By the scorer's own chances: far less noisy than the count of hits."""
    coverage: float


def fit_appetite(likes: Ragged, item_categories: Ragged, strength: float) -> Appetite:
    """A history one standard deviation more varied than usual multiplies the weight by exp(strength)."""
    evidence = np.maximum(likes.lengths - 1, 0) + 1e-9
    usual = max(float(np.average(overlaps(likes, item_categories), weights=evidence)), 1e-4)
    variety = varieties(usual, likes, item_categories)
    slope = strength / max(float(variety.std()), 0.1)
    appetite = Appetite(np.empty(0, np.float32), usual, float(variety.mean()), slope)
    return Appetite(appetites(appetite, likes, item_categories), usual, appetite.centre, slope)


def rung_weights(stretch_weights: list[float]) -> Floats:
    """Within a stretch the weight climbs to its full size, or its first places would bear all the cost.

    Stretches beyond the given ones keep the last weight.
    """
    weights = np.zeros(len(ENDS), np.float32)
    for rung, end in enumerate(RUNG_ENDS):
        stretch = min(int(np.searchsorted(STRETCH_ENDS, end)), len(STRETCH_ENDS) - 1)
        if stretch < len(stretch_weights):
            weights[rung] = stretch_weights[stretch] * min(end / STRETCH_ENDS[stretch], 1) ** 0.5
        elif stretch_weights:
            weights[rung] = stretch_weights[-1]
    return weights


def calibrate(
    recommender: Recommender, cases: Sequence[Case], budget: float, stretches: int
) -> Floats | None:
    """Each rung's weight at diversity 0.5 and at 1, from this many stretches; None with too few cases."""
    if len(cases) < MIN_USERS:
        return None
    variety, visible = recommender.catalogue.variety, visible_facet(recommender.catalogue)
    counted = visible or Weighted.evenly(recommender.catalogue.categories, 1)
    if not len(recommender.model.categories):
        budget *= UNCATEGORISED_BUDGET if visible else 0
    usual: list[float] = []
    widest: list[float] = []
    for length, user_count, widest_count in list(zip(STRETCH_ENDS, USERS, WIDEST_USERS, strict=True))[
        :stretches
    ]:
        samples = [_sample(recommender, case, length) for case in cases[:user_count]]
        usual.append(_stretch_weight(samples, variety, counted, usual, budget))
        most = _stretch_weight(samples[:widest_count], variety, counted, widest, max(WIDEST_BUDGET, budget))
        widest.append(max(most, 1.5 * usual[-1], GRID[1]))
    return np.stack([rung_weights(usual), rung_weights(widest)])


def visible_facet(catalogue: Catalogue) -> Weighted | None:
    """What variety is counted in: the categories, or else the heaviest facet. Nobody sees a cluster."""
    categories, weights = catalogue.categories, catalogue.model.kernel.facets
    if named := len(catalogue.model.categories):
        return Weighted.evenly(categories.where(categories.values < named), 1)
    heaviest = max(weights, key=weights.__getitem__, default=CATEGORY)
    return None if heaviest == CATEGORY else catalogue.facet_rows({heaviest: 1})


class _Sample(NamedTuple):
    """A case's scored pool, to try weights on."""

    pool: Pool
    appetite: float
    worths: Floats
    """What each item of the pool adds to recall, and to expected recall."""


def _sample(recommender: Recommender, case: Case, length: int) -> _Sample:
    question = case.question(recommender, Query(length))
    pool = case.pool(recommender, question)
    chances = np.exp(pool.scores - pool.scores.max(initial=-np.inf))
    hits = is_among(pool.rows, case.wanted) / np.float32(len(case.wanted))
    return _Sample(pool, question.user.appetite, np.stack([hits, chances / chances.sum()], axis=1))


def _outcome(
    samples: list[_Sample], variety: Variety, counted: Weighted, weights: Floats, length: int
) -> Outcome:
    def pick(first: int, end: int) -> list[Rows]:
        block = samples[first:end]
        return [select(s.pool, variety, ENDS, weights * s.appetite, NO_ROWS, length, NO_CAP) for s in block]

    # A short list is done sooner than threads can hand over the interpreter's lock.
    picks = (
        list(chain(*in_threads(pick, len(samples)))) if length > STRETCH_ENDS[0] else pick(0, len(samples))
    )
    lists = [sample.pool.rows.take(places) for sample, places in zip(samples, picks, strict=True)]
    worths = [sample.worths.take(places, axis=0) for sample, places in zip(samples, picks, strict=True)]
    listed = Ragged(starts_of(list(map(len, lists))), np.concatenate(lists))
    hits, chances = np.concatenate(worths).T
    return Outcome(
        np.bincount(listed.owners, hits, len(lists)).astype(np.float64),
        float(chances.sum()),
        _coverage(listed, counted, counted.value_count),
    )


@compiled
def _coverage(lists: Ragged, facet: Weighted, value_count: int) -> float:
    """The weights of the distinct values in each list, summed."""
    (starts, values), weights = facet
    last_list, total = np.full(value_count + 1, -1, np.int32), 0.0
    for number in range(len(lists.starts) - 1):
        for row in lists.values[lists.starts[number] : lists.starts[number + 1]]:
            for at in range(starts[row], starts[row + 1]):
                total += weights[at] * (last_list[values[at]] != number)
                last_list[values[at]] = number
    return total


def _stretch_weight(
    samples: list[_Sample], variety: Variety, counted: Weighted, earlier: list[float], budget: float
) -> float:
    """For the stretch after the `earlier` ones, the smallest weight that reaches nearly all the coverage
    that the budget allows."""
    length = STRETCH_ENDS[len(earlier)]
    plain = _outcome(samples, variety, counted, rung_weights([]), length)

    @cache
    def at(step: int) -> Outcome:
        return _outcome(samples, variety, counted, rung_weights([*earlier, GRID[step]]), length)

    def affordable(step: int) -> bool:
        losses = (plain.recalls - at(step).recalls) / (plain.recalls.mean() + 1e-12)
        expected = 1 - at(step).expected_recall / (plain.expected_recall + 1e-12)
        # Even where no hit was lost, one could have been.
        noise = losses.var() / len(losses) + max(int(np.count_nonzero(plain.recalls)), 1) ** -2.0
        trust = (EXPECTED_ERROR * budget) ** 2 / ((EXPECTED_ERROR * budget) ** 2 + noise)
        return step == 0 or bool(trust * losses.mean() + (1 - trust) * expected <= budget)

    floor = (1 - EXPECTED_SLACK * budget) * plain.expected_recall
    limit = _first(lambda step: at(step).expected_recall < floor, len(GRID))
    # Counted hits are too noisy to bisect on, so step down from the smooth limit until they agree.
    best = next(filter(affordable, range(max(limit - 1, 0), -1, -1)))
    least = _first(lambda step: at(step).coverage >= ENOUGH_COVERAGE * at(best).coverage, best)
    # Above zero if the budget allows, so that the kernel always has a say.
    return float(GRID[next(filter(affordable, range(min(max(least, 1), best), best + 1)))])


def _first(holds: Callable[[int], bool], stop: int) -> int:
    return bisect_left(range(stop), True, key=holds)
