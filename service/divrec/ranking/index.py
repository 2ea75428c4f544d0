"""Faiss inner-product search, on the CPU or a GPU."""

from collections.abc import Callable
from typing import Any, Protocol

import faiss
import numpy as np
from numpy.typing import NDArray

from divrec.model.arrays import Floats, Offsets


class Index(Protocol):
    def search(self, vector: Floats, count: int) -> Offsets:
        """About the `count` best rows, best first. Missing results are -1."""


class CpuIndex:
    def __init__(self, serialised: NDArray[np.uint8]) -> None:
        self._serialised = serialised  # the index points into it
        self._index = faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(serialised), serialised.size))

    def search(self, vector: Floats, count: int) -> Offsets:
        scores, rows = np.empty(count, np.float32), np.empty(count, np.int64)
        pointer: Callable[[Any], Any] = faiss.swig_ptr
        self._index.search_c(1, pointer(vector), count, pointer(scores), pointer(rows))
        return rows
