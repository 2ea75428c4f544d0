from dataclasses import replace

import numpy as np
import pytest
import torch

from divrec_training.dgcn.config import DgcnConfig
from divrec_training.dgcn.convolution import ConvolutionEncoder
from divrec_training.dgcn.samplers import Positives
from divrec_training.embeddings import with_users
from tests.dgcn.graphs import CPU, graph_of

CONFIG = DgcnConfig(encoder="convolution", dimensions=8, neighbours=3, alpha=1.0)


def batch(user, item):
    return Positives(torch.tensor([user]), torch.tensor([[item]]), torch.tensor([[True]]))


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_each_layer_is_equation_2(depth):
    """Two lone edges and an untouched item, so that every draw is known."""
    encoder = ConvolutionEncoder(graph_of([[0], [1]], [[0]] * 3), replace(CONFIG, depth=depth), CPU)
    adjacency = torch.zeros(5, 5)
    adjacency[[0, 1, 2, 3], [2, 3, 0, 1]] = 1
    nodes = encoder.embeddings
    for layer in encoder.layers:
        nodes = torch.tanh((nodes + 3 * adjacency @ nodes) / 4 @ layer.weight.T)
    torch.testing.assert_close(encoder.users(batch(1, 2)), nodes[[1]])
    torch.testing.assert_close(encoder.items(torch.tensor([2, 0, 1, 0])), nodes[[4, 2, 3, 2]])


@pytest.mark.parametrize("depth", [1, 2])
def test_the_export_is_what_sampling_gives_on_average(depth):
    graph = graph_of([[0, 1, 2], [2, 3], [0, 3]], [[0], [0], [1], [1], [2]])
    encoder = ConvolutionEncoder(graph, replace(CONFIG, depth=depth), CPU)
    embedding = with_users(encoder.export(), graph.likes, graph.strengths, graph.item_categories)
    with torch.no_grad():
        draws = [torch.cat([encoder.users(batch(0, 4)), encoder.items(torch.arange(5))]) for _ in range(400)]
    expected = np.vstack([embedding.users[:1], embedding.items])
    assert torch.stack(draws).mean(0).numpy() == pytest.approx(
        expected, abs=0.1 * float(np.abs(expected).max())
    )


def test_a_like_in_the_batch_is_no_neighbour_at_either_end():
    encoder = ConvolutionEncoder(graph_of([[0, 1], [0]], [[0], [0]]), replace(CONFIG, neighbours=50), CPU)

    def reached(vector):
        return torch.autograd.grad(vector.sum(), encoder.embeddings)[0].any(1).tolist()

    assert reached(encoder.users(batch(0, 0))) == [True, False, False, True]
    assert reached(encoder.items(torch.tensor([0]))) == [False, True, True, False]
    assert reached(encoder.users(batch(0, 1))) == [True, False, True, False]


def test_dropout_zeroes_its_share_and_scales_the_rest():
    graph = graph_of([[0]], [[0]] * 2)
    encoder = ConvolutionEncoder(graph, replace(CONFIG, dimensions=1000, dropout=0.25), CPU)
    encoder.layers[0].weight.data = torch.eye(1000)
    output = encoder.items(torch.tensor([1]))[0].detach()
    kept = output != 0
    assert kept.float().mean().item() == pytest.approx(0.75, abs=0.05)
    torch.testing.assert_close(output[kept], torch.tanh(encoder.embeddings[2] / 4 / 0.75).detach()[kept])
