"""Stand-in categories for items that have none."""

import faiss
import numpy as np

from divrec.model.arrays import Floats, Ragged
from divrec.ranking.encode import unit


def with_clusters(item_categories: Ragged, named: int, vectors: Floats, seed: int) -> Ragged:
    """Put each item without a category into a cluster, numbered after the `named` categories.

    Clusters are no finer than the real categories, so that lacking one is no advantage.
    """
    bare = np.flatnonzero(item_categories.lengths == 0)
    count = np.sqrt(len(bare))
    if labelled := item_categories.size - len(bare):
        count = min(count, named * len(bare) / labelled)
    points, clusters = unit(vectors[bare]), np.zeros(len(bare), np.intp)
    if count >= 2:
        means = faiss.Kmeans(
            points.shape[1], int(count), spherical=True, seed=seed, min_points_per_centroid=1
        )
        means.train(points)
        clusters = np.unique(means.assign(points)[1], return_inverse=True)[1]
    owners = np.concatenate([item_categories.owners, bare])
    return Ragged.from_pairs(
        owners, np.concatenate([item_categories.values, named + clusters]), item_categories.size
    )
