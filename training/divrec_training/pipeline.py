"""split -> fit -> learn and calibrate each placement -> measure -> refit on all rows -> index -> check"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from itertools import chain, pairwise
from typing import NamedTuple

import faiss
import numpy as np
import orjson
import torch

from divrec.catalogue.items import Catalogue
from divrec.errors import DivrecError
from divrec.model.arrays import Ragged
from divrec.model.artifact import Provenance, check
from divrec.model.contents import Model, Placement, Scorer
from divrec.model.events import Kind
from divrec.ranking.features import repeats
from divrec.recommender import Recommender
from divrec_training.calibration import STRETCH_ENDS, calibrate
from divrec_training.config import Config
from divrec_training.data.dataset import Dataset
from divrec_training.data.split import Split, histories_of, split
from divrec_training.distributed import in_background
from divrec_training.evaluation.placements import compare_placements
from divrec_training.evaluation.validation import measure, refit_fault
from divrec_training.fitting import Fit, Fitter
from divrec_training.graph import Holdout
from divrec_training.indexing import with_fast_index
from divrec_training.progress import Progress
from divrec_training.replay import Case, Replay, for_you_cases, with_newest_unsold
from divrec_training.scoring.clusters import with_clusters
from divrec_training.scoring.least_squares import fit_least_squares
from divrec_training.scoring.network import LONG_LIST, SHORT_LIST, examples_of, fit_scorer
from divrec_training.scoring.placements import RECIPES, is_supported
from divrec_training.variants import pooled, with_variants

# The share of validation users whose rows choose nothing, so that their figures are honest.
REPORTING_SHARE = 0.3
# Lists other than "for you" are asked with a purpose, so variety may cost only this share of the budget.
SHORT_BUDGET, SHORT_CASES = 1 / 6, 2000
# With fewer cases than this, the ones that were kept for the report are worth learning from afterwards.
FEW_CASES = 4000
MIN_UNSOLD_SHARE, UNTIMED_UNSOLD_SHARE = 0.005, 0.001


class Trial(NamedTuple):
    """A finished model of all rows but the held-out ones."""

    fitter: Fitter
    fit: Fit
    holdout: Holdout
    tuning: Holdout
    reporting: Holdout
    learning_cases: dict[str, list[Case]]
    reporting_cases: list[Case]
    """Of the placements other than "for you"."""


def train(
    dataset: Dataset, config: Config, seed: int, device: torch.device, progress: Progress
) -> tuple[Model, Provenance]:
    trial = run_trial(pooled(dataset), config, seed, device, progress)
    with progress.stage("Measuring on held-out rows"):
        metrics, lift = measure(trial.fit.model, trial.reporting)
        placements = compare_placements(trial.fit.model, trial.reporting_cases)
    model, index = refit(trial)
    libraries = {name: version(name) for name in ("divrec", "numpy", "numba", "torch")}
    with progress.stage("Checking the model"):
        fault, fingerprint = refit_fault(trial.fit.model, model, trial.holdout), _fingerprint(dataset)
        model = with_variants(model, dataset)
    return model, Provenance(
        data=dataset.summary,
        fingerprint=fingerprint,
        config=config.model_dump(mode="json"),
        seed=seed,
        libraries=libraries | {"faiss": faiss.__version__},
        metrics=metrics | {"placements": placements, "training": trial.fit.curves, "index": index},
        lift=lift,
        fault=fault,
    )


def run_trial(dataset: Dataset, config: Config, seed: int, device: torch.device, progress: Progress) -> Trial:
    if not (dataset.interactions.fitted & (dataset.interactions.weights > 0)).any():
        raise DivrecError("no row counts as liking an item, so there is nothing to learn from")
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    with progress.stage("Holding out validation rows"):
        parts = split(dataset, config.validation_share, random)
        cut = int(len(parts.holdout) * REPORTING_SHARE)
        reporting, tuning = parts.holdout.part(stop=cut), parts.holdout.part(cut)
        fitter = Fitter(dataset, _categories(parts.kept, seed), config, device, random, progress)
    fit = fitter.fit(parts.kept, tuning if len(tuning) else {}, "Fitting")
    check(fit.model)
    # What is out of stock today was on offer when it was chosen.
    was_chosen = np.bincount(dataset.interactions.item_rows, minlength=len(dataset.item_ids)) > 0
    offered = dataset.offered | (was_chosen & ~dataset.fees)
    with progress.stage("Building a trial index"):
        model = with_fast_index(replace(fit.model, offered=offered), random)[0]
    model = replace(model, unsold_share=_unsold_share(model, parts))
    with progress.stage("Replaying held-out rows"):
        with_unsold = with_newest_unsold(model)
        cases, reporting_cases = _cases(model, with_unsold, parts, tuning, reporting, seed)
    names = [name for name in cases if cases[name] and (name == "for_you" or config.scorer.kind == "learned")]
    models = {name: with_unsold if name == "new" else model for name in names}
    # The next placement's scorer learns while this one is calibrated.
    learning = (_learning(fitter, models[name], name, cases[name]) for name in names)
    scorers = (scorer for scorer, _ in pairwise(chain(learning, [_no_scorer])))
    for name in names:
        with progress.stage(f"Fitting the placement {name}"):
            tried = _with_scorer(replace(models[name], placements=model.placements), name, next(scorers)())
            model = replace(model, placements=_calibrated(config, tried, name, cases[name]).placements)
    return Trial(fitter, fit._replace(model=model), parts.holdout, tuning, reporting, cases, reporting_cases)


def refit(trial: Trial) -> tuple[Model, dict[str, object]]:
    """The model of all rows, with the trial's epochs and placements; and its kind of index."""
    fitter, tried = trial.fitter, trial.fit.model
    # A scorer can only learn from likes that its model has not seen, so it stays with the trial model.
    with fitter.progress.stage("Replaying for the final scorers"):
        scorers = {"for_you": _learning(fitter, tried, "for_you", for_you_cases(trial.holdout))}
        if 0 < len(cases := trial.learning_cases["next"]) < FEW_CASES:
            reported = [case for case in trial.reporting_cases if case.placement == "next"]
            scorers["next"] = _learning(fitter, tried, "next", cases + reported)
    model = fitter.fit(fitter.dataset, trial.fit.epochs, "Refitting").model
    with fitter.progress.stage("Refitting the scorers"):
        for name, scorer in scorers.items():
            tried = _with_scorer(tried, name, scorer())
    # With all rows, the data can cross the line at which a table is made.
    if model.neighbours.keys() != tried.neighbours.keys():
        tables = {name: model.neighbours.get(name, table) for name, table in tried.neighbours.items()}
        model = replace(model, neighbours=tables)
    model = replace(model, placements=tried.placements, unsold_share=tried.unsold_share)
    check(model)
    with fitter.progress.stage("Building the index"):
        return with_fast_index(model, fitter.random)


