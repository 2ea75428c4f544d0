"""Faiss inner-product search, on the CPU or a GPU."""

import logging
from collections.abc import Callable
from typing import NamedTuple, Protocol

import faiss
import numpy as np
from numpy.typing import NDArray

from divrec.compiled import Box, boxed, compiled
from divrec.errors import DivrecError
from divrec.model.arrays import Floats, Offsets, Rows
from divrec.model.compact import Compact
from divrec.model.contents import Model
from divrec.ranking import gpu
from divrec.ranking.vectors import compact_products

# The number of lists to probe is chosen for searches up to this long, and grows with longer ones.
USUAL_COUNT = 1400
# FastScan's default variant first sorts a batch of queries by list, which for one query only costs time.
ONE_QUERY_SCAN = 10
# A threshold aims at this many times the count, at the first try and at the second.
_MARGINS = 1.5, 4.0
# At least this many of the sample pass it, however many items each stands for.
_FEWEST_SAMPLED = 12

log = logging.getLogger(__name__)


class Index(Protocol):
    def search(self, vector: Floats, count: int) -> Rows:
        """About the `count` best rows, best first; fewer if it finds no more."""


class _Sample(NamedTuple):
    items: Compact
    rows: Rows
    stands_for: Floats
    """For how many items each row does."""


class CpuIndex:
    """Faiss keeps the best thousand items for three times the cost of finding them. So it is asked for all
    that pass a threshold, which is read off a sample of the items, and those are sorted here."""

    def __init__(self, serialised: NDArray[np.uint8], items: Compact, by_popularity: Rows) -> None:
        self._serialised = serialised  # the index points into it
        self._index = faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(serialised), serialised.size))
        self._lists = faiss.try_extract_index_ivf(self._index)
        if self._lists is not None:
            faiss.downcast_index(self._lists).implem = ONE_QUERY_SCAN
        # The quantised index without lists, which format 1 has, takes no threshold.
        self._margins = (
            _MARGINS if self._lists is not None or isinstance(self._index, faiss.IndexFlat) else ()
        )
        # Popular items are found most often, so they are sampled most closely.
        count = len(items.codes)
        ends = np.unique(np.geomspace(1, count, int(3 * count**0.5)).round().astype(int))
        rows, gaps = (
            by_popularity[by_popularity < count][ends - 1],
            np.diff(ends, prepend=0).astype(np.float32),
        )
        sampled = Compact(items.codes[rows], items.row_scales[rows], items.column_scales)
        self._sample = boxed(_Sample(sampled, np.arange(len(rows), dtype=np.int32), gaps))

    def search(self, vector: Floats, count: int) -> Rows:
        # Threads make one search several times slower. The setting may be torch's too, so it is put back.
        if (threads := faiss.omp_get_max_threads()) > 1:
            faiss.omp_set_num_threads(1)
            rows = self.search(vector, count)
            faiss.omp_set_num_threads(threads)
            return rows
        query, wider = faiss.swig_ptr(vector), None
        if count > USUAL_COUNT and self._lists is not None:
            wider = faiss.SearchParametersIVF(nprobe=self._lists.nprobe * count // USUAL_COUNT + 1)
        for margin in self._margins:
            found, threshold = faiss.RangeSearchResult(1), _threshold(self._sample, vector, margin * count)
            self._index.range_search_c(1, query, threshold, found, wider)
            if (size := faiss.rev_swig_ptr(found.lims, 2).item(1)) >= count:
                return best_rows(
                    faiss.rev_swig_ptr(found.labels, size), faiss.rev_swig_ptr(found.distances, size), count
                )
        scores, rows = np.empty(count, np.float32), np.empty(count, np.int64)
        self._index.search_c(1, query, count, faiss.swig_ptr(scores), faiss.swig_ptr(rows), wider)
        return best_rows(rows[rows >= 0], scores[rows >= 0], count)


def best_rows(rows: NDArray[np.int32 | np.int64], scores: Floats, count: int) -> Rows:
    """The `count` with the highest scores, in that order. Among equals, the lowest row comes first."""
    keys = _keys(rows, scores)
    if 2 * count < len(keys):
        keys.partition(count)
        keys = keys[:count]
    keys.sort()
    return keys[:count].astype(np.int32)


@compiled
def _keys(rows: NDArray[np.int32 | np.int64], scores: Floats) -> Offsets:
    """NumPy sorts whole numbers several times faster than it finds the order of others."""
    keys, bits = np.empty(len(rows), np.int64), scores.view(np.int32)
    for at in range(len(rows)):
        rising = bits[at] ^ (bits[at] >> 31 & 0x7FFFFFFF)
        keys[at] = ~rising << 32 | rows[at]
    return keys


@compiled
def _threshold(sample: Box[_Sample], vector: Floats, count: float) -> float:
    """A score that about `count` items should pass."""
    items, rows, stands_for = sample.value
    scores = np.empty(len(rows), np.float32)
    compact_products(items, rows, vector, scores)
    low = high = scores[0]
    for score in scores:
        low, high = min(low, score), max(high, score)
    most = np.float32(count / _FEWEST_SAMPLED)
    for _ in range(10):
        middle, passed = (low + high) / np.float32(2), np.float32(0)
        for at in range(len(scores)):
            passed += min(stands_for[at], most) * np.float32(scores[at] > middle)
        low, high = (middle, high) if passed > count else (low, middle)
    return float(low)


def cpu_index(model: Model) -> CpuIndex:
    return CpuIndex(model.index, model.matching.compact, model.by_popularity)


def open_index(model: Model, device: str, on_fallback: Callable[[], None] = lambda: None) -> Index:
    """`device` is auto, cpu or cuda. `on_fallback` is called for each search too long for the GPU."""
    cpu = cpu_index(model)
    if device == "cpu":
        return cpu
    if problem := gpu.problem():
        if device == "cuda":
            raise DivrecError(f"DIVREC_DEVICE is cuda, but {problem}")
        log.info("matching on the CPU, because %s", problem)
        return cpu
    return gpu.GpuIndex(model.matching.items, cpu.search, on_fallback)
