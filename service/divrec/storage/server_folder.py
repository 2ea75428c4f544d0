"""The folder that a server's workers share while it runs, for their metrics and their copies of models.

It is under DIVREC_HOME, because cleaners of temporary files remove folders that are still in use.
A server holds a lock on its own folder. Unlike a pid, that also works between containers.
"""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from divrec.errors import DivrecError
from divrec.storage.locks import locked

MEMORY = Path("/dev/shm")
_PREFIX = "divrec-server-"


@contextmanager
def server_folder(home: Path, needed_bytes: int) -> Iterator[Path]:
    """It is in memory if the home's disk lacks the room."""
    parent = home / "servers"
    with ExitStack() as serving:
        try:
            home.mkdir(parents=True, exist_ok=True)
            for place in parent, MEMORY:
                _remove_abandoned(place)
            if shutil.disk_usage(home).free < needed_bytes and MEMORY.is_dir():
                parent = MEMORY
            parent.mkdir(exist_ok=True)
            with locked(parent):  # or another server could find this one's folder before it is locked
                folder = Path(serving.enter_context(TemporaryDirectory(prefix=_PREFIX, dir=parent)))
                serving.enter_context(locked(folder))
        except OSError as error:
            raise DivrecError(f"DIVREC_HOME: cannot make a folder in {parent}: {error.strerror}") from error
        yield folder


def has_running_server(home: Path) -> bool:
    try:
        for folder in home.glob(f"servers/{_PREFIX}*"):
            with suppress(FileNotFoundError, PermissionError), locked(folder, wait=False):
                pass
    except BlockingIOError:
        return True
    return False


def _remove_abandoned(parent: Path) -> None:
    with suppress(OSError), locked(parent, wait=False):
        for folder in parent.glob(f"{_PREFIX}*"):
            with suppress(OSError), locked(folder, wait=False):
                shutil.rmtree(folder)
