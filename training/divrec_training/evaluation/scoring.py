"""Scoring methods on a holdout, a block of users at a time, with bootstrap intervals."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from divrec.model.arrays import Floats, Ragged
from divrec.model.contents import Model
from divrec.recommender import Recommender
from divrec_training.evaluation.methods import BLOCK, Method, served
from divrec_training.evaluation.metrics import METRICS, counted_categories, list_figures
from divrec_training.graph import Holdout

RESAMPLES = 400
INTERVAL = (0.025, 0.975)

Row = dict[str, Any]


def user_figures(
    recommender: Recommender, holdout: Holdout, lengths: Sequence[int], diversity: float = 0.5
) -> dict[str, Floats]:
    """For each metric, users x lengths, of the lists that the service gives. `lengths` must rise."""
    method, categories = served(recommender, diversity), counted_categories(recommender.model)
    blocks = [
        list_figures(method.lists(part.users, lengths[-1]), part.wanted, categories, np.array(lengths))
        for part in _blocks(holdout)
    ]
    return dict(zip(METRICS, np.moveaxis(np.concatenate(blocks), 2, 0), strict=True))


def compare(model: Model, methods: Sequence[Method], holdout: Holdout, lengths: Sequence[int]) -> list[Row]:
    """One row for each method and length: the means over users, and their 95% intervals.

    The bootstrap gives each user a random weight in each resample (Rubin's form), so that it needs one pass
    and memory does not grow with the users.
    """
    categories, rising = counted_categories(model), np.unique(lengths)
    # Resample 0 weighs everyone alike, and is the plain mean.
    sums, totals = (
        np.zeros((len(methods), 1 + RESAMPLES, len(rising) * len(METRICS))),
        np.zeros(1 + RESAMPLES),
    )
    first_places = np.full((len(methods), len(model.items)), rising[-1], np.int64)
    random = np.random.default_rng(0)
    for part in _blocks(holdout):
        weights = np.vstack([np.ones(len(part)), random.standard_exponential((RESAMPLES, len(part)))])
        totals += weights.sum(axis=1)
        for method, total, first in zip(methods, sums, first_places, strict=True):
            lists = method.lists(part.users, int(rising[-1]))
            total += weights @ list_figures(lists, part.wanted, categories, rising).reshape(len(part), -1)
            np.minimum.at(first, lists.values, _positions(lists))
    means = (sums / totals[:, None]).reshape(len(methods), -1, len(rising), len(METRICS))
    bounds = np.moveaxis(np.quantile(means[:, 1:], INTERVAL, axis=1), 0, -1)
    return [
        {
            "method": method.name,
            "diversity": method.diversity,
            "k": k,
            **dict(zip(METRICS, means[which, 0, at].round(6).tolist(), strict=True)),
            "catalogue_coverage": round(float((first_places[which] < k).mean()), 6),
            "intervals": dict(zip(METRICS, bounds[which, at].round(6).tolist(), strict=True)),
        }
        for which, method in enumerate(methods)
        for at, k in enumerate(rising.tolist())
    ]


def _blocks(holdout: Holdout) -> Iterator[Holdout]:
    return (holdout.part(start, start + BLOCK) for start in range(0, len(holdout), BLOCK))


def _positions(lists: Ragged) -> np.typing.NDArray[np.int64]:
    return np.arange(len(lists.values)) - lists.starts[lists.owners]
