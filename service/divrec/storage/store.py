"""Where artifacts live: a folder or an S3 bucket, with one prefix for each version."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from divrec.errors import DivrecError, UnavailableError
from divrec.model import artifact
from divrec.model.artifact import MANIFEST, Manifest
from divrec.model.contents import Model
from divrec.settings import Settings

DOWNLOADS_KEPT = 3


class Store:
    def __init__(self, settings: Settings) -> None:
        self._url = url = settings.store_url or str(settings.home / "models")
        self._is_remote = url.startswith("s3://")
        if self._is_remote:
            self._folder = settings.home / "downloads"
        elif url.startswith("file://"):
            self._folder = Path(unquote(url.removeprefix("file://")))
        elif "://" in url:
            raise DivrecError("DIVREC_STORE_URL: should be a folder or s3://BUCKET/PREFIX")
        else:
            self._folder = Path(url).expanduser().absolute()

    def put(self, manifest: Manifest, folder: Path) -> None:
        with self._reaching():
            for name in _names(manifest):
                self._objects.put(f"{manifest.version}/{name}", folder / name)

    def load(self, manifest: Manifest) -> Model:
        """Verify a version against the registry's copy of its manifest, and map it into memory."""
        folder = self._folder / manifest.version
        if self._is_remote:
            with self._reaching():
                self._download(manifest, folder)
        try:
            model, stored = artifact.load(folder)
            if stored != manifest:
                raise DivrecError(f"model {manifest.version} is damaged: its manifest has been altered")
        except DivrecError:
            if self._is_remote:
                shutil.rmtree(folder, ignore_errors=True)
            raise
        return model

    def delete(self, version: str) -> None:
        with self._reaching():
            self._objects.delete([entry["path"] for entry in self._objects.list(f"{version}/").collect()])
        shutil.rmtree(self._folder / version, ignore_errors=True)

    @cached_property
    def _objects(self) -> LocalStore | S3Store:
        if not self._is_remote:
            return LocalStore(self._folder, mkdir=True)
        return S3Store.from_url(
            self._url, retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=20)}
        )

    def _download(self, manifest: Manifest, folder: Path) -> None:
        """The workers of one machine share the copy, and so its pages."""
        if not folder.exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=self._folder, prefix=".") as scratch:
                for name in _names(manifest):
                    with Path(scratch, name).open("wb") as file:
                        file.writelines(self._objects.get(f"{manifest.version}/{name}").stream())
                with suppress(OSError):  # another worker was first
                    Path(scratch).rename(folder)
        with suppress(FileNotFoundError):  # another worker is tidying too
            os.utime(folder)
            copies = sorted(self._folder.glob("[!.]*"), key=lambda copy: copy.stat().st_mtime)
            for copy in copies[:-DOWNLOADS_KEPT]:
                shutil.rmtree(copy, ignore_errors=True)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise UnavailableError(f"cannot use the model store: {cause}") from error


def _names(manifest: Manifest) -> list[str]:
    """The manifest comes last: a version without one is unfinished."""
    return [*manifest.checksums, MANIFEST]
