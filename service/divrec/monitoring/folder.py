"""The files in which a server's workers keep their metrics."""

import os
import shutil
from importlib import import_module
from pathlib import Path

from divrec.errors import DivrecError

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
# Twice what the library starts a file with, and more than all of divrec's series take.
FILE_BYTES = 2**17
WORKER_BYTES = 8 * FILE_BYTES


def open_metrics(folder: Path) -> None:
    """Call it before prometheus_client is imported, which is when that reads the variable.

    The library maps files that have holes, and filling a hole on a full disk kills the process.
    """
    if shutil.disk_usage(folder).free < WORKER_BYTES:
        raise DivrecError(f"there is no room for metrics in {folder}; free some space")
    os.environ[FOLDER_VARIABLE] = str(folder)
    import_module("divrec.monitoring.metrics")
    for path in folder.glob(f"*_{os.getpid()}.db"):
        with path.open("r+b") as file:
            file.write(path.read_bytes().ljust(FILE_BYTES, b"\0"))
