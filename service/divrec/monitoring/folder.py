"""The folder in which a server's workers keep their metrics.

It is under DIVREC_HOME, because cleaners of temporary files remove folders that are still in use.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from divrec.errors import DivrecError

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"


@contextmanager
def metrics_folder(home: Path) -> Iterator[None]:
    """Enter it before prometheus_client is imported, which is when that reads the variable.

    A server holds a lock on its own folder. Unlike a pid, that also works between containers.
    """
    parent = home / "metrics"
    with ExitStack() as serving:
        try:
            parent.mkdir(parents=True, exist_ok=True)
            with _locked(parent):  # or another server could find this one's folder before it is locked
                _remove_abandoned(parent)
                folder = serving.enter_context(TemporaryDirectory(prefix="server-", dir=parent))
                serving.enter_context(_locked(Path(folder)))
        except OSError as error:
            raise DivrecError(f"DIVREC_HOME: cannot keep metrics in {parent}: {error.strerror}") from error
        os.environ[FOLDER_VARIABLE] = folder
        yield


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob("server-*"):
        with suppress(OSError), _locked(folder, fcntl.LOCK_NB):
            shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)
