"""The metrics of a server: of its one worker, or from the files that prometheus-client keeps for several."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from prometheus_client import REGISTRY, Metric, disable_created_metrics, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead

from divrec.monitoring.folder import FOLDER_VARIABLE

_AGES = ("divrec_event_lag_seconds", "divrec_model_age_seconds")

# The files have none of them.
disable_created_metrics()


def scrape() -> bytes:
    return generate_latest(_Workers())


class _Workers:
    def collect(self) -> Iterator[Metric]:
        for metric in _collected():
            if metric.name in _AGES:
                metric.samples = [each._replace(value=time.time() - each.value) for each in metric.samples]
            elif metric.name == "divrec_model_workers":  # the library cannot remove a past version's series
                metric.samples = [each for each in metric.samples if each.value]
            yield metric


def _collected() -> Iterable[Metric]:
    if FOLDER_VARIABLE not in os.environ:
        return [metric for metric in REGISTRY.collect() if metric.name.startswith("divrec_")]
    _forget_dead_workers()
    metrics: Iterable[Metric] = MultiProcessCollector(None).collect()
    return metrics


def _forget_dead_workers() -> None:
    """Their gauges go and their counts stay. uvicorn has no hook for a worker's end."""
    for path in Path(os.environ[FOLDER_VARIABLE]).glob("gauge_live*.db"):
        pid = int(path.stem.rpartition("_")[2])
        try:
            os.kill(pid, 0)
        except OSError:
            with suppress(FileNotFoundError):  # another worker's scrape was first
                mark_process_dead(pid)
