from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch.nn import functional

from divrec_training.config import configure
from divrec_training.dgcn.adversary import Adversary
from divrec_training.dgcn.model import log_loss
from divrec_training.dgcn.trainer import fit_dgcn
from divrec_training.embeddings import recall_of, with_users
from divrec_training.evaluation.metrics import METRICS, list_figures
from divrec_training.pdgan.bpr import Embeddings
from divrec_training.pdgan.players import best_unseen
from tests.dgcn.graphs import CPU, planted

# With one taste, a user's home category is all that there is to learn.
GRAPH, HOLDOUT = planted(tastes=1, per_cell=32)


class Outcome(NamedTuple):
    recall: float
    entropy: float
    classifier_accuracy: float


def config_of(**changes):
    return configure(
        "dgcn", {"dgcn": {"alpha": 0, "beta": 0, "gamma": 0, "epochs": 20, "weight_decay": 0} | changes}
    ).dgcn


@cache
def outcome(**changes):
    torch.manual_seed(0)
    fitted = fit_dgcn(GRAPH, config_of(**changes), CPU, None)
    embedding = with_users(fitted.embedding, GRAPH.likes, GRAPH.strengths, GRAPH.item_categories)
    lists = best_unseen(Embeddings(embedding.users, embedding.items), GRAPH.likes, HOLDOUT.users, 10)
    means = list_figures(lists, HOLDOUT.wanted, GRAPH.item_categories, np.array([10])).mean(axis=(0, 1))
    figures = dict(zip(METRICS, means.tolist(), strict=True))
    return Outcome(figures["recall"], figures["entropy"], fitted.curve[-1]["classifier_accuracy"])


@pytest.mark.parametrize("gamma", [0.0, 0.3, 2.0])
def test_the_encoder_gets_minus_gamma_times_the_classifiers_gradient(gamma):
    adversary, categories = Adversary(4, 3, gamma), torch.tensor([0, 2, 1, 2, 0])
    vectors, weight = torch.randn(5, 4, requires_grad=True), adversary.classifier.weight
    plain_loss = functional.cross_entropy(vectors @ weight.T, categories)
    loss, _ = adversary(vectors, categories)
    plain, reversed_ = (torch.autograd.grad(value, [vectors, weight]) for value in (plain_loss, loss))
    torch.testing.assert_close(loss, plain_loss)
    torch.testing.assert_close(reversed_[0], -gamma * plain[0])
    torch.testing.assert_close(reversed_[1], plain[1])


def test_equation_4_is_the_ordinary_log_loss():
    logits, labels = torch.randn(7, 5), (torch.arange(5) == 0).float().expand(7, 5)
    loss = log_loss(logits[:, :1], logits[:, 1:], torch.ones(7, 1, dtype=torch.bool))
    torch.testing.assert_close(loss, functional.binary_cross_entropy_with_logits(logits, labels))


def test_the_plain_convolution_finds_each_users_category():
    chance = 10 / (GRAPH.item_count - 9)
    assert outcome().recall > 3.5 * chance


@pytest.mark.parametrize("mechanism", [{"alpha": 4}, {"beta": 0.6}, {"gamma": 0.2}], ids=str)
def test_each_mechanism_alone_spreads_lists_over_categories(mechanism):
    assert outcome(**mechanism).entropy > outcome().entropy + 0.05


def test_reversal_hides_the_category_from_the_classifier():
    assert outcome(gamma=0.2).classifier_accuracy < outcome().classifier_accuracy - 0.3


def test_training_stops_early_and_keeps_the_best_epoch():
    config = config_of(anneal=False, epochs=100, patience=2, validation_k=10)
    fitted = fit_dgcn(GRAPH, config, CPU, HOLDOUT)
    assert len(fitted.curve) == fitted.best_epoch + 2 < 100
    assert recall_of(fitted.embedding, GRAPH, HOLDOUT, 10, CPU) == max(
        epoch["recall"] for epoch in fitted.curve
    )
