"""The table of list and write routes, which both the gate and the OpenAPI document are made from."""

from collections.abc import Callable
from inspect import Parameter, Signature, getdoc
from typing import Annotated, Any

from fastapi import Path, Query, Security
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer

from divrec.api import schemas
from divrec.api.access import Need
from divrec.api.lists import Lists
from divrec.api.messages import Answer
from divrec.api.writes import Writes

PROBLEMS = {
    400: "The request is not whole or valid HTTP, or its URL is longer than 65,535 bytes.",
    401: "The key is missing or wrong.",
    403: "The route needs the admin key, or a web page on another origin called it.",
    404: "The item is unknown.",
    413: "The body is larger than 8 MiB.",
    415: "The body is not application/json.",
    422: "A parameter or a row is wrong; the detail names it.",
    503: "The worker is overloaded, or a write cannot reach the database. See Retry-After.",
}
_BEARER = HTTPBearer(auto_error=False, description="DIVREC_API_KEY or DIVREC_ADMIN_KEY, when they are set.")


class Route:
    """A handler takes the path's id, the options or the body, and whether the caller is an admin."""

    def __init__(
        self,
        line: str,
        need: Need,
        handler: Callable[..., Answer],
        reply: type[schemas.Schema],
        body: type[schemas.Schema] | None = None,
    ) -> None:
        self.method, self.path = line.split()
        self.need, self.handler, self.reply, self.body = need, handler, reply, body
        prefix, _, name = self.path.removesuffix("}").partition("{")
        self.prefix, self.id_name = prefix.encode(), name

    def documented(self) -> APIRoute:
        """A FastAPI route with the same inputs and outputs. It describes this one and is never mounted."""
        inputs: dict[str, Any] = {}
        if self.id_name:
            inputs[self.id_name] = Annotated[schemas.Id, Path(description="Percent-encoded.")]
        if self.body:
            inputs["body"] = self.body
        elif self.method == "GET":
            inputs["options"] = Annotated[schemas.ListOptions, Query()]

        def endpoint() -> None: ...

        endpoint.__signature__ = Signature(  # type: ignore[attr-defined]
            [Parameter(name, Parameter.KEYWORD_ONLY, annotation=kind) for name, kind in inputs.items()]
        )
        return APIRoute(
            self.path,
            endpoint,
            methods=[self.method],
            name=self.handler.__name__,
            operation_id=self.handler.__name__,
            description=getdoc(self.handler),
            response_model=self.reply,
            responses={
                code: {"model": schemas.Problem, "description": text} for code, text in PROBLEMS.items()
            },
            dependencies=[Security(_BEARER)],
            tags=["lists" if self.need is Need.READ else "writes"],
        )


def routes_of(lists: Lists, writes: Writes) -> list[Route]:
    return [
        Route("GET /recommend/{user_id}", Need.READ, lists.recommend, schemas.Listing),
        Route("POST /recommend", Need.READ, lists.session, schemas.Listing, schemas.Session),
        Route("GET /similar/{item_id}", Need.READ, lists.similar, schemas.Listing),
        Route("POST /rerank", Need.READ, lists.rerank, schemas.Listing, schemas.Candidates),
        Route("POST /events", Need.WRITE, writes.events, schemas.EventsStored, schemas.Events),
        Route("POST /items", Need.ADMIN, writes.items, schemas.ItemsStored, schemas.Items),
        Route("DELETE /users/{user_id}", Need.ADMIN, writes.delete_user, schemas.UserDeleted),
    ]
