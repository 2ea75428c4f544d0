from collections import Counter
from itertools import combinations

import numpy as np
import pytest
import torch

from divrec.model.arrays import Ragged
from divrec_training.pdgan.config import KernelConfig
from divrec_training.pdgan.kernel import fit_kernel, likelihood_loss, pairwise_loss
from divrec_training.pdgan.sets import diverse_sets, similar_sets
from tests.dgcn.graphs import graph_of, planted

ONE_USER = np.zeros(30_000, np.int32)
RIDGE = 0.25


def set_frequencies(sets):
    counts = Counter(tuple(sorted(row[row >= 0].tolist())) for row in sets)
    return {items: count / len(sets) for items, count in counts.items()}


def kernel_of(factors):
    return factors @ factors.T + RIDGE * np.eye(len(factors))


def test_a_diverse_set_keeps_each_item_that_adds_a_category():
    """Item 2 has both categories: it ends the set if it comes first, and else is as likely to follow."""
    graph = graph_of([[0, 1, 2]], [[0], [1], [0, 1], [2]])
    sets = diverse_sets(graph.likes, graph.item_categories, ONE_USER, 5, np.random.default_rng(0))
    expected = {(2,): 1 / 3, (0, 1): 1 / 3, (0, 2): 1 / 6, (1, 2): 1 / 6}
    assert set_frequencies(sets) == pytest.approx(expected, abs=0.01)


def test_a_similar_set_is_of_one_category_and_the_users_own_items_come_first():
    graph = graph_of([[0, 1, 2]], [[0], [0], [1], [0], [1], [1]])
    liked_in = Ragged.from_lists([[0, 1, 3], [2, 4, 5, 5, 5]])
    sets = similar_sets(graph.likes, graph.item_categories, liked_in, ONE_USER, 2, np.random.default_rng(0))
    found = set_frequencies(sets)
    assert found[0, 1] == pytest.approx(2 / 3, abs=0.015)
    assert (found[2, 4], found[2, 5]) == pytest.approx((1 / 12, 3 / 12), abs=0.01)
    assert all(len(set(graph.item_categories.values[list(items)])) == 1 for items in found)


def test_the_pairwise_loss_against_explicit_determinants():
    diverse, similar = np.random.default_rng(0).normal(size=(2, 4, 5, 3))
    sizes = np.array([5, 3, 2, 1])
    margins = [
        np.log(np.linalg.det(kernel_of(first[:size])) / np.linalg.det(kernel_of(second[:size])))
        for first, second, size in zip(diverse, similar, sizes, strict=True)
    ]
    loss = pairwise_loss(*map(torch.tensor, (diverse, similar, np.arange(5) < sizes[:, None])), RIDGE)
    assert loss.item() == pytest.approx(np.log1p(np.exp(-np.array(margins))).mean())


def test_the_likelihood_loss_against_a_sum_over_every_subset():
    def exact(factors):
        subsets = (list(rows) for size in range(6) for rows in combinations(range(5), size))
        total = sum(np.linalg.det(kernel_of(factors[rows])) for rows in subsets)
        return -np.log(np.linalg.det(kernel_of(factors[:2])) / total)

    def loss(factors):
        factors = torch.tensor(factors)
        return likelihood_loss(factors[None, :2], torch.ones(1, 2), factors, RIDGE).item()

    first, second = np.random.default_rng(0).normal(size=(2, 5, 3))
    assert loss(first) - loss(second) == pytest.approx(exact(first) - exact(second))


def test_free_factors_learn_which_items_share_a_category():
    graph, _ = planted()
    torch.manual_seed(0)
    factors = fit_kernel(graph, KernelConfig(category_factors=False), np.random.default_rng(0))
    alike, category = np.abs(factors @ factors.T), graph.item_categories.values
    same = category[:, None] == category
    assert alike[same].mean() > 0.8
    assert alike[~same].mean() < 0.2


@pytest.mark.parametrize(("row_lengths", "squares"), [("unit", [1, 1, 1]), ("category_count", [1, 3, 2])])
def test_row_lengths(row_lengths, squares):
    graph = graph_of([[0, 1, 2]], [[0], [0, 1, 2], [1, 3]])
    factors = fit_kernel(graph, KernelConfig(row_lengths=row_lengths, steps=2), np.random.default_rng(0))
    assert np.square(factors).sum(axis=1) == pytest.approx(squares, abs=1e-5)
