"""The generator's sets (equations 6 to 8), and one SGD step of each player (equations 9 to 13)."""

import math

import numpy as np
import torch
from numpy.random import Generator

from divrec.compiled import compiled
from divrec.model.arrays import Floats, Ragged, Rows
from divrec.ranking.caps import NO_CAP
from divrec.ranking.rungs import POOL_SIZES
from divrec.ranking.select import Pool, Variety, select
from divrec.ranking.vectors import inner_products
from divrec_training.embeddings import largest_products
from divrec_training.pdgan.bpr import Embeddings


def best_unseen(model: Embeddings, seen: Ragged, users: Rows, count: int) -> Ragged:
    """For each of the users, up to `count` unseen items by falling inner product."""
    return largest_products(model.users[users], model.items, seen.take(users), count, torch.device("cpu"))


def candidates(generator: Embeddings, likes: Ragged, users: Rows, size: int) -> Ragged:
    """The pools that sets are picked from: as in the service, the best unseen items."""
    return best_unseen(generator, likes, users, max(int(POOL_SIZES[0]), 4 * size))


@compiled
def generate(
    generator: Embeddings,
    user: int,
    pool: Rows,
    variety: Variety,
    alpha: float,
    size: int,
    exploration: float,
    random: Generator,
) -> Rows:
    """Greedy MAP on the user's kernel, whose log-determinant is equation 5, after noise on Q's logits."""
    qualities = inner_products(generator.items, pool, generator.users[user])
    for place in range(len(pool)):
        noise = -exploration * math.log(random.standard_exponential()) if exploration else 0.0
        qualities[place] = _sigmoid(qualities[place] + noise)
    weights = np.full(1, (1 - alpha) / alpha, np.float32)
    scored = Pool(pool, qualities, np.array([len(pool)]))
    return pool[select(scored, variety, np.array([size]), weights, pool[:0], size, NO_CAP)]


@compiled
def set_logit(discriminator: Embeddings, user: int, items: Rows) -> float:
    """Equation 9 is the sigmoid of this."""
    return float(inner_products(discriminator.items, items, discriminator.users[user]).mean())


@compiled
def generator_step(
    generator: Embeddings, discriminator: Embeddings, user: int, sets: Rows, rate: float
) -> float:
    """REINFORCE (equation 11) on several sets for one user, with their mean reward as the baseline.

    The reward is never negative, so without a baseline every set reinforces itself. Returns that mean.
    """
    rewards = np.array([np.logaddexp(0.0, set_logit(discriminator, user, items)) for items in sets])
    advantages = rewards - rewards.mean() if len(sets) > 1 else rewards
    rows = sets.ravel()
    slopes = inner_products(generator.items, rows, generator.users[user])
    for at in range(len(rows)):
        slopes[at] = advantages[at // sets.shape[1]] * _sigmoid(-slopes[at]) / len(sets)
    _ascend(generator, user, rows, slopes, rate)
    return float(rewards.mean())


@compiled
def discriminator_step(discriminator: Embeddings, user: int, true: Rows, fake: Rows, rate: float) -> None:
    """Equation 13, for one true set and one generated set."""
    slopes = np.empty(len(true) + len(fake), np.float32)
    slopes[: len(true)] = _sigmoid(-set_logit(discriminator, user, true)) / len(true)
    slopes[len(true) :] = -_sigmoid(set_logit(discriminator, user, fake)) / len(fake)
    _ascend(discriminator, user, np.concatenate((true, fake)), slopes, rate)


@compiled
def _ascend(model: Embeddings, user: int, rows: Rows, slopes: Floats, rate: float) -> None:
    """Follow the gradient of an objective, given its slope in each row's inner product with the user."""
    vector, pull = model.users[user], np.zeros(model.users.shape[1], np.float32)
    for at, row in enumerate(rows):
        for column in range(len(vector)):
            pull[column] += slopes[at] * model.items[row, column]
    for at, row in enumerate(rows):
        for column in range(len(vector)):
            model.items[row, column] += rate * slopes[at] * vector[column]
    for column in range(len(vector)):
        vector[column] += rate * pull[column]


@compiled
def _sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))
