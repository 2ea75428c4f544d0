"""A spectral embedding: a second opinion for the scorer, and what uncategorised items cluster on."""

import faiss
import numpy as np
import torch

from divrec.model.arrays import Floats, Ragged
from divrec.model.parts import Tower
from divrec.ranking.profile import unit
from divrec_training.graph import Graph

POWER_ITERATIONS = 4


def fit_taste(graph: Graph, dimensions: int) -> Tower:
    """From the leading singular vectors of the degree-normalised user-item matrix."""
    likes, item_scale = graph.likes, (graph.popularity() + 1) ** -0.5
    values = (
        graph.strengths * item_scale[likes.values] / np.sqrt(likes.lengths[likes.owners], dtype=np.float32)
    )
    matrix = graph.matrix(values.astype(np.float32))
    # Subspace iteration, with some spare columns for accuracy.
    basis = torch.randn(graph.item_count, min(dimensions + 16, graph.item_count))
    for _ in range(POWER_ITERATIONS):
        basis = torch.linalg.qr(torch.from_numpy(matrix.T @ (matrix @ basis.numpy()))).Q.contiguous()
    projected = torch.from_numpy(matrix @ basis.numpy())
    squares, rotation = torch.linalg.eigh(projected.T @ projected)
    vectors = (basis @ rotation[:, -dimensions:]).numpy()
    inputs = vectors * item_scale[:, None] * squares[-dimensions:].clamp(min=0).sqrt().numpy()
    items = vectors / np.sqrt(item_scale)[:, None]
    return Tower(items, inputs, items[:0], items[:0], np.zeros(items.shape[1], np.float32), "unit")


def with_clusters(item_categories: Ragged, named: int, tastes: Floats, seed: int) -> Ragged:
    """Put each item without a category into a cluster, numbered after the `named` categories.

    Clusters are no finer than the real categories, so that lacking one is no advantage.
    """
    bare = np.flatnonzero(item_categories.lengths == 0)
    count = np.sqrt(len(bare))
    if labelled := item_categories.size - len(bare):
        count = min(count, named * len(bare) / labelled)
    points, clusters = unit(tastes[bare]), np.zeros(len(bare), np.intp)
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
