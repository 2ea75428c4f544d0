from dataclasses import replace

import numpy as np
import pytest
import torch

from divrec.model.arrays import Ragged
from divrec_training.dgcn import trainer
from divrec_training.dgcn.config import DgcnConfig
from tests.dgcn.graphs import CPU, graph_of


def uneven_graph():
    """Groups of several sizes, histories of one item, and items with one or two categories."""
    random = np.random.default_rng(0)
    likes = [random.choice(300, size, replace=False) for size in random.choice([1, 7, 30, 50], 60)]
    graph = graph_of(likes, [[0]] * 300)
    return replace(graph, item_categories=Ragged.from_lists([[n % 7, 7][: 1 + n % 2] for n in range(300)]))


def test_the_written_out_gradients_learn_what_autograd_learns(monkeypatch):
    config = DgcnConfig(dimensions=16, epochs=2, shared_negatives=20, gamma=0.5)

    def fitted():
        torch.manual_seed(0)
        return trainer.fit_dgcn(uneven_graph(), config, CPU, None)

    assert trainer._suits_cpu_steps(config, CPU)
    ours = fitted()
    monkeypatch.setattr(trainer, "_suits_cpu_steps", lambda *_: False)
    theirs = fitted()

    assert ours.curve == [pytest.approx(epoch, abs=2e-3) for epoch in theirs.curve]
    for name in ("items", "inputs"):
        differences = getattr(ours.embedding, name) - getattr(theirs.embedding, name)
        assert np.abs(differences).mean() < 1e-3
