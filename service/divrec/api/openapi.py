"""The parts of the OpenAPI document that FastAPI cannot read from a handler's signature."""

from typing import Any

from fastapi import FastAPI
from pydantic import TypeAdapter

from divrec.api.schemas import Id, Listing, ListOptions, Problem

PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": description}
    for status, description in {
        400: "The request is not whole or valid HTTP, or its URL is longer than 65,535 bytes.",
        401: "The key is missing or wrong.",
        403: "The route needs the admin key, or a request without a key came from another origin or host.",
        404: "The item or the experiment is unknown.",
        413: "The body is larger than 8 MiB.",
        415: "The body is not application/json.",
        422: "A parameter or a row is wrong; the detail names it.",
        503: "The worker is overloaded, or a write cannot reach the database. See Retry-After.",
    }.items()
}
NO_KEY: dict[str, Any] = {"security": []}


def list_route(id_name: str, schema: type[ListOptions]) -> dict[str, Any]:
    """The arguments that describe a GET route whose handler reads its id and list options itself."""
    id_schema = TypeAdapter(Id).json_schema()
    path = {"name": id_name, "in": "path", "required": True, "description": "Percent-encoded."}
    options = [
        {
            "name": name,
            "in": "query",
            "required": False,
            "description": option["description"],
            "schema": option,
        }
        for name, option in schema.model_json_schema()["properties"].items()
    ]
    return {
        "response_model": Listing,
        "openapi_extra": {"parameters": [path | {"schema": id_schema}, *options]},
    }


class DocumentedApp(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Every route takes the bearer key, unless it says `NO_KEY`."""
        document, description = super().openapi(), "DIVREC_API_KEY or DIVREC_ADMIN_KEY, when they are set."
        bearer = {"type": "http", "scheme": "bearer", "description": description}
        document["components"]["securitySchemes"] = {"HTTPBearer": bearer}
        document["security"] = [{"HTTPBearer": []}]
        return document
