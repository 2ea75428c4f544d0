"""Titles, categories and the reason that each item is in a list."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from divrec.catalogue.items import Catalogue
from divrec.compiled import compiled
from divrec.model.arrays import Flags, Floats, Ragged, Rows
from divrec.model.contents import Neighbours
from divrec.ranking.features.candidates import RECENT_LIKES
from divrec.ranking.question import Question

SUPPORTERS = 3
WORDING = {
    "together": "Often chosen together with {}",
    "similar": "Similar to {}",
    "again": "Chosen before",
    "popular": "Popular now",
    "new": "New in the catalogue",
    "given": "One of your candidates",
    "discovery": "Picked for you",
}


def details(
    catalogue: Catalogue, question: Question | None, rows: Rows, served: Rows
) -> Iterator[dict[str, Any]]:
    """For each row, where -1 is an unknown item. `question` is None when the caller did the ranking."""
    model, stand_ins, is_new = catalogue.model, catalogue.inventory.stand_ins, catalogue.inventory.is_new
    history = rows[:0] if question is None else question.context.likes[-RECENT_LIKES:]
    history = history[~is_new[history] & ~model.fees[stand_ins[history]]]
    # What is known of a variant is known of its lead, and the user's latest variant stands for that.
    own_variants = dict(zip(stand_ins[history].tolist(), history.tolist(), strict=True))
    supporters, together = _supporters(
        np.where((rows < 0) | is_new[rows], np.int32(-1), stand_ins[rows]),
        np.array(list(own_variants), np.int32),
        model.neighbours["reasons"],
        model.item_categories,
        model.matching.inputs,
        model.matching.items,
    )
    named = {row: catalogue.item_id(own_variants[row]) for row in set(supporters.ravel().tolist()) - {-1}}
    labels = {row: catalogue.title(own_variants[row]) or item_id for row, item_id in named.items()}
    covered = {name for row in served.tolist() for name in catalogue.category_names(row)}
    own = set() if question is None else set(np.intersect1d(rows, question.user.likes).tolist())
    for row, support, is_together in zip(rows.tolist(), supporters.tolist(), together.tolist(), strict=True):
        support = [liked for liked in support if liked >= 0]
        if question is None or row < 0:
            basis = "given"
        elif row in own and question.context is question.user:
            basis, support = "again", []
        elif is_new[row]:
            basis, support = "new", []
        elif support:
            basis = "together" if is_together else "similar"
        else:
            basis = "popular" if question.placement == "popular" else "discovery"
        categories = catalogue.category_names(row) if row >= 0 else []
        added = next((name for name in categories if name not in covered), None)
        covered.update(categories)
        yield {
            "title": catalogue.title(row) if row >= 0 else "",
            "categories": categories,
            "reason": {
                "text": WORDING[basis].format(labels[support[0]] if support else ""),
                "basis": basis,
                "because_of": [named[liked] for liked in support],
                "adds_category": added,
            },
        }


@compiled
def _supporters(
    rows: Rows, history: Rows, together: Neighbours, item_categories: Ragged, inputs: Floats, items: Floats
) -> tuple[NDArray[np.int32], Flags]:
    """The history rows that raise each item's score most (-1 pads), and whether by being chosen together.

    Without such a one, they are those of its own categories that pull the user's vector towards the item.
    """
    places = np.zeros(len(items), np.int16)
    for place, row in enumerate(rows):
        if row >= 0:
            places[row] = place + 1
    support = np.zeros((len(rows) + 1, len(history)), np.float32)
    for column, liked in enumerate(history):
        for at in range(together.starts[liked], together.starts[liked + 1]):
            support[places[together.items[at]], column] = together.strengths[at]

    supporters, is_together = np.full((len(rows), SUPPORTERS), -1, np.int32), np.zeros(len(rows), np.bool_)
    for place, row in enumerate(rows):
        if row < 0 or not len(history):
            continue
        strengths = support[place + 1]
        is_together[place] = strengths.max() > 0
        for column, liked in enumerate(history):
            if not is_together[place] and liked != row and _share_a_category(item_categories, liked, row):
                pull = np.float32(0)
                for axis in range(items.shape[1]):
                    pull += inputs[liked, axis] * items[row, axis]
                strengths[column] = pull
        for rank in range(SUPPORTERS):
            best = strengths.argmax()
            if strengths[best] > 0:
                supporters[place, rank], strengths[best] = history[best], 0
    return supporters, is_together


@compiled
def _share_a_category(item_categories: Ragged, first: int, second: int) -> bool:
    starts, categories = item_categories
    shared = False
    for at in range(starts[first], starts[first + 1]):
        for other in range(starts[second], starts[second + 1]):
            shared |= categories[at] == categories[other]
    return shared
