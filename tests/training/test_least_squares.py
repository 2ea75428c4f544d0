import numpy as np
import pytest

from divrec.model.arrays import Ragged
from divrec.ranking.encode import encode
from divrec_training.scoring.least_squares import fit_least_squares, rank_for
from tests.dgcn.graphs import graph_of, planted


def test_a_history_is_folded_in_as_an_exact_solve_would():
    graph, _ = planted()
    embedding = fit_least_squares(graph, 24, np.random.default_rng(0))
    items, likes = embedding.items.astype(np.float64), [1, 5, 40]
    ridge, own = 20 + 3 * embedding.confidence, items[likes]
    exact = np.linalg.solve(
        items.T @ items + ridge * np.eye(24) + embedding.confidence * own.T @ own, own.sum(axis=0)
    )

    lists, strengths = Ragged.from_lists([likes]), np.ones(3, np.float32)
    [found] = encode(embedding, lists, strengths, graph.item_categories, embedding.own_terms)

    assert found == pytest.approx(exact / np.linalg.norm(exact), abs=0.01)


@pytest.mark.parametrize(
    ("users", "items", "likes", "rank"),
    [(100, 4000, 5, 256), (100, 4000, 50, 64), (100, 1500, 5, 128), (100, 50, 5, 64), (70_000, 4000, 1, 128)],
)
def test_sparse_data_gets_more_rank_within_a_bound_on_memory(users, items, likes, rank):
    assert rank_for(graph_of([range(likes)] * users, [[0]] * items)) == rank
