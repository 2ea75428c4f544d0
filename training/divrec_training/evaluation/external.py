"""Scoring a published model on the user's own test rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from divrec.catalogue.items import Catalogue
from divrec.errors import DivrecError
from divrec.model.arrays import Ragged
from divrec.model.parts import Model
from divrec.recommender import Recommender
from divrec_training.data.dataset import Dataset
from divrec_training.data.split import histories_of
from divrec_training.evaluation.methods import all_methods, seen_by
from divrec_training.evaluation.scoring import compare
from divrec_training.graph import Holdout


def evaluate_on(model: Model, test: Dataset, lengths: Sequence[int], max_users: int | None) -> dict[str, Any]:
    holdout, dropped = holdout_of(model, test)
    holdout = holdout.part(stop=max_users)
    results = compare(model, all_methods(Recommender(Catalogue(model))), holdout, lengths)
    return {"users": len(holdout), "dropped": dropped, "results": results}


def holdout_of(model: Model, test: Dataset) -> tuple[Holdout, dict[str, int]]:
    """The distinct liked pairs that the model could still recommend, and how many others there were."""
    histories, seen, size = (
        histories_of(test.interactions, len(test.user_ids)),
        seen_by(model),
        len(model.items),
    )
    users = model.users.rows(test.user_ids).astype(np.int64)[histories.likes.owners]
    items = model.items.rows(test.item_ids)[histories.likes.values]
    known = (users >= 0) & (items >= 0)
    fitted = np.isin(users * size + items, seen.owners.astype(np.int64) * size + seen.values) & known
    counts: dict[str, Any] = {
        "not liked": len(histories.passed.values),
        "the model does not know the user": np.count_nonzero(users < 0),
        "the model does not know the item": np.count_nonzero((users >= 0) & (items < 0)),
        "the model was fitted to them": np.count_nonzero(fitted),
    }
    dropped = {reason: int(count) for reason, count in counts.items() if count}
    if not (keep := known & ~fitted).any():
        reasons = "; ".join(f"{count:,}: {reason}" for reason, count in dropped.items())
        raise DivrecError(f"no test pair is left to score ({reasons})")
    wanted = Ragged.from_pairs(users[keep], items[keep], len(model.users))
    scored = np.random.default_rng(0).permutation(np.flatnonzero(wanted.lengths)).astype(np.int32)
    return Holdout(scored, wanted.take(scored)), dropped
