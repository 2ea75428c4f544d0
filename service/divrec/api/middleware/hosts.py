from collections.abc import Collection

from starlette.types import ASGIApp, Receive, Scope, Send

from divrec.api.auth import Keys, domain_of
from divrec.api.errors import problem

_REFUSAL = (
    "without DIVREC_API_KEY, this service answers only at localhost or an IP address;"
    " set that key, or add this host's name to DIVREC_ALLOWED_HOSTS"
)


class KnownHosts:
    """For a service without an API key. Any web site can point its own domain at this machine, and
    its pages could then read every reply."""

    def __init__(
        self, app: ASGIApp, keys: Keys, names: Collection[str], exempt_paths: Collection[str]
    ) -> None:
        self._app, self._keys, self._names, self._exempt_paths = app, keys, names, exempt_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and not self._is_allowed(scope):
            return await problem(403, _REFUSAL)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _is_allowed(self, scope: Scope) -> bool:
        domain = domain_of(dict(scope["headers"]).get(b"host", b""))
        return (
            domain is None
            or domain in self._names
            or scope["path"] in self._exempt_paths
            or self._keys.has_admin_key(scope)
        )
