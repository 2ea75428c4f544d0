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
from divrec_training.dgcn.trainer import Fitted, fit_dgcn
from divrec_training.graph import Holdout
from divrec_training.indexing import exact_index
from divrec_training.pdgan.kernel import fit_kernel
from divrec_training.pdgan.trainer import fit_generator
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
        variety, parts = config.variety, dict[str, Fitted]()

        def stop(part: str) -> Holdout | int | None:
            return until if isinstance(until, Holdout) else until.get(part)

        if config.matching == "dgcn":
            with stage(f"{label} DGCN") as show:
                parts["dgcn"] = fit_dgcn(graph, config.dgcn, self.device, stop("dgcn"), show)
        with stage(f"{label} the DPP kernel"):
            factors = fit_kernel(graph, config.kernel, self.random)
            kernel = Kernel(factors, config.kernel.ridge, variety.factor_weight, variety.category_weight)
        if "generator" in (config.matching, config.scorer.taste):
            with stage(f"{label} the generator") as show:
                end = config.generator.epochs if (end := stop("generator")) is None else end
                parts["generator"] = fit_generator(graph, kernel, config.generator, self.random, end, show)
        with stage(f"{label} item signals"):
            generator, dimensions = config.scorer.taste == "generator", config.scorer.taste_dimensions
            taste = parts["generator"].tower if generator else fit_taste(graph, dimensions, self.random)
            signals = fit_signals(graph, histories.repeats[histories.fitted], self.dataset.titles)
        popularity, matching = graph.log_popularity(), parts[config.matching].tower
        model = Model(
            *self._names,
            item_categories=categories,
            likes=histories.likes,
            strengths=histories.strengths,
            passed=histories.passed,
            popularity=popularity,
            by_popularity=np.argsort(-popularity, kind="stable").astype(np.int32),
            matching=with_users(matching, histories.likes, histories.strengths, categories),
            taste=with_users(taste, histories.likes, histories.strengths, categories),
            scorer=Scorer(config.scorer.kind, signals, match_only()),
            kernel=kernel,
            appetite=fit_appetite(histories.likes, categories, variety.personalisation),
            weights=flat_weights(variety.weights or UNCALIBRATED),
            index=exact_index(matching.items),
        )
        epochs = {name: part.best_epoch for name, part in parts.items()}
        return Fit(model, epochs, {name: part.curve for name, part in parts.items()})

    @cached_property
    def _names(self) -> tuple[Vocabulary, Vocabulary, Texts, Vocabulary]:
        data = self.dataset
        users, items, categories = map(Vocabulary.of, (data.user_ids, data.item_ids, data.category_names))
        return users, items, Texts.of(data.titles), categories
