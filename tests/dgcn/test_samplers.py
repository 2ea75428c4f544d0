import numpy as np
import pytest
import torch

from divrec.model.arrays import Ragged
from divrec_training.config import configure
from divrec_training.dgcn.config import DgcnConfig
from divrec_training.dgcn.samplers import NegativeSampler, NeighbourSampler, PositiveSampler
from divrec_training.sampling import ListSampler
from tests.dgcn.graphs import CPU, frequencies, graph_of

DRAWS = 100_000
CLOSE = 0.006
CATEGORIES = [[0], [0], [0], [1], [0, 1], [2]]


def neighbours(likes, alpha):
    sampler = NeighbourSampler(graph_of(likes, CATEGORIES), DgcnConfig(alpha=alpha), CPU)
    return frequencies(sampler.items_of.draw(torch.tensor([0]), DRAWS), 6)


def negatives(positive, beta):
    sampler = NegativeSampler(Ragged.from_lists(CATEGORIES), beta, CPU)
    return frequencies(sampler.draw(torch.tensor([positive]), DRAWS), 6)


@pytest.mark.parametrize("alpha", [0.0, 0.5, 1.0, 2.0])
def test_a_neighbour_is_drawn_by_its_inverse_category_count_to_the_power_alpha(alpha):
    weights = np.array([3**-alpha] * 3 + [1, 0, 0])
    assert neighbours([[0, 1, 2, 3]], alpha) == pytest.approx(weights / weights.sum(), abs=CLOSE)


def test_a_neighbour_with_several_categories_has_their_mean_rarity():
    weights = np.array([1 / 3, 1 / 3, 0, 0, (1 / 3 + 1) / 2, 0])
    assert neighbours([[0, 1, 4]], 1.0) == pytest.approx(weights / weights.sum(), abs=CLOSE)


def test_an_items_users_are_drawn_uniformly():
    sampler = NeighbourSampler(
        graph_of([[0, 1, 2], [3], [0, 3], [0]], CATEGORIES), DgcnConfig(alpha=2.0), CPU
    )
    drawn = frequencies(sampler.users_of.draw(torch.tensor([0]), DRAWS), 4)
    assert drawn == pytest.approx([1 / 3, 0, 1 / 3, 1 / 3], abs=CLOSE)


@pytest.mark.parametrize("beta", [0.0, 0.3, 1.0])
@pytest.mark.parametrize(
    ("positive", "similar"),
    [
        (0, [0, 1 / 3, 1 / 3, 0, 1 / 3, 0]),
        (4, [1 / 6, 1 / 6, 1 / 6, 1 / 2, 0, 0]),
        (5, [1 / 5] * 5 + [0]),
    ],
    ids=["one category", "several", "alone in its category"],
)
def test_a_negative_shares_a_category_with_chance_beta(positive, similar, beta):
    drawn, others = negatives(positive, beta), (np.arange(6) != positive) / 5
    assert drawn == pytest.approx(beta * np.array(similar) + (1 - beta) * others, abs=CLOSE)
    assert drawn[positive] == 0


def test_the_paper_presets_draw_every_like_equally_often_however_old():
    graph = graph_of([[0, 1, 2], [], [3]], CATEGORIES)
    graph.ages[:] = 0.9, 0.5, 0.1, 0
    batch = PositiveSampler(graph, configure("dgcn", {}).dgcn, CPU).draw(DRAWS)
    assert frequencies(batch.items, 4) == pytest.approx([0.25] * 4, abs=CLOSE)
    assert torch.equal(batch.users == 2, batch.items[:, 0] == 3)


@pytest.mark.parametrize("weights", [None, np.float32([1, 5, 2, 3, 0.1, 4])])
def test_the_cpus_loop_draws_what_a_gpus_operations_do(weights):
    sampler = ListSampler(Ragged.from_lists([[4, 2, 9], [], [7, 1, 3], []]), CPU, weights)
    rows = torch.tensor([[0, 2], [1, 3], [2, 2]])
    torch.manual_seed(0)
    drawn = sampler.draw(rows, 50)
    torch.manual_seed(0)
    assert drawn.equal(sampler.pick(rows, torch.rand((3, 2, 50), dtype=torch.float64)))
