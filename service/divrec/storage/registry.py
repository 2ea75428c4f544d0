"""Which model versions exist, and which one is served."""

import time
from pathlib import Path
from typing import NamedTuple, Self

from sqlalchemy import Connection, select

from divrec.errors import DivrecError
from divrec.model.artifact import Manifest, Provenance, describe, to_files
from divrec.model.contents import Model
from divrec.settings import Settings
from divrec.storage import experiments
from divrec.storage.database import Database
from divrec.storage.store import Store
from divrec.storage.tables import models, state
from divrec.storage.withholding import objection

ABANDONED_AFTER_SECONDS = 3600
_LINEAGE = select(models.c.version).where(models.c.activated.is_not(None)).order_by(models.c.activated.desc())
_NO_MODEL = "no model has been trained yet: run `divrec train`, with the same DIVREC_HOME or database"


class Published(NamedTuple):
    manifest: Manifest
    activated: bool
    reason: str


class Registry:
    """Close it, or use it in a `with` block. For `scratch`, see `Store`."""

    def __init__(self, settings: Settings, scratch: Path | None = None) -> None:
        self._store = Store(settings, scratch)
        self.database = Database(settings)
        self.database.migrate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    def check_ready_to_publish(self, new_store: bool = False) -> None:
        """Raise now what would otherwise end a long training, or leave the servers without their model."""
        self.database.check_writable()
        if not new_store:
            self._check_own_store()
        self._store.check_writable()

    def publish(self, model: Model, provenance: Provenance, force: bool = False) -> Published:
        """Store a new version, and activate it unless there is cause to withhold it."""
        manifest = describe(model, provenance.model_copy(update={"store": self._store.identity}))
        # Recorded before the upload, so that `prune` can find what a killed run leaves.
        with self.database.writing() as (connection, [sequence]):
            row = {"version": manifest.version, "manifest": manifest.model_dump_json()}
            connection.execute(models.insert().values(**row, sequence=sequence, complete=False))
        self._store.put(manifest.version, to_files(model, manifest))
        with self.database.writing() as (connection, [sequence]):
            connection.execute(
                models.update().where(models.c.version == manifest.version).values(complete=True)
            )
            manifest = _manifest(connection, manifest.version)
            active = connection.scalar(_LINEAGE)
            cause = objection(manifest, _manifest(connection, active) if active else None)
            if cause and not force:
                return Published(manifest, False, cause)
            _activate(connection, manifest.version, sequence)
        return Published(manifest, True, f"forced, although {cause}" if cause else "")

    def manifest(self, version: str | None = None) -> Manifest:
        """None is the active version."""
        with self.database.reading() as connection:
            return _manifest(connection, version)

    def load(self, version: str | None = None) -> tuple[Model, Manifest]:
        manifest = self.manifest(version)
        return self._store.load(manifest), manifest

    def manifests(self) -> list[Manifest]:
        """Newest first."""
        query = select(models.c.manifest).where(models.c.complete).order_by(models.c.sequence.desc())
        with self.database.reading() as connection:
            return [Manifest.model_validate_json(text) for text in connection.scalars(query)]

    def lineage(self) -> list[str]:
        """The active version, then those that repeated rollbacks would return to."""
        with self.database.reading() as connection:
            return list(connection.scalars(_LINEAGE))

    def activate(self, version: str) -> None:
        self.load(version)
        with self.database.writing() as (connection, [sequence]):
            _manifest(connection, version)  # it may have been pruned since
            _activate(connection, version, sequence)

    def rollback(self) -> str:
        """Return to the version that was active before this one."""
        lineage = self.lineage()[:2]
        if len(lineage) < 2:
            raise DivrecError("there is no earlier version to roll back to")
        active, previous = lineage
        self.load(previous)
        with self.database.writing() as (connection, _):
            if connection.scalars(_LINEAGE).all()[:2] != lineage:
                raise DivrecError("the active version has just changed; see `divrec models list`")
            connection.execute(models.update().where(models.c.version == active).values(activated=None))
            connection.execute(state.update().values(replaced_version=active))
        return previous

    def prune(self, keep: int) -> list[str]:
        """Remove all but the newest `keep` versions.

        The active and the previous one always stay, and so do those that running experiments serve.
        """
        self._check_own_store()
        complete = select(models.c.version).where(models.c.complete).order_by(models.c.sequence.desc())
        with self.database.writing() as (connection, _):
            spared = {
                *connection.scalars(_LINEAGE.limit(2)),
                connection.scalar(select(state.c.replaced_version)),
            }
            for experiment in experiments.read(connection, experiments.IS_RUNNING).values():
                spared |= experiment.versions
            old = [version for version in connection.scalars(complete).all()[keep:] if version not in spared]
            # They become abandoned uploads, so a prune that is cut short is finished by the next one.
            connection.execute(
                models.update()
                .where(models.c.version.in_(old))
                .values(complete=False, activated=None, sequence=0)
            )
            long_ago = int(time.time() - ABANDONED_AFTER_SECONDS) * 10**6
            abandoned = select(models.c.version).where(~models.c.complete, models.c.sequence < long_ago)
            removed = sorted(connection.scalars(abandoned))
        for version in removed:
            self._store.delete(version)
            with self.database.writing() as (connection, _):
                connection.execute(models.delete().where(models.c.version == version))
        return removed

    def _check_own_store(self) -> None:
        """The active model may be missing only from the store that it was published to, which has lost it."""
        for active in map(self.manifest, self.lineage()[:1]):
            if active.store != self._store.identity and not self._store.holds(active.version):
                raise DivrecError(
                    f"the database's active model, {active.version}, is not in this store"
                    f" ({self._store.place}), so the servers that share the database use another one:"
                    " set DIVREC_STORE_URL to theirs or, if that is lost, run `divrec train --new-store`"
                )


def _manifest(connection: Connection, version: str | None) -> Manifest:
    if version is None and (version := connection.scalar(_LINEAGE)) is None:
        raise DivrecError(_NO_MODEL)
    text = connection.scalar(select(models.c.manifest).where(models.c.version == version, models.c.complete))
    if text is None:
        raise DivrecError(f"there is no model version {version!r}; see `divrec models list`")
    return Manifest.model_validate_json(text)


def _activate(connection: Connection, version: str, sequence: int) -> None:
    if (active := connection.scalar(_LINEAGE)) != version:
        connection.execute(models.update().where(models.c.version == version).values(activated=sequence))
        connection.execute(state.update().values(replaced_version=active))
