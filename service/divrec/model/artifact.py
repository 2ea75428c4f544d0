"""A model as a folder: one .npy file for each array, and a manifest that is written last."""

import hashlib
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import BaseModel, ValidationError

from divrec.errors import DivrecError
from divrec.model import format_1
from divrec.model.contents import RUNG_ENDS, Model

FORMAT = 2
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
    fault: str = ""
    """What the check of the finished model found wrong with it."""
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
    scalars: dict[str, Any]
    """All of the model that is not an array, such as each placement's sources and features by name."""


def save(model: Model, provenance: Provenance, folder: Path) -> Manifest:
    """Write into an empty folder, under a new version name."""
    check(model)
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
    if manifest.format not in (1, FORMAT):
        raise DivrecError(
            f"model {manifest.version} has format {manifest.format}; this divrec reads up to {FORMAT}"
        )
    return manifest


def load(folder: Path) -> tuple[Model, Manifest]:
    """Verify and memory-map a model. A missing, altered or inconsistent part is a DivrecError."""

    def read(name: str) -> Any:
        if name in manifest.scalars:
            return tuple(value) if isinstance(value := manifest.scalars[name], list) else value
        path = folder / f"{name}.npy"
        if checksum(path) != manifest.checksums.get(path.name):
            raise DivrecError(f"model {manifest.version} is damaged: {path.name} fails its checksum")
        # Copy-on-write pages are shared like read-only ones, and spare numba a second signature.
        return np.load(path, mmap_mode="c", allow_pickle=False).view(np.ndarray)

    def build(kind: Any, name: str) -> Any:
        if get_origin(kind) is Mapping:
            return {key: build(get_args(kind)[1], f"{name}.{key}") for key in read(name)}
        if fields := _fields(kind):
            return kind(**{key: build(hint, f"{name}.{key}".lstrip(".")) for key, hint in fields.items()})
        return read(name)

    try:
        manifest = parse_manifest((folder / MANIFEST).read_bytes())
        model = build(Model, "") if manifest.format == FORMAT else format_1.convert(build)
    except OSError as error:
        raise DivrecError(f"cannot read the model: {error}") from error
    check(model)
    return model, manifest


def check(model: Model) -> None:
    """That its numbers are finite, and that its placements fit their features and this release's rungs."""
    for name, value in _leaves(model):
        array = np.asarray(value)
        if array.dtype.kind == "f" and not np.isfinite([array.min(initial=0), array.max(initial=0)]).all():
            raise DivrecError(f"the model has non-finite numbers in {name}, so it is not used")
    if model.rung_ends != RUNG_ENDS:
        raise DivrecError(f"the model's rungs end at {model.rung_ends}, and this divrec's at {RUNG_ENDS}")
    for name, placement in model.placements.items():
        features, network = placement.scorer.features, placement.scorer.network
        widths = {
            len(network.linear),
            network.hidden.shape[1],
            placement.scorer.bounds.shape[1] or len(features),
        }
        if widths != {len(features)}:
            raise DivrecError(f"the model's {name} network does not fit its {len(features)} features")
        if placement.weights.shape != (2, len(RUNG_ENDS)):
            raise DivrecError(f"the model's {name} weights of variety do not fit its rungs")


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _fields(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind) if is_dataclass(kind) or hasattr(kind, "_fields") else {}


def _leaves(part: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """A mapping is stored as the list of its keys, and then each value."""
    if isinstance(part, Mapping):
        yield name, list(part)
        children = dict(part)
    elif not (children := {field: getattr(part, field) for field in _fields(type(part))}):
        yield name, list(part) if isinstance(part, tuple) else part
    for key, child in children.items():
        yield from _leaves(child, f"{name}.{key}".lstrip("."))
