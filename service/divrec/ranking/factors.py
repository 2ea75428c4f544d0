"""The low-rank part of the DPP kernel, as a list grows.

`inverse` is M^-1, row by row, where M = ridge * I + the sum of a a' over the rows a of the list's items.
"""

import numpy as np

from divrec.compiled import inlined
from divrec.model.arrays import Floats

# Loops over a rank that is known when compiling become a few vector instructions. Any other rank works too.
FAST_RANK = 16


@inlined
def spread(factors: Floats, row: int, inverse: Floats, image: Floats) -> np.float32:
    """a' M^-1 a. It leaves M^-1 a in `image`."""
    if len(image) == FAST_RANK:
        return _spread(factors, row, inverse, image, np.int64(FAST_RANK))
    return _spread(factors, row, inverse, image, np.int64(len(image)))


@inlined
def absorb(factors: Floats, row: int, inverse: Floats, image: Floats) -> None:
    """Adds an item to the list."""
    growth = np.float32(1) + spread(factors, row, inverse, image)
    for axis in range(len(image)):
        step, line = image[axis] / growth, inverse[axis * len(image) :]
        for column in range(len(image)):
            line[column] -= step * image[column]


@inlined
def largest_stretch(inverse: Floats, rank: int) -> np.float32:
    """M^-1 stretches no vector beyond its largest row sum."""
    stretch = np.float32(0)
    for column in range(rank):
        total = np.float32(0)
        for axis in range(rank):
            total += abs(inverse[np.uint64(column * rank + axis)])
        stretch = max(stretch, total)
    return stretch


@inlined
def _spread(factors: Floats, row: int, inverse: Floats, image: Floats, rank: np.int64) -> np.float32:
    total = np.float32(0)
    for column in range(rank):
        part = np.float32(0)
        for axis in range(rank):
            part += factors[row, axis] * inverse[np.uint64(column * rank + axis)]
        image[column] = part
        total += part * factors[row, column]
    return max(total, np.float32(0))
