"""Titles, categories and the reason that each item is in a list."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from divrec.catalogue.items import Catalogue
from divrec.compiled import compiled
from divrec.model.arrays import Flags, Floats, Ragged, Rows
from divrec.ranking.profile import Profile
from divrec.ranking.score import RECENT_LIKES

SUPPORTERS = 3
WORDING = {
    "together": "Often chosen together with {}",
    "similar": "Similar in taste to {}",
    "popular": "Popular now",
    "new": "New in the catalogue",
    "given": "One of your candidates",
    "discovery": "Something different",
}


def details(
    catalogue: Catalogue, profile: Profile | None, rows: Rows, served: Rows, show_history: bool
) -> Iterator[dict[str, Any]]:
    """For each row, where -1 is an unknown item. `profile` is None when the caller did the ranking."""
    model = catalogue.model
    history = rows[:0] if profile is None else profile.seen[: len(profile.likes)][-RECENT_LIKES:]
    history = history[history < len(model.items)]
    signals, tower = model.scorer.signals, model.matching
    supporters, together = _supporters(
        rows, history, signals.related, signals.relatedness, tower.inputs, tower.items
    )
    named = {row: catalogue.item_id(row) for row in set(supporters.ravel().tolist()) - {-1} if show_history}
    labels = {row: catalogue.title(row) or item_id for row, item_id in named.items()}
    covered = {name for row in served.tolist() for name in catalogue.category_names(row)}
    for row, support, is_together in zip(rows.tolist(), supporters.tolist(), together.tolist(), strict=True):
        if profile is None or row < 0:
            basis = "given"
        elif catalogue.is_new(row):
            basis = "new"
        elif support[0] >= 0:
            basis = "together" if is_together else "similar"
        else:
            basis = "popular" if profile.scoring == "popularity" else "discovery"
        categories = catalogue.category_names(row) if row >= 0 else []
        added = next((name for name in categories if name not in covered), None)
        covered.update(categories)
        text = WORDING[basis].format(labels.get(support[0], "an earlier choice"))
        yield {
            "title": catalogue.title(row) if row >= 0 else "",
            "categories": categories,
            "reason": {
                "text": text if added is None else f"{text}; adds {added}",
                "basis": basis,
                "because_of": [named[liked] for liked in support if liked in named],
                "adds_category": added,
            },
        }


@compiled
def _supporters(
    rows: Rows, history: Rows, related: Ragged, relatedness: Floats, inputs: Floats, items: Floats
) -> tuple[NDArray[np.int32], Flags]:
    """The history rows that raise each item's score most (-1 pads), and whether that is by being related.

    Without a related one, they are those that pull the user's vector towards the item.
    """
    places = np.zeros(len(items), np.int16)
    for place, row in enumerate(rows):
        if 0 <= row < len(items):
            places[row] = place + 1
    support = np.zeros((len(rows) + 1, len(history)), np.float32)
    for column, liked in enumerate(history):
        for at in range(related.starts[liked], related.starts[liked + 1]):
            support[places[related.values[at]], column] = relatedness[at]

    supporters, together = np.full((len(rows), SUPPORTERS), -1, np.int32), np.zeros(len(rows), np.bool_)
    for place, row in enumerate(rows):
        if not 0 <= row < len(items) or not len(history):
            continue
        strengths = support[place + 1]
        together[place] = strengths.max() > 0
        for column, liked in enumerate(history):
            if not together[place] and liked != row:
                pull = np.float32(0)
                for axis in range(items.shape[1]):
                    pull += inputs[liked, axis] * items[row, axis]
                strengths[column] = pull
        for rank in range(SUPPORTERS):
            best = strengths.argmax()
            if strengths[best] > 0:
                supporters[place, rank], strengths[best] = history[best], 0
    return supporters, together
