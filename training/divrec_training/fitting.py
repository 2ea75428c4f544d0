"""Fitting everything that comes from one set of rows: embeddings, the kernel, tables and statistics."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch

from divrec.catalogue.paths import parents_of
from divrec.model.arrays import Floats, Ragged, Rows
from divrec.model.attributes import CATEGORY
from divrec.model.contents import Embedding, Kernel, Model, Neighbours, Placement, Scorer, Statistics, Terms
from divrec.model.events import Kind
from divrec.model.vocabulary import Texts, Vocabulary
from divrec.ranking.facets import Description, facet_names, facet_rows
from divrec_training.calibration import fit_appetite
from divrec_training.config import Config
from divrec_training.data.dataset import Dataset
from divrec_training.data.split import Histories, ages_of, histories_of
from divrec_training.dgcn.trainer import Fitted, fit_dgcn
from divrec_training.distributed import in_background
from divrec_training.embeddings import with_users
from divrec_training.graph import Graph, Holdout
from divrec_training.indexing import exact_index
from divrec_training.orders import best_orders, visits_of
from divrec_training.pdgan.facets import fit_facet_weights
from divrec_training.pdgan.kernel import fit_kernel
from divrec_training.pdgan.trainer import fit_generator
from divrec_training.progress import Progress
from divrec_training.scoring import neighbours
from divrec_training.scoring.least_squares import fit_least_squares, rank_for
from divrec_training.scoring.placements import RECIPES, flat_weights
from divrec_training.scoring.statistics import item_statistics
from divrec_training.scoring.terms import item_terms, stand_ins_of, with_postings

# Until validation says otherwise, the items without events get this share of all choices.
UNSOLD_SHARE = 0.02
MIN_CATEGORIES = 3


class Fit(NamedTuple):
    model: Model
    """With an exact index, and placements whose weights are the fixed ones."""
    epochs: dict[str, int]
    """The best epoch of each embedding that stops early."""
    curves: dict[str, Any]


class Signals(NamedTuple):
    """The parts of a model that do not depend on the papers' embeddings."""

    ranking: Embedding | None
    popularity: Floats
    by_popularity: Rows
    terms: Terms
    tables: dict[str, Neighbours]
    statistics: Statistics
    stand_ins: Rows


@dataclass(frozen=True)
class Fitter:
    dataset: Dataset
    item_categories: Ragged
    config: Config
    device: torch.device
    random: np.random.Generator
    progress: Progress

    def fit(self, data: Dataset, until: Holdout | dict[str, int], label: str) -> Fit:
        """`data` is all rows or some. Stop early on a holdout, or after an earlier fit's epochs."""
        config, categories, stage = self.config, self.item_categories, self.progress.stage
        rows, variety, fits = data.interactions, config.variety, dict[str, Fitted]()
        with stage(f"{label} histories"):
            histories = self._histories if data is self.dataset else histories_of(rows, len(data.user_ids))
            graph = histories.graph(categories)
            signals_of = in_background(partial(self._signals, data, histories, graph, *self.random.spawn(1)))

        def stop(name: str) -> Holdout | int | None:
            return until if isinstance(until, Holdout) else until.get(name)

        if config.matching == "dgcn":
            with stage(f"{label} DGCN") as show:
                fits["dgcn"] = fit_dgcn(graph, config.dgcn, self.device, stop("dgcn"), show)
        with stage(f"{label} the DPP kernel"):
            factors = fit_kernel(graph, config.kernel, self.random)
            kernel = Kernel(factors, config.kernel.ridge, variety.factor_weight, self._facet_weights(graph))
        if "generator" in (config.matching, config.scorer.taste):
            with stage(f"{label} the generator") as show:
                end = stop("generator")
                fits["generator"] = fit_generator(graph, kernel, config.generator, self.random, end, show)
        with stage(f"{label} item signals"):
            signals = signals_of()
            ranking = signals.ranking or fits["generator"].embedding
            matching, ranking = (
                with_users(embedding, histories.likes, histories.strengths, categories)
                for embedding in (fits[config.matching].embedding, ranking)
            )
            appetite = fit_appetite(histories.likes, categories, variety.personalisation)
            users, items, titles, names = self._names
        model = Model(
            users=users,
            event_starts=rows.starts(len(users)),
            events=rows.events,
            event_rules=data.event_rules,
            export=data.export,
            now=min(float(rows.events["time"][rows.fitted].max()), time.time()),  # a date may be mistyped
            items=items,
            titles=titles,
            categories=names,
            item_categories=categories,
            terms=signals.terms,
            offered=data.offered,
            fees=data.fees,
            exported=data.exported,
            stand_ins=signals.stand_ins,
            unsold_share=UNSOLD_SHARE,
            popularity=signals.popularity,
            by_popularity=signals.by_popularity,
            statistics=signals.statistics,
            neighbours=signals.tables,
            matching=matching,
            ranking=ranking,
            index=exact_index(matching.items),
            placements=_fixed_placements(config, signals.tables),
            kernel=kernel,
            appetite=appetite,
        )
        epochs = {name: fit.best_epoch for name, fit in fits.items()}
        return Fit(model, epochs, {name: fit.curve for name, fit in fits.items()})

    def _signals(
        self, data: Dataset, histories: Histories, graph: Graph, random: np.random.Generator
    ) -> Signals:
        """Nearly all in compiled loops, so that it can run beside DGCN."""
        scorer, rows, has_events = self.config.scorer, data.interactions, _has_events(data)
        # All rows decide what is fitted, so that the trial's scorers suit the final model.
        whole, is_learned, ranking = (
            self._histories.graph(self.item_categories),
            scorer.kind == "learned",
            None,
        )
        if scorer.taste == "least_squares":
            ranking = fit_least_squares(graph, scorer.taste_dimensions or rank_for(whole), random)
        popularity = graph.log_popularity()
        by_popularity = np.argsort(-popularity, kind="stable").astype(np.int32)
        known = by_popularity[has_events[by_popularity]]
        terms = with_postings(self._terms, known)
        tables = _tables(data, histories, graph, neighbours.alike(terms, has_events), with_visits=is_learned)
        if is_learned and whole.is_sparse:
            tables["related_onward"] = neighbours.two_steps(tables["related"], tables["related"])
        sold = np.concatenate([rows.events[histories.standing & rows.fitted], data.guest_events])
        sold = sold.compress(sold["weight"] > 0)
        statistics = item_statistics(graph, histories, sold["item"], ages_of(sold["time"], rows))
        stand_ins = stand_ins_of(terms, popularity, data.item_ids, known)
        return Signals(ranking, popularity, by_popularity, terms, tables, statistics, stand_ins)

    def _facet_weights(self, graph: Graph) -> dict[str, float]:
        """Clusters make the sets where there are no categories, and are a facet only if nothing else is."""
        variety, terms, weights = self.config.variety, self._terms, {}
        if not variety.category_weight:
            return {}
        if variety.learn_facets:
            names = dict(enumerate(self.dataset.category_names))
            items = Description(
                terms.of_items, graph.item_categories, parents_of(names, graph.category_count)
            )
            weights = fit_facet_weights(
                graph,
                [name for name in facet_names(terms) if names or name != CATEGORY],
                lambda name: facet_rows({name: 1}, terms, items),
                self.config.kernel.set_size,
                self.random,
            )
        return {name: variety.category_weight * weight for name, weight in (weights or {CATEGORY: 1}).items()}

    @cached_property
    def _histories(self) -> Histories:
        return histories_of(self.dataset.interactions, len(self.dataset.user_ids))

    @cached_property
    def _names(self) -> tuple[Vocabulary, Vocabulary, Texts, Vocabulary]:
        data = self.dataset
        users, items, categories = map(Vocabulary.of, (data.user_ids, data.item_ids, data.category_names))
        return users, items, Texts.of(data.titles), categories

    @cached_property
    def _terms(self) -> Terms:
        return item_terms(self.dataset)


