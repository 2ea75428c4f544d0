"""A model as a folder: one .npy file for each array, and a manifest that is written last."""

import hashlib
import secrets
from collections.abc import Iterator
from dataclasses import is_dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np
from pydantic import BaseModel, ValidationError

from divrec.errors import DivrecError
from divrec.model.parts import Model

FORMAT = 1
MANIFEST = "manifest.json"


class Provenance(BaseModel):
    """How a model was made, and how well it did."""

    data: dict[str, Any] = {}
    fingerprint: str = ""
    config: dict[str, Any] = {}
    seed: int = 0
    libraries: dict[str, str] = {}
    metrics: dict[str, Any] = {}
    lift: float | None = None
    """Validation recall over popularity's; None when there were too few rows to measure it."""
    events_through: int = 0
    """The sequence number up to which stored events are part of the model; later ones are laid over it."""
    deletions_through: int = 0
    """The same for deleted users, whose rows were left out."""


class Manifest(Provenance):
    format: int
    version: str
    created_at: datetime
    checksums: dict[str, str]
    """SHA-256 of every other file in the folder."""
    scalars: dict[str, float | str]


def save(model: Model, provenance: Provenance, folder: Path) -> Manifest:
    """Write into an empty folder, under a new version name."""
    require_finite(model)
    checksums, scalars = {}, {}
    for name, value in _leaves(model):
        if isinstance(value, np.ndarray):
            np.save(path := folder / f"{name}.npy", np.ascontiguousarray(value), allow_pickle=False)
            checksums[path.name] = checksum(path)
        else:
            scalars[name] = value
    now = datetime.now(UTC)
    manifest = Manifest(
        **dict(provenance),
        format=FORMAT,
        version=f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}",
        created_at=now,
        checksums=checksums,
        scalars=scalars,
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
    return manifest


def parse_manifest(content: bytes) -> Manifest:
    try:
        manifest = Manifest.model_validate_json(content)
    except ValidationError as error:
        raise DivrecError(f"the model's manifest is damaged: {error.errors()[0]['msg']}") from error
    if manifest.format != FORMAT:
        raise DivrecError(
            f"model {manifest.version} has format {manifest.format}; this divrec reads {FORMAT}"
        )
    return manifest


def load(folder: Path) -> tuple[Model, Manifest]:
    """Verify and memory-map a model. A missing, altered or non-finite part is a DivrecError."""

    def build(kind: Any, name: str) -> Any:
        if fields := _fields(kind):
            return kind(**{field: build(hint, f"{name}{field}.") for field, hint in fields.items()})
        if (value := manifest.scalars.get(name[:-1])) is None:
            path = folder / f"{name}npy"
            if checksum(path) != manifest.checksums.get(path.name):
                raise DivrecError(f"model {manifest.version} is damaged: {path.name} fails its checksum")
            # Copy-on-write pages are shared like read-only ones, and spare numba a second signature.
            value = np.load(path, mmap_mode="c", allow_pickle=False).view(np.ndarray)
        return value

    try:
        manifest = parse_manifest((folder / MANIFEST).read_bytes())
        model = build(Model, "")
    except OSError as error:
        raise DivrecError(f"cannot read the model: {error}") from error
    require_finite(model)
    return model, manifest


def require_finite(model: Model) -> None:
    for name, value in _leaves(model):
        array = np.asarray(value)
        if array.dtype.kind == "f" and not np.isfinite([array.min(initial=0), array.max(initial=0)]).all():
            raise DivrecError(f"the model has non-finite numbers in {name}, so it is not used")


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _fields(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind) if is_dataclass(kind) or hasattr(kind, "_fields") else {}


def _leaves(part: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if not (fields := _fields(type(part))):
        yield name[:-1], part
    for field in fields:
        yield from _leaves(getattr(part, field), f"{name}{field}.")
