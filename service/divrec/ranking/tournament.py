"""The largest of many values that change one at a time.

A tree of some width, a power of two, has its keys from `tree[width]` on. Each node before them holds the
larger of its two children, so `tree[1]` is the largest. Unlike a heap's, its updates have no branch.
"""

import numpy as np

from divrec.compiled import inlined
from divrec.model.arrays import Offsets

NO_KEY = 1 - 2**63
_UNITS, _PLACES = 2.0**24, 2**20


@inlined
def key_of(value: float, place: int) -> int:
    """Among equal values the earlier place wins. There is room for a million, and values up to 500,000."""
    return (int(value * _UNITS) + 1) * _PLACES - 1 - place


@inlined
def place_of(key: int) -> int:
    return ~key & (_PLACES - 1)


@inlined
def width_for(count: int) -> int:
    width = 2
    while width < count:
        width *= 2
    return width


@inlined
def build(tree: Offsets, width: int, count: int) -> int:
    """From its first `count` keys. Returns the largest."""
    while width > 1:
        if count % 2:
            tree[width + count] = NO_KEY
        children, parents = tree[width:], tree[width // 2 :]
        width, count = width // 2, (count + 1) // 2
        for at in range(count):
            parents[at] = max(children[2 * at], children[2 * at + 1])
    return int(tree[1]) if count else NO_KEY


@inlined
def update(tree: Offsets, width: int, place: int, key: int) -> int:
    """Returns the largest key."""
    one = np.uint64(1)
    node = np.uint64(width + place)
    while node > one:
        tree[node] = key
        key, node = max(key, tree[node ^ one]), node >> one
    return key
