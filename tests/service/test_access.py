"""With one key or none. test_operating.py has a server with both."""

import pytest
from fastapi import HTTPException

from divrec.api.auth import Access, Keys
from divrec.settings import Settings
from tests.service.servers import Service, Site

PATHS = ["/recommend/u1", "/similar/7", "/explorer/model", "/", "/metrics", "/openapi.json"]
LOCAL = ["localhost", "LocalHost:8000", "127.0.0.1", "[::1]:8000", "192.168.0.7:80"]
DOMAINS = ["shop.test:8000", "localhost.shop.test", "127.0.0.1.shop.test", "["]


@pytest.mark.parametrize(
    ("settings", "key", "answers_at"),
    [
        ({}, None, []),
        ({"admin_key": "b"}, "b", []),
        ({"allow_no_keys": True}, None, DOMAINS),
        ({"allow_no_keys": True, "allowed_hosts": "service, Shop.test"}, None, DOMAINS[:1]),
    ],
)
def test_without_an_api_key_only_known_hosts_are_answered(tmp_path, first, settings, key, answers_at):
    site = Site(tmp_path, **settings)
    site.publish(*first.artifact)
    with Service(site, workers=1) as service:
        [client] = service.clients
        if key:
            assert client.call("GET", PATHS[0], headers={"Host": DOMAINS[0]}).status == 200
        for host in LOCAL + DOMAINS:
            headers = {"Host": host, "Authorization": ""}
            replies = [client.call("GET", path, headers=headers) for path in PATHS]
            replies.append(client.call("POST", "/events", {"events": []}, headers))
            assert {reply.status for reply in replies} == {200 if host in LOCAL + answers_at else 403}, host
            for probe in "/healthz", "/readyz":
                assert client.call("GET", probe, headers=headers).status == 200


@pytest.mark.parametrize(
    ("keys", "access", "headers", "status"),
    [
        ({}, Access.ADMIN, {b"host": b"[::1]:8000"}, 200),
        ({}, Access.WRITE, {b"origin": b"http://127.0.0.1:8000", b"host": b"127.0.0.1:8000"}, 200),
        ({}, Access.WRITE, {b"origin": b"http://localhost:8000", b"host": b"localhost:8000"}, 200),
        ({}, Access.WRITE, {b"origin": b"http://localhost:3000", b"host": b"localhost:8000"}, 403),
        ({}, Access.ADMIN, {b"origin": b"http://other.test:8000", b"host": b"other.test:8000"}, 403),
        ({}, Access.WRITE, {b"origin": b"null", b"host": b"localhost:8000"}, 403),
        ({"api_key": "a\n"}, Access.ADMIN, {b"authorization": b"bearer a"}, 403),
        ({"api_key": "a"}, Access.ADMIN, {b"authorization": b"Bearer "}, 401),
        ({"admin_key": "b"}, Access.ADMIN, {}, 401),
        ({"admin_key": "b"}, Access.ADMIN, {b"authorization": b"Bearer "}, 401),
        ({"admin_key": "b"}, Access.READ, {}, 200),
        ({"admin_key": "b"}, Access.WRITE, {b"origin": b"http://other.test"}, 403),
        ({"admin_key": "b"}, Access.WRITE, {b"origin": b"null", b"authorization": b"Bearer b"}, 200),
    ],
)
def test_access_with_one_key_or_none(keys, access, headers, status):
    try:
        Keys(Settings(**keys)).check(access, {"headers": list(headers.items())})
        result = 200
    except HTTPException as error:
        result = error.status_code
    assert result == status
