"""The tables and the chart of docs/quality.md.

    python benchmarks/quality.py DATA [--sets beauty ...] [--ablation] [--titles] [--chart docs/curves.svg]

DATA has a folder for each set, with train.parquet, items.parquet, test.parquet and peers.csv. Models are
trained with the default settings and seed. The test rows choose nothing.
"""

import argparse
import math
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import torch

from divrec.catalogue.items import Catalogue
from divrec.ranking.features.table import vote_names
from divrec.ranking.question import Query
from divrec.recommender import Recommender
from divrec_training import fitting, pipeline
from divrec_training.config import configure
from divrec_training.data.load import load_dataset
from divrec_training.data.options import DataOptions
from divrec_training.evaluation.charts import HEIGHT, WIDTH, Line, Point, chart
from divrec_training.evaluation.external import holdout_of
from divrec_training.evaluation.methods import histories_in
from divrec_training.evaluation.scoring import user_figures
from divrec_training.graph import Holdout
from divrec_training.pipeline import refit, run_trial
from divrec_training.progress import Progress
from divrec_training.replay import for_you_cases

SETS = ("beauty", "ml100k", "anime", "tafeng", "journey")
LENGTHS = (10, 100, 300)
KNOB = (0, 0.25, 0.5, 0.6, 0.75, 1)
SAMPLE, MAX_USERS = 4000, 10_500
SEEN = ("title", "brand", "department")
COUNTS = [
    "recent",
    "trending",
    "surging",
    "age",
    "repeat_rate",
    "fan_activity",
    "sales",
    "trending_sales",
    "cycle",
]
ABLATIONS = {
    "no scorer: DGCN's score alone": {"scorer": {"kind": "match"}},
    "no least-squares feature": {"scorer": {"ignore": ["taste"]}},
    "no related-item features": {
        "scorer": {"ignore": [*vote_names("related"), *vote_names("related_onward")]}
    },
    "least squares always of rank 64": {"scorer": {"taste_dimensions": 64}},
    "no title feature": {"scorer": {"ignore": ["title", "title_of_latest"]}},
    "no item statistics but popularity": {"scorer": {"ignore": COUNTS}},
    "no learned kernel": {"variety": {"factor_weight": 0, "learn_facets": False}},
    "no low-rank factors": {"variety": {"factor_weight": 0}},
    "low-rank factors alone": {"variety": {"factor_weight": 1, "category_weight": 0}},
    "generator for least squares, pre-trained": {
        "scorer": {"taste": "generator"},
        "generator": {"epochs": 0},
    },
    "generator for least squares, adversarial": {
        "scorer": {"taste": "generator"},
        "generator": {"epochs": 10},
    },
    "DGCN without its three mechanisms": {"dgcn": {"alpha": 0, "beta": 0, "gamma": 0}},
}


class Anonymous(Recommender):
    """Knows each user only by a copy of their history."""

    def profile(self, user_row):
        return super().profile(None, recent=super().profile(user_row).likes)


