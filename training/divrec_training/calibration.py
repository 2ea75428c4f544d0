"""Choosing how much variety each stretch of the list gets, and each user."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from divrec.model.arrays import NO_ROWS, Floats, Ragged
from divrec.model.parts import Appetite
from divrec.ranking.profile import appetites, overlaps, varieties
from divrec.ranking.rungs import ENDS, RUNG_ENDS
from divrec.ranking.select import NO_CAP, select
from divrec.recommender import Recommender
from divrec_training.graph import Holdout

# Where each stretch (1-10, 11-100, beyond) is measured.
STRETCH_ENDS = (10, 100, 300)
# Scores are log-chances, so the largest weight lets a new category outrank an item 400 times as likely.
GRID = np.append(0, np.geomspace(0.05, 6, 31))
ENOUGH_COVERAGE = 0.98
# diversity=1 may cost this share of recall.
WIDEST_BUDGET = 0.3
MAX_USERS, WIDEST_USERS, MIN_USERS = 3000, 300, 30
UNCALIBRATED = (0.5, 2.0)


class Outcome(NamedTuple):
    recall: float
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


def flat_weights(levels: tuple[float, float]) -> Floats:
    return np.repeat(np.array(levels, np.float32)[:, None], len(ENDS), axis=1)


def rung_weights(stretch_weights: list[float]) -> Floats:
    """Within a stretch the weight climbs to its full size, or its first places would bear all the cost."""
    weights = np.zeros(len(ENDS), np.float32)
    for rung, end in enumerate(RUNG_ENDS):
        stretch = min(int(np.searchsorted(STRETCH_ENDS, end)), len(STRETCH_ENDS) - 1)
        if stretch < len(stretch_weights):
            weights[rung] = stretch_weights[stretch] * min(end / STRETCH_ENDS[stretch], 1) ** 0.5
    return weights


def calibrate(recommender: Recommender, holdout: Holdout, budget: float) -> Floats:
    """Each rung's weight at diversity 0.5 and at 1."""
    if len(holdout) < MIN_USERS:
        return flat_weights(UNCALIBRATED)
    trials = _Trials(recommender, holdout.part(stop=MAX_USERS))
    usual = _choose(trials, len(trials.pools), budget)
    widest = _choose(trials, WIDEST_USERS, max(WIDEST_BUDGET, budget))
    return np.stack([usual, np.maximum(widest, 1.5 * usual)])


class _Trials:
    """Scored pools of held-out users, to try weights on."""

    def __init__(self, recommender: Recommender, holdout: Holdout) -> None:
        self.variety = recommender.catalogue.variety
        profiles = [recommender.profile(user) for user in holdout.users.tolist()]
        self.appetites = [profile.appetite for profile in profiles]
        self.pools = [recommender.candidates(profile, STRETCH_ENDS[-1]) for profile in profiles]
        self.worths = []
        for place, pool in enumerate(self.pools):
            wanted = holdout.wanted.at(place)
            chances = np.exp(pool.scores - pool.scores.max())
            hits = np.isin(pool.rows, wanted, kind="table") / np.float32(len(wanted))
            self.worths.append(np.stack([hits, chances / chances.sum()], axis=1))

    def outcome(self, weights: Floats, length: int, user_count: int) -> Outcome:
        lists, worth = [], np.zeros(2)
        for pool, appetite, worths in zip(self.pools[:user_count], self.appetites, self.worths, strict=False):
            picks = select(pool, self.variety, ENDS, weights * appetite, NO_ROWS, length, NO_CAP)
            lists.append(pool.rows[picks])
            worth += worths.take(picks, axis=0).sum(axis=0)
        categories = self.variety.categories.take(np.concatenate(lists))
        owners = np.repeat(np.arange(len(lists)), list(map(len, lists)))[categories.owners]
        covered = np.zeros((len(lists), self.variety.category_count), np.bool_)
        covered[owners, categories.values] = True
        return Outcome(worth[0], worth[1], int(np.count_nonzero(covered)))


def _choose(trials: _Trials, user_count: int, budget: float) -> Floats:
    chosen: list[float] = []
    for length in STRETCH_ENDS:
        chosen.append(_stretch_weight(trials, chosen, length, user_count, budget))
    return rung_weights(chosen)


def _stretch_weight(
    trials: _Trials, earlier: list[float], length: int, user_count: int, budget: float
) -> float:
    """The smallest weight that reaches nearly all the coverage that the budget allows."""
    plain = trials.outcome(rung_weights([]), length, user_count)

    @cache
    def at(step: int) -> Outcome:
        return trials.outcome(rung_weights([*earlier, GRID[step]]), length, user_count)

    def affordable(step: int) -> bool:
        return step == 0 or at(step).recall >= (1 - budget) * plain.recall

    limit = _first(lambda step: at(step).expected_recall < (1 - budget) * plain.expected_recall, len(GRID))
    # Counted hits are too noisy to bisect on, so step down from the smooth limit until they agree.
    best = next(filter(affordable, range(max(limit - 1, 0), -1, -1)))
    least = _first(lambda step: at(step).coverage >= ENOUGH_COVERAGE * at(best).coverage, best)
    # Never nothing: variety that costs no recall is still worth having.
    return float(GRID[next(filter(affordable, range(min(max(least, 1), best), best + 1)))])


def _first(holds: Callable[[int], bool], stop: int) -> int:
    return bisect_left(range(stop), True, key=holds)
