"""uvicorn's HTTP protocol, with a short cut for lists that are ready at once.

A task, two events and the ASGI messages cost a quarter of a short list's time. On a kept-alive
connection, a GET goes to the gate straight from the parser, and its reply leaves in one write.
"""

from asyncio import ensure_future

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from divrec.api.gate import STARTED, Gate
from divrec.api.messages import Reply

_MAX_URL_BYTES = 65535


class Protocol(HttpToolsProtocol):
    def on_headers_complete(self) -> None:
        gate, parser = self.app, self.parser
        path, _, query = self.url.partition(b"?")
        if (
            isinstance(gate, Gate)
            # Otherwise uvicorn has work to do: a reply to finish first, a slow reader, or a last request.
            and self.cycle is not None
            and self.cycle.response_complete
            and not self.flow.write_paused
            and parser.should_keep_alive()
            and parser.get_http_version() == "1.1"
            and parser.get_method() == b"GET"
            and len(self.url) < _MAX_URL_BYTES
            and self.url.isascii()
            and b"#" not in self.url
            and (route := gate.route_of(path))
        ):
            answer = gate.answer(route, "GET", path, query, dict(self.headers))
            if isinstance(answer, Reply):
                self._write(answer)
                return self.on_response_complete()
            self.scope[STARTED] = ensure_future(answer)  # type: ignore[literal-required]
        return super().on_headers_complete()

    def send_400_response(self, msg: str) -> None:
        """As JSON, like every other error."""
        too_long = len(getattr(self, "url", b"")) > _MAX_URL_BYTES
        detail = f"the URL is longer than {_MAX_URL_BYTES:,} bytes" if too_long else "this is not valid HTTP"
        self._write(Reply.of({"detail": detail}, 400, [(b"connection", b"close")]))
        self.transport.close()

    def _write(self, reply: Reply) -> None:
        status, body, headers = reply
        lines = b"\r\n".join(map(b": ".join, (*self.server_state.default_headers, *headers)))
        parts = STATUS_LINE[status], len(body), lines, body
        self.transport.write(
            b"%bcontent-type: application/json\r\ncontent-length: %d\r\n%b\r\n\r\n%b" % parts
        )
