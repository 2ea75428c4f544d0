"""The explorer's page, and what it needs beyond the API. These routes are no part of the OpenAPI document."""

import asyncio
import random
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse

from divrec.api.auth import Access, needs
from divrec.api.explorer import search
from divrec.api.routing import CheckedRoute, CurrentService
from divrec.api.schemas import MAX_ID_LENGTH, Id
from divrec.catalogue.items import Catalogue
from divrec.live.updater import Updater
from divrec.storage.journal import user_key

STATIC = Path(__file__).with_name("static")
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
FILE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
MATCHES, CATEGORY_MATCHES, LATEST_LIKES, RANDOM_TRIES = 8, 100, 100, 200
# The rest of the data summary names files, tables and columns.
SUMMARY = ("synthetic", "interactions", "users", "catalogue_items", "categories", "time_span")
FIGURES = ("method", "diversity", "k", "recall", "coverage")

Words = Annotated[str, Query(max_length=MAX_ID_LENGTH)]
Result = TypeVar("Result")


async def _no_store(response: Response) -> None:
    response.headers["Cache-Control"] = "no-store"


# The page needs no key, since it is where one is entered.
files = APIRouter(include_in_schema=False)
router = APIRouter(
    prefix="/explorer", route_class=CheckedRoute, dependencies=[Depends(_no_store)], include_in_schema=False
)
# One thread, however many people search, so that lists keep most of the worker.
_thread = ThreadPoolExecutor(1, "explorer")


@files.get("/")
async def page() -> FileResponse:
    return await file("index.html")


@files.get("/explorer/static/{name}")
async def file(name: str) -> FileResponse:
    path = next((path for path in STATIC.iterdir() if path.name == name), None)
    if path is None or path.suffix not in MEDIA_TYPES:
        raise HTTPException(404)
    return FileResponse(path, headers=FILE_HEADERS, media_type=MEDIA_TYPES[path.suffix])


@router.get("/model")
@needs(Access.READ)
async def model(request: Request, service: CurrentService) -> dict[str, Any]:
    manifest = service.updater.snapshot.manifest
    return {
        "is_admin": request.state.keys.is_admin(request.scope),
        "version": manifest.version,
        "created_at": manifest.created_at,
        "data": {name: manifest.data.get(name) for name in SUMMARY},
        "measured_users": manifest.metrics.get("users", 0),
        "results": [{name: row[name] for name in FIGURES} for row in manifest.metrics.get("results", [])],
    }


@router.get("/categories")
@needs(Access.READ)
async def categories(service: CurrentService, q: Words = "") -> list[str]:
    found = search.names(service.updater.snapshot.catalogue.model.categories, q)
    return await _in_thread(lambda: list(islice(found, CATEGORY_MATCHES)))


@router.get("/items")
@needs(Access.READ)
async def items(service: CurrentService, q: Words = "") -> list[dict[str, Any]]:
    catalogue = service.updater.snapshot.catalogue
    return await _in_thread(lambda: _described(catalogue, search.item_rows(catalogue, q, MATCHES)))


@router.get("/users")
@needs(Access.ADMIN)
async def users(service: CurrentService, q: Words = "") -> list[str]:
    found = search.names(service.updater.snapshot.catalogue.model.users, q)
    return await _in_thread(lambda: _undeleted(service.updater, found, MATCHES))


@router.get("/random-user")
@needs(Access.ADMIN)
async def random_user(service: CurrentService) -> str:
    model = service.updater.snapshot.catalogue.model
    rows = random.sample(range(len(model.users)), min(len(model.users), RANDOM_TRIES))
    rows.sort(key=lambda row: not model.events_of(row)["weight"].any())
    if not (found := _undeleted(service.updater, (model.users[row] for row in rows), 1)):
        raise HTTPException(404, "found only deleted users")
    return found[0]


@router.get("/history")
@needs(Access.ADMIN)
async def history(service: CurrentService, user_id: Annotated[Id, Query()]) -> dict[str, Any]:
    snapshot = service.updater.snapshot
    visitor = await service.histories.visitor(snapshot, user_id)
    return await _in_thread(lambda: _history(snapshot.catalogue, visitor.profile.likes.tolist()))


async def _in_thread(work: Callable[[], Result]) -> Result:
    return await asyncio.wrap_future(_thread.submit(work))


def _undeleted(updater: Updater, user_ids: Iterable[str], limit: int) -> list[str]:
    snapshot, deleted = updater.snapshot, updater.users.deleted
    kept = (id_ for id_ in user_ids if snapshot.user_row(id_, deleted.get(user_key(id_), 0)) is not None)
    return list(islice(kept, limit))


def _history(catalogue: Catalogue, rows: list[int]) -> dict[str, Any]:
    """The latest likes, newest first, and the category mix of them all."""
    mix = Counter(name for row in rows for name in catalogue.category_names(row))
    latest = _described(catalogue, rows[::-1][:LATEST_LIKES])
    return {"count": len(rows), "items": latest, "mix": mix.most_common()}


def _described(catalogue: Catalogue, rows: Iterable[int]) -> list[dict[str, Any]]:
    return [
        {
            "item_id": catalogue.item_id(row),
            "title": catalogue.title(row),
            "categories": catalogue.category_names(row),
        }
        for row in rows
    ]
