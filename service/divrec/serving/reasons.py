"""Why each item is in a list."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from divrec.catalogue.items import Catalogue
from divrec.compiled import compiled, inlined, prefetch_row
from divrec.model.arrays import NO_ROWS, Flags, Floats, Offsets, Ragged, Rows
from divrec.model.compact import Compact
from divrec.model.contents import Neighbours
from divrec.ranking.features.candidates import RECENT_LIKES
from divrec.ranking.question import Question

SUPPORTERS = 3
_CELLS = 1024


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
    stand_ins: Rows
    is_new: Flags
    fees: Flags
    together: Neighbours
    categories: Ragged
    inputs: Floats
    items: Compact


def reasons_for(catalogue: Catalogue, question: Question | None, rows: Rows) -> Reasons:
    """Row -1 is an unknown item. `question` is None when the caller did the ranking."""
    if question is None:
        return Reasons(np.full(len(rows), Basis.GIVEN), np.full((len(rows), SUPPORTERS), -1, np.int32))
    model, inventory = catalogue.model, catalogue.inventory
    tables = model.neighbours["reasons"], model.item_categories, model.matching.inputs, model.matching.compact
    evidence = _Evidence(inventory.stand_ins, inventory.is_new, model.fees, *tables)
    own = question.user.likes if question.context is question.user else NO_ROWS
    otherwise = Basis.POPULAR if question.placement == "popular" else Basis.DISCOVERY
    return Reasons(*_reasons(evidence, rows, question.context.likes[-RECENT_LIKES:], own, otherwise.value))


@compiled
def _reasons(evidence: _Evidence, rows: Rows, likes: Rows, own: Rows, otherwise: int) -> tuple[Offsets, Rows]:
    """An item's supporters are the likes that are chosen together with it. Without any, they are those of its
    own categories that pull the user's vector towards it."""
    stand_ins, is_new, fees, together, (starts, categories), inputs, (codes, row_scales, column_scales) = (
        evidence
    )
    bases, supporters = np.full(len(rows), otherwise), np.full((len(rows), SUPPORTERS), -1, np.int32)
    strengths, places = np.zeros((len(rows), SUPPORTERS), np.float32), _chains(len(rows))
    for place, row in enumerate(rows):
        if row < 0 or is_new[row]:
            bases[place] = Basis.GIVEN.value if row < 0 else Basis.NEW.value
        _link(places, place, row)
    for row in own:
        place = _find(places, -1, row)
        if place >= 0:
            bases[place] = Basis.AGAIN.value

    # What is known of a variant is known of its lead, and the user's latest variant stands for that.
    leads, history, count, memberships = np.empty_like(likes), np.empty_like(likes), 0, 0
    for row in likes:
        lead, at = stand_ins[row], 0
        if not is_new[row] and not fees[lead]:
            prefetch_row(inputs, lead)
            while at < count and leads[at] != lead:
                at += 1
            leads[at], history[at], count = lead, row, max(count, at + 1)
            memberships += starts[lead + 1] - starts[lead]
    places = _chains(len(rows))
    for place, row in enumerate(rows):
        if bases[place] == otherwise:
            _link(places, place, stand_ins[row])
    likers, liked_at, link = _chains(memberships), np.empty(memberships, np.int64), 0
    for liked, lead in enumerate(leads[:count]):
        for at in range(together.starts[lead], together.starts[lead + 1]):
            place = _find(places, -1, together.items[at])
            if place >= 0 and together.strengths[at] > 0:
                bases[place] = Basis.TOGETHER.value
                _offer(supporters, strengths, place, history[liked], together.strengths[at])
        for at in range(starts[lead], starts[lead + 1]):
            _link(likers, link, categories[at])
            liked_at[link], link = liked, link + 1

    last_places, vector = np.full(count, -1), np.empty(len(column_scales), np.float32)
    for place, row in enumerate(rows):
        if bases[place] != otherwise:
            continue
        known = stand_ins[row]
        for axis in range(len(vector)):
            vector[axis] = np.float32(codes[known, axis]) * column_scales[axis] * row_scales[known]
        for at in range(starts[known], starts[known + 1]):
            link = _find(likers, -1, categories[at])
            while link >= 0:
                liked, link, pull = liked_at[link], _find(likers, link, categories[at]), np.float32(0)
                if last_places[liked] != place and leads[liked] != known:
                    last_places[liked] = place
                    for axis in range(len(vector)):
                        pull += inputs[np.uint32(leads[liked]), axis] * vector[axis]
                    _offer(supporters, strengths, place, history[liked], pull)
        if supporters[place, 0] >= 0:
            bases[place] = Basis.SIMILAR.value
    return bases, supporters


class _Chains(NamedTuple):
    """A hash table from keys to places. A key may have several."""

    heads: Rows
    nexts: Rows
    keys: Rows


@compiled
def _chains(size: int) -> _Chains:
    return _Chains(np.full(_CELLS, -1, np.int32), np.empty(size, np.int32), np.empty(size, np.int32))


@inlined
def _link(chains: _Chains, place: int, key: int) -> None:
    cell = key % _CELLS
    chains.keys[place], chains.nexts[place], chains.heads[cell] = key, chains.heads[cell], place


@inlined
def _find(chains: _Chains, after: int, key: int) -> int:
    """The key's next place, or its first after -1; and -1 if there is none."""
    place = chains.heads[key % _CELLS] if after < 0 else chains.nexts[after]
    while place >= 0 and chains.keys[place] != key:
        place = chains.nexts[place]
    return int(place)


@inlined
def _offer(supporters: Rows, strengths: Floats, place: int, liked: int, strength: np.float32) -> None:
    """Keeps an item's strongest supporters, in order."""
    for rank in range(SUPPORTERS):
        if strength > strengths[place, rank]:
            strengths[place, rank], strength = strength, strengths[place, rank]
            supporters[place, rank], liked = liked, supporters[place, rank]
