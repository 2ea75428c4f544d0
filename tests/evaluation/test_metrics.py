from itertools import combinations
from math import log, log2, sqrt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from divrec.model.arrays import Ragged
from divrec_training.evaluation.metrics import METRICS, list_figures

CATEGORIES = [[0], [0], [1], [0, 2], [], [3], [3], [1, 2, 3]]


def figures(lists, wanted, lengths, categories=CATEGORIES):
    found = list_figures(*map(Ragged.from_lists, (lists, wanted, categories)), np.array(lengths))
    return [dict(zip(METRICS, row.tolist(), strict=True)) for row in found[-1]]


def test_a_case_worked_by_hand():
    """Hits at places 2 and 4, of 3 wanted. Category 0 has three of the five items; 1 and 2 have one."""
    short, long = figures([[0, 1, 2, 3, 4]], [[1, 3, 6]], [2, 5])
    assert short == pytest.approx(
        {
            "recall": 1 / 3,
            "precision": 1 / 2,
            "ndcg": (1 / log2(3)) / (1 + 1 / log2(3)),
            "hit_ratio": 1,
            "coverage": 1,
            "entropy": 0,
            "gini": 0,
            "intra_list_distance": 0,
        }
    )
    assert long == pytest.approx(
        {
            "recall": 2 / 3,
            "precision": 2 / 5,
            "ndcg": (1 / log2(3) + 1 / log2(5)) / (1 + 1 / log2(3) + 1 / 2),
            "hit_ratio": 1,
            "coverage": 3,
            "entropy": -0.6 * log(0.6) - 0.4 * log(0.2),
            "gini": 4 / 15,
            "intra_list_distance": 1 - (1 + 2 / sqrt(2)) / 6,
        }
    )


def test_a_short_list_still_counts_k_places_and_an_empty_one_is_worth_nothing():
    assert figures([[1]], [[1]], [4])[0]["precision"] == 0.25
    assert not any(figures([[]], [[1]], [4])[0].values())
    assert not any(figures([[0, 1]], [[2]], [2], categories=[[], [], []])[0].values())


@given(st.permutations(range(8)), st.permutations(range(8)), st.integers(3, 8))
def test_spread_matches_its_definitions_whoever_was_scored_before(earlier, rows, k):
    found = figures([earlier, rows], [earlier[:3], [0]], [1, k])[1]
    tags = [set(CATEGORIES[row]) for row in rows[:k] if CATEGORIES[row]]
    counts = np.unique([tag for own in tags for tag in own], return_counts=True)[1]
    distances = [1 - len(a & b) / sqrt(len(a) * len(b)) for a, b in combinations(tags, 2)]
    assert found["recall"] == (0 in rows[:k])
    assert found["intra_list_distance"] == pytest.approx(np.mean(distances), abs=1e-6)
    assert found["gini"] == pytest.approx(
        np.abs(counts[:, None] - counts).mean() / 2 / counts.mean(), abs=1e-6
    )
