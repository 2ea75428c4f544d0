"""Small models for tests."""

import torch

from divrec.model.arrays import NO_ROWS
from divrec.ranking.history import fold, whole
from divrec.ranking.profile import Profile
from divrec.ranking.question import Query
from divrec.ranking.rules import parse_rules
from divrec_training.config import configure
from divrec_training.pipeline import train
from divrec_training.progress import Progress

QUICK = {"dgcn": {"epochs": 3, "dimensions": 32}, "kernel": {"steps": 20}}


def train_quickly(dataset, seed=0, preset="default", overrides=QUICK):
    """(model, provenance)"""
    return train(dataset, configure(preset, overrides), seed, torch.device("cpu"), Progress(quiet=True))


def likes_of(model, user_row):
    """Item rows, oldest first."""
    entries = fold(whole(events := model.events_of(user_row)), events).entries
    return entries["item"][entries["strength"] > 0]


def query_of(**options):
    """From the options of a request."""
    own = {name: options.pop(name) for name in Query._fields if name in options}
    return Query(**own, rules=parse_rules(**options))


def ranked(recommender, user, served=NO_ROWS, basket=NO_ROWS, **options):
    """The list for a profile, a user's row or None."""
    profile = user if isinstance(user, Profile) else recommender.profile(user)
    return recommender.recommend(recommender.question(profile, query_of(**options), basket), served)
