"""Small graphs whose right answers are known."""

import numpy as np
import torch

from divrec.model.arrays import Ragged
from divrec_training.graph import Graph, Holdout

CPU = torch.device("cpu")


def graph_of(likes, categories):
    likes = Ragged.from_lists(likes)
    ones = np.ones(len(likes.values), np.float32)
    return Graph(likes, ones, 0 * ones, Ragged.from_lists(categories))


def planted(users=400, tastes=4, categories=6, per_cell=8, home_share=0.7):
    """(graph, holdout). A user likes items of one taste, mostly in one category."""
    random, rows = np.random.default_rng(0), np.arange(tastes * categories * per_cell)
    taste_of, category_of = rows % tastes, rows // tastes % categories
    likes, wanted = [], []
    for user in range(users):
        at_home = category_of == user // tastes % categories
        chances = (taste_of == user % tastes) * np.where(
            at_home, home_share * (categories - 1), 1 - home_share
        )
        chosen = random.permutation(random.choice(rows, 12, replace=False, p=chances / chances.sum()))
        likes.append(chosen[:9])
        wanted.append(chosen[9:])
    holdout = Holdout(np.arange(users, dtype=np.int32), Ragged.from_lists(wanted))
    return graph_of(likes, category_of[:, None]), holdout


def frequencies(draws, size):
    return np.bincount(np.asarray(draws).ravel(), minlength=size) / np.asarray(draws).size
