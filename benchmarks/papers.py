"""The tables of docs/papers.md, as Markdown.

python benchmarks/papers.py DATA [--tables beauty tafeng ml100k] [--seeds 3]

DATA has a folder for each set, with train.parquet, items.parquet and test.parquet. Every figure is a mean
over seeds on the test rows, which choose nothing. A ± is the standard deviation over seeds.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.stats import spearmanr

from divrec.catalogue.items import Catalogue
from divrec.model.arrays import Ragged
from divrec.ranking.encode import neighbour_shares
from divrec.ranking.rungs import POOL_SIZES, rung_count
from divrec.ranking.select import Pool
from divrec.recommender import Recommender
from divrec_training.config import configure
from divrec_training.data.load import load_dataset
from divrec_training.data.options import DataOptions
from divrec_training.data.split import histories_of
from divrec_training.dgcn.trainer import fit_dgcn
from divrec_training.embeddings import with_users
from divrec_training.evaluation.external import holdout_of
from divrec_training.evaluation.methods import matrix_factorisation, popularity, rerankings, served
from divrec_training.evaluation.metrics import METRICS, list_figures
from divrec_training.evaluation.rerankers import category_variety, dpp
from divrec_training.evaluation.scoring import compare
from divrec_training.graph import Holdout
from divrec_training.pdgan.bpr import Embeddings
from divrec_training.pdgan.config import KernelConfig
from divrec_training.pdgan.kernel import fit_kernel
from divrec_training.pdgan.players import best_unseen
from divrec_training.pdgan.trainer import Gan
from divrec_training.pipeline import refit, run_trial
from divrec_training.progress import Progress
from divrec_training.scoring.placements import flat_weights

CPU = torch.device("cpu")

# The preset, made quick enough for 27 fits.
TAFENG = {"batch_size": 8192, "epochs": 8}
TAFENG_USERS = 4000
# alpha, beta, gamma: none, each alone, and the preset's.
STRENGTHS = [
    (0, 0, 0),
    *((alpha, 0, 0) for alpha in (1, 8)),
    *((0, beta, 0) for beta in (0.1, 0.2, 0.45)),
    *((0, 0, gamma) for gamma in (0.02, 0.1)),
    (1, 0.45, 0.02),
]
ALPHAS = (0.5, 0.75, 0.9, 0.95, 0.98, 1.0)
TRAININGS = {
    "preset": {},
    "BPR loss alone": {"generator_rate": 0.0},
    "as written": {
        "samples": 1,
        "exploration": 0.0,
        "anchor_rate": 0.0,
        "generator_rate": 0.01,
        "discriminator_rate": 0.01,
    },
}


class Table:
    """Collects one figure for each seed in each cell."""

    def __init__(self, title):
        self.title, self.rows = title, defaultdict(lambda: defaultdict(list))

    def add(self, row, figures):
        for column, value in figures.items():
            self.rows[row][column].append(value)

    def print(self):
        columns = list(dict.fromkeys(column for cells in self.rows.values() for column in cells))
        print(f"\n| {self.title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
        for row, cells in self.rows.items():
            print(f"| {row} | {' | '.join(self._cell(cells[column]) for column in columns)} |", flush=True)

    @staticmethod
    def _cell(values):
        if not values:
            return ""
        places = 3 if abs(np.mean(values)) < 2 else 2
        spread = f" ±{np.std(values, ddof=1):.{places}f}" if len(values) > 1 else ""
        return f"{np.mean(values):.{places}f}{spread}"


def read(folder):
    train = DataOptions(interactions=str(folder / "train.parquet"), items=str(folder / "items.parquet"))
    return load_dataset(train), load_dataset(DataOptions(interactions=str(folder / "test.parquet")))


def trial_of(dataset, preset, seed):
    return run_trial(dataset, configure(preset, {}), seed, CPU, Progress(quiet=True))


def beauty(folder, seeds):
    (dataset, test), table = read(folder), Table("Beauty")
    for seed in seeds:
        model = refit(trial_of(dataset, "dgcn", seed))[0]
        recommender, holdout = Recommender(Catalogue(model)), holdout_of(model, test)[0]
        methods = popularity(recommender), matrix_factorisation(model), served(recommender, 0.5)
        for method in methods:
            short, long = compare(model, [method], holdout, (100, 300))
            figures = {
                "Recall@300": long["recall"],
                "Hit ratio@300": long["hit_ratio"],
                "Coverage@100": short["coverage"],
                "Coverage@300": long["coverage"],
            }
            table.add(method.name.replace("divrec", "DGCN"), figures)
    table.print()


def tafeng(folder, seeds):
    """DGCN alone, with exact search."""
    (dataset, test), table = read(folder), Table("Ta-Feng: alpha, beta, gamma")
    categories, user_count = dataset.item_categories, len(dataset.user_ids)
    everything, holdout = histories_of(dataset.interactions, user_count), rows_of(dataset, test)
    holdout = holdout.part(stop=TAFENG_USERS)
    likes, strengths, graph = everything.likes, everything.strengths, everything.graph(categories)

    def figures(lists):
        means = list_figures(lists, holdout.wanted, categories, np.array([300])).mean(axis=0)[0]
        return {f"{name.capitalize()}@300": means[METRICS.index(name)] for name in ("recall", "coverage")}

    for seed in seeds:
        for alpha, beta, gamma in STRENGTHS:
            config = configure("dgcn", {"dgcn": TAFENG | {"alpha": alpha, "beta": beta, "gamma": gamma}}).dgcn
            torch.manual_seed(seed)
            fitted = fit_dgcn(graph, config, CPU, config.epochs)
            embedding = with_users(fitted.embedding, likes, strengths, categories)
            vectors, name = Embeddings(embedding.users, embedding.items), f"{alpha}, {beta}, {gamma}"
            table.add(name, figures(best_unseen(vectors, likes, holdout.users, 300)))
            accuracy = fitted.curve[-1]["classifier_accuracy"]
            table.add(name, {"Classifier accuracy": accuracy, "Largest category": dominance(graph, alpha)})
            if not (alpha or beta or gamma):
                table.add(f"{name} + DPP", figures(reranked(vectors, likes, holdout.users, categories)))
    table.print()


def rows_of(dataset, test):
    """The test likes in the training set's rows. The sets have no unknown id and no repeated pair."""
    rows = test.interactions
    users = np.searchsorted(dataset.user_ids, test.user_ids)[rows.user_rows]
    items = np.searchsorted(dataset.item_ids, test.item_ids)[rows.item_rows]
    wanted = Ragged.from_pairs(users, items, len(dataset.user_ids))
    users = np.random.default_rng(0).permutation(np.unique(users)).astype(np.int32)
    return Holdout(users, wanted.take(users))