def _has_events(data: Dataset) -> np.typing.NDArray[np.bool_]:
    """Being shown is no event of an item's own. One that the k-core drops has events all the same."""
    flags = np.zeros(len(data.item_ids), np.bool_)
    for events in data.interactions.events, data.guest_events:
        flags[events["item"][events["kind"] != Kind.IMPRESSION]] = True
    return flags


def _tables(
    data: Dataset, histories: Histories, graph: Graph, titles: Neighbours, with_visits: bool
) -> dict[str, Neighbours]:
    rows, guests = data.interactions, data.guest_events
    liked = rows.where(histories.standing & rows.fitted & ~data.fees[rows.item_rows])
    tables, size = {"title": titles, "related": neighbours.related(graph)}, graph.item_count
    orders = best_orders(liked.user_rows, liked.events, guests.compress(~data.fees[guests["item"]]))
    tables["reasons"] = neighbours.reasons(orders or neighbours.latest_likes(graph), size)
    if orders:
        ages = ages_of(orders.times, rows)
        tables["together"] = neighbours.together(orders, ages, size)
        tables["together_lasting"] = neighbours.together_lasting(orders, ages, size)
        # An item with few orders borrows from the items that are like it.
        tables["together_alike"] = neighbours.two_steps(titles, tables["together_lasting"])
    if visits := with_visits and visits_of(liked.user_rows, liked.events):
        tables["follows"] = neighbours.follows(visits, ages_of(visits.times, rows), size)
        tables["onward"] = neighbours.two_steps(tables["follows"], tables["follows"])
    return tables


def _fixed_placements(config: Config, tables: Mapping[str, Neighbours]) -> dict[str, Placement]:
    placements = {name: recipe.placement(tables) for name, recipe in RECIPES.items()}
    for_you, popular, kind = placements["for_you"], placements["popular"], config.scorer.kind
    if kind != "learned":  # the papers score every history in one way
        sigmoid = kind == "generator"
        for_you = replace(for_you, scorer=Scorer.linear({"taste" if sigmoid else "match": 1}, sigmoid))
        popular = replace(popular, scorer=replace(popular.scorer, sigmoid=sigmoid))
    if config.variety.weights:
        for_you = replace(for_you, weights=flat_weights(config.variety.weights))
    else:
        for_you = replace(for_you, min_categories=MIN_CATEGORIES)
    placements |= {"for_you": for_you, "popular": replace(popular, weights=for_you.weights)}
    if kind != "learned":
        placements["next"] = for_you
    if kind == "generator":  # it has a vector only for the users that it was trained on
        placements["newcomer"] = replace(for_you, scorer=Scorer.linear({"match": 1}, sigmoid=True))
    return placements
