"""Request bodies on one worker: slow, large, chunked, or behind an offer to upgrade."""

import json
import socket
import subprocess
from contextlib import ExitStack, closing

import pytest

from divrec.api.middleware.limits import BODY_BUDGET_BYTES, MAX_BODY_BYTES
from tests.service.servers import Service, Site, eventually, program

QUEUE = 4
POST = b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


@pytest.fixture(scope="module")
def service(tmp_path_factory, first):
    site = Site(tmp_path_factory.mktemp("home"), max_queue=QUEUE)
    site.publish(*first.artifact)
    with Service(site, workers=1) as service:
        yield service
        assert '"level": "error"' not in service.log, service.log


def connect(service):
    return socket.create_connection(("127.0.0.1", service.port), timeout=30)


def read_reply(file):
    status, *lines = iter(lambda: file.readline().rstrip(), b"")
    headers = dict(line.split(b": ") for line in lines)
    return int(status.split()[1]), json.loads(file.read(int(headers[b"content-length"])))


def framed(body, chunked, missing=0):
    """The end of the headers, and a body that lacks its last `missing` bytes."""
    if chunked:
        start = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b" % (len(body) + missing, body)
        return start if missing else start + b"\r\n0\r\n\r\n"
    return b"Content-Length: %d\r\n\r\n%b" % (len(body) + missing, body)


def large_post(client):
    return client.call("POST", "/recommend", b'{"history": []}'.ljust(MAX_BODY_BYTES))


def test_uploads_that_stall_at_once_cost_nothing(service, client):
    with ExitStack() as stack:
        for _ in range(5 * QUEUE):
            link = stack.enter_context(connect(service))
            link.sendall(POST + b"Expect: 100-continue\r\n" + framed(b"", False, MAX_BODY_BYTES))
            assert link.recv(100).startswith(b"HTTP/1.1 100 Continue")  # so its route is waiting
        assert client.recommend("u1").status == 200
        assert large_post(client).status == 200


@pytest.mark.parametrize("chunked", [False, True])
def test_received_bytes_fill_a_budget_that_only_large_bodies_need(service, client, chunked):
    # Uploads that an earlier test has just hung up on can fill the queue for a moment.
    eventually(lambda: large_post(client).status == 200)
    with ExitStack() as stack:
        uploads, room = 0, BODY_BUDGET_BYTES // MAX_BODY_BYTES
        # This post may take the last room from an upload still on its way, so more may be needed.
        while (reply := large_post(client)).status == 200 and uploads < 3 * room:
            link = stack.enter_context(connect(service))
            link.sendall(POST + framed(b" " * (MAX_BODY_BYTES - 1), chunked, missing=1))
            uploads += 1
        # The post before it may not yet have given its room back.
        assert (reply.status, reply.headers["Retry-After"], uploads >= room - 1) == (503, "1", True)
        assert client.recommend("u1").status == 200
        assert client.post("/recommend", history=["7"]).status == 200
        client.choose("uploader", "7")
    eventually(lambda: large_post(client).status == 200)


@pytest.mark.parametrize("chunked", [False, True])
def test_an_offer_of_h2c_is_ignored(service, client, chunked):
    options = {"history": ["7"], "k": 3}
    expected = 200, client.post("/recommend", **options).json
    request = POST + H2C + framed(json.dumps(options).encode(), chunked)
    with connect(service) as link, closing(link.makefile("rb")) as file:
        link.sendall(request * 2)
        assert [read_reply(file), read_reply(file)] == [expected] * 2

        head, gap, body = request.partition(b"\r\n\r\n")
        link.sendall(head + b"\r\nExpect: 100-continue" + gap)
        assert (file.readline(), file.readline()) == (b"HTTP/1.1 100 Continue\r\n", b"\r\n")
        link.sendall(body)
        assert read_reply(file) == expected

        link.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n%b\r\n" % H2C)
        assert read_reply(file) == (200, {"status": "ok"})


def test_curl_with_http2_posts_its_body(service):
    url, body = f"http://127.0.0.1:{service.port}/events", '{"events": [{"user_id": "j", "item_id": "7"}]}'
    reply = subprocess.check_output([program("curl"), "-sS", "--http2", "--json", body, url])
    assert json.loads(reply) == {"stored": 1, "duplicates": 0}


def test_connect_is_refused(service):
    with connect(service) as link, closing(link.makefile("rb")) as file:
        link.sendall(b"CONNECT /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert read_reply(file)[0] == 405


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        (b"[" * 100_000, "body: Invalid JSON"),
        (b'{"history": ["\\ud800"]}', "body: Invalid JSON"),
        (b'{"history": ["\xff"]}', "body: Invalid JSON"),
        (b"[]", "body: Input should be an object"),
        (b'{"history": "7"}', "history: Input should be a valid array"),
        (b'{"history": [], "diversity": NaN}', "diversity: "),
        (b"", "body: "),
    ],
    ids=range(7),
)
def test_a_wrong_body_is_explained(client, body, detail):
    reply = client.call("POST", "/recommend", body)
    assert (reply.status, reply.json["detail"][: len(detail)]) == (422, detail)
