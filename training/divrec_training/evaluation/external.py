"""Scoring a published model on the user's own test rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from divrec.catalogue.items import Catalogue
from divrec.errors import DivrecError
from divrec.model.arrays import Ragged
from divrec.model.contents import Model
from divrec.model.events import Events
from divrec.recommender import Recommender
from divrec_training.data.dataset import Dataset
from divrec_training.data.split import histories_of
from divrec_training.evaluation.methods import all_methods, histories_in
from divrec_training.evaluation.placements import compare_placements
from divrec_training.evaluation.scoring import compare
from divrec_training.graph import Holdout
from divrec_training.replay import Case, Replay


def evaluate_on(model: Model, test: Dataset, lengths: Sequence[int], max_users: int | None) -> dict[str, Any]:
    holdout, dropped = holdout_of(model, test)
    holdout = holdout.part(stop=max_users)
    results = compare(model, all_methods(Recommender(Catalogue(model))), holdout, lengths)
    placements = compare_placements(model, _cases(model, test))
    return {"users": len(holdout), "dropped": dropped, "results": results, "placements": placements}


def _cases(model: Model, test: Dataset) -> list[Case]:
    """The other placements' questions. Items that the model does not know are left out."""
    item_rows = model.items.rows(test.item_ids)

    def renumbered(events: Events) -> Events:
        events = events.compress(item_rows[events["item"]] >= 0)
        events["item"] = item_rows[events["item"]]
        return events

    rows = test.interactions
    later = replace(rows.where(item_rows[rows.item_rows] >= 0), events=renumbered(rows.events))
    replay = Replay(model, later, model.users.rows(test.user_ids), renumbered(test.guest_events), seed=0)
    return [case for cases in replay.cases().values() for case in cases]


def holdout_of(model: Model, test: Dataset) -> tuple[Holdout, dict[str, int]]:
    """The distinct liked pairs that the model could still recommend, and how many others there were."""
    histories = histories_of(test.interactions, len(test.user_ids))
    seen, size = histories_in(model).hidden, len(model.items)
    met = len(np.unique(test.interactions.user_rows.astype(np.int64) << 32 | test.interactions.item_rows))
    users = model.users.rows(test.user_ids).astype(np.int64)[histories.likes.owners]
    items = model.items.rows(test.item_ids)[histories.likes.values]
    known = (users >= 0) & (items >= 0)
    fitted = np.isin(users * size + items, seen.owners.astype(np.int64) * size + seen.values) & known
    counts: dict[str, Any] = {
        "not liked": met - len(histories.likes.values),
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
