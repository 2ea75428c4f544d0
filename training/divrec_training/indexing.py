"""Choosing and building the Faiss index: the fastest kind that costs almost no recall."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from divrec.catalogue import Catalogue
from divrec.model.arrays import Floats
from divrec.model.parts import Model
from divrec.ranking.index import CpuIndex
from divrec.recommender import Query, Recommender

EXACT_UP_TO = 3000
LISTS_FROM = 30_000
MAX_RECALL_LOSS = 0.005
CHECKED_USERS = 200
CHECKED_LENGTHS = (10, 100, 300)


def exact_index(items: Floats) -> NDArray[np.uint8]:
    index = faiss.IndexFlatIP(items.shape[1])
    index.add(items)
    return _serialised(index)


def with_fast_index(model: Model, random: np.random.Generator) -> tuple[Model, dict[str, Any]]:
    """The model, which comes with an exact index, and what was chosen."""
    if len(model.items) > EXACT_UP_TO:
        users = random.permutation(np.flatnonzero(model.likes.lengths))[: 2 * CHECKED_USERS]
        examples, checked = users[::2], users[-1::-2].tolist()
        catalogue = Catalogue(model)
        exact = Recommender(catalogue)
        retrieved = np.concatenate([exact.index.search(model.matching.users[user], 500) for user in examples])
        baseline = _expected_hits(exact, checked)
        for name, index in _approximations(model.matching.items, retrieved, random):
            serialised = _serialised(index)
            hits = _expected_hits(Recommender(catalogue, CpuIndex(serialised)), checked)
            if (loss := float(1 - np.exp(hits - baseline).mean(axis=0).min())) <= MAX_RECALL_LOSS:
                return replace(model, index=serialised), {"kind": name, "recall_loss": loss}
    return model, {"kind": "Flat", "recall_loss": 0.0}


def _approximations(
    items: Floats, retrieved: NDArray[np.int64], random: np.random.Generator
) -> Iterator[tuple[str, Any]]:
    """Fastest first. Codes are fitted to the items that searches return, not to the long tail."""
    width = items.shape[1]
    examples = items[random.choice(retrieved, 20_000)]
    for parts in (width // 2, width) if width % 2 == 0 else (width,):
        index = faiss.index_factory(width, name := f"RR{width},PQ{parts}x4fs", faiss.METRIC_INNER_PRODUCT)
        index.train(examples)
        index.add(items)
        yield name, index


def _expected_hits(recommender: Recommender, users: list[int]) -> NDArray[np.float64]:
    """Users x lengths: the log of a list's total chance of being liked, up to a constant for each user."""
    queries = [Query(k, diversity=0) for k in CHECKED_LENGTHS]
    lists = [[recommender.recommend(recommender.profile(user), query) for query in queries] for user in users]
    return np.array([[np.logaddexp.reduce(ranked.scores, initial=-1e9) for ranked in row] for row in lists])


def _serialised(index: Any) -> NDArray[np.uint8]:
    return np.asarray(faiss.serialize_index(index), np.uint8)
