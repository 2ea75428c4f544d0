"""split -> fit -> learn the scorer -> calibrate -> measure -> refit on all rows -> index"""

import hashlib
from dataclasses import replace
from importlib.metadata import version
from typing import NamedTuple

import faiss
import numpy as np
import orjson
import torch

from divrec.catalogue.items import Catalogue
from divrec.errors import DivrecError
from divrec.model.arrays import Ragged
from divrec.model.artifact import Provenance, require_finite
from divrec.model.parts import Model, Network
from divrec.recommender import Recommender
from divrec_training.calibration import calibrate
from divrec_training.config import Config
from divrec_training.data.dataset import Dataset
from divrec_training.data.split import Histories, histories_of, split
from divrec_training.evaluation.validation import measure
from divrec_training.fitting import Fit, Fitter
from divrec_training.graph import Holdout
from divrec_training.indexing import with_fast_index
from divrec_training.machines import gathered
from divrec_training.progress import Progress
from divrec_training.scoring.clusters import with_clusters
from divrec_training.scoring.network import fit_network
from divrec_training.scoring.taste import fit_taste

# The share of validation users whose rows choose nothing, so that their figures are honest.
REPORTING_SHARE = 0.3


class Trial(NamedTuple):
    """A finished model of all rows but the held-out ones."""

    fitter: Fitter
    fit: Fit
    holdout: Holdout
    tuning: Holdout
    reporting: Holdout


def train(
    dataset: Dataset, config: Config, seed: int, device: torch.device, progress: Progress
) -> tuple[Model, Provenance]:
    fingerprint = _fingerprint(dataset)
    if len(set(gathered(fingerprint))) > 1:
        raise DivrecError(
            "the training processes read different data; give them all the same files and events"
        )
    trial = run_trial(dataset, config, seed, device, progress)
    with progress.stage("Measuring on held-out rows"):
        metrics, lift = measure(trial.fit.model, trial.reporting)
    model, index = refit(trial)
    libraries = {name: version(name) for name in ("divrec", "numpy", "numba", "torch")}
    return model, Provenance(
        data=dataset.summary,
        fingerprint=fingerprint,
        config=config.model_dump(mode="json"),
        seed=seed,
        libraries=libraries | {"faiss": faiss.__version__},
        metrics=metrics | {"training": trial.fit.curves, "index": index},
        lift=lift,
    )


def run_trial(dataset: Dataset, config: Config, seed: int, device: torch.device, progress: Progress) -> Trial:
    if not (dataset.interactions.fitted & (dataset.interactions.weights > 0)).any():
        raise DivrecError("no row counts as liking an item, so there is nothing to learn from")
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    with progress.stage("Holding out validation rows"):
        rows, holdout = split(dataset, config.validation_share, random)
        cut = int(len(holdout) * REPORTING_SHARE)
        reporting, tuning = holdout.part(stop=cut), holdout.part(cut)
        histories = histories_of(rows, len(dataset.user_ids))
        fitter = Fitter(dataset, _categories(dataset, histories, seed), config, device, random, progress)
    fit = fitter.fit(histories, tuning if len(tuning) else {}, "Fitting")
    require_finite(fit.model)
    model = with_fast_index(fit.model, random)[0]
    network = _network(fitter, model, tuning, "Fitting the scorer")
    model = replace(model, scorer=replace(model.scorer, network=network))
    if config.variety.weights is None:
        with progress.stage("Calibrating variety"):
            weights = calibrate(Recommender(Catalogue(model)), tuning, config.variety.recall_budget)
            model = replace(model, weights=weights)
    return Trial(fitter, fit._replace(model=model), holdout, tuning, reporting)


def refit(trial: Trial) -> tuple[Model, dict[str, object]]:
    """The model of all rows, with the trial's epochs and weights; and its kind of index."""
    fitter, tried = trial.fitter, trial.fit.model
    histories = histories_of(fitter.dataset.interactions, len(fitter.dataset.user_ids))
    model = fitter.fit(histories, trial.fit.epochs, "Refitting").model
    # A scorer can only learn from likes that its model has not seen, so it stays with the trial model.
    network = _network(fitter, tried, trial.holdout, "Refitting the scorer")
    model = replace(model, scorer=replace(model.scorer, network=network), weights=tried.weights)
    require_finite(model)
    with fitter.progress.stage("Building the index"):
        return with_fast_index(model, fitter.random)


def _network(fitter: Fitter, model: Model, holdout: Holdout, label: str) -> Network:
    if model.scorer.kind != "learned":
        return model.scorer.network
    with fitter.progress.stage(label):
        return fit_network(Recommender(Catalogue(model)), holdout, fitter.config.scorer.ignore, fitter.random)


def _categories(dataset: Dataset, histories: Histories, seed: int) -> Ragged:
    categories = dataset.item_categories
    if categories.lengths.all():
        return categories
    tastes = fit_taste(histories.graph(categories), 32, np.random.default_rng(seed)).items
    return with_clusters(categories, len(dataset.category_names), tastes, seed)


def _fingerprint(dataset: Dataset) -> str:
    digest = hashlib.sha256(orjson.dumps([dataset.user_ids, dataset.item_ids, dataset.category_names]))
    rows = dataset.interactions
    for array in (rows.user_rows, rows.events, rows.fitted, dataset.guest_events, *dataset.item_categories):
        digest.update(np.ascontiguousarray(array).view(np.uint8).data)
    return digest.hexdigest()
