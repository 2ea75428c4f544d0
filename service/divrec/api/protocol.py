"""Two corrections to uvicorn's HTTP protocol. They use its internals, so pyproject.toml caps its version."""

import json

from httptools import HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MAX_URL_BYTES = 65535


class Protocol(HttpToolsProtocol):
    def data_received(self, data: bytes) -> None:
        """httptools drops the body of a request that offers an upgrade, as Java's client does with h2c
        (https://github.com/Kludex/uvicorn/issues/2722). Such a request is parsed again without the offer."""
        while True:
            try:
                return super().data_received(data)
            except HttpParserUpgrade as upgrade:
                start = b"%b %b HTTP/%b" % (
                    self.parser.get_method(),
                    self.url,
                    self.parser.get_http_version().encode(),
                )
                headers = [b": ".join(header) for header in self.headers if header[0] != b"upgrade"]
                data = b"\r\n".join([start, *headers, b"", data[upgrade.args[0] :]])
                self.parser = HttpRequestParser(self)

    def _should_upgrade(self) -> bool:
        """When this is true, uvicorn starts no request and calls the method below. CONNECT has no offer
        to remove."""
        return self.parser.get_method() != b"CONNECT"

    def handle_websocket_upgrade(self) -> None:
        raise  # the parser's exception, for data_received

    def send_400_response(self, msg: str) -> None:
        """As JSON, like every other error."""
        too_long = len(getattr(self, "url", b"")) > _MAX_URL_BYTES
        detail = f"the URL is longer than {_MAX_URL_BYTES:,} bytes" if too_long else "this is not valid HTTP"
        body = json.dumps({"detail": detail}).encode()
        self.transport.write(
            b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\ncontent-length: %d\r\n"
            b"connection: close\r\n\r\n%b" % (len(body), body)
        )
        self.transport.close()
