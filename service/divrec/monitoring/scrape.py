"""The metrics of all a server's workers, from the files that prometheus-client keeps for each."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from prometheus_client import Metric, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead

from divrec.monitoring.folder import FOLDER_VARIABLE

_AGES = ("divrec_event_lag_seconds", "divrec_model_age_seconds")


def scrape() -> bytes:
    _forget_dead_workers()
    return generate_latest(_Workers())


class _Workers:
    def collect(self) -> Iterator[Metric]:
        for metric in MultiProcessCollector(None).collect():
            if metric.name in _AGES:
                metric.samples = [each._replace(value=time.time() - each.value) for each in metric.samples]
            elif metric.name == "divrec_model_workers":  # the library cannot remove a past version's series
                metric.samples = [each for each in metric.samples if each.value]
            yield metric


def _forget_dead_workers() -> None:
    """Their gauges go and their counts stay. uvicorn has no hook for a worker's end."""
    for path in Path(os.environ[FOLDER_VARIABLE]).glob("gauge_live*.db"):
        pid = int(path.stem.rpartition("_")[2])
        try:
            os.kill(pid, 0)
        except OSError:
            with suppress(FileNotFoundError):  # another worker's scrape was first
                mark_process_dead(pid)
