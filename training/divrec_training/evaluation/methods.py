"""The ways of making a list that an evaluation compares: divrec at each diversity, and the baselines."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from divrec.model.arrays import Ragged, Rows, starts_of
from divrec.model.parts import Model
from divrec.ranking.select import Pool
from divrec.recommender import Query, Recommender
from divrec_training.evaluation.rerankers import category_kernel, dpp, dum, mmr
from divrec_training.pdgan.bpr import fit_bpr
from divrec_training.pdgan.config import BprConfig
from divrec_training.pdgan.players import best_unseen

CURVE = (0.0, 0.25, 0.5, 0.75, 1.0)
BASELINE_CURVE = (0.1, 0.25, 0.5)
# Users are scored in blocks of this size, which bounds memory.
BLOCK = 256
# MF-BPR gets fewer epochs on large data, where each one does more.
BPR_STEPS, MIN_BPR_EPOCHS = 30_000_000, 10


class Method(NamedTuple):
    name: str
    diversity: float
    lists: Callable[[Rows, int], Ragged]
    """For user rows and k, each user's item rows."""


def served(recommender: Recommender, diversity: float) -> Method:
    def one(user: int, k: int) -> Rows:
        return recommender.recommend(recommender.profile(user), Query(k, diversity)).rows

    return Method("divrec", diversity, _each(one))


def popularity(recommender: Recommender) -> Method:
    def one(user: int, k: int) -> Rows:
        return recommender.recommend(
            recommender.profile(user)._replace(scoring="popularity"), Query(k, 0.0)
        ).rows

    return Method("popularity", 0.0, _each(one))


def matrix_factorisation(model: Model) -> Method:
    epochs = min(max(BPR_STEPS // len(model.likes.values), MIN_BPR_EPOCHS), BprConfig.epochs)
    fitted = fit_bpr(model.likes, len(model.items), BprConfig(epochs=epochs), np.random.default_rng(0))
    return Method("MF-BPR", 0.0, partial(best_unseen, fitted, seen_by(model)))


def rerankings(recommender: Recommender, diversities: Iterable[float] = BASELINE_CURVE) -> list[Method]:
    """MMR, DUM and a plain category DPP over the recommender's own scored candidates."""
    kernel = category_kernel(recommender.model.item_categories)

    @lru_cache(BLOCK)
    def pool(user: int, k: int) -> Pool:
        return recommender.candidates(recommender.profile(user), k)

    def weighted(name: str, rerank: Callable[..., Rows], diversity: float) -> Method:
        return Method(name, diversity, _each(lambda user, k: rerank(pool(user, k), kernel, diversity, k)))

    curves = [weighted(*named, level) for named in (("MMR", mmr), ("DPP", dpp)) for level in diversities]
    return [*curves, Method("DUM", 1.0, _each(lambda user, k: dum(pool(user, k), kernel, k)))]


def all_methods(recommender: Recommender) -> list[Method]:
    ours = [served(recommender, diversity) for diversity in CURVE]
    return [*ours, popularity(recommender), matrix_factorisation(recommender.model), *rerankings(recommender)]


def seen_by(model: Model) -> Ragged:
    """What each user had liked or passed over when the model was fitted."""
    likes, passed = model.likes, model.passed
    if not len(passed.values):
        return likes
    owners, values = np.append(likes.owners, passed.owners), np.append(likes.values, passed.values)
    return Ragged.from_pairs(owners, values, likes.size)


def _each(one: Callable[[int, int], Rows]) -> Callable[[Rows, int], Ragged]:
    def lists(users: Rows, k: int) -> Ragged:
        rows = [one(user, k) for user in users.tolist()]
        return Ragged(starts_of(list(map(len, rows))), np.concatenate(rows))

    return lists
