import pytest

from divrec.api.explorer.routes import STATIC
from tests.explorer.names import ADMIN_KEY, API_KEY
from tests.service.servers import Client, eventually
from tests.shop import likes_of

PERSONAL = ["/explorer/users?q=1", "/explorer/random-user", "/explorer/history?user_id=1"]
GENERAL = ["/explorer/model", "/explorer/items", "/explorer/categories"]


@pytest.mark.parametrize("path", PERSONAL + GENERAL)
def test_keys(locked, path):
    def status(key):
        with Client(locked.port, key) as client:
            return client.call("GET", path).status

    expected = [401, 401, 403 if path in PERSONAL else 200, 200]
    assert list(map(status, [None, "wrong", API_KEY, ADMIN_KEY])) == expected


@pytest.mark.parametrize("path", PERSONAL)
def test_without_keys_users_are_not_shown_under_a_domain_name(client, locked, path):
    hosts = ["localhost:8000", "127.0.0.1", "[::1]:8000", "[", "shop.example:8000"]
    statuses = [client.call("GET", path, headers={"Host": host}).status for host in hosts]
    assert statuses == [200] * 3 + [403] * 2
    with locked.client() as admin:
        assert admin.call("GET", path, headers={"Host": hosts[-1]}).headers["Cache-Control"] == "no-store"


def test_every_file_is_served_without_a_key_under_a_strict_policy(locked):
    with Client(locked.port) as client:
        for path in ["/", *(f"/explorer/static/{file.name}" for file in STATIC.iterdir())]:
            reply = client.get(path)
            assert reply.status == 200
            assert reply.headers["Content-Security-Policy"].startswith("default-src 'none';")
            assert "unsafe" not in reply.headers["Content-Security-Policy"]
        assert client.get("/explorer/static/routes.py").status == 404


def test_a_history_follows_events_and_a_deleted_user_is_gone(client, model):
    def history():
        return client.get("/explorer/history", user_id="77").json

    liked = [model.items[row] for row in likes_of(model, model.users.row("77"))]
    assert [item["item_id"] for item in history()["items"]] == liked[::-1][:100]
    assert (
        sum(count for _, count in history()["mix"])
        == model.item_categories.lengths[likes_of(model, model.users.row("77"))].sum()
    )
    client.choose("77", liked[0])
    eventually(lambda: history()["items"][0]["item_id"] == liked[0])
    assert client.get("/explorer/users", q="77").json[0] == "77"
    assert client.call("DELETE", "/users/77").status == 200
    eventually(lambda: history() == {"count": 0, "items": [], "mix": []})
    assert client.get("/explorer/users", q="77").json == ["177", "277", "377", "477"]


@pytest.mark.parametrize(
    "path", ["/explorer/history", "/explorer/history?user_id=%00", f"/explorer/items?q={'a' * 257}"]
)
def test_bad_input_is_refused(client, path):
    assert client.call("GET", path).status == 422
