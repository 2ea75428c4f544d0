from dataclasses import replace

import numpy as np
import pytest
import torch

from divrec.model.arrays import Ragged
from divrec.model.contents import Kernel
from divrec.ranking.facets import Weighted
from divrec.ranking.select import Variety
from divrec_training.embeddings import with_users
from divrec_training.pdgan.bpr import Embeddings, fit_bpr
from divrec_training.pdgan.config import BprConfig, GanConfig
from divrec_training.pdgan.players import best_unseen, discriminator_step, generate, generator_step
from divrec_training.pdgan.trainer import Gan, as_embedding, fit_generator
from tests.dgcn.graphs import planted

GRAPH, HOLDOUT = planted()
KERNEL = Kernel(np.eye(16, dtype=np.float32)[GRAPH.item_categories.values], 0.25, 1.0, {})


def embeddings(seed, users=2, items=30):
    random = np.random.default_rng(seed)
    return Embeddings(*(0.6 * random.standard_normal((rows, 4), np.float32) for rows in (users, items)))


def assert_climbs(step, model, objective):
    """`step(model, rate)` must move the model by the rate times the objective's gradient."""
    users, items = (torch.tensor(table, requires_grad=True) for table in model)
    gradients = torch.autograd.grad(objective(items @ users[1]), [users, items])
    moved = model.copy()
    step(moved, 0.5)
    for before, after, gradient in zip(model, moved, gradients, strict=True):
        assert after - before == pytest.approx(0.5 * gradient.numpy(), abs=1e-5)


@pytest.mark.parametrize("alpha", [0.5, 0.9, 1.0])
def test_the_generator_is_greedy_map_on_equation_6(alpha):
    model, factors, rows = embeddings(0), embeddings(1).items, np.arange(30, dtype=np.int32)
    qualities = 1 / (1 + np.exp(-model.items.astype(float) @ model.users[1]))
    expected = np.argsort(-qualities)[:8].tolist()
    if alpha < 1:
        scales = np.exp(alpha / (2 * (1 - alpha)) * qualities)
        personal, expected = scales[:, None] * (factors @ factors.T + 0.25 * np.eye(30)) * scales, []
        for _ in range(8):
            trials = [[*expected, row] for row in rows.tolist() if row not in expected]
            expected = max(trials, key=lambda trial: np.linalg.det(personal[np.ix_(trial, trial)]))
    kernel = Variety.of(
        Kernel(factors, 0.25, 1.0, {}), rows, Weighted.evenly(Ragged.from_lists([[0]] * 30), 0)
    )
    assert generate(model, 1, rows, kernel, alpha, 8, 0.0, np.random.default_rng(0)).tolist() == expected


@pytest.mark.parametrize(
    "sets", [[[0, 1, 2]], [[0, 1, 2], [2, 5, 7], [9, 1, 4]]], ids=["as written", "baseline"]
)
def test_a_generator_step_climbs_equation_11(sets):
    discriminator, rows = embeddings(1), np.array(sets, np.int32)
    verdicts = torch.tensor(discriminator.items[rows] @ discriminator.users[1]).mean(1).sigmoid()
    rewards = -torch.log(1 - verdicts)
    advantages = rewards - rewards.mean() * (len(sets) > 1)
    assert_climbs(
        lambda model, rate: generator_step(model, discriminator, 1, rows, rate),
        embeddings(0),
        lambda logits: (advantages * logits[torch.tensor(sets)].sigmoid().log().sum(1)).mean(),
    )


def test_a_discriminator_step_climbs_equation_13():
    true, fake = [3, 4], [4, 8, 9]
    assert_climbs(
        lambda model, rate: discriminator_step(model, 1, np.int32(true), np.int32(fake), rate),
        embeddings(0),
        lambda logits: logits[true].mean().sigmoid().log() + (1 - logits[fake].mean().sigmoid()).log(),
    )


def test_adversarial_epochs_improve_a_weak_generator():
    """The BPR loss is off, so the generator sees no like: all that it learns comes through the reward."""
    config = GanConfig(anchor_rate=0.0, discriminator_rate=0.005)
    gan = Gan(GRAPH, KERNEL, config, random := np.random.default_rng(0))
    gan.generator = fit_bpr(GRAPH.likes, GRAPH.item_count, BprConfig(epochs=2), random)
    before = gan.validate(HOLDOUT)["precision"]
    for _ in range(15):
        gan.epoch()
    assert gan.validate(HOLDOUT)["precision"] > 1.5 * before


def test_the_best_epoch_is_kept_and_a_refit_repeats_it():
    ruinous = GanConfig(epochs=6, samples=1, exploration=0.0, generator_rate=3.0)
    for config, untouched in (
        (ruinous, True),
        (replace(GanConfig(epochs=6), pretraining=BprConfig(epochs=2)), False),
    ):
        fitted = fit_generator(GRAPH, KERNEL, config, np.random.default_rng(0), HOLDOUT)
        assert fitted.best_epoch == np.argmax([epoch["precision"] for epoch in fitted.curve])
        assert (fitted.best_epoch == 0) == untouched
        again = fit_generator(GRAPH, KERNEL, config, np.random.default_rng(0), fitted.best_epoch)
        assert np.array_equal(again.embedding.items, fitted.embedding.items)


def test_the_exported_user_is_the_generators_and_a_new_like_moves_it():
    model, categories = embeddings(0, users=3), Ragged.from_lists([[0]] * 30)
    likes, ones = Ragged.from_lists([[0, 1], [], [2]]), np.ones(4, np.float32)
    embedding = as_embedding(model, likes, ones[:3], categories)
    exported = with_users(embedding, likes, ones[:3], categories).users
    assert exported == pytest.approx(model.users * [[1], [0], [1]], abs=1e-6)
    moved = with_users(embedding, Ragged.from_lists([[0, 1], [], [2, 7]]), ones, categories).users
    assert moved[2] - exported[2] == pytest.approx((model.items[7] - model.items[2]) / 2, abs=1e-6)


def test_the_best_unseen_items_run_out_rather_than_repeat_seen_ones():
    model = Embeddings(np.ones((2, 1), np.float32), np.float32([[1], [4], [2], [3]]))
    best = best_unseen(model, Ragged.from_lists([[1, 0, 3], [3]]), np.int32([1, 0]), 9)
    assert [best.at(0).tolist(), best.at(1).tolist()] == [[1, 2, 0], [2]]
