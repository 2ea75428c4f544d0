"""A list is built rung by rung. Pools and weights depend on the rung and never on k, so a short list
is the start of a long one."""

from bisect import bisect_left

import numpy as np

from divrec.compiled import compiled
from divrec.model.arrays import Floats
from divrec.model.contents import RUNG_ENDS

MAX_K = RUNG_ENDS[-1]
ENDS = np.array(RUNG_ENDS)
POOL_SIZES = np.array([128, 170, 260, 420, 700, 950, 1400, 2400])


def rung_count(length: int) -> int:
    """How many rungs a list of this length touches."""
    return bisect_left(RUNG_ENDS, length) + 1


@compiled
def weights_at(levels: Floats, diversity: float, appetite: float) -> Floats:
    """Each rung's weight of variety: 0 at diversity 0, `levels[0]` at 0.5 and `levels[1]` at 1; times the
    user's appetite."""
    weights, lower, upper = (
        np.empty(levels.shape[1], np.float32),
        min(2 * diversity, 1),
        max(2 * diversity - 1, 0),
    )
    for rung in range(len(weights)):
        weights[rung] = appetite * (lower * levels[0, rung] + upper * (levels[1, rung] - levels[0, rung]))
    return weights
