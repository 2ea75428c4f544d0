"""Copies of models that several processes map, and so share, and that nothing else writes to."""

import errno
import logging
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from divrec.errors import NO_ROOM
from divrec.model.artifact import Content, Manifest, mapped
from divrec.storage.locks import locked

VERSIONS_KEPT = 2
# A copy never takes the last of the disk from the database.
SPARE_BYTES = 64 * 2**20

log = logging.getLogger(__name__)


class Download(NamedTuple):
    size: int
    chunks: Iterable[bytes]


class Copies:
    """Removing a copy harms nobody: a process keeps what it has mapped, and the next one copies again."""

    def __init__(self, folder: Path, download: Callable[[str, str], Download]) -> None:
        self._folder, self._download = folder, download

    def open(self, manifest: Manifest) -> dict[str, Content]:
        """One process fetches what is missing while the others wait. Nothing is verified yet."""
        version = manifest.version
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with locked(self._folder):
                self._make_way(version)
                return {name: self._copy(version, name) for name in manifest.files}
        except OSError as error:
            if error.errno not in NO_ROOM:
                raise
        log.warning("there is no room to copy model %s, so each process holds its own in memory", version)
        self.remove(version)
        return {name: bytearray().join(self._download(version, name).chunks) for name in manifest.files}

    def remove(self, version: str) -> None:
        if self._folder.exists():
            with locked(self._folder):
                shutil.rmtree(self._folder / version, ignore_errors=True)

    def remove_file(self, version: str, name: str) -> None:
        if self._folder.exists():
            with locked(self._folder):
                self._path(version, name).unlink(missing_ok=True)

    def _make_way(self, version: str) -> None:
        others = [copy for copy in self._folder.iterdir() if copy.name != version]
        for copy in sorted(others, key=lambda copy: -copy.stat().st_mtime)[VERSIONS_KEPT - 1 :]:
            shutil.rmtree(copy, ignore_errors=True)
        (self._folder / version).mkdir(exist_ok=True)
        os.utime(self._folder / version)

    def _copy(self, version: str, name: str) -> Content:
        if not (path := self._path(version, name)).exists():
            size, chunks = self._download(version, name)
            if shutil.disk_usage(self._folder).free < size + SPARE_BYTES:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            with (unfinished := path.with_name("unfinished")).open("wb") as file:
                file.writelines(chunks)
            unfinished.rename(path)
        return mapped(path)

    def _path(self, version: str, name: str) -> Path:
        """Not the store's name, so that nobody who looks for that file takes the copy for it."""
        return self._folder / version / f"{name}.copy"