def _cases(
    model: Model, with_unsold: Model, parts: Split, tuning: Holdout, reporting: Holdout, seed: int
) -> tuple[dict[str, list[Case]], list[Case]]:
    """Each placement's cases to learn from, and the cases to report on. No customer is in both."""
    kept, users = parts.kept.interactions, np.arange(len(model.users), dtype=np.int32)
    model_rows = np.where(np.isin(users, kept.user_rows[kept.fitted]), users, -1)
    replayed = Replay(model, parts.later, model_rows, parts.later_guests, seed).cases()
    simulated = Replay(with_unsold, parts.later, model_rows, parts.later_guests, seed).new()
    customers = np.unique([case.customer for cases in (*replayed.values(), simulated) for case in cases])
    others = np.setdiff1d(customers, parts.holdout.users)
    others = others[np.random.default_rng(seed).random(len(others)) < REPORTING_SHARE]
    reported = {*reporting.users.tolist(), *others.tolist()}
    learning = {
        name: [case for case in cases if case.customer not in reported]
        for name, cases in (replayed | {"new": simulated}).items()
    }
    return (
        {"for_you": for_you_cases(tuning), **learning},
        [case for cases in replayed.values() for case in cases if case.customer in reported],
    )


def _learning(fitter: Fitter, model: Model, name: str, cases: Sequence[Case]) -> Callable[[], Scorer | None]:
    """Start fitting a placement's scorer. Returns a wait for it; None is for too little to learn from."""
    config, features = fitter.config.scorer, RECIPES[name].features
    if name == "for_you" and (model.events["kind"] == Kind.INTEREST).any():
        features += repeats.NAMES  # what was only looked at is a candidate too
    features = tuple(f for f in features if f not in config.ignore and is_supported(f, model.neighbours))
    if config.kind != "learned" or not features:
        return _no_scorer
    schedule = LONG_LIST if name == "for_you" else SHORT_LIST
    examples = examples_of(Recommender(Catalogue(model)), cases, features, schedule, fitter.random)
    if examples is None:
        return _no_scorer
    return in_background(partial(fit_scorer, examples, features, schedule, *fitter.random.spawn(1)))


