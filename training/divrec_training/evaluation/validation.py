"""The figures that training stores: measured before the refit, on users whose rows chose nothing."""

from typing import Any

from divrec.catalogue.items import Catalogue
from divrec.model.parts import Model
from divrec.recommender import Recommender
from divrec_training.evaluation.methods import all_methods
from divrec_training.evaluation.results import USUAL_LENGTHS
from divrec_training.evaluation.scoring import compare
from divrec_training.graph import Holdout

LENGTHS = (3, 5, 10, 20, 50, 100, 300)
# The sample grows with the data, so that measuring stays a small part of training.
MIN_USERS, MAX_USERS, LIKES_PER_USER = 1000, 5000, 300


def measure(model: Model, holdout: Holdout) -> tuple[dict[str, Any], float | None]:
    """The figures, and the lift: recall at the default diversity over popularity's."""
    holdout = holdout.part(stop=min(max(len(model.likes.values) // LIKES_PER_USER, MIN_USERS), MAX_USERS))
    if not len(holdout):
        return {"users": 0, "results": []}, None
    results = compare(model, all_methods(Recommender(Catalogue(model))), holdout, LENGTHS)
    recall = {(row["method"], row["diversity"], row["k"]): row["recall"] for row in results}
    ours, popular = (
        sum(recall[name, diversity, k] for k in USUAL_LENGTHS)
        for name, diversity in (("divrec", 0.5), ("popularity", 0))
    )
    return {"users": len(holdout), "results": results}, ours / popular if popular else None
