"""Why each item is in a list."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from divrec.catalogue.items import Catalogue
from divrec.compiled import compiled, inlined
from divrec.model.arrays import NO_ROWS, Flags, Floats, Offsets, Ragged, Rows
from divrec.model.contents import Neighbours
from divrec.ranking.features.candidates import RECENT_LIKES
from divrec.ranking.question import Question

SUPPORTERS = 3


class Basis(IntEnum):
    TOGETHER = 0
    SIMILAR = 1
    AGAIN = 2
    POPULAR = 3
    NEW = 4
    GIVEN = 5
    DISCOVERY = 6


class Reasons(NamedTuple):
    bases: NDArray[np.int64]
    supporters: Rows
    """For each item, those of the history that raise its score most; -1 pads."""


class _Evidence(NamedTuple):
    together: Neighbours
    categories: Ragged
    inputs: Floats
    items: Floats


def reasons_for(catalogue: Catalogue, question: Question | None, rows: Rows) -> Reasons:
    """Row -1 is an unknown item. `question` is None when the caller did the ranking."""
    if question is None:
        return Reasons(np.full(len(rows), Basis.GIVEN), np.full((len(rows), SUPPORTERS), -1, np.int32))
    model, stand_ins, is_new = catalogue.model, catalogue.inventory.stand_ins, catalogue.inventory.is_new
    history = question.context.likes[-RECENT_LIKES:]
    history = history[~is_new[history] & ~model.fees[stand_ins[history]]]
    # What is known of a variant is known of its lead, and the user's latest variant stands for that.
    variants = dict(zip(stand_ins[history].tolist(), history.tolist(), strict=True))
    leads, history = np.array([list(variants), list(variants.values())], np.int32)
    known = np.where((rows < 0) | is_new[rows], np.int32(-1), stand_ins[rows])
    matching = model.matching
    evidence = _Evidence(model.neighbours["reasons"], model.item_categories, matching.inputs, matching.items)
    supporters, is_together = _supporters(known, known.argsort(), leads, history, evidence)

    bases = np.full(len(rows), Basis.POPULAR if question.placement == "popular" else Basis.DISCOVERY)
    bases[supporters[:, 0] >= 0] = Basis.SIMILAR
    bases[is_together] = Basis.TOGETHER
    bases[is_new[rows]] = Basis.NEW
    own = np.sort(question.user.likes if question.context is question.user else NO_ROWS)
    is_own = own.searchsorted(rows) < own.searchsorted(rows, "right")
    bases[is_own], supporters[is_own] = Basis.AGAIN, -1
    bases[rows < 0] = Basis.GIVEN
    return Reasons(bases, supporters)


@compiled
def _supporters(
    rows: Rows, order: Offsets, leads: Rows, history: Rows, evidence: _Evidence
) -> tuple[Rows, Flags]:
    """Also whether they support an item by being chosen together with it. Without any such, they are those of
    its own categories that pull the user's vector towards it. `order` sorts the rows."""
    together, (starts, categories), inputs, items = evidence
    supporters = np.full((len(rows), SUPPORTERS), -1, np.int32)
    strengths, is_together = np.zeros((len(rows), SUPPORTERS), np.float32), np.zeros(len(rows), np.bool_)
    for liked, lead in enumerate(leads if len(rows) else leads[:0]):
        for at in range(together.starts[lead], together.starts[lead + 1]):
            low, size = 0, len(rows)
            while size > 1:
                low += size // 2 * (rows[order[low + size // 2]] <= together.items[at])
                size -= size // 2
            if rows[order[low]] == together.items[at] and together.strengths[at] > 0:
                is_together[order[low]] = True
                _offer(supporters, strengths, order[low], history[liked], together.strengths[at])

    # For each category, modulo the table's length, a bit for each of the 64 liked items that may have it.
    likers = np.zeros(1024, np.uint64)
    for liked, lead in enumerate(leads):
        for at in range(starts[lead], starts[lead + 1]):
            likers[categories[at] % len(likers)] |= np.uint64(1) << np.uint64(liked)
    for place, row in enumerate(rows):
        bits, liked = np.uint64(0), 0
        if row >= 0 and not is_together[place]:
            for at in range(starts[row], starts[row + 1]):
                bits |= likers[categories[at] % len(likers)]
        while bits:
            if (
                bits & np.uint64(1)
                and leads[liked] != row
                and _share_a_category(evidence.categories, leads[liked], row)
            ):
                pull = np.float32(0)
                for axis in range(items.shape[1]):
                    pull += inputs[leads[liked], axis] * items[row, axis]
                _offer(supporters, strengths, place, history[liked], pull)
            bits, liked = bits >> np.uint64(1), liked + 1
    return supporters, is_together


@inlined
def _offer(supporters: Rows, strengths: Floats, place: int, liked: int, strength: np.float32) -> None:
    """Keeps an item's strongest supporters, in order."""
    for rank in range(SUPPORTERS):
        if strength > strengths[place, rank]:
            strengths[place, rank], strength = strength, strengths[place, rank]
            supporters[place, rank], liked = liked, supporters[place, rank]


@inlined
def _share_a_category(item_categories: Ragged, first: int, second: int) -> bool:
    starts, categories = item_categories
    shared = False
    for at in range(starts[first], starts[first + 1]):
        for other in range(starts[second], starts[second + 1]):
            shared |= categories[at] == categories[other]
    return shared
