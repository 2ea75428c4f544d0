"""What training holds and updates follows the likes and the items, however many categories there are."""

import tracemalloc

import numpy as np
import pytest
import torch

from divrec.model.contents import Kernel
from divrec.ranking.facets import Weighted
from divrec.ranking.select import Pool, Variety
from divrec_training import calibration
from divrec_training.dgcn.adversary import classes_of
from divrec_training.dgcn.config import DgcnConfig
from divrec_training.dgcn.model import Dgcn
from divrec_training.pdgan.config import KernelConfig
from divrec_training.pdgan.kernel import fit_kernel
from tests.dgcn.graphs import CPU, graph_of

TAGS, ITEMS, DEPARTMENTS = 50_000, 100, 5
LIKES = [[0, *range(1 + user % 90, 10 + user % 90)] for user in range(200)]


def tagged(tags_of):
    """Each item has its tags, and then one of the last few categories."""
    return graph_of(LIKES, [[*tags_of(item), TAGS + item % DEPARTMENTS] for item in range(ITEMS)])


SPREAD = tagged(lambda item: range(item, TAGS, ITEMS))
ON_THE_BEST_SELLER = tagged(lambda item: range(0 if item else TAGS))


def peak_bytes(work):
    work()  # compiling allocates too
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("graph", [SPREAD, ON_THE_BEST_SELLER])
def test_a_step_of_dgcn_updates_far_fewer_rows_than_there_are_categories(graph):
    model = Dgcn(graph, DgcnConfig(), CPU)
    assert torch.isfinite(model(64)).all()
    assert sum(len(table) for table in model.parameters()) < TAGS / 25


def test_the_most_liked_categories_keep_a_class_of_their_own():
    classes = classes_of(ON_THE_BEST_SELLER)
    assert np.bincount(classes)[classes[TAGS:]].tolist() == [1] * DEPARTMENTS
    assert classes_of(graph_of(LIKES, [[item] for item in range(ITEMS)])).tolist() == list(range(ITEMS))


def test_an_items_main_categories_are_the_most_liked_in_their_own_order():
    graph = graph_of([[0, 1], [1], [1, 2]], [[3, 0, 2, 1], [1], [0, 4]])
    main = graph.main_categories(2)
    assert [main.at(item).tolist() for item in range(3)] == [[0, 1], [1], [0, 4]]


def test_the_kernel_does_not_list_every_category_of_every_like():
    config, random = KernelConfig(steps=1, batch_size=16), np.random.default_rng(0)
    assert peak_bytes(lambda: fit_kernel(ON_THE_BEST_SELLER, config, random)) < len(LIKES) * TAGS


def test_calibration_counts_coverage_without_a_table_of_users_by_categories():
    categories, rows = SPREAD.item_categories, np.arange(ITEMS, dtype=np.int32)
    variety = Variety.of(
        Kernel(np.ones((ITEMS, 1), np.float32), 1.0, 0.0, {}), rows, Weighted.evenly(categories, 1)
    )
    scores, worths = np.zeros(10, np.float32), np.ones((10, 2), np.float32)
    samples = [
        calibration._Sample(Pool(np.int32(own), scores, np.full(10, 10)), 1.0, worths) for own in LIKES
    ]

    def coverage():
        return calibration._outcome(
            samples, variety, variety.facets, calibration.rung_weights([]), 10
        ).coverage

    assert coverage() == sum(len(set(categories.take(np.array(own)).values.tolist())) for own in LIKES)
    assert peak_bytes(coverage) < len(LIKES) * TAGS / 10
