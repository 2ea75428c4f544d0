"""Backups of a SQLite database with its folder of models. A backup is laid out like a home.

Nothing here migrates a database, so a backup from before an upgrade still suits the older release.
"""

import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import NamedTuple

from alembic.script import ScriptDirectory
from pydantic import ValidationError

from divrec.errors import DivrecError
from divrec.model.artifact import Manifest, mapped, verify
from divrec.settings import Settings
from divrec.storage.database import VERSION_TABLE, Database, alembic_config
from divrec.storage.engines import DATABASE_FILE, LOCK_SECONDS, sqlite_file, sqlite_lock, url_of
from divrec.storage.server_folder import has_running_server
from divrec.storage.store import MODELS_FOLDER, Store

_IN_USE = "the database is in use: stop every divrec server and training first, and start them again after"


class Contents(NamedTuple):
    versions: list[str]
    active: str | None
    left_out: dict[str, str]
    """Damaged versions, with their causes."""
    lost_active: bool


def back_up(settings: Settings, folder: Path) -> Contents:
    """The database's file appears last, so a folder without it is an unfinished backup."""
    database, store = _local_parts(settings)
    if not database.is_file():
        raise DivrecError(f"there is no database at {database}; is DIVREC_HOME right?")
    unfinished, models = folder / "unfinished.db", folder / MODELS_FOLDER
    with _failing_as(f"cannot back up to {folder}"), ExitStack() as undo:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(path.name != "lost+found" for path in folder.iterdir()):
            raise DivrecError(f"{folder} is not empty; give each backup a new folder")
        models.mkdir()
        undo.callback(shutil.rmtree, models, ignore_errors=True)
        undo.callback(unfinished.unlink, missing_ok=True)
        while True:
            _snapshot(settings, unfinished)
            manifests = _manifests(unfinished)
            damaged = _copy_versions(manifests, store, models)
            # A version that was pruned meanwhile is not damaged, and a newer snapshot lacks it.
            if not damaged or damaged.keys() <= _manifests(database).keys():
                break
        for pruned in {path.name for path in models.iterdir()} - manifests.keys():
            shutil.rmtree(models / pruned)
        contents = _without(damaged, unfinished)
        _flush(unfinished, models)
        unfinished.rename(folder / DATABASE_FILE)
        _flush(folder)
        undo.pop_all()
    return contents


def restore(settings: Settings, folder: Path, skip_damaged: bool = False) -> tuple[Contents, Path | None]:
    """Also returns the folder that keeps what was replaced, which can itself be restored.

    All is copied and checked beside the database first. What follows is only renaming.
    """
    database, store = _local_parts(settings)
    if not (source := folder / DATABASE_FILE).is_file():
        raise DivrecError(f"{folder} is not a finished backup: it has no {DATABASE_FILE}")
    if source.resolve() == database:
        raise DivrecError(f"{folder} holds the database itself; name the folder of a backup")
    # With the lock, no command can start until the end.
    with _failing_as(f"cannot restore {folder}"), sqlite_lock(database):
        _refuse_if_in_use(database, settings.home)
        store.mkdir(parents=True, exist_ok=True)
        with _staging(database.parent, "database") as staging, _staging(store, "models") as new_models:
            manifests = _manifests(new_database := _checked_copy(source, staging))
            # The folder that a restore keeps lacks the versions that stayed in the store.
            own = {name: each for name, each in manifests.items() if (folder / MODELS_FOLDER / name).exists()}
            damaged = _copy_versions(own, folder / MODELS_FOLDER, new_models)
            damaged |= _copy_versions({n: m for n, m in manifests.items() if n not in own}, store, new_models)
            if damaged and not skip_damaged:
                cause = next(iter(damaged.values()))
                raise DivrecError(f"nothing was restored, as {cause}; --skip-damaged restores the rest")
            contents = _without(damaged, new_database)
            _flush(new_database)
            for path in list(new_models.glob("*/*")):
                (target := store / path.relative_to(new_models)).parent.mkdir(exist_ok=True)
                path.replace(target)
            _flush(store, *(store / version for version in contents.versions))
            kept = _replace(database, new_database)
    if kept:
        _move_unregistered(store, contents.versions, kept)
    return contents, kept


def _local_parts(settings: Settings) -> tuple[Path, Path]:
    database, store = sqlite_file(url_of(settings)), Store(settings).folder
    if database and store:
        return database, store
    for_database = "sqlite3's .backup and .restore" if database else "pg_dump and pg_restore"
    for_store = f"a copy of {store}" if store else "`aws s3 sync` or the bucket's versioning"
    raise DivrecError(
        f"this is only for SQLite with a local store; use {for_database} for the database,"
        f" and {for_store} for the models (see docs/operating.md)"
    )


