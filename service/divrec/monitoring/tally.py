"""Metrics as cells of one memory-mapped file for each worker.

An update is one addition, a tenth of the cost of prometheus_client's own multi-process mode, and a
scrape of any worker adds up all the files, so counts are exact at every moment.
"""

import mmap
import os
import secrets
from bisect import bisect_left
from collections import Counter as Multiset
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from prometheus_client import core
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

_CELLS = 2048
_NOTE_BYTES = 64
_memory = memoryview(bytearray(8 * _CELLS + _NOTE_BYTES))
_cells = _memory.cast("d")
_families: list["Family[Cell] | Family[Buckets]"] = []
Totals = NDArray[np.float64]


class Cell(NamedTuple):
    at: int

    def add(self, amount: float = 1) -> None:
        _cells[self.at] += amount

    def set(self, value: float) -> None:
        _cells[self.at] = value


class Buckets(NamedTuple):
    """The sum, then a count for each bound and one for all beyond."""

    at: int
    bounds: Sequence[float]

    def observe(self, value: float) -> None:
        at, bounds = self
        _cells[at] += value
        _cells[at + 1 + bisect_left(bounds, value)] += 1


Series = TypeVar("Series", Cell, Buckets)


class Family(Generic[Series]):
    """Every combination of label values is laid out in advance, so no caller's text can become one."""

    def __init__(
        self,
        name: str,
        text: str,
        labels: dict[str, Sequence[str]],
        width: int,
        make: Callable[[int], Series],
    ) -> None:
        self.name, self.text, self.labels = f"divrec_{name}", text, list(labels)
        start: int = _families[-1].end if _families else 0
        combinations = list(product(*labels.values()))
        self.series: dict[tuple[str, ...], Series] = {
            values: make(start + place * width) for place, values in enumerate(combinations)
        }
        self.end: int = start + len(combinations) * width
        _families.append(self)

    def __call__(self, *values: str) -> Series:
        return self.series[values]

    def collect(self, totals: Totals, living: Totals) -> core.Metric:
        """`totals` adds up every worker there has been; `living` has a row for each present one."""
        raise NotImplementedError


class Counter(Family[Cell]):
    def __init__(self, name: str, text: str, **labels: Sequence[str]) -> None:
        super().__init__(name, text, labels, 1, Cell)

    def collect(self, totals: Totals, living: Totals) -> core.Metric:
        metric = core.CounterMetricFamily(self.name, self.text, labels=self.labels)
        for values, cell in self.series.items():
            metric.add_metric(values, totals[cell.at])
        return metric


class Gauge(Family[Cell]):
    def __init__(self, name: str, text: str, merge: Callable[[Totals], float] = np.max) -> None:
        super().__init__(name, text, {}, 1, Cell)
        self._merge = merge

    def collect(self, totals: Totals, living: Totals) -> core.Metric:
        return core.GaugeMetricFamily(self.name, self.text, self._merge(living[:, self().at]))


class Histogram(Family[Buckets]):
    def __init__(self, name: str, text: str, bounds: Sequence[float], **labels: Sequence[str]) -> None:
        super().__init__(name, text, labels, len(bounds) + 2, lambda at: Buckets(at, bounds))

    def collect(self, totals: Totals, living: Totals) -> core.Metric:
        metric = core.HistogramMetricFamily(self.name, self.text, labels=self.labels)
        for values, (at, bounds) in self.series.items():
            names = [floatToGoString(bound) for bound in (*bounds, np.inf)]  # type: ignore[no-untyped-call]
            counts = totals[at + 1 : at + 1 + len(names)].cumsum()
            metric.add_metric(values, list(zip(names, counts, strict=True)), totals[at])
        return metric


def note_version(version: str) -> None:
    _memory[-_NOTE_BYTES:] = version.encode().ljust(_NOTE_BYTES)


class Tally(Collector):
    """Joins this process to the workers that keep their metrics in `folder`, with what it has so far."""

    def __init__(self, folder: Path) -> None:
        global _memory, _cells
        self._folder = folder
        draft = folder / f"{os.getpid()}.{secrets.token_hex(4)}"
        with draft.open("w+b", buffering=0) as file:
            file.write(_memory)
            _memory = memoryview(mmap.mmap(file.fileno(), 0))
        _cells = _memory.cast("d")
        draft.rename(f"{draft}.cells")

    def collect(self) -> Iterator[core.Metric]:
        paths = list(self._folder.glob("*.cells"))
        contents = [path.read_bytes() for path in paths]
        workers = np.array([np.frombuffer(content, count=_CELLS) for content in contents])
        alive = [_is_alive(int(path.name.partition(".")[0])) for path in paths]
        totals, living = workers.sum(axis=0), workers[alive]
        for family in _families:
            yield family.collect(totals, living)
        versions = Multiset(contents[at][-_NOTE_BYTES:].decode().strip() for at in np.flatnonzero(alive))
        serving = core.GaugeMetricFamily(
            "divrec_model_workers", "Workers by model version.", labels=["version"]
        )
        for version, count in versions.items():
            serving.add_metric([version], count)
        yield serving


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
