"""Each placement's accuracy on replayed cases, beside the simple method that a shop would write itself."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from divrec.catalogue.items import Catalogue
from divrec.model.arrays import NO_ROWS
from divrec.model.contents import Model, Scorer
from divrec.ranking.caps import NO_CAP
from divrec.ranking.question import Query
from divrec.ranking.rungs import ENDS
from divrec.ranking.select import select
from divrec.recommender import Recommender
from divrec_training.replay import Case

K = 10
MIN_CASES, MAX_CASES = 30, 1500
# For each task: the baseline's name, its source and the one feature that it sorts by.
BASELINES = {
    "again": ("own frequency", "own", "own_season"),
    "session": ("what followed", "follows", "follows_latest"),
    "together": ("co-occurrence", "together", "together_mean"),
    "basket": ("co-occurrence", "together", "together_mean"),
    "basket, with a user": ("own frequency", "own", "own_season"),
    "new": ("similar titles", "title", "terms"),
}


def compare_placements(model: Model, cases: Sequence[Case]) -> list[dict[str, Any]]:
    """One row for each task with enough cases. divrec is at its default diversity; baselines have none."""
    by_task = defaultdict(list)
    for case in cases:
        by_task[case.task].append(case)
    catalogue, rows = Catalogue(model), []
    for task, (name, source, feature) in BASELINES.items():
        own_cases = by_task[task][:MAX_CASES]
        if len(own_cases) < MIN_CASES or source not in ("own", *model.neighbours):
            continue
        placement = own_cases[0].placement
        # Popularity only breaks ties, and fills the list up.
        scorer = Scorer.linear({feature: 1, "recent": 1e-4})
        simple = replace(model.placements[placement], sources={source: 1.0, "popular": 0.1}, scorer=scorer)
        baseline = Recommender(Catalogue(replace(model, placements={placement: simple})))
        rows.append(
            {
                "task": task,
                "k": K,
                "cases": len(own_cases),
                **figures(Recommender(catalogue), own_cases, Query(K)),
            }
            | {"baseline": {"name": name, **figures(baseline, own_cases, Query(K, diversity=0))}}
        )
    return rows


def figures(recommender: Recommender, cases: Sequence[Case], query: Query) -> dict[str, float]:
    recall, ndcg, discounts = 0.0, 0.0, 1 / np.log2(np.arange(query.k) + 2)
    for case in cases:
        question = case.question(recommender, query)
        pool, weights = case.pool(recommender, question), recommender.weights(question)
        picks = select(pool, recommender.catalogue.variety, ENDS, weights, NO_ROWS, query.k, NO_CAP)
        hits = (pool.rows[picks, None] == case.wanted).any(axis=1)
        recall += hits.sum() / len(case.wanted)
        ndcg += discounts[: len(hits)][hits].sum() / discounts[: len(case.wanted)].sum()
    return {"recall": round(float(recall) / len(cases), 6), "ndcg": round(float(ndcg) / len(cases), 6)}
