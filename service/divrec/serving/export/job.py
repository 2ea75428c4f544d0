"""Lists for many users, made in parts on all cores and joined into one file."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from divrec.errors import DivrecError
from divrec.live.item_changes import ItemChanges
from divrec.live.snapshot import Snapshot
from divrec.ranking.gpu import GpuIndex
from divrec.ranking.index import open_index
from divrec.ranking.question import Query
from divrec.serving.export.files import UserList, format_of
from divrec.serving.user_events import UserEvents
from divrec.serving.visitor import visitor_of
from divrec.settings import Settings
from divrec.storage.item_journal import ItemJournal
from divrec.storage.journal import Journal, user_key
from divrec.storage.registry import Registry

PART_ROWS = 200_000
PART_USERS = 2000
# Fewer parts than this are done before more processes could start.
PARTS_FOR_PROCESSES = 6
# Searches that wait together go to the GPU as a batch.
GPU_THREADS = 64


class User(NamedTuple):
    user_id: str
    row: int | None
    """In the model."""
    has_events: bool
    """Since the model was trained."""


class Part(NamedTuple):
    users: Sequence[User]
    query: Query
    path: Path


class Exported(NamedTuple):
    version: str
    users: int
    unknown: int
    """Users who got the popular list."""


class Exporter:
    def __init__(
        self, registry: Registry, device: str, version: str | None = None, items: ItemChanges | None = None
    ) -> None:
        self.journal = Journal(registry.database)
        if items is None:
            (items := ItemChanges()).refresh(ItemJournal(registry.database))
        model, manifest = registry.load(version)
        self.items, self.snapshot = items, Snapshot.of(model, manifest, open_index(model, device), items)

    def users(self, wanted: Sequence[str] | None) -> list[User]:
        """By default, everyone in the model who has not been deleted, then everyone first seen since."""
        snapshot, trained = self.snapshot, self.snapshot.catalogue.model.users
        deleted, active = (
            self.journal.deletions(),
            set(self.journal.active_users(snapshot.manifest.events_through)),
        )

        def find(user_id: str) -> User:
            row = snapshot.user_row(user_id, deleted.get(user_key(user_id), 0))
            return User(user_id, row, has_events=user_id in active)

        if wanted is not None:
            # Spaces around an id are a slip, unless a user really has them.
            wanted = [id_ if id_ in active or trained.row(id_) is not None else id_.strip() for id_ in wanted]
            return list(map(find, dict.fromkeys(wanted)))
        everyone = map(find, dict.fromkeys([*map(trained.__getitem__, range(len(trained))), *sorted(active)]))
        return [user for user in everyone if user.row is not None or user.has_events]

    def write(self, part: Part) -> int:
        """Returns how many of the lists are the popular one."""
        snapshot, lists = self.snapshot, []
        for user_id, user_row, has_events in part.users:
            events = UserEvents(user_id, user_row, snapshot.manifest.events_through)
            if has_events:
                events = events.read_all(self.journal, snapshot)
            visitor = visitor_of(snapshot, user_row, events.in_catalogue(snapshot.catalogue))
            ranked = snapshot.recommender.recommend(visitor.question(snapshot.recommender, part.query))
            lists.append(UserList(user_id, "personal" if visitor.has_history else "popular", ranked))
        format_of(part.path).write(snapshot, lists, part.path)
        return sum(entry.source == "popular" for entry in lists)


def export(
    settings: Settings,
    output: Path,
    query: Query,
    user_ids: Sequence[str] | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Exported:
    """`output` appears, or is replaced, only once it is whole."""
    join, unknown = format_of(output).join, 0
    with _scratch(output) as scratch, Registry(settings) as registry:
        exporter = Exporter(registry, settings.device)
        users, size = exporter.users(user_ids), min(PART_USERS, PART_ROWS // query.k)
        starts = range(0, max(len(users), 1), size)
        parts = [
            Part(users[start : start + size], query, scratch / f"{start}{output.suffix}") for start in starts
        ]

        def finished(counts: Iterator[int]) -> Iterator[Path]:
            nonlocal unknown
            for start, part, count in zip(starts, parts, counts, strict=True):
                unknown += count
                progress(start + len(part.users), len(users))
                yield part.path

        executor, write = _workers(settings, exporter, len(parts))
        try:
            join(finished(executor.map(write, parts)), scratch / "whole")
        finally:
            executor.shutdown(cancel_futures=True)
        (scratch / "whole").replace(output)
    return Exported(exporter.snapshot.manifest.version, len(users), unknown)


@contextmanager
def _scratch(output: Path) -> Iterator[Path]:
    try:
        with TemporaryDirectory(dir=output.parent, prefix=".divrec-export-") as folder:
            yield Path(folder)
    except OSError as error:
        raise DivrecError(f"cannot write {output}: {error.strerror or error}") from error


def _workers(settings: Settings, exporter: Exporter, parts: int) -> tuple[Executor, Callable[[Part], int]]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if isinstance(exporter.snapshot.recommender.index, GpuIndex):
        return ThreadPoolExecutor(GPU_THREADS), exporter.write
    if cores == 1 or parts < PARTS_FOR_PROCESSES:
        return ThreadPoolExecutor(cores), exporter.write
    shared = settings, exporter.snapshot.manifest.version, exporter.items
    return ProcessPoolExecutor(min(cores, parts), get_context("spawn"), _start, shared), _write


_exporter: Exporter


def _start(settings: Settings, version: str, items: ItemChanges) -> None:
    global _exporter
    _exporter = Exporter(Registry(settings), "cpu", version, items)


def _write(part: Part) -> int:
    return _exporter.write(part)
