"""Lists for many users or items, made in parts on all cores and joined into one file."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing import active_children, get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from divrec.errors import DivrecError
from divrec.live.item_changes import ItemChanges
from divrec.live.snapshot import Snapshot
from divrec.model.arrays import NO_ROWS
from divrec.ranking.gpu import GpuIndex
from divrec.ranking.index import open_index
from divrec.ranking.question import Query
from divrec.serving.export.formats import Layout, OneList, format_of
from divrec.serving.pages import Extras
from divrec.serving.shortfall import shortfall
from divrec.serving.user_events import UserEvents
from divrec.serving.visitor import Visitor, visitor_of
from divrec.settings import Settings
from divrec.storage.item_journal import ItemJournal
from divrec.storage.journal import Journal, user_key
from divrec.storage.registry import Registry

PART_ROWS = 200_000
PART_LISTS = 2000
# Fewer parts than this are done before more processes could start.
PARTS_FOR_PROCESSES = 6
# Searches that wait together go to the GPU as a batch.
GPU_THREADS = 64


class Request(NamedTuple):
    query: Query
    extras: Extras = Extras()
    about: str | None = None
    """For lists about items, `similar` or `together`."""

    @property
    def layout(self) -> Layout:
        return Layout("from_item_id" if self.about else "user_id", self.extras)


class Owner(NamedTuple):
    """The user or the item that a list is for."""

    id: str
    row: int | None
    has_events: bool = False
    """A user's, since the model was trained."""


class Part(NamedTuple):
    owners: Sequence[Owner]
    request: Request
    path: Path


class Exported(NamedTuple):
    version: str
    lists: int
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
        self.changes, self.snapshot = items, Snapshot.of(model, manifest, open_index(model, device), items)

    def users(self, wanted: Sequence[str] | None) -> list[Owner]:
        """By default, everyone in the model who has not been deleted, then everyone first seen since."""
        snapshot, trained = self.snapshot, self.snapshot.catalogue.model.users
        deleted, active = (
            self.journal.deletions(),
            set(self.journal.active_users(snapshot.manifest.events_through)),
        )

        def find(user_id: str) -> Owner:
            row = snapshot.user_row(user_id, deleted.get(user_key(user_id), 0))
            return Owner(user_id, row, has_events=user_id in active)

        if wanted is not None:
            # Spaces around an id are a slip, unless a user really has them.
            wanted = [id_ if id_ in active or trained.row(id_) is not None else id_.strip() for id_ in wanted]
            return list(map(find, dict.fromkeys(wanted)))
        everyone = map(find, dict.fromkeys([*map(trained.__getitem__, range(len(trained))), *sorted(active)]))
        return [user for user in everyone if user.row is not None or user.has_events]

    def items(self, wanted: Sequence[str] | None) -> list[Owner]:
        """By default all but fees, since an item that is out of stock still has its page."""
        catalogue = self.snapshot.catalogue
        if wanted is None:
            rows = np.setdiff1d(np.arange(catalogue.size), np.flatnonzero(catalogue.model.fees)).tolist()
            return [Owner(catalogue.item_id(row), row) for row in rows]
        wanted = list(dict.fromkeys(id_ if catalogue.row(id_) is not None else id_.strip() for id_ in wanted))
        owners = [Owner(item_id, catalogue.row(item_id)) for item_id in wanted]
        if unknown := [owner.id for owner in owners if owner.row is None]:
            raise DivrecError(f"unknown item {unknown[0]!r}; in all, {len(unknown):,} of the ids are unknown")
        return owners

    def write(self, part: Part) -> int:
        """Returns how many of the lists are the popular one."""
        lists = [self._list(owner, part.request) for owner in part.owners]
        format_of(part.path).write(self.snapshot, part.request.layout, lists, part.path)
        return sum(each.source == "popular" for each in lists)

    def _list(self, owner: Owner, request: Request) -> OneList:
        recommender, catalogue = self.snapshot.recommender, self.snapshot.catalogue
        visitor = self._visitor(owner, request.about)
        ranked = recommender.recommend(question := visitor.question(recommender, request.query))
        extras = request.extras.of(self.snapshot, question, ranked.rows, NO_ROWS)
        is_short = len(ranked.rows) < request.query.k
        why = shortfall(catalogue, question, ranked.rows, ranked.is_capped) if is_short else ""
        return OneList(owner.id, visitor.source(is_named=not request.about), ranked, extras, why)

    def _visitor(self, owner: Owner, about: str | None) -> Visitor:
        snapshot = self.snapshot
        if about and owner.row is not None:
            nobody = visitor_of(snapshot)
            if about == "similar":
                return nobody.looking_at(owner.row)
            return nobody.with_basket(np.array([owner.row], np.int32))
        events = UserEvents(owner.id, owner.row, snapshot.manifest.events_through)
        if owner.has_events:
            events = events.read_all(self.journal, snapshot)
        return visitor_of(snapshot, owner.row, events.in_catalogue(snapshot.catalogue))


def export(
    settings: Settings,
    output: Path,
    request: Request,
    ids: Sequence[str] | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Exported:
    """`output` appears, or is replaced, only once it is whole."""
    join, unknown = format_of(output).join, 0
    with _scratch(output) as scratch, Registry(settings) as registry:
        exporter = Exporter(registry, settings.device)
        owners = exporter.items(ids) if request.about else exporter.users(ids)
        size = min(PART_LISTS, PART_ROWS // request.query.k)
        starts = range(0, max(len(owners), 1), size)
        parts = [Part(owners[at : at + size], request, scratch / f"{at}{output.suffix}") for at in starts]

        def finished(counts: Iterator[int]) -> Iterator[Path]:
            nonlocal unknown
            for start, part, count in zip(starts, parts, counts, strict=True):
                unknown += count
                progress(start + len(part.owners), len(owners))
                yield part.path

        others = set(active_children())
        executor, write = _workers(settings, exporter, len(parts))
        try:
            join(request.layout, finished(executor.map(write, parts)), scratch / "whole")
        except BaseException:  # also on a signal, when nobody wants the parts that are under way
            for worker in set(active_children()) - others:
                worker.terminate()
            raise
        finally:
            executor.shutdown(cancel_futures=True)
        (scratch / "whole").replace(output)
    return Exported(exporter.snapshot.manifest.version, len(owners), unknown)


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
    shared = settings, exporter.snapshot.manifest.version, exporter.changes
    return ProcessPoolExecutor(min(cores, parts), get_context("spawn"), _start, shared), _write


_exporter: Exporter


def _start(settings: Settings, version: str, items: ItemChanges) -> None:
    global _exporter
    _exporter = Exporter(Registry(settings), "cpu", version, items)


def _write(part: Part) -> int:
    return _exporter.write(part)
