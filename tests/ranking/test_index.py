"""One contract for every kind of index."""

import threading
from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from divrec.errors import DivrecError
from divrec.model.compact import Compact
from divrec.ranking import gpu
from divrec.ranking.index import CpuIndex, best_rows, open_index
from divrec_training import indexing
from divrec_training.indexing import approximation, exact_index, kinds

RANDOM = np.random.default_rng(0)
CENTRES = RANDOM.standard_normal((20, 16), np.float32)
ITEMS = CENTRES[RANDOM.integers(20, size=5000)] + RANDOM.standard_normal((5000, 16), np.float32) / 2
QUERIES = CENTRES + RANDOM.standard_normal((20, 16), np.float32) / 2
BY_POPULARITY = RANDOM.permutation(5000).astype(np.int32)


def cpu(serialised):
    return CpuIndex(serialised, Compact.of(ITEMS), BY_POPULARITY)


EXACT = cpu(exact_index(ITEMS))


@pytest.fixture(
    scope="module",
    params=[
        "flat",
        "format 1",
        "gpu logic",
        pytest.param("gpu", marks=pytest.mark.gpu),
        *(each[-1] for each in kinds(16, 30_000)),
    ],
    ids=str,
)
def index(request):
    if request.param == "flat":
        return EXACT
    if request.param == "format 1":
        codes = faiss.IndexIDMap(faiss.IndexPQFastScan(16, 16, 4, faiss.METRIC_INNER_PRODUCT))
        index = faiss.IndexPreTransform(faiss.RandomRotationMatrix(16, 16), codes)
        index.train(ITEMS)
        index.add_with_ids(ITEMS, np.arange(len(ITEMS)))
        return cpu(faiss.serialize_index(index))
    if request.param == "gpu logic":
        return gpu.GpuIndex(ITEMS, EXACT.search, lambda: None, faiss.IndexFlatIP)
    if request.param == "gpu":
        if problem := gpu.problem():
            pytest.skip(problem)
        return gpu.GpuIndex(ITEMS, EXACT.search, lambda: None)
    return cpu(approximation(request.param, ITEMS, np.arange(5000), RANDOM))


@pytest.mark.parametrize("count", [100, 400, 2100])
def test_a_search_finds_most_of_the_best(index, count):
    found = []
    for query in QUERIES:
        rows = index.search(query, count)
        assert rows.min() >= 0
        assert count >= len(rows) == len(set(rows)) > min(count / 2, 500)
        found.append(np.isin(np.argsort(-ITEMS @ query)[: min(count // 2, 200)], rows).mean())
    assert np.mean(found) > 0.75


def test_a_short_search_is_the_start_of_a_long_one(index):
    for query in QUERIES:
        short = index.search(query, 100)
        assert short[:90].tolist() == index.search(query, 1000)[:90].tolist()


@pytest.mark.parametrize("count", [1, 300, 5000, 6000])
@pytest.mark.parametrize("scale", [1, 0])
def test_a_flat_search_is_exact_whatever_the_threshold_lets_through(count, scale):
    for query in scale * QUERIES:
        scores = ITEMS @ query
        np.testing.assert_allclose(scores[EXACT.search(query, count)], -np.sort(-scores)[:count], atol=1e-4)


@given(st.lists(st.sampled_from([-np.inf, -2.5, -1e-9, 0, 1e-9, 1, 3e8]), max_size=40), st.integers(0, 50))
def test_the_best_rows_come_first_and_ties_go_to_the_lowest(scores, count):
    rows = np.arange(len(scores), dtype=np.int32)[::-1].copy()
    expected = [row for _, row in sorted(zip(np.negative(scores), rows, strict=True))]
    assert best_rows(rows, np.float32(scores), count).tolist() == expected[:count]


def test_searches_from_many_threads_get_their_own_results(index):
    counts = range(50, 250, 10)
    with ThreadPoolExecutor(8) as threads:
        together = list(threads.map(index.search, QUERIES, counts))
    for query, count, rows in zip(QUERIES, counts, together, strict=True):
        assert set(rows) == set(index.search(query, count))


def test_one_thread_owns_the_gpu_and_long_searches_go_to_the_cpu():
    owners, fallbacks = set(), []

    class Watched(faiss.IndexFlatIP):
        def search(self, vectors, count):
            owners.add(threading.current_thread())
            assert count <= gpu.MAX_RESULTS
            return super().search(vectors, count)

    indexes = [gpu.GpuIndex(ITEMS, EXACT.search, lambda: fallbacks.append(1), Watched) for _ in range(2)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: indexes[n % 2].search(QUERIES[0], gpu.MAX_RESULTS - 6 + n), range(10)))

    assert len(owners) == 1
    assert len(fallbacks) == 3


@pytest.mark.gpu
def test_without_a_gpu_cuda_is_an_error_and_auto_says_why_it_uses_the_cpu(trained, caplog):
    if not gpu.problem():
        pytest.skip("this machine has a GPU")
    with pytest.raises(DivrecError, match="DIVREC_DEVICE is cuda, but"):
        open_index(trained[0], "cuda")
    with caplog.at_level("INFO", "divrec"):
        assert isinstance(open_index(trained[0], "auto"), CpuIndex)
    assert gpu.problem() in caplog.text


def test_the_chosen_index_fills_a_search_at_once(trained, monkeypatch):
    """A few probes of this small catalogue hold too few items, however exact the wider retries are."""
    monkeypatch.setattr(indexing, "EXACT_UP_TO", 0)
    monkeypatch.setattr(indexing, "USUAL_COUNT", 500)
    monkeypatch.setattr(
        indexing, "kinds", lambda width, _: [[indexing.IndexKind(width, 64, 1)], [indexing.IndexKind(width)]]
    )

    _, chosen = indexing.with_fast_index(trained[0], np.random.default_rng(0))

    assert chosen["kind"] == "PQ32x4 FastScan"
    assert chosen["recall_loss"] <= 0.005
