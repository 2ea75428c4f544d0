"""The application is an ordinary FastAPI one, which takes more middleware and routes."""

import pytest
from fastapi.testclient import TestClient

from divrec.api.app import create_app
from divrec.api.auth import Access, needs
from divrec.api.routing import PathId, api_router
from tests.service.servers import Site


@pytest.fixture
def app(tmp_path, first):
    site = Site(tmp_path)
    site.publish(*first.artifact)
    return create_app(site.settings, site.registry())


def test_a_list_passes_through_added_middleware(app):
    @app.middleware("http")
    async def name_the_route(request, call_next):
        response = await call_next(request)
        response.headers["X-Route"] = request.scope["route"].name
        return response

    with TestClient(app, "http://localhost") as client:
        reply = client.get("/recommend/u1?k=3")
    assert (reply.headers["X-Route"], len(reply.json()["items"])) == ("recommend", 3)


def test_new_routes_share_paths_with_old_ones_and_with_slashes_in_ids(app):
    router = api_router("new")

    @router.get("/events/{item_id:id}/notes")
    @needs(Access.READ)
    async def notes(item_id: PathId) -> list[str]:
        return ["notes", item_id]

    @router.get("/events/{item_id:id}")
    @needs(Access.READ)
    async def item(item_id: PathId) -> list[str]:
        return ["item", item_id]

    app.include_router(router)
    with TestClient(app, "http://localhost") as client:
        assert client.get("/events/a%2Fnotes").json() == ["item", "a/notes"]
        assert client.get("/events/a%2Fb/notes").json() == ["notes", "a/b"]
        assert client.get("/events/a/b").json() == ["item", "a/b"]
        assert client.get("/events/a%252F%0A").json() == ["item", "a%2F\n"]
        assert client.get("/events/%ff").json()["detail"].startswith("item_id: ")
        assert client.post("/events", json={"events": []}).json() == {"stored": 0, "duplicates": 0}


def test_a_route_must_say_what_it_needs():
    async def forgetful() -> None: ...

    with pytest.raises(TypeError, match="forgetful lacks @needs"):
        api_router("new").get("/open")(forgetful)


def test_an_unexpected_error_is_a_500_that_names_its_log_line(app, caplog):
    @app.get("/broken")
    async def broken() -> None:
        raise KeyError("private")

    with TestClient(app, "http://localhost") as client:
        reply = client.get("/broken", headers={"X-Request-Id": "r-1"})
    assert (reply.status_code, reply.headers["X-Request-Id"]) == (500, "r-1")
    assert reply.json() == {"detail": "internal error; see request r-1 in the log"}
    assert [record.fields for record in caplog.records if record.exc_info] == [{"request_id": "r-1"}]


def test_the_openapi_document_has_list_options_and_keys(app):
    with TestClient(app, "http://localhost") as client:
        document = client.get("/openapi.json").json()
    for path, id_name in ("/recommend/{user_id}", "user_id"), ("/similar/{item_id}", "item_id"):
        parameters = {each["name"]: each for each in document["paths"][path]["get"]["parameters"]}
        assert (parameters[id_name]["in"], parameters["k"]["schema"]["maximum"]) == ("path", 1000)
        assert parameters["exclude"]["schema"]["type"] == "array"
        assert "experiment" in parameters
    assert document["security"] == [{name: []} for name in document["components"]["securitySchemes"]]
    assert document["paths"]["/healthz"]["get"]["security"] == []