class Bench:
    def __init__(self, folder, items=None):
        self.name, self.peers = folder.name, pl.read_csv(folder / "peers.csv").sort("coverage")
        self.data = load_dataset(
            DataOptions(str(folder / "train.parquet"), str(items or folder / "items.parquet"))
        )
        self.items, self._dgcn = pl.read_parquet(folder / "items.parquet"), {}
        self.model = self.train({})
        test = load_dataset(DataOptions(str(folder / "test.parquet")))
        # Of very many users, an even sample by id, as judge.py takes.
        step = math.ceil(len(test.user_ids) / MAX_USERS)
        test = replace(test, interactions=test.interactions.where(test.interactions.user_rows % step == 0))
        self.test = holdout_of(self.model, test)[0]
        self.sample = self.test.part(stop=SAMPLE)

    def train(self, overrides):
        """Variants with the same DGCN settings share its fits, which saves time and noise."""
        fit_dgcn = fitting.fit_dgcn

        def remembered(graph, config, device, until, show):
            if (key := (config, isinstance(until, Holdout))) not in self._dgcn:
                self._dgcn[key] = fit_dgcn(graph, config, device, until, show), torch.get_rng_state()
            torch.set_rng_state(self._dgcn[key][1])
            return self._dgcn[key][0]

        fitting.fit_dgcn = remembered
        try:
            config = configure("default", overrides)
            return refit(run_trial(self.data, config, 0, torch.device("cpu"), Progress(quiet=True)))[0]
        finally:
            fitting.fit_dgcn = fit_dgcn

    def figures(self, model, holdout, diversity=0.5, kind=Recommender):
        """Users x lengths: recall, and coverage."""
        figures = user_figures(kind(Catalogue(model)), holdout, LENGTHS, diversity)
        return np.stack([figures["recall"], figures["coverage"]]).astype(float)

    def frontier(self, k):
        """At each of the peers' coverages, the best recall that any peer has with at least as much."""
        peers = self.peers.filter(pl.col("k") == k)
        return peers["coverage"].to_numpy(), peers["recall"].cum_max(reverse=True).to_numpy()

    def ratios(self, model, holdout):
        """For each length: recall and coverage, each over the plain peer's, and recall over the frontier."""
        rows = []
        for k, recall, coverage in zip(LENGTHS, *self.figures(model, holdout).mean(axis=1), strict=True):
            plain = self.peers.filter((pl.col("k") == k) & (pl.col("reranker") == "none")).row(0, named=True)
            best = np.interp(coverage, *self.frontier(k))
            rows.append(
                (recall, coverage, recall / plain["recall"], coverage / plain["coverage"], recall / best)
            )
        return np.array(rows)

    def pool_coverage(self, model):
        """The categories among the first rung's candidates."""
        recommender = Recommender(Catalogue(model))
        questions = (recommender.question(recommender.profile(user), Query(10)) for user in self.sample.users)
        return np.mean([len(set(model.item_categories.take(recommender.match(q)).values)) for q in questions])

    def distinct(self, model, column, k, diversity=0.5):
        """The mean number of an item column's values in a list."""
        values = {item_id: str(value) for item_id, value in self.items.select("item_id", column).iter_rows()}
        lists = lists_of(model, self.sample.users, k, diversity)
        return np.mean([len({values[model.items[row]] for row in rows}) for rows in lists])

    def curves(self):
        means = [self.figures(self.model, self.test, level).mean(axis=1) for level in KNOB]
        for at, k in enumerate(LENGTHS):
            ours = [
                Point(mean[1, at], mean[0, at], f"{level}") for level, mean in zip(KNOB, means, strict=True)
            ]
            theirs = [Point(x, y, "") for x, y in zip(*self.frontier(k), strict=True)]
            lines = [Line("#999", theirs), Line("#1565c0", ours), Line("#e65100", [ours[KNOB.index(0.5)]])]
            yield chart(f"{self.name}, k={k}", "categories in a list", "recall", lines)

    def personalisation(self):
        """For each length: the gap in coverage between the most and least varied third of the histories, with
        appetites and with one global weight at the same mean coverage; and the ratio of their recalls."""
        model, holdout = self.model, self.test
        entropies, likes = [], histories_in(model).likes
        for user in holdout.users:
            counts = np.unique(model.item_categories.take(likes.at(user)).values, return_counts=True)[1]
            entropies.append(-(counts / counts.sum() * np.log(counts / counts.sum())).sum())
        focused, _, eclectic = np.array_split(np.argsort(entropies, kind="stable"), 3)

        def summary(variant):
            recall, coverage = self.figures(variant, holdout)
            gap = coverage[eclectic].mean(axis=0) - coverage[focused].mean(axis=0)
            return np.stack([coverage.mean(axis=0), gap, recall.mean(axis=0)], axis=1)

        flat = replace(model, appetite=replace(model.appetite, users=np.ones_like(model.appetite.users)))
        tried = np.stack([summary(scaled(flat, scale)) for scale in (0.6, 0.85, 1, 1.2)])
        for at, (coverage, gap, recall) in enumerate(summary(model)):
            flat_gap, flat_recall = (np.interp(coverage, tried[:, at, 0], tried[:, at, n]) for n in (1, 2))
            yield gap, flat_gap, recall / flat_recall


def lists_of(model, users, k, diversity):
    recommender, query = Recommender(Catalogue(model)), Query(k, diversity)
    return [recommender.recommend(recommender.question(recommender.profile(u), query)).rows for u in users]


def scaled(model, scale):
    placements = {
        name: replace(each, weights=each.weights * scale) for name, each in model.placements.items()
    }
    return replace(model, placements=placements)


def geometric_mean(values):
    return np.exp(np.log(values).mean(axis=0))


def print_table(header, rows):
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print(
            "| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row) + " |"
        )


def write_chart(panels, path):
    style = (
        "text{font:11px sans-serif;text-anchor:middle;fill:#333}.title{font-weight:700}.end{text-anchor:end}"
        ".grid{stroke:#e5e5e5}polyline{fill:none;stroke-width:1.5}"
    )
    placed = [
        panel.replace(
            "<svg", f'<svg x="{at % 3 * WIDTH}" y="{at // 3 * HEIGHT}" width="{WIDTH}" height="{HEIGHT}"'
        )
        for at, panel in enumerate(panels)
    ]
    path.write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {3 * WIDTH} {len(panels) // 3 * HEIGHT}">'
        f'<style>{style}</style><rect width="100%" height="100%" fill="#fff"/>{"".join(placed)}</svg>\n'
    )