@contextmanager
def _failing_as(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise DivrecError(f"{what}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def _staging(parent: Path, name: str) -> Iterator[Path]:
    for abandoned in parent.glob(f".restoring-{name}-*"):
        shutil.rmtree(abandoned)
    with TemporaryDirectory(prefix=f".restoring-{name}-", dir=parent) as folder:
        yield Path(folder)


def _connect(file: Path, timeout: float = LOCK_SECONDS) -> "closing[sqlite3.Connection]":
    return closing(sqlite3.connect(file, timeout, isolation_level=None))


def _snapshot(settings: Settings, copy: Path) -> None:
    """It is read in one transaction, which writers do not wait for. The copy is a single file."""
    with closing(Database(settings)) as database, database.reading() as source, _connect(copy) as target:
        source.connection.backup(target)
        target.execute("PRAGMA journal_mode = DELETE")


def _checked_copy(source: Path, folder: Path) -> Path:
    """Opening the source could change it. A home that was copied after a crash has rows in its -wal file."""
    for path in filter(Path.exists, (source, Path(f"{source}-wal"))):
        shutil.copyfile(path, folder / path.name)
    with _connect(copy := folder / source.name) as connection:
        connection.execute("PRAGMA journal_mode = DELETE")
        if connection.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
            raise DivrecError(f"nothing was restored, as {source} is damaged; use another backup")
        revisions = {revision for [revision] in connection.execute(f"SELECT * FROM {VERSION_TABLE}")}
    known = ScriptDirectory.from_config(alembic_config()).walk_revisions()
    if not revisions <= {script.revision for script in known}:
        raise DivrecError(f"a newer divrec made {source}; restore it with that release")
    return copy


def _manifests(database: Path) -> dict[str, Manifest]:
    with _connect(database) as connection:
        rows = connection.execute("SELECT version, manifest FROM divrec_models WHERE complete ORDER BY 1")
        try:
            return {version: Manifest.model_validate_json(text) for version, text in rows}
        except ValidationError as error:  # SQLite's own check does not look inside a value
            raise sqlite3.DatabaseError("the database's list of models is damaged") from error


def _copy_versions(manifests: dict[str, Manifest], source: Path, target: Path) -> dict[str, str]:
    """Those that `target` lacks. Returns the causes for those that are damaged or missing."""
    damaged = {}
    for version, manifest in manifests.items():
        if (copy := target / version).exists():
            continue
        copy.mkdir()
        try:
            for name in manifest.files:
                shutil.copyfile(source / version / name, copy / name)
                verify(name, mapped(copy / name), manifest)
                _flush(copy / name)
            _flush(copy)
        except (DivrecError, FileNotFoundError) as error:
            is_missing = isinstance(error, FileNotFoundError)
            damaged[version] = f"model {version} is damaged: {name} is missing" if is_missing else str(error)
            shutil.rmtree(copy)
    return damaged


def _without(damaged: dict[str, str], database: Path) -> Contents:
    """Unregister those versions."""
    lineage = "SELECT version FROM divrec_models WHERE activated IS NOT NULL ORDER BY activated DESC"
    with _connect(database) as connection:
        versions = [version for [version] in connection.execute(lineage)]
        connection.executemany("DELETE FROM divrec_models WHERE version = ?", [[name] for name in damaged])
    active = next((version for version in versions if version not in damaged), None)
    return Contents(list(_manifests(database)), active, damaged, bool(versions) and versions[0] != active)


def _refuse_if_in_use(database: Path, home: Path) -> None:
    """Any open connection has a lock that this one needs. Closing it folds a crash's log into the file."""
    if has_running_server(home):  # its database may have been deleted under it
        raise DivrecError(_IN_USE)
    if not database.exists():
        return
    try:
        with _connect(database, timeout=1) as connection:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.DatabaseError as error:  # any other is the damage that a restore is for
        if error.sqlite_errorname.startswith("SQLITE_BUSY"):
            raise DivrecError(_IN_USE) from error


def _replace(database: Path, new: Path) -> Path | None:
    """SQLite would lay the old -wal file over the new database, so it moves away with its own."""
    old = {suffix: Path(f"{database}{suffix}") for suffix in ("", "-wal", "-shm", "-journal")}
    kept = None
    if database.exists():
        shutil.copymode(database, new)
    with ExitStack() as undo:
        if old := {suffix: path for suffix, path in old.items() if path.exists()}:
            prefix = time.strftime("replaced-%Y%m%d-%H%M%S-", time.gmtime())
            undo.callback((kept := Path(mkdtemp(prefix=prefix, dir=database.parent))).rmdir)
            for suffix, path in old.items():
                undo.callback(path.rename(kept / f"{DATABASE_FILE}{suffix}").rename, path)
            _flush(kept, database.parent)
        new.rename(database)
        undo.pop_all()
    _flush(database.parent)
    return kept


def _move_unregistered(store: Path, registered: list[str], kept: Path) -> None:
    """No prune would find them. The restore is done by now, so a failure only leaves them in the store."""
    with suppress(OSError, sqlite3.Error):
        if (kept / DATABASE_FILE).exists():
            for version in _manifests(kept / DATABASE_FILE).keys() - registered:
                if (store / version).exists():
                    (kept / MODELS_FOLDER).mkdir(exist_ok=True)
                    shutil.move(store / version, kept / MODELS_FOLDER / version)


def _flush(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
