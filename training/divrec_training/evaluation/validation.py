"""The figures that training stores: measured before the refit, on users whose rows chose nothing."""

from dataclasses import replace
from typing import Any

import numpy as np

from divrec.catalogue.items import Catalogue
from divrec.model.contents import Model
from divrec.ranking.profile import profile_of
from divrec.ranking.question import Query
from divrec.recommender import Recommender
from divrec_training.evaluation.methods import all_methods
from divrec_training.evaluation.results import USUAL_LENGTHS
from divrec_training.evaluation.scoring import compare
from divrec_training.graph import Holdout

LENGTHS = (3, 5, 10, 20, 50, 100, 300)
# The sample grows with the data, so that measuring stays a small part of training.
MIN_USERS, MAX_USERS, ROWS_PER_USER = 1000, 5000, 400
# The refitted model has seen the held-out rows, so it should find more of them than the trial did.
CHECKED_USERS, MIN_CHECKED_HITS, MIN_REFIT_SHARE = 300, 50, 0.7


def measure(model: Model, holdout: Holdout) -> tuple[dict[str, Any], float | None]:
    """The figures, and the lift: recall at the default diversity over popularity's."""
    holdout = holdout.part(stop=min(max(len(model.events) // ROWS_PER_USER, MIN_USERS), MAX_USERS))
    if not len(holdout):
        return {"users": 0, "results": []}, None
    results = compare(model, all_methods(Recommender(Catalogue(model))), holdout, LENGTHS)
    recall = {(row["method"], row["diversity"], row["k"]): row["recall"] for row in results}
    ours, popular = (
        sum(recall[name, diversity, k] for k in USUAL_LENGTHS)
        for name, diversity in (("divrec", 0.5), ("popularity", 0))
    )
    return {"users": len(holdout), "results": results}, ours / popular if popular else None


def refit_fault(tried: Model, refitted: Model, holdout: Holdout) -> str:
    """Why the model that ships must not be activated, or nothing. Both answer from the trial's histories."""
    holdout, hits = holdout.part(stop=CHECKED_USERS), []
    for model in tried, replace(refitted, offered=tried.offered):
        recommender, count = Recommender(Catalogue(model)), 0
        for at, user in enumerate(holdout.users.tolist()):
            profile = profile_of(model, model.stand_ins, tried.events_of(user), user, changed=True)
            rows = recommender.recommend(recommender.question(profile, Query(20, diversity=0))).rows
            count += int(np.isin(rows, holdout.wanted.at(at)).sum())
        hits.append(count)
    if hits[0] >= MIN_CHECKED_HITS and hits[1] < MIN_REFIT_SHARE * hits[0]:
        return f"it finds {hits[1]:,} held-out likes after the refit on all rows, and {hits[0]:,} before"
    return ""
