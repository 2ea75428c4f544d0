"""Faiss inner-product search, on the CPU or a GPU."""

import logging
from collections.abc import Callable
from typing import Protocol

import faiss
import numpy as np
from numpy.typing import NDArray

from divrec.errors import DivrecError
from divrec.model.arrays import Floats, Offsets
from divrec.model.contents import Model
from divrec.ranking import gpu

# The number of lists to probe is chosen for searches up to this long, and grows with longer ones.
USUAL_COUNT = 1300
# FastScan's default variant first sorts a batch of queries by list, which for one query only costs time.
ONE_QUERY_SCAN = 11

log = logging.getLogger(__name__)


class Index(Protocol):
    def search(self, vector: Floats, count: int) -> Offsets:
        """About the `count` best rows, best first. Missing results are -1."""


class CpuIndex:
    def __init__(self, serialised: NDArray[np.uint8]) -> None:
        self._serialised = serialised  # the index points into it
        self._index = faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(serialised), serialised.size))
        self._lists = faiss.try_extract_index_ivf(self._index)
        if self._lists is not None:
            faiss.downcast_index(self._lists).implem = ONE_QUERY_SCAN

    def search(self, vector: Floats, count: int) -> Offsets:
        scores, rows, wider = np.empty(count, np.float32), np.empty(count, np.int64), None
        if count > USUAL_COUNT and self._lists is not None:
            wider = faiss.SearchParametersIVF(nprobe=self._lists.nprobe * count // USUAL_COUNT + 1)
        # Threads make one search several times slower. The setting may be torch's too, so it is put back.
        pointer, threads = faiss.swig_ptr, faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)
        self._index.search_c(1, pointer(vector), count, pointer(scores), pointer(rows), wider)
        faiss.omp_set_num_threads(threads)
        return rows


def open_index(model: Model, device: str, on_fallback: Callable[[], None] = lambda: None) -> Index:
    """`device` is auto, cpu or cuda. `on_fallback` is called for each search too long for the GPU."""
    cpu = CpuIndex(model.index)
    if device == "cpu":
        return cpu
    if problem := gpu.problem():
        if device == "cuda":
            raise DivrecError(f"DIVREC_DEVICE is cuda, but {problem}")
        log.info("matching on the CPU, because %s", problem)
        return cpu
    return gpu.GpuIndex(model.matching.items, cpu.search, on_fallback)
