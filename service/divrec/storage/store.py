"""Where artifacts live: a folder or an S3 bucket, with one prefix for each version."""

import os
import shutil
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from divrec.errors import DivrecError, UnavailableError
from divrec.model import artifact
from divrec.model.artifact import HOME_STORE, MANIFEST, Content, DamagedFileError, Manifest
from divrec.model.contents import Model
from divrec.settings import Settings
from divrec.storage.copies import Copies, Download

MODELS_FOLDER = "models"
SILENCE = timedelta(seconds=20)
# The client cannot tell a slow upload from a silent one, so each part of 5 MiB gets this long.
UPLOAD_TIMEOUT = timedelta(minutes=5)
# Once obstore is given any client option, it no longer reads these from the AWS_* variables.
_CLIENT_OPTIONS = (
    "allow_http",
    "allow_invalid_certificates",
    "connect_timeout",
    "proxy_ca_certificate",
    "proxy_excludes",
    "proxy_url",
    "user_agent",
)
_TRIAL = "write-check"


class Store:
    """A bucket's models are mapped from downloads. A folder's are mapped in place, or from copies in
    `scratch` if that is given, so that a change to the folder cannot reach a model that is in use."""

    def __init__(self, settings: Settings, scratch: Path | None = None) -> None:
        self._url = url = settings.store_url or str(settings.home / MODELS_FOLDER)
        self.folder = _folder_of(url)
        """None for a bucket."""
        self._makes_copies = scratch is not None
        copies = scratch / "copies" if self.folder and scratch else settings.home / "downloads"
        self._copies = Copies(copies, self._download)
        self.place = f"{self.folder} on {socket.gethostname()}" if self.folder else url.rstrip("/")
        self.identity = self.place if settings.store_url or settings.database_url else HOME_STORE

    def put(self, version: str, files: Iterable[tuple[str, Content]]) -> None:
        with self._reaching():
            objects = self._open(timeout=UPLOAD_TIMEOUT)
            for name, content in files:
                objects.put(f"{version}/{name}", content)

    def load(self, manifest: Manifest) -> Model:
        """Verify a version against the registry's copy of its manifest, and map it into memory."""
        if self.folder and not self._makes_copies:
            files = artifact.mapped_files(self.folder / manifest.version, manifest)
            return artifact.from_files(files, manifest)
        with self._reaching():
            try:
                return artifact.from_files(self._copies.open(manifest), manifest)
            except DamagedFileError as error:
                self._copies.remove_file(manifest.version, error.name)
                raise

    def holds(self, version: str) -> bool:
        with self._reaching(), suppress(FileNotFoundError):
            self._objects.head(f"{version}/{MANIFEST}")
            return True
        return False

    def check_writable(self) -> None:
        with self._reaching():
            self._objects.put(_TRIAL, b"divrec")
        with suppress(BaseError, OSError):  # publishing needs no right to delete
            self._objects.delete(_TRIAL)

    def delete(self, version: str) -> None:
        with self._reaching():
            self._objects.delete([entry["path"] for entry in self._objects.list(f"{version}/").collect()])
            self._copies.remove(version)
        if self.folder:
            shutil.rmtree(self.folder / version, ignore_errors=True)

    @cached_property
    def _objects(self) -> LocalStore | S3Store:
        # `timeout` covers a whole body, however fast it is coming, and cannot be turned off.
        return self._open(read_timeout=SILENCE, timeout=timedelta(days=1))

    def _open(self, **timeouts: timedelta) -> LocalStore | S3Store:
        if self.folder:
            return LocalStore(self.folder, mkdir=True)
        given = {name: os.environ.get(f"AWS_{name.upper()}") for name in _CLIENT_OPTIONS}
        options: Any = {name: value for name, value in given.items() if value} | timeouts
        return S3Store.from_url(
            self._url, client_options=options, retry_config={"max_retries": 3, "retry_timeout": SILENCE}
        )

    def _download(self, version: str, name: str) -> Download:
        result = self._objects.get(f"{version}/{name}")
        return Download(result.meta["size"], result.stream())

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise UnavailableError(f"cannot use the model store: {cause}") from error


def _folder_of(url: str) -> Path | None:
    if url.startswith("s3://"):
        return None
    if url.startswith("file://"):
        return Path(unquote(url.removeprefix("file://")))
    if "://" in url:
        raise DivrecError("DIVREC_STORE_URL: should be a folder or s3://BUCKET/PREFIX")
    return Path(url).expanduser().absolute()
