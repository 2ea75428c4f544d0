"""Looking up very many values at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from divrec.model.arrays import Offsets


def counts_up_to(values: NDArray[Any], others: NDArray[Any]) -> Offsets:
    """For each value, how many of `others` are no larger."""
    # In rising order, each search finds the last one's path in the cache.
    order, counts = np.argsort(values), np.empty(len(values), np.int64)
    counts[order] = np.sort(others).searchsorted(values[order], "right")
    return counts
