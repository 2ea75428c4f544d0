"""Compiles, in a second process, the loops that training reaches late. numba's cache hands them over.

One process compiles one function at a time, whatever its threads.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def precompiling() -> Iterator[None]:
    """Training compiles for itself whatever is not ready, so a failure here needs no report."""
    if os.cpu_count() == 1:
        yield
        return
    with subprocess.Popen([sys.executable, "-m", __name__], stderr=subprocess.DEVNULL):
        yield


def call_late_loops() -> None:
    """In the order in which they are needed, with arguments of the same types."""
    # Imported here, so that the second process starts before the first has loaded torch.
    import numpy as np

    from divrec.model.arrays import Ragged
    from divrec.model.events import Export, purchases
    from divrec.ranking.history import merged
    from divrec.ranking.rungs import ENDS
    from divrec.ranking.select import Pool
    from divrec_training.evaluation import rerankers
    from divrec_training.evaluation.metrics import list_figures
    from divrec_training.graph import Graph
    from divrec_training.pdgan.bpr import fit_bpr
    from divrec_training.pdgan.config import BprConfig
    from divrec_training.scoring import neighbours, network

    random, lists, ones = np.random.default_rng(0), Ragged.from_lists([[0], [1]]), np.ones(2, np.float32)
    related = neighbours.related(Graph(lists, ones, ones, lists))
    neighbours.two_steps(related, related)

    negatives = np.ones((1, network.KEPT_NEGATIVES, 2), np.float32)
    examples = network.Examples(ones[None], np.zeros(1, np.int64), np.ones(1), negatives, negatives.sum(2))
    network.fit_scorer(examples, ("a", "b"), network.Schedule(1, 1, 1), random)

    pool, variety = Pool(lists.values, ones, np.full(len(ENDS), 2)), rerankers.category_variety(lists)
    rerankers.dpp(pool, variety, 0.5, 1)
    fit_bpr(lists, 2, BprConfig(epochs=1), random)
    list_figures(lists, lists, lists, np.array([1]))
    rerankers.mmr(pool, variety, 0.5, 1)
    rerankers.dum(pool, variety, 1)

    events = purchases(lists.values, 1)
    merged(events, events, Export())


if __name__ == "__main__":
    call_late_loops()
