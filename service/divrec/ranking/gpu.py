"""A flat Faiss index on the GPU. Faiss's GPU objects are not thread-safe, so one thread owns them all."""

import sys
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib.metadata import distributions
from typing import Any

import faiss
import numpy as np

from divrec.model.arrays import Floats, Rows
from divrec.probe import failure_of

MAX_RESULTS = 2048
# Faiss would otherwise take 1.5 GiB in every worker.
SCRATCH_BYTES = 256 << 20


@cache
def problem() -> str | None:
    """Why no GPU can be used, or None."""
    if all(any(distributions(name=name)) for name in ("faiss-cpu", "faiss-gpu")):
        return "faiss-cpu and faiss-gpu overwrite each other; uninstall both, then install one"
    if not hasattr(faiss, "StandardGpuResources"):
        return "this is the CPU build of Faiss (the gpu extra, in place of cpu, has the other)"
    failure = failure_of(f"from {__name__} import try_search; try_search()")
    return failure and f"Faiss cannot search on a GPU ({failure})"


def try_search() -> None:
    """Faiss also counts the GPUs that it has no code for, and aborts the process at the first search."""
    if not faiss.get_num_gpus():
        sys.exit("it finds none, or the driver is too old")
    items = np.eye(8, dtype=np.float32)
    index = flat_on_gpu(len(items))
    index.add(items)
    if index.search(items, 1)[1].ravel().tolist() != list(range(len(items))):
        sys.exit("its results are wrong")


def flat_on_gpu(dimensions: int) -> Any:
    return faiss.GpuIndexFlatIP(_resources(), dimensions)


class GpuIndex:
    """Searches that wait at the same time, from any threads, go to the GPU as one batch."""

    def __init__(
        self,
        items: Floats,
        long_search: Callable[[Floats, int], Rows],
        on_long_search: Callable[[], None],
        new_index: Callable[[int], Any] = flat_on_gpu,
    ) -> None:
        self._long_search, self._on_long_search = long_search, on_long_search
        self._waiting: deque[tuple[Floats, int, Future[Rows]]] = deque()
        # Held in a list, so that the owner thread can be the one to free it.
        self._held = [_owner().submit(new_index, items.shape[1]).result()]
        weakref.finalize(self, _owner().submit, self._held.clear).atexit = False
        _owner().submit(self._held[0].add, items).result()

    def search(self, vector: Floats, count: int) -> Rows:
        if count > MAX_RESULTS:
            self._on_long_search()
            return self._long_search(vector, count)
        result: Future[Rows] = Future()
        self._waiting.append((vector, count, result))
        _owner().submit(self._search_waiting)
        return result.result()

    def _search_waiting(self) -> None:
        if not (batch := [self._waiting.popleft() for _ in range(len(self._waiting))]):
            return
        vectors, counts, results = zip(*batch, strict=True)
        try:
            found = self._held[0].search(np.stack(vectors), max(counts))[1]
        except Exception as error:
            for result in results:
                result.set_exception(error)
        else:
            for rows, count, result in zip(found, counts, results, strict=True):
                result.set_result(rows[rows >= 0][:count].astype(np.int32))


@cache
def _owner() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "faiss-gpu")


@cache
def _resources() -> Any:
    resources = faiss.StandardGpuResources()
    resources.setTempMemory(SCRATCH_BYTES)
    return resources
