"""The items of one group are variants of one product, and share what is learned of it."""

import numpy as np

from divrec.compiled import compiled
from divrec.model.arrays import Rows


@compiled
def link_variants(groups: Rows, by_popularity: Rows) -> tuple[Rows, Rows]:
    """`Inventory.leads` and `next_variant`, from a number for each item's group, or -1."""
    leads, next_variant = np.arange(len(groups)).astype(np.int32), np.full(len(groups), -1, np.int32)
    latest = np.full(groups.max() + 1, -1, np.int32)
    for row in by_popularity:
        group = groups[row]
        if group >= 0:
            if latest[group] >= 0:
                leads[row] = leads[latest[group]]
                next_variant[latest[group]] = row
            latest[group] = row
    size = len(groups) if len(latest) else 0
    return leads, next_variant[:size]
