"""What the product's routers share: keys, JSON bodies, ids in paths, and the worker's service."""

from codecs import BOM_UTF8
from collections.abc import Callable, Coroutine
from typing import Annotated, Any
from urllib.parse import quote, unquote

from fastapi import APIRouter, Depends, HTTPException, Path, Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.convertors import Convertor, register_url_convertor

from divrec.api.openapi import PROBLEMS
from divrec.api.schemas import Id
from divrec.serving.service import Service


class IdConvertor(Convertor[str]):
    """`{name:id}` in a path. Routes match the path as it was sent, so an encoded `/` is never a separator.

    A bare `/` is accepted too, so `/a/{x:id}/b` must come before an `/a/{x:id}` with the same method.
    """

    regex = ".*"

    def convert(self, value: str) -> str:
        return unquote(value, errors="surrogateescape")  # which validation then refuses

    def to_string(self, value: str) -> str:
        return quote(value, safe="")


register_url_convertor("id", IdConvertor())


async def service_of(request: Request) -> Service:
    service: Service = request.scope["state"]["service"]
    return service


PathId = Annotated[Id, Path(description="Percent-encoded.")]
CurrentService = Annotated[Service, Depends(service_of)]


def api_router(tag: str) -> APIRouter:
    return APIRouter(
        tags=[tag],
        route_class=CheckedRoute,
        responses=PROBLEMS,
        generate_unique_id_function=lambda route: route.name,
    )


class CheckedRoute(APIRoute):
    """Checks the key and the form of a request before its body is read."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler, has_body = super().get_route_handler(), self.body_field is not None
        if (access := getattr(self.endpoint, "access", None)) is None:
            raise TypeError(f"{self.name} lacks @needs(...)")

        async def checked(request: Request) -> Response:
            scope = request.scope
            scope["state"]["keys"].check(access, scope)
            if scope["query_string"] and scope["method"] not in ("GET", "HEAD"):
                name = scope["query_string"].partition(b"=")[0][:100].decode(errors="replace")
                route = f"{scope['method']} {self.path_format}"
                raise HTTPException(422, f"{name}: unknown parameter; {route} takes none in the query string")
            return await handler(_JsonRequest(scope, request.receive) if has_body else request)

        return checked


class _JsonRequest(Request):
    async def body(self) -> bytes:
        # A browser sends this type to another origin only after asking, and is never told yes.
        if self.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(
                415, "send the body as JSON, with the header 'Content-Type: application/json'"
            )
        return await super().body()

    async def json(self) -> Any:
        """Unlike the standard library's parser, this refuses deep nesting and broken Unicode."""
        try:
            return from_json((await self.body()).removeprefix(BOM_UTF8))
        except ValueError as error:
            raise HTTPException(422, f"body: Invalid JSON: {error}") from None