def reranked(vectors, likes, users, categories):
    sizes, kernel = POOL_SIZES[: rung_count(300)], category_variety(categories)
    best = best_unseen(vectors, likes, users, sizes[-1])
    pools = (
        Pool(best.at(at), vectors.items[best.at(at)] @ vectors.users[user], sizes)
        for at, user in enumerate(users)
    )
    return Ragged.from_lists(dpp(pool, kernel, 0.1, 300) for pool in pools)


def dominance(graph, alpha):
    """The share of a user's sampled neighbours that fall in their most liked category, on average."""
    shares = neighbour_shares(graph.likes, graph.strengths, graph.item_categories, float(alpha), 0.0)
    members = np.zeros((graph.item_count, graph.category_count), np.float32)
    members[graph.item_categories.owners, graph.item_categories.values] = 1
    active = np.flatnonzero(graph.likes.lengths)
    largest = (graph.matrix(graph.strengths)[active] @ members).argmax(axis=1)
    return (graph.matrix(shares)[active] @ members)[np.arange(len(active)), largest].mean()


def ml100k(folder, seeds):
    dataset, test = read(folder)
    genres = len(dataset.category_names)
    tables = [Table(title) for title in ("MovieLens-100k", "Alpha", "Epoch", "Kernel objective")]
    main, sweep, curve, bias = tables

    def figures(model, method):
        rows = compare(model, [method], holdout, (3, 5))
        return {f"P@{row['k']}": row["precision"] for row in rows} | {
            f"CC@{row['k']}": row["coverage"] / genres for row in rows
        }

    def at_alpha(model, alpha):
        for_you = replace(model.placements["for_you"], weights=flat_weights(((1 - alpha) / alpha,) * 2))
        return served(
            Recommender(Catalogue(replace(model, placements={**model.placements, "for_you": for_you}))), 0.5
        )

    for seed in seeds:
        trial = trial_of(dataset, "pdgan", seed)
        config, model = trial.fitter.config, refit(trial)[0]
        before = refit(trial._replace(fit=trial.fit._replace(epochs={"generator": 0})))[0]
        plain, holdout = Recommender(Catalogue(before)), holdout_of(model, test)[0]
        for method in served(plain, 0.0)._replace(name="MF-BPR"), *rerankings(plain, [0.1])[:2]:
            main.add(method.name, figures(before, method))
        main.add("PD-GAN before any adversarial epoch", figures(before, served(plain, 0.5)))
        main.add("PD-GAN", figures(model, served(Recommender(Catalogue(model)), 0.5)))
        for alpha in ALPHAS:
            mmr, category_dpp, _ = rerankings(plain, [1 - alpha])
            methods = {
                "MMR": mmr,
                "DPP": category_dpp,
                "Before": at_alpha(before, alpha),
                "PD-GAN": at_alpha(model, alpha),
            }
            for name, method in methods.items():
                found = figures(model, method)
                sweep.add(alpha, {f"{name} {key}": found[key] for key in ("P@3", "CC@3")})
        graph = histories_of(dataset.interactions, len(dataset.user_ids)).graph(model.item_categories)
        for name, changes in TRAININGS.items():
            gan = Gan(
                graph,
                model.kernel,
                replace(config.generator, validation_k=3, **changes),
                np.random.default_rng(seed),
            )
            for epoch in range(0, config.generator.epochs + 1, 10):
                for _ in range(min(epoch, 10)):
                    gan.epoch()
                found = gan.validate(holdout)
                curve.add(
                    epoch, {f"{name} P@3": found["precision"], f"{name} CC@3": found["coverage"] / genres}
                )
        for objective in "likelihood", "pairwise":
            bias.add(objective, popularity_bias(graph, objective, seed))
    for table in tables:
        table.print()


def popularity_bias(graph, objective, seed):
    """With free factors of free length, as in the paper: the bias lives in the kernel's diagonal.

    The ridge is small, or it alone would make sets of hundreds, and the likelihood would zero the factors.
    """
    free = {"row_lengths": "free", "category_factors": False, "weight_decay": 0.01}
    config = KernelConfig(objective=objective, ridge=0.001, steps=500, learning_rate=0.02, **free)
    torch.manual_seed(seed)
    factors, likes = fit_kernel(graph, config, np.random.default_rng(seed)), graph.popularity()
    diagonal, likes = np.square(factors).sum(axis=1)[likes > 0], likes[likes > 0]
    return {
        "Rank correlation with likes": spearmanr(diagonal, likes)[0],
        "Mean likes of the 50 largest": likes[diagonal.argsort()[-50:]].mean(),
        "Mean likes of an item": likes.mean(),
    }


def main():
    sets = {"beauty": beauty, "tafeng": tafeng, "ml100k": ml100k}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="+", choices=sets, default=list(sets))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.tables:
        sets[name](arguments.data / name, range(arguments.seeds))


if __name__ == "__main__":
    main()
