"""Fitting every part of a model to one set of rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from divrec.model.arrays import Ragged
from divrec.model.parts import Kernel, Model, Scorer
from divrec.model.vocabulary import Texts, Vocabulary
from divrec_training.calibration import UNCALIBRATED, fit_appetite, flat_weights
from divrec_training.config import Config
from divrec_training.data.dataset import Dataset
from divrec_training.data.split import Histories
from divrec_training.dgcn.trainer import fit_dgcn
from divrec_training.graph import Holdout
from divrec_training.indexing import exact_index
from divrec_training.pdgan.kernel import fit_kernel
from divrec_training.progress import Progress
from divrec_training.scoring.network import match_only
from divrec_training.scoring.signals import fit_signals
from divrec_training.scoring.taste import fit_taste
from divrec_training.towers import with_users


class Fit(NamedTuple):
    model: Model
    """With an exact index, a scorer that only matches, and uncalibrated weights."""
    epochs: dict[str, int]
    """The best epoch of each part that stops early."""
    curves: dict[str, Any]


@dataclass(frozen=True)
class Fitter:
    dataset: Dataset
    item_categories: Ragged
    config: Config
    device: torch.device
    random: np.random.Generator
    progress: Progress

    def fit(self, histories: Histories, until: Holdout | dict[str, int], label: str) -> Fit:
        """Stop early on a holdout, or after the epochs of an earlier fit."""
        config, categories, stage = self.config, self.item_categories, self.progress.stage
        graph = histories.graph(categories)
        with stage(f"{label} DGCN") as show:
            stop = until if isinstance(until, Holdout) else until.get("dgcn", config.dgcn.epochs)
            dgcn = fit_dgcn(graph, config.dgcn, self.device, stop, show)
        with stage(f"{label} the DPP kernel"):
            factors = fit_kernel(graph, config.kernel, self.random)
        with stage(f"{label} item signals"):
            taste = fit_taste(graph, config.scorer.taste_dimensions)
            signals = fit_signals(graph, histories.repeats[histories.fitted])
        popularity, variety = graph.log_popularity(), config.variety
        model = Model(
            *self._names,
            item_categories=categories,
            likes=histories.likes,
            strengths=histories.strengths,
            passed=histories.passed,
            popularity=popularity,
            by_popularity=np.argsort(-popularity, kind="stable").astype(np.int32),
            matching=with_users(dgcn.tower, histories.likes, histories.strengths, categories),
            taste=with_users(taste, histories.likes, histories.strengths, categories),
            scorer=Scorer(config.scorer.kind, signals, match_only()),
            kernel=Kernel(factors, config.kernel.ridge, variety.factor_weight, variety.category_weight),
            appetite=fit_appetite(histories.likes, categories, variety.personalisation),
            weights=flat_weights(variety.weights or UNCALIBRATED),
            index=exact_index(dgcn.tower.items),
        )
        return Fit(model, {"dgcn": dgcn.best_epoch}, {"dgcn": dgcn.curve})

    @cached_property
    def _names(self) -> tuple[Vocabulary, Vocabulary, Texts, Vocabulary]:
        data = self.dataset
        users, items, categories = map(Vocabulary.of, (data.user_ids, data.item_ids, data.category_names))
        return users, items, Texts.of(data.titles), categories