def _no_scorer() -> Scorer | None:
    return None


def _with_scorer(model: Model, name: str, scorer: Scorer | None) -> Model:
    return _with(model, {name: replace(model.placements[name], scorer=scorer)}) if scorer else model


def _calibrated(config: Config, model: Model, name: str, cases: Sequence[Case]) -> Model:
    # What goes with an item often has a title like its own, so a short list spends only on categories.
    budget = config.variety.recall_budget * SHORT_BUDGET if len(model.categories) else 0.0
    stretches, names = 1, [name]
    if name != "for_you":
        cases = cases[:SHORT_CASES]
    else:
        if config.variety.weights:
            return model
        budget, stretches = config.variety.recall_budget, len(STRETCH_ENDS)
        names += ["popular"] if config.scorer.kind == "learned" else ["popular", "next", "newcomer"]
    if (weights := calibrate(Recommender(Catalogue(model)), cases, budget, stretches)) is None:
        return model
    return _with(
        model, {n: replace(model.placements[n], weights=weights) for n in names if n in model.placements}
    )


def _with(model: Model, placements: Mapping[str, Placement]) -> Model:
    return replace(model, placements={**model.placements, **placements})


def _unsold_share(model: Model, parts: Split) -> float:
    """Unless some were chosen, nothing was launched in the held-out period, and it says nothing."""
    wanted = parts.holdout.wanted.values
    chosen = np.count_nonzero(model.is_new[wanted])
    if not chosen:
        return model.unsold_share
    # Without times, those are only the long tail, which a popular stand-in flatters.
    return max(chosen / len(wanted), MIN_UNSOLD_SHARE) if parts.later.timed else UNTIMED_UNSOLD_SHARE


def _categories(data: Dataset, seed: int) -> Ragged:
    categories = data.item_categories
    if categories.lengths.all():
        return categories
    graph = histories_of(data.interactions, len(data.user_ids)).graph(categories)
    vectors = fit_least_squares(graph, 32, np.random.default_rng(seed)).items
    return with_clusters(categories, len(data.category_names), vectors, seed)


def _fingerprint(dataset: Dataset) -> str:
    names = dataset.user_ids, dataset.item_ids, dataset.category_names
    digest = hashlib.sha256(orjson.dumps([*names, dataset.group_ids]))
    rows = dataset.interactions
    for array in (rows.user_rows, rows.events, rows.fitted, dataset.guest_events, *dataset.item_categories):
        digest.update(np.ascontiguousarray(array).view(np.uint8).data)
    return digest.hexdigest()