def report_default(benches, chart_path):
    cells, thirds, panels = [], [], []
    for bench in benches:
        known, copies = (
            bench.figures(bench.model, bench.sample, kind=kind)[0] for kind in (Recommender, Anonymous)
        )
        copied = copies.mean(axis=0) / known.mean(axis=0)
        for k, row, ratio in zip(LENGTHS, bench.ratios(bench.model, bench.test), copied, strict=True):
            cells.append((bench.name, k, *row, ratio))
        thirds += [(bench.name, k, *row) for k, row in zip(LENGTHS, bench.personalisation(), strict=True)]
        panels += bench.curves() if chart_path else []
    ratios = ["Recall / plain", "Coverage / plain", "Recall / frontier", "Anonymous / known"]
    means = ("geometric mean", "", "", "", *geometric_mean([cell[4:] for cell in cells]))
    print_table(["Set", "k", "Recall", "Coverage", *ratios], [*cells, means])
    print_table(["Set", "k", "Gap, personal", "Gap, one weight", "Recall, personal / one weight"], thirds)
    if chart_path:
        write_chart(panels, chart_path)


def report_ablation(benches):
    # The other placements change no figure here, and take half of the time.
    pipeline._cases = lambda model, parts, tuning, *_: ({"for_you": for_you_cases(tuning), "next": []}, [])
    changes, seen = defaultdict(list), []
    for bench in benches:
        default, pool = bench.ratios(bench.model, bench.sample), bench.pool_coverage(bench.model)
        for name, overrides in ABLATIONS.items():
            model = bench.train(overrides)
            ratios, pools = bench.ratios(model, bench.sample) / default, bench.pool_coverage(model) / pool
            changes[name].extend((*row[2:], pools) for row in ratios)
            if name == "no learned kernel" and "brand" in bench.items.columns:
                for k, row in zip(LENGTHS, ratios, strict=True):
                    kinds = (bench.distinct(model, c, k) / bench.distinct(bench.model, c, k) for c in SEEN)
                    seen.append((bench.name, k, *row[:2], *kinds))
    rows = [(name, *geometric_mean(cells)) for name, cells in changes.items()]
    print_table(["Over the default", "Recall", "Coverage", "Recall / frontier", "Pool's coverage"], rows)
    print_table(["No learned kernel", "k", "Recall", "Coverage", *SEEN], seen)


def report_titles(data):
    """Journey with its titles alone, judged on its categories; and the product families in retail's lists."""
    with TemporaryDirectory() as folder:
        titles = Path(folder, "items.parquet")
        pl.read_parquet(data / "journey/items.parquet", columns=["item_id", "title"]).write_parquet(titles)
        bench = Bench(data / "journey", titles)
    model, rows = bench.model, []
    varied, plain = (bench.figures(model, bench.test, level)[0] for level in (0.5, 0))
    errors = (varied - plain).std(axis=0) / len(plain) ** 0.5 / plain.mean(axis=0)
    for k, recall, error in zip(LENGTHS, varied.mean(axis=0) / plain.mean(axis=0), errors, strict=True):
        coverage = bench.distinct(model, "categories", k) / bench.distinct(model, "categories", k, 0)
        rows.append((k, recall, error, coverage))
    print_table(["k", "Recall over diversity 0", "Its standard error", "Coverage over diversity 0"], rows)

    retail = load_dataset(DataOptions(str(data / "retail/train.parquet"), str(data / "retail/items.parquet")))
    model = pipeline.train(retail, configure("default", {}), 0, torch.device("cpu"), Progress(quiet=True))[0]

    def has_family(rows):
        return max(Counter(tuple(model.titles[row].split()[:3]) for row in rows).values()) >= 3

    shares = [
        (level, np.mean([*map(has_family, lists_of(model, range(len(model.users)), 10, level))]))
        for level in (0, 0.5)
    ]
    print_table(["Diversity", "Top 10s with three of a family"], shares)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--ablation", action="store_true", help="print the ablation instead")
    parser.add_argument("--chart", type=Path, help="write the curves to this SVG file")
    parser.add_argument("--titles", action="store_true", help="print the variety without categories instead")
    options = parser.parse_args()
    if options.titles:
        report_titles(options.data)
        return
    benches = (Bench(options.data / name) for name in options.sets)
    report_ablation(benches) if options.ablation else report_default(benches, options.chart)


if __name__ == "__main__":
    main()
