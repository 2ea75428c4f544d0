"""Small models for tests."""

import torch

from divrec_training.config import configure
from divrec_training.pipeline import train
from divrec_training.progress import Progress

QUICK = {"dgcn": {"epochs": 3, "dimensions": 32}, "kernel": {"steps": 20}}


def train_quickly(dataset, seed=0, preset="default", overrides=QUICK):
    """(model, provenance)"""
    return train(dataset, configure(preset, overrides), seed, torch.device("cpu"), Progress(quiet=True))
