"""An item without events is ranked like a stand-in that has some, at a discount."""

from collections.abc import Sequence

import numpy as np

from divrec.catalogue.terms import nearest
from divrec.compiled import compiled
from divrec.model.arrays import Flags, Floats, Ragged, Rows
from divrec.model.contents import Terms
from divrec.model.vocabulary import hash_id

# Of the most alike items, the id's hash picks one of the few most popular. So arrivals of one kind spread
# out, and each keeps its place when the model is trained again.
ALIKE, NEARLY, CHOICES = 24, 0.8, 3
# A new item has at most this share of its stand-in's chance.
BEST_RATIO = 0.9
# The share of all choices that arrivals get between them: items added over HTTP, or to a later export.
ANNOUNCED_SHARE = 0.05


def choose_stand_ins(
    terms: Terms,
    popularity: Floats,
    item_ids: Sequence[str],
    lists: Ragged,
    norms: Floats,
    fallbacks: Sequence[Rows],
) -> Rows:
    """An item that shares no term takes a fairly popular one of its `fallbacks`, which are by popularity."""
    alike, stand_ins = nearest(terms, lists, norms, ALIKE), np.empty(len(item_ids), np.int32)
    starts, strengths = alike.starts.tolist(), alike.strengths.tolist()
    for at, (item_id, others) in enumerate(zip(item_ids, fallbacks, strict=True)):
        if found := strengths[starts[at] : starts[at + 1]]:
            choices = alike.items[starts[at] :][: sum(value >= NEARLY * found[0] for value in found)]
            choices = choices[np.argsort(-popularity[choices], kind="stable")][:CHOICES]
        else:
            choices = others[len(others) // 20 :][: max(CHOICES, len(others) // 20)]
        stand_ins[at] = choices[hash_id(item_id) % len(choices)]
    return stand_ins


def discounts_of(
    stand_ins: Rows, is_new: Flags, announced: Flags, available: Flags, shares: Floats, unsold: float
) -> Floats:
    """The log of each item's chance over its stand-in's, or nothing if no item is new.

    `shares` are the model's items' shares of all choices. However many new items there are, together they
    get only a set share: `unsold` for dead stock, so that it does not dilute the arrivals.
    """
    discounts = np.zeros(len(stand_ins) if is_new.any() else 0, np.float32)
    for group, share in (is_new & announced, max(ANNOUNCED_SHARE, unsold)), (is_new & ~announced, unsold):
        if group.any():
            claimed = shares[stand_ins[group & available]].sum()
            discounts[group] = np.log(min(BEST_RATIO, share / (claimed + 1e-12)))
    return discounts


@compiled
def chains_of(stand_ins: Rows, is_new: Flags) -> Rows:
    """See `Inventory.next_new`. The latest arrival comes first."""
    next_new = np.full(len(stand_ins), -1, np.int32)
    for row, stand_in in enumerate(stand_ins):
        if is_new[row]:
            next_new[row], next_new[stand_in] = next_new[stand_in], row
    return next_new
