"""Equation 3 over the kernel's facets: how much sharing each one makes two items redundant."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from divrec.compiled import compiled
from divrec.model.arrays import Rows
from divrec.ranking.facets import Weighted
from divrec.ranking.select import VALUE_GAINS
from divrec_training.graph import Graph
from divrec_training.pdgan.sets import SetPairs

PAIRS = 20_000
# Categories alone tell the sets apart. Decay leaves some weight to the other facets that do.
DECAY = 0.1
# A facet gets none unless a similar set repeats it twice this much more than a diverse set does.
THRESHOLD = 0.02


def fit_facet_weights(
    graph: Graph,
    names: Iterable[str],
    rows_of: Callable[[str], Weighted],
    size: int,
    random: np.random.Generator,
) -> dict[str, float]:
    """Of the facets that get any, relative to the heaviest."""
    diverse, similar = SetPairs(graph, size).draw(PAIRS, random)
    absent = (diverse < 0) | (similar < 0)
    diverse[absent] = similar[absent] = -1

    def margin(facet: Weighted) -> NDArray[np.float64]:
        return redundancies(facet, facet.value_count, similar) - redundancies(
            facet, facet.value_count, diverse
        )

    names = list(names)
    margins = np.column_stack([margin(rows_of(name)) for name in names])

    def loss(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        totals = margins @ weights
        value = np.logaddexp(0, -totals).mean() + DECAY / 2 * weights @ weights + THRESHOLD * weights.sum()
        return value, DECAY * weights + THRESHOLD - expit(-totals) @ margins / len(totals)

    weights = minimize(loss, np.zeros(len(names)), jac=True, bounds=[(0, None)] * len(names)).x
    return {name: float(w / weights.max()) for name, w in zip(names, weights, strict=True) if w > 0}


@compiled
def redundancies(facet: Weighted, value_count: int, sets: Rows) -> NDArray[np.float64]:
    """What each set's log-determinant lacks because its items share values. Sets are padded with -1."""
    (starts, values), weights = facet
    counts, result = np.zeros(value_count + 1, np.int32), np.zeros(len(sets))
    for number, rows in enumerate(sets):
        for row in rows:
            for at in range(starts[row], starts[row + 1] if row >= 0 else 0):
                result[number] += weights[at] * (1 - VALUE_GAINS[counts[values[at]]])
                counts[values[at]] += values[at] >= 0
        for row in rows:
            for at in range(starts[row], starts[row + 1] if row >= 0 else 0):
                counts[values[at]] = 0
    return result
