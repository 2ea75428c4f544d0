"""Half a step of implicit least squares: training alternates it, and serving folds a history in."""

import numpy as np

from divrec.compiled import compiled
from divrec.model.arrays import Floats, Ragged


@compiled
def refine(vectors: Floats, others: Floats, gram: Floats, lists: Ragged, boosts: Floats, steps: int) -> None:
    """Move each vector x, in place, towards the solution of (gram + sum b v v') x = sum (1 + b) v.

    The sums run over its list's rows v of `others` and their boosts b. The steps are conjugate gradients.
    `gram` is a diagonal, which keeps their cost in step with the rank.
    """
    width = vectors.shape[1]
    residual, direction, image = np.empty((3, width), np.float32)
    for row in range(len(vectors)):
        first, end, vector = lists.starts[row], lists.starts[row + 1], vectors[row]
        direction[:] = vector
        length = np.float32(0)
        # Step 0 finds the residual of the starting point.
        for step in range(steps + 1):
            for column in range(width):
                image[column] = gram[column] * direction[column]
            for at in range(first, end):
                other, along = lists.values[at], np.float32(0)
                for column in range(width):
                    along += others[other, column] * direction[column]
                along = boosts[at] * along - (np.float32(1) + boosts[at] if step == 0 else np.float32(0))
                for column in range(width):
                    image[column] += along * others[other, column]
            if step == 0:
                for column in range(width):
                    residual[column] = -image[column]
            else:
                distance = length / _dot(direction, image)
                for column in range(width):
                    vector[column] += distance * direction[column]
                    residual[column] -= distance * image[column]
            previous, length = length, _dot(residual, residual)
            if length < 1e-12:
                break
            keep = length / previous if step else np.float32(0)
            for column in range(width):
                direction[column] = residual[column] + keep * direction[column]


@compiled
def _dot(first: Floats, second: Floats) -> np.float32:
    total = np.float32(0)
    for column in range(len(first)):
        total += first[column] * second[column]
    return total
