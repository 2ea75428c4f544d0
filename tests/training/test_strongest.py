"""The loops that keep the best few of many, against dense arrays."""

import numpy as np
import pytest
import torch

from divrec.model.arrays import Ragged
from divrec_training import embeddings
from divrec_training.scoring import neighbours
from tests.dgcn.graphs import graph_of


def dense(table):
    size = len(table.starts) - 1
    matrix = np.zeros((size, size))
    matrix[Ragged(table.starts, table.items).owners, table.items] = table.strengths
    return matrix


def assert_keeps_the_strongest(table, matrix, most):
    np.fill_diagonal(matrix, 0)
    for item, row in enumerate(matrix):
        own = slice(*table.starts[item : item + 2])
        np.testing.assert_allclose(table.strengths[own], np.sort(row[row > 0])[::-1][:most], rtol=1e-4)
        np.testing.assert_allclose(table.strengths[own], row[table.items[own]], rtol=1e-4)


def test_related_items_and_two_steps_are_the_strongest_in_order():
    random, chances = np.random.default_rng(0), 1 / np.arange(5, 505)
    sizes = random.integers(1, 40, 200)
    likes = [random.choice(500, size, replace=False, p=chances / chances.sum()) for size in sizes]
    graph = graph_of(likes, [[0]] * 500)
    matrix = graph.matrix(graph.strengths).toarray()
    scales = (matrix.sum(axis=0) + neighbours.SHRINKAGE) ** -0.5

    related = neighbours.related(graph)

    cosines = (matrix.T * sizes**-0.5) @ matrix * np.outer(scales, scales)
    assert_keeps_the_strongest(related, cosines, neighbours.MAX_RELATED)
    lists = Ragged(related.starts, related.items)
    is_step = np.arange(len(lists.values)) - lists.starts[lists.owners] < neighbours.STEP_NEIGHBOURS
    step = dense(related._replace(strengths=related.strengths * is_step))
    assert_keeps_the_strongest(neighbours.two_steps(related, related), step @ step, neighbours.MAX_TOGETHER)


@pytest.mark.parametrize("count", [1, 10, 60])
def test_the_largest_products_are_found_across_blocks_and_leave_out_what_was_seen(count, monkeypatch):
    monkeypatch.setattr(embeddings, "USER_BLOCK", 4)
    monkeypatch.setattr(embeddings, "ITEM_BLOCK", 16)
    random = np.random.default_rng(0)
    users, items = (random.standard_normal((size, 4), np.float32) for size in (11, 50))
    seen = Ragged.from_lists([random.permutation(50)[: 5 * user] for user in range(11)])

    found = embeddings.largest_products(users, items, seen, count, torch.device("cpu"))

    for user, order in enumerate(np.argsort(-users @ items.T)):
        assert found.at(user).tolist() == order[~np.isin(order, seen.at(user))][:count].tolist()
