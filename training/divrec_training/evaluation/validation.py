"""The figures that training stores: measured before the refit, on users whose rows chose nothing."""

from typing import Any

import numpy as np

from divrec.catalogue import Catalogue
from divrec.model.parts import Model
from divrec.recommender import Query, Recommender
from divrec_training.graph import Holdout

LENGTHS = (10, 100, 300)
MAX_USERS = 2000


def measure(model: Model, holdout: Holdout) -> tuple[dict[str, Any], float | None]:
    """The figures, and the lift: recall over popularity's."""
    holdout, recommender = holdout.part(stop=MAX_USERS), Recommender(Catalogue(model))
    if not len(holdout):
        return {"users": 0, "results": []}, None
    results = []
    for method, diversity in (("divrec", 0.5), ("divrec", 0.0), ("popularity", 0.0)):
        figures = np.zeros((len(LENGTHS), 2))
        for place, user in enumerate(holdout.users.tolist()):
            profile, wanted = recommender.profile(user), holdout.wanted.at(place)
            if method == "popularity":
                profile = profile._replace(scoring="popularity")
            rows = recommender.recommend(profile, Query(LENGTHS[-1], diversity)).rows
            for at, k in enumerate(LENGTHS):
                covered = len(set(model.item_categories.take(rows[:k]).values.tolist()))
                figures[at] += np.isin(wanted, rows[:k]).mean(), covered
        results += [
            {"method": method, "diversity": diversity, "k": k, "recall": recall, "coverage": coverage}
            for k, (recall, coverage) in zip(LENGTHS, (figures / len(holdout)).tolist(), strict=True)
        ]
    ours, popular = (sum(row["recall"] for row in part) for part in (results[:3], results[-3:]))
    return {"users": len(holdout), "results": results}, ours / popular if popular else None
