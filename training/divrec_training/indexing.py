"""Choosing and building the Faiss index: the fastest kind that costs almost no recall."""

from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import faiss
import numpy as np
from numpy.typing import NDArray

from divrec.catalogue.items import Catalogue
from divrec.model.arrays import Floats, Rows
from divrec.model.contents import Model
from divrec.ranking.index import USUAL_COUNT, CpuIndex
from divrec.ranking.profile import Profile
from divrec.ranking.question import Query
from divrec.recommender import Recommender

EXACT_UP_TO = 3000
LISTS_FROM, LIST_SIZE, MAX_LISTS = 30_000, 256, 8192
PROBED_SHARES = np.geomspace(1 / 128, 1 / 2, 25).tolist()
MAX_RECALL_LOSS = 0.005
MAX_SHORT = 0.01
TRAINING_ITEMS = 10_000
CHECKED_USERS = 300
CHECKED_LENGTHS = (10, 100, 300)


def exact_index(items: Floats) -> NDArray[np.uint8]:
    index = faiss.IndexFlatIP(items.shape[1])
    index.add(items)
    return _serialised(index)


class IndexKind(NamedTuple):
    """4-bit product quantisation, scanned in the `probes` most promising of `lists` clusters."""

    parts: int
    lists: int = 1
    probes: int = 1

    def __str__(self) -> str:
        return f"IVF{self.lists} (nprobe {self.probes}), " * (self.lists > 1) + f"PQ{self.parts}x4 FastScan"


def kinds(width: int, item_count: int) -> list[IndexKind]:
    """Fastest first."""
    sizes = [width // 2, width] if width % 2 == 0 else [width]
    if item_count < LISTS_FROM:
        return [IndexKind(parts) for parts in sizes]
    lists = min(2 ** round(np.log2(item_count / LIST_SIZE)), MAX_LISTS)
    probed = [IndexKind(width, lists, max(round(lists * share), 1)) for share in PROBED_SHARES]
    return probed + [IndexKind(parts) for parts in sizes]


def with_fast_index(model: Model, random: np.random.Generator) -> tuple[Model, dict[str, Any]]:
    """The model, which comes with an exact index, and what was chosen."""
    items = model.matching.items
    if len(items) > EXACT_UP_TO:
        users = random.permutation(np.flatnonzero(np.diff(model.event_starts)))[: 2 * CHECKED_USERS]
        examples, checked = users[::2], users[-1::-2].tolist()
        catalogue = Catalogue(_without_sigmoids(model))
        exact = Recommender(catalogue)
        retrieved = np.concatenate([exact.index.search(model.matching.users[user], 500) for user in examples])
        baseline = _expected_hits(exact, checked)
        build = cache(lambda kind: approximation(kind, items, retrieved, random))
        for kind in kinds(items.shape[1], len(items)):
            index = _with_probes(build(kind._replace(probes=1)), kind)
            search = CpuIndex(index, model.matching.compact, model.by_popularity)
            # A short search is repeated more widely, which would hide a slow index behind a good recall.
            shorts = [
                len(search.search(model.matching.users[user], USUAL_COUNT)) < USUAL_COUNT for user in checked
            ]
            if np.mean(shorts) > MAX_SHORT:
                continue
            hits = _expected_hits(Recommender(catalogue, search), checked)
            if (loss := float(1 - np.exp(hits - baseline).mean(axis=0).min())) <= MAX_RECALL_LOSS:
                return replace(model, index=index), {"kind": str(kind), "recall_loss": loss}
    return model, {"kind": "Flat", "recall_loss": 0.0}


def _with_probes(serialised: NDArray[np.uint8], kind: IndexKind) -> NDArray[np.uint8]:
    index = faiss.deserialize_index(serialised)
    faiss.extract_index_ivf(index).nprobe = kind.probes
    return _serialised(index)


def approximation(
    kind: IndexKind,
    items: Floats,
    retrieved: Rows,
    random: np.random.Generator,
) -> NDArray[np.uint8]:
    """Codes are fitted to items that searches have `retrieved`, not to the long tail."""
    width, examples = items.shape[1], items[random.choice(retrieved, TRAINING_ITEMS)]
    rotation = faiss.RandomRotationMatrix(width, width)
    rotation.init(0)
    # Clusters are formed by distance, which keeps them compact, and then probed by inner product.
    means = faiss.Kmeans(width, kind.lists, niter=8, min_points_per_centroid=1)
    means.train(rotation.apply(np.vstack([examples[::4], random.choice(items, 40 * kind.lists)])))
    probed = faiss.IndexFlatIP(width)
    probed.add(means.centroids)
    codes = faiss.IndexIVFPQFastScan(
        means.index, width, kind.lists, kind.parts, 4, faiss.METRIC_INNER_PRODUCT
    )
    index = faiss.IndexPreTransform(rotation, codes)
    index.train(examples)
    index.add(items)
    codes.quantizer, codes.nprobe = probed, kind.probes
    return _serialised(index)


def _without_sigmoids(model: Model) -> Model:
    """The same lists, scored by log-chances. A sigmoid puts all good items near 1, and hides their loss."""
    placements = {
        name: replace(placement, scorer=replace(placement.scorer, sigmoid=False))
        for name, placement in model.placements.items()
    }
    return replace(model, placements=placements)


def _expected_hits(recommender: Recommender, users: list[int]) -> NDArray[np.float64]:
    """Users x lengths: the log of a list's total chance of being liked, up to a constant for each user."""

    def total(user: Profile, k: int) -> float:
        scores = recommender.recommend(recommender.question(user, Query(k, diversity=0))).scores
        return float(np.logaddexp.reduce(scores, initial=-1e9))

    return np.array([[total(user, k) for k in CHECKED_LENGTHS] for user in map(recommender.profile, users)])


def _serialised(index: Any) -> NDArray[np.uint8]:
    return np.asarray(faiss.serialize_index(index), np.uint8)
