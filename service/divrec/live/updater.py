"""Keeps a worker in step with the database: models, the catalogue, experiments and who has changed."""

import logging
import math
import threading
import time
from collections.abc import Callable, Mapping

from divrec.errors import DivrecError, UnavailableError
from divrec.live.changes import UserChanges
from divrec.live.item_changes import ItemChanges
from divrec.live.snapshot import Snapshot
from divrec.monitoring import metrics
from divrec.ranking.index import open_index
from divrec.storage.experiments import Experiment, Experiments
from divrec.storage.item_journal import ItemJournal
from divrec.storage.journal import Journal
from divrec.storage.registry import Registry

POLL_SECONDS = 0.1
MODEL_POLL_SECONDS = 0.5
WRITE_POLL_SECONDS = 1
MAX_RETRY_SECONDS = 30
ARM_RETRY_SECONDS = 10
# A database that leaves a poll unanswered for this long counts as down.
SILENCE_SECONDS = 3

log = logging.getLogger(__name__)


class Updater:
    """Ready once it is built. A damaged active model gives way to the one that was active before it.

    `warm` gets each new model, and each catalogue with other ids or categories, before any request does.
    """

    snapshot: Snapshot
    """The current one of the active model."""
    snapshots: Mapping[str, Snapshot]
    """By version: that one, and those of the models that running experiments name, once they are loaded."""
    running: Mapping[str, Experiment]

    def __init__(self, registry: Registry, device: str, warm: Callable[[Snapshot], None]) -> None:
        self._registry, self._device, self._warm = registry, device, warm
        self._version: str | None = None
        self.journal, self.item_journal = Journal(registry.database), ItemJournal(registry.database)
        self.users, self._items = UserChanges(self.journal), ItemChanges()
        self._swapping, self._stopped = threading.Lock(), threading.Event()
        self.experiments, self.running, self.snapshots = Experiments(registry.database), {}, {}
        self._reading_experiments, self._loading_arms = threading.Lock(), threading.Lock()
        self._experiments_at = 0
        self._arm_retry_at: dict[str, float] = {}
        self._refused: str | None = None
        self._retry_at = self._retry_seconds = 0.0
        self._reachable, self._answer_due = True, math.inf
        self._users_at = self._items_at = time.time()
        self._items.refresh(self.item_journal)
        self._load_first()
        self._poll_users()
        self._poll_items()

    @property
    def database_up(self) -> bool:
        """Whether it can be read."""
        return self._reachable and time.monotonic() < self._answer_due

    @property
    def database_works(self) -> bool:
        """Whether it can be written too."""
        return self.database_up and not self._registry.database.writes_fail

    def start(self) -> None:
        """Each has its own thread, so that a slow download or a large catalogue delays nothing else."""
        for poll, seconds in (
            (self._poll_users, POLL_SECONDS),
            (self._poll_items, POLL_SECONDS),
            (self._poll_experiments, POLL_SECONDS),
            (self._load_arms, POLL_SECONDS),
            (self._poll_model, MODEL_POLL_SECONDS),
            (self._poll_writes, WRITE_POLL_SECONDS),
        ):
            threading.Thread(target=self._repeat, args=(poll, seconds), daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def refresh_items(self) -> None:
        with self._swapping:
            self._items.refresh(self.item_journal)
            self._serve(self.snapshot)

    def refresh_experiments(self) -> None:
        """It returns once their models are loaded, or refused."""
        self._read_experiments()
        self._load_arms()

    def snapshot_of(self, version: str) -> Snapshot:
        """The one that is served, or else a new one, which is not yet warm."""
        if snapshot := self.snapshots.get(version):
            return snapshot
        model, manifest = self._registry.load(version)
        index = open_index(model, self._device, metrics.GPU_FALLBACKS.inc)
        with self._swapping:
            items = ItemChanges(dict(self._items.by_id), self._items.revision)
        return Snapshot.of(model, manifest, index, items)

    def _serve(self, active: Snapshot, *loaded: Snapshot) -> None:
        """Bring these and the other models in use up to date, and drop the rest. Hold `_swapping`."""
        self.snapshot = self._with_current_items(active)
        wanted = self._arm_versions()
        others = {**self.snapshots, **{each.manifest.version: each for each in loaded}}
        others.pop(active.manifest.version, None)
        self.snapshots = {active.manifest.version: self.snapshot} | {
            version: self._with_current_items(each) for version, each in others.items() if version in wanted
        }

    def _arm_versions(self) -> set[str]:
        return {version for experiment in self.running.values() for version in experiment.versions}

    def _with_current_items(self, snapshot: Snapshot) -> Snapshot:
        if (snapshot := snapshot.with_items(self._items)).is_cold:
            self._warm(snapshot)
        return snapshot

    def _repeat(self, poll: Callable[[], None], seconds: float) -> None:
        while not self._stopped.wait(seconds):
            try:
                poll()
            except UnavailableError:
                pass  # the poll of users reports it
            except Exception:
                log.exception("polling the database failed")
                self._stopped.wait(SILENCE_SECONDS)

    def _poll_users(self) -> None:
        started, was_reachable = time.time(), self._reachable
        self._answer_due = time.monotonic() + SILENCE_SECONDS
        try:
            self.users.refresh()
        except UnavailableError as error:
            self._reachable = False
            if was_reachable:
                log.error("serving from memory, and refusing writes: %s", error)
        else:
            self._reachable, self._answer_due, self._users_at = True, math.inf, started
            if not was_reachable:
                log.info("the database is back")
        metrics.DATABASE_UP.set(self.database_works)
        metrics.CAUGHT_UP_AT.set(min(self._users_at, self._items_at))

    def _poll_items(self) -> None:
        started = time.time()
        self.refresh_items()
        self._items_at = started

    def _poll_experiments(self) -> None:
        if (sequence := self.users.seen) != self._experiments_at:
            self._read_experiments()
            self._experiments_at = sequence

    def _read_experiments(self) -> None:
        with self._reading_experiments:  # or an earlier read could replace a later one
            if (running := self.experiments.running()) != self.running:
                self.running = running

    def _load_arms(self) -> None:
        with self._loading_arms:
            for version in self._arm_versions() - self.snapshots.keys():
                if time.monotonic() < self._arm_retry_at.get(version, 0):
                    continue
                try:
                    self._warm(snapshot := self.snapshot_of(version))
                    with self._swapping:
                        self._serve(self.snapshot, snapshot)
                except Exception as error:  # whatever is wrong with it, the active model keeps serving
                    self._arm_retry_at[version] = time.monotonic() + ARM_RETRY_SECONDS
                    metrics.MODELS_REFUSED.inc()
                    log.error("model %s is refused, so its experiments assign nobody: %s", version, error)
                else:
                    metrics.MODELS_LOADED.inc()
                    log.info("loaded model %s for an experiment", version)

    def _poll_writes(self) -> None:
        """After a failed write, no caller may send the next one that would show a recovery."""
        metrics.DATABASE_UP.set(self.database_works)  # a frozen database keeps the poll of users from it
        if self._registry.database.writes_fail:
            self._registry.database.check_writable()
            log.info("the database takes writes again")

    def _poll_model(self) -> None:
        active = next(iter(self._registry.lineage()), None)
        if active is None or active == self._version:
            self._refused = None
        elif active != self._refused or time.monotonic() >= self._retry_at:
            try:
                self._load(active)
                self._refused = None
            except Exception as error:  # whatever is wrong with the new model, the old one keeps serving
                self._refuse(active, error)
        metrics.MODEL_REFUSED.set(self._refused is not None)

    def _load_first(self) -> None:
        active = self._registry.manifest().version
        try:
            self._load(active)
        except DivrecError as error:
            for previous in self._registry.lineage()[1:2]:
                self._load(previous)
                self._refuse(active, error)
                return
            raise

    def _load(self, version: str) -> None:
        self._warm(snapshot := self.snapshot_of(version))
        with self._swapping:
            self._serve(snapshot)
        if self._version:
            metrics.MODEL_WORKERS.labels(self._version).set(0)
        self._version = version
        metrics.MODEL_WORKERS.labels(version).set(1)
        metrics.MODEL_CREATED_AT.set(snapshot.manifest.created_at.timestamp())
        metrics.MODELS_LOADED.inc()
        log.info("serving model %s", version)

    def _refuse(self, version: str, error: Exception) -> None:
        doubled = min(2 * self._retry_seconds, MAX_RETRY_SECONDS)
        self._retry_seconds = doubled if version == self._refused else 1
        self._refused, self._retry_at = version, time.monotonic() + self._retry_seconds
        metrics.MODELS_REFUSED.inc()
        metrics.MODEL_REFUSED.set(True)
        log.error("model %s is refused, and %s keeps serving: %s", version, self._version, error)
