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

from divrec.api.access import Keys, Need
from divrec.api.explorer import search
from divrec.api.messages import RequestError
from divrec.api.schemas import MAX_ID_LENGTH, Id
from divrec.catalogue.items import Catalogue
from divrec.live.follower import Follower
from divrec.live.view import Visitor
from divrec.live.visitors import Visitors
from divrec.settings import Settings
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


def explorer(follower: Follower, visitors: Visitors, settings: Settings) -> APIRouter:
    router, keys = APIRouter(include_in_schema=False), Keys(settings)
    files = {path.name: path for path in STATIC.iterdir() if path.suffix in MEDIA_TYPES}
    # One thread, however many people search, so that lists keep most of the worker.
    thread = ThreadPoolExecutor(1, "explorer")

    async def aside(work: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(thread, work)

    def admit(need: Need, request: Request, response: Response) -> bool:
        response.headers["Cache-Control"] = "no-store"
        try:
            return keys.admit(need, dict(request.scope["headers"]))
        except RequestError as error:
            headers = {name.decode(): value.decode() for name, value in error.headers}
            raise HTTPException(error.status, str(error), headers) from None

    async def reader(request: Request, response: Response) -> bool:
        return admit(Need.READ, request, response)

    async def admin(request: Request, response: Response) -> None:
        if not admit(Need.ADMIN, request, response):
            raise HTTPException(403, "without DIVREC_ADMIN_KEY, open this page at localhost or an IP address")

    def undeleted(user_ids: Iterable[str], limit: int) -> list[str]:
        view, deleted = follower.view, follower.users.deleted
        kept = (id_ for id_ in user_ids if view.user_row(id_, deleted.get(user_key(id_), 0)) is not None)
        return list(islice(kept, limit))

    @router.get("/")
    async def page() -> FileResponse:
        return await file("index.html")

    @router.get("/explorer/static/{name}")
    async def file(name: str) -> FileResponse:
        if not (path := files.get(name)):
            raise HTTPException(404)
        return FileResponse(path, headers=FILE_HEADERS, media_type=MEDIA_TYPES[path.suffix])

    @router.get("/explorer/model")
    async def model(is_admin: Annotated[bool, Depends(reader)]) -> dict[str, Any]:
        manifest = follower.view.manifest
        return {
            "is_admin": is_admin,
            "version": manifest.version,
            "created_at": manifest.created_at,
            "data": {name: manifest.data.get(name) for name in SUMMARY},
            "measured_users": manifest.metrics.get("users", 0),
            "results": [{name: row[name] for name in FIGURES} for row in manifest.metrics.get("results", [])],
        }

    @router.get("/explorer/categories", dependencies=[Depends(reader)])
    async def categories(q: Words = "") -> list[str]:
        found = search.names(follower.view.catalogue.model.categories, q)
        return await aside(lambda: list(islice(found, CATEGORY_MATCHES)))

    @router.get("/explorer/items", dependencies=[Depends(reader)])
    async def items(q: Words = "") -> list[dict[str, Any]]:
        catalogue = follower.view.catalogue
        return await aside(lambda: _described(catalogue, search.item_rows(catalogue, q, MATCHES)))

    @router.get("/explorer/users", dependencies=[Depends(admin)])
    async def users(q: Words = "") -> list[str]:
        return await aside(lambda: undeleted(search.names(follower.view.catalogue.model.users, q), MATCHES))

    @router.get("/explorer/random-user", dependencies=[Depends(admin)])
    async def random_user() -> str:
        model = follower.view.catalogue.model
        rows = random.sample(range(len(model.users)), min(len(model.users), RANDOM_TRIES))
        rows.sort(key=lambda row: not len(model.likes.at(row)))
        if not (found := undeleted((model.users[row] for row in rows), 1)):
            raise HTTPException(404, "found only deleted users")
        return found[0]

    @router.get("/explorer/history", dependencies=[Depends(admin)])
    async def history(user_id: Annotated[Id, Query()]) -> dict[str, Any]:
        view = follower.view
        visitor = visitors.find(view, user_id)
        profile = (visitor if isinstance(visitor, Visitor) else await visitor).profile
        return await aside(lambda: _history(view.catalogue, profile.seen[: len(profile.likes)].tolist()))

    return router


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
