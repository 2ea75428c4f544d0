"""Who may call what."""

from collections.abc import Callable
from enum import Enum, auto
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address
from typing import TypeVar
from urllib.parse import urlsplit

from fastapi import HTTPException
from starlette.types import Scope

from divrec.settings import Settings

Handler = TypeVar("Handler", bound=Callable[..., object])


class Access(Enum):
    READ = auto()
    WRITE = auto()
    ADMIN = auto()


def needs(access: Access) -> Callable[[Handler], Handler]:
    """Every handler of an `api_router` has this below its route. The route checks it before it reads
    the body, which a dependency could not."""

    def mark(handler: Handler) -> Handler:
        vars(handler)["access"] = access
        return handler

    return mark


class Keys:
    def __init__(self, settings: Settings) -> None:
        self._api = settings.api_key.get_secret_value().encode() if settings.api_key else b""
        self._admin = settings.admin_key.get_secret_value().encode() if settings.admin_key else b""

    def check(self, access: Access, scope: Scope) -> None:
        """Refuses a caller who lacks what the route needs."""
        if self._api or (self._admin and access is Access.ADMIN):
            if self.has_admin_key(scope):
                return
            if not _has_key(scope, self._api):
                message = "a valid key is needed, in the header 'Authorization: Bearer KEY'"
                raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
            if access is Access.ADMIN:
                raise HTTPException(403, "this route needs the admin key (DIVREC_ADMIN_KEY)")
        elif access is not Access.READ and _is_foreign_page(scope) and not self.has_admin_key(scope):
            raise HTTPException(403, "without a key, a web page on another origin may not write")

    def has_admin_key(self, scope: Scope) -> bool:
        return _has_key(scope, self._admin)

    def is_admin(self, scope: Scope) -> bool:
        return not (self._api or self._admin) or self.has_admin_key(scope)


@lru_cache(16)
def domain_of(host: bytes) -> str | None:
    """The name in a Host header, or None for localhost or an IP address, which no web site can own."""
    name = host.decode("latin-1")
    try:
        name = urlsplit(f"//{name}").hostname or ""
        ip_address(name)
    except ValueError:
        return None if name == "localhost" else name
    return None


def _has_key(scope: Scope, key: bytes) -> bool:
    scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
    return bool(key) and scheme.lower() == b"bearer" and compare_digest(given.strip(), key)


def _is_foreign_page(scope: Scope) -> bool:
    """A browser names the page behind every write."""
    headers = dict(scope["headers"])
    origin, host = headers.get(b"origin"), headers.get(b"host", b"")
    return origin is not None and (origin.partition(b"://")[2] != host or domain_of(host) is not None)
