"""Matrix factorisation by Bayesian personalised ranking: PD-GAN's pre-training, and a baseline."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from divrec.compiled import compiled
from divrec.model.arrays import Floats, Ragged, Rows
from divrec_training.pdgan.config import BprConfig


class Embeddings(NamedTuple):
    """Equation 7: a user's liking for an item is the sigmoid of their inner product."""

    users: Floats
    items: Floats

    def copy(self) -> "Embeddings":
        return Embeddings(self.users.copy(), self.items.copy())


def fit_bpr(likes: Ragged, item_count: int, config: BprConfig, random: Generator) -> Embeddings:
    shapes = (likes.size, config.dimensions), (item_count, config.dimensions)
    model = Embeddings(*(0.05 * random.standard_normal(shape, np.float32) for shape in shapes))
    for epoch in range(config.epochs):
        rate = config.learning_rate * (1 - epoch / config.epochs)
        bpr_epoch(model, likes, np.arange(likes.size, dtype=np.int32), rate, config.weight_decay, random)
    return model


@compiled
def bpr_epoch(
    model: Embeddings, likes: Ragged, users: Rows, rate: float, decay: float, random: Generator
) -> None:
    """One SGD step for each like of these users, against a random item that they have not liked."""
    step, keep = np.float32(rate), np.float32(1 - rate * decay)
    liked_by = np.full(len(model.items), -1, np.int32)
    for user in users:
        liked = likes.values[likes.starts[user] : likes.starts[user + 1]]
        for item in liked:
            liked_by[item] = user
        vector = model.users[user]
        for item in liked:
            other = int(random.random() * len(liked_by))
            if liked_by[other] == user:
                continue
            margin = np.float32(0)
            for column in range(len(vector)):
                margin += vector[column] * (model.items[item, column] - model.items[other, column])
            push = step / (np.float32(1) + np.float32(math.exp(margin)))
            for column in range(len(vector)):
                own, better, worse = vector[column], model.items[item, column], model.items[other, column]
                vector[column] = keep * own + push * (better - worse)
                model.items[item, column] = keep * better + push * own
                model.items[other, column] = keep * worse - push * own
