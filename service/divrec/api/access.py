"""Who may call what."""

from collections.abc import Mapping
from enum import Enum
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from divrec.api.messages import RequestError
from divrec.settings import Settings


class Need(Enum):
    READ, WRITE, ADMIN = range(3)


class Keys:
    def __init__(self, settings: Settings) -> None:
        keys = settings.api_key, settings.admin_key
        self._api, self._admin = (key.get_secret_value().encode() if key else b"" for key in keys)

    def admit(self, need: Need, headers: Mapping[bytes, bytes]) -> bool:
        """Whether the caller may see a user's history. Refuses one who lacks what the route needs."""
        if not self._api and not self._admin:
            if need is not Need.READ:
                _refuse_other_origins(headers)
            return not _is_domain(headers.get(b"host", b""))
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        given = given.strip() if scheme.lower() == b"bearer" else b""
        if self._admin and compare_digest(given, self._admin):
            return True
        has_api_key = bool(self._api) and compare_digest(given, self._api)
        if need is Need.ADMIN and has_api_key:
            raise RequestError(403, "this route needs the admin key (DIVREC_ADMIN_KEY)")
        if not has_api_key and (self._api or need is Need.ADMIN):
            message = "a valid key is needed, in the header 'Authorization: Bearer KEY'"
            raise RequestError(401, message, [(b"www-authenticate", b"Bearer")])
        if not has_api_key and need is Need.WRITE:
            _refuse_other_origins(headers)
        return False


def _refuse_other_origins(headers: Mapping[bytes, bytes]) -> None:
    """A browser names the page behind every write."""
    origin, host = headers.get(b"origin"), headers.get(b"host", b"")
    if origin is not None and (origin.partition(b"://")[2] != host or _is_domain(host)):
        raise RequestError(403, "without a key, a web page on another origin may not write")


@lru_cache(16)
def _is_domain(host: bytes) -> bool:
    """Any web site can point its own domain at this machine, and then use it as its own origin."""
    try:
        name = urlsplit(f"//{host.decode()}").hostname or ""
        return name != "localhost" and not ip_address(name)
    except ValueError:
        return True
