"""The DIVREC_* environment variables."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from divrec.errors import DivrecError

REDIS_SCHEMES = ("redis://", "rediss://", "unix://")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DIVREC_", env_ignore_empty=True, frozen=True)

    home: Path = Path("divrec-data")
    # URLs may hold passwords, so they stay out of reprs.
    database_url: str | None = Field(None, repr=False)
    store_url: str | None = Field(None, repr=False)
    cache: str = Field("memory", repr=False)
    cache_seconds: int = Field(300, ge=1)
    cache_megabytes: int = Field(64, ge=1)
    cache_share_milliseconds: float = Field(2, ge=0)
    history_megabytes: int = Field(128, ge=1)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    api_key: SecretStr | None = None
    admin_key: SecretStr | None = None
    allow_no_keys: bool = False
    allowed_hosts: str = ""
    max_queue: int = Field(512, ge=1)
    access_log: bool = False

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            first = error.errors()[0]
            message = first["msg"].removeprefix("Value error, ")
            raise DivrecError(f"DIVREC_{str(first['loc'][0]).upper()}: {message}") from None

    @property
    def host_names(self) -> set[str]:
        return set(self.allowed_hosts.lower().replace(",", " ").split())

    @property
    def checks_hosts(self) -> bool:
        """Whether to answer only at localhost, an IP address or one of `host_names`."""
        return not self.api_key and (not self.allow_no_keys or bool(self.host_names))

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    @field_validator("cache")
    @classmethod
    def _known_cache(cls, cache: str) -> str:
        if cache not in ("memory", "off") and not cache.startswith(REDIS_SCHEMES):
            raise ValueError("should be memory, off or a redis:// URL")
        return cache

    @field_validator("api_key", "admin_key")
    @classmethod
    def _trimmed(cls, key: SecretStr | None) -> SecretStr | None:
        """A secret made from a file often ends in a newline, which no header can carry."""
        if key is None:
            return None
        if not (trimmed := key.get_secret_value().strip()):
            raise ValueError("should not be blank")
        return SecretStr(trimmed)
