"""Choosing and building the Faiss index: the fastest kind that costs almost no recall."""

from bisect import bisect_left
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
EXACT = {"kind": "Flat", "recall_loss": 0.0}
LISTS_FROM = 30_000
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


def kinds(width: int, item_count: int) -> list[list[IndexKind]]:
    """Series of them, each from the fastest to the most exact. The first series is the fastest."""
    sizes = [width // 2, width] if width % 2 == 0 else [width]
    whole = [[IndexKind(parts)] for parts in sizes]
    if item_count < LISTS_FROM:
        return whole
    # Visiting a list costs as much as scanning 150 of its items, so there are few.
    lists = 2 ** round(np.log2(item_count ** (2 / 3) / 12))
    probes = np.unique(np.geomspace(2, lists // 2, 40).round().astype(int)).tolist()
    return [[IndexKind(width, lists, each) for each in probes], *whole]


def with_fast_index(model: Model, random: np.random.Generator) -> tuple[Model, dict[str, Any]]:
    """The model, which comes with an exact index, and what was chosen."""
    items = model.matching.items
    if len(items) <= EXACT_UP_TO:
        return model, EXACT
    users = random.permutation(np.flatnonzero(np.diff(model.event_starts)))[: 2 * CHECKED_USERS]
    examples, checked = users[::2], users[-1::-2].tolist()
    catalogue = Catalogue(_without_sigmoids(model))
    exact = Recommender(catalogue)
    retrieved = np.concatenate([exact.index.search(model.matching.users[user], 500) for user in examples])
    baseline = _expected_hits(exact, checked)
    build = cache(lambda kind: approximation(kind, items, retrieved, random))

    def index_of(kind: IndexKind) -> NDArray[np.uint8]:
        return _with_probes(build(kind._replace(probes=1)), kind)

    @cache
    def loss_of(kind: IndexKind) -> float:
        search = CpuIndex(index_of(kind), model.matching.compact, model.by_popularity)
        # A short search is repeated more widely, which would hide a slow index behind a good recall.
        lengths = np.array([len(search.search(model.matching.users[user], USUAL_COUNT)) for user in checked])
        if np.mean(lengths < USUAL_COUNT) > MAX_SHORT:
            return np.inf
        hits = _expected_hits(Recommender(catalogue, search), checked)
        return float(1 - np.exp(hits - baseline).mean(axis=0).min())

    for series in kinds(items.shape[1], len(items)):
        if (at := bisect_left(series, True, key=lambda kind: loss_of(kind) <= MAX_RECALL_LOSS)) < len(series):
            kind = series[at]
            return replace(model, index=index_of(kind)), {"kind": str(kind), "recall_loss": loss_of(kind)}
    return model, EXACT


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

    def totals(user: Profile) -> list[float]:
        query = Query(max(CHECKED_LENGTHS), diversity=0)
        scores = recommender.recommend(recommender.question(user, query)).scores
        return [float(np.logaddexp.reduce(scores[:k], initial=-1e9)) for k in CHECKED_LENGTHS]

    return np.array([totals(recommender.profile(user)) for user in users])


def _serialised(index: Any) -> NDArray[np.uint8]:
    return np.asarray(faiss.serialize_index(index), np.uint8)
