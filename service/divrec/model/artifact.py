"""A model as a folder: one .npy file for each array, and a manifest that is written last."""

import hashlib
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from datetime import UTC, datetime
from functools import partial
from io import BytesIO
from mmap import ACCESS_COPY, mmap
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from divrec.errors import DivrecError
from divrec.model import format_1
from divrec.model.contents import RUNG_ENDS, Model

FORMAT = 2
MANIFEST = "manifest.json"
# The store of an installation that keeps both its database and its models in DIVREC_HOME.
HOME_STORE = "home"
_MAX_HEADER_BYTES = 2**16

Content = bytes | bytearray | mmap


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
    store: str = HOME_STORE
    """Where it was published, by which a lost store is told from another installation's."""


class Manifest(Provenance):
    format: int
    version: str
    created_at: datetime
    checksums: dict[str, str]
    """SHA-256 of every other file in the folder."""
    scalars: dict[str, Any]
    """All of the model that is not an array, such as each placement's sources and features by name."""

    @property
    def files(self) -> list[str]:
        """The manifest comes last: a version without one is unfinished."""
        return [*self.checksums, MANIFEST]


class DamagedFileError(DivrecError):
    name = ""


def describe(model: Model, provenance: Provenance) -> Manifest:
    """The manifest of a new version."""
    check(model)
    now = datetime.now(UTC)
    return Manifest(
        **dict(provenance),
        format=FORMAT,
        version=f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}",
        created_at=now,
        checksums={name: _checksum(content) for name, content in _array_files(model)},
        scalars={name: value for name, value in _leaves(model) if not isinstance(value, np.ndarray)},
    )


def to_files(model: Model, manifest: Manifest) -> Iterator[tuple[str, Content]]:
    """Names and contents, made one at a time."""
    yield from _array_files(model)
    yield MANIFEST, manifest.model_dump_json(indent=1).encode()


def save(model: Model, provenance: Provenance, folder: Path) -> Manifest:
    """Write into an empty folder, under a new version name."""
    manifest = describe(model, provenance)
    for name, content in to_files(model, manifest):
        (folder / name).write_bytes(content)
    return manifest


def load(folder: Path) -> tuple[Model, Manifest]:
    """Verify and memory-map a model. A missing, altered or inconsistent part is a DivrecError."""
    try:
        manifest = Manifest.model_validate_json(bytes(mapped(folder / MANIFEST)))
    except ValidationError as error:
        raise DivrecError(f"the model's manifest is damaged: {error.errors()[0]['msg']}") from error
    return from_files(mapped_files(folder, manifest), manifest), manifest


def mapped_files(folder: Path, manifest: Manifest) -> dict[str, Content]:
    return {name: mapped(folder / name) for name in manifest.files}


def mapped(path: Path) -> Content:
    """The file must not change while this is in use."""
    try:
        with path.open("rb") as file:
            # Copy-on-write pages are shared like read-only ones, and spare numba a second signature.
            return mmap(file.fileno(), 0, access=ACCESS_COPY) if path.stat().st_size else b""
    except OSError as error:
        raise DivrecError(f"cannot read the model: {error}") from error


def verify(name: str, content: Content, manifest: Manifest) -> None:
    if name != MANIFEST:
        is_sound = _checksum(content) == manifest.checksums[name]
    else:
        try:
            is_sound = Manifest.model_validate_json(bytes(content)) == manifest
        except ValidationError:
            is_sound = False
    if not is_sound:
        error = DamagedFileError(f"model {manifest.version} is damaged: {name} fails its checksum")
        error.name = name
        raise error


def from_files(files: Mapping[str, Content], manifest: Manifest) -> Model:
    """Verify a model, whose arrays then point into `files`."""
    if manifest.format not in (1, FORMAT):
        raise DivrecError(
            f"model {manifest.version} has format {manifest.format}; this divrec reads up to {FORMAT}"
        )
    parts = {name: tuple(part) if isinstance(part, list) else part for name, part in manifest.scalars.items()}
    for name in manifest.files:
        verify(name, files[name], manifest)
        if name != MANIFEST:
            parts[name.removesuffix(".npy")] = _array(files[name])
    build = partial(_build, parts)
    model: Model = build(Model, "") if manifest.format == FORMAT else format_1.convert(build)
    check(model)
    return model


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


def _checksum(content: Content) -> str:
    return hashlib.sha256(content).hexdigest()


def _array_files(model: Model) -> Iterator[tuple[str, bytes]]:
    for name, value in _leaves(model):
        if isinstance(value, np.ndarray):
            np.save(file := BytesIO(), np.ascontiguousarray(value), allow_pickle=False)
            yield f"{name}.npy", file.getvalue()


def _array(content: Content) -> NDArray[Any]:
    """Unlike np.load, this makes no copy."""
    npy.read_magic(header := BytesIO(content[:_MAX_HEADER_BYTES]))
    shape, _, dtype = npy.read_array_header_1_0(header)
    return np.frombuffer(content, dtype, offset=header.tell()).reshape(shape)


def _build(parts: Mapping[str, Any], kind: Any, name: str) -> Any:
    if fields := _fields(kind):
        return kind(**{key: _build(parts, hint, f"{name}.{key}".lstrip(".")) for key, hint in fields.items()})
    if name not in parts:
        raise DivrecError(f"cannot read the model: it has no {name}; train again")
    if get_origin(kind) is Mapping:
        return {key: _build(parts, get_args(kind)[1], f"{name}.{key}") for key in parts[name]}
    return parts[name]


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
