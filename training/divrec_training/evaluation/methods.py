"""The ways of making a list that an evaluation compares: divrec at each diversity, and the baselines."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from divrec.model.arrays import Ragged, Rows, starts_of
from divrec.model.contents import Model
from divrec.ranking.question import Query, Question
from divrec.ranking.select import Pool
from divrec.recommender import Recommender
from divrec_training.data.dataset import Interactions
from divrec_training.data.split import Histories, histories_of
from divrec_training.evaluation.rerankers import category_variety, dpp, dum, mmr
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
        return recommender.recommend(_for_you(recommender, user, Query(k, diversity))).rows

    return Method("divrec", diversity, _each(one))


def popularity(recommender: Recommender) -> Method:
    def one(user: int, k: int) -> Rows:
        return recommender.recommend(
            _for_you(recommender, user, Query(k, 0.0))._replace(placement="popular")
        ).rows

    return Method("popularity", 0.0, _each(one))


def matrix_factorisation(model: Model) -> Method:
    histories = histories_in(model)
    epochs = min(max(BPR_STEPS // len(histories.likes.values), MIN_BPR_EPOCHS), BprConfig.epochs)
    fitted = fit_bpr(histories.likes, len(model.items), BprConfig(epochs=epochs), np.random.default_rng(0))
    return Method("MF-BPR", 0.0, partial(best_unseen, fitted, histories.hidden))


def rerankings(recommender: Recommender, diversities: Iterable[float] = BASELINE_CURVE) -> list[Method]:
    """MMR, DUM and a plain category DPP over the recommender's own scored candidates."""
    variety = category_variety(recommender.model.item_categories)

    @lru_cache(BLOCK)
    def pool(user: int, k: int) -> Pool:
        return recommender.pool(_for_you(recommender, user, Query(k)))

    def weighted(name: str, rerank: Callable[..., Rows], diversity: float) -> Method:
        return Method(name, diversity, _each(lambda user, k: rerank(pool(user, k), variety, diversity, k)))

    curves = [weighted(*named, level) for named in (("MMR", mmr), ("DPP", dpp)) for level in diversities]
    return [*curves, Method("DUM", 1.0, _each(lambda user, k: dum(pool(user, k), variety, k)))]


def all_methods(recommender: Recommender) -> list[Method]:
    ours = [served(recommender, diversity) for diversity in CURVE]
    return [*ours, popularity(recommender), matrix_factorisation(recommender.model), *rerankings(recommender)]


def histories_in(model: Model) -> Histories:
    """As they were when the model was fitted."""
    user_rows = np.repeat(np.arange(len(model.users), dtype=np.int32), np.diff(model.event_starts))
    rows = Interactions(user_rows, model.events, np.ones(len(user_rows), np.bool_), timed=False)
    return histories_of(rows, len(model.users))


def _for_you(recommender: Recommender, user: int, query: Query) -> Question:
    return recommender.question(recommender.profile(user), query)


def _each(one: Callable[[int, int], Rows]) -> Callable[[Rows, int], Ragged]:
    def lists(users: Rows, k: int) -> Ragged:
        rows = [one(user, k) for user in users.tolist()]
        return Ragged(starts_of(list(map(len, rows))), np.concatenate(rows))

    return lists
