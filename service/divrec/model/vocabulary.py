"""Strings kept in flat arrays, so that a million of them can be memory-mapped and shared."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from divrec.model.arrays import Offsets, Rows, starts_of


@dataclass(frozen=True)
class Texts:
    starts: Offsets
    encoded: NDArray[np.uint8]
    """Each string, or other value, as JSON, quotes included, so that a reply can copy it as it is."""

    @classmethod
    def of(cls, texts: Iterable[object]) -> "Texts":
        encoded, lengths = bytearray(), []
        for part in map(orjson.dumps, texts):
            encoded += part
            lengths.append(len(part))
        return cls(starts_of(lengths), np.frombuffer(encoded, np.uint8))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, row: int) -> str:
        text: str = self.value(row)
        return text

    def value(self, row: int) -> Any:
        return orjson.loads(self.encoded.data[self.starts.item(row) : self.starts.item(row + 1)])


@dataclass(frozen=True)
class Vocabulary:
    """Ids to rows and back."""

    ids: Texts
    hashes: NDArray[np.uint64]
    """Sorted."""
    hash_rows: Rows

    @classmethod
    def of(cls, ids: Sequence[str]) -> "Vocabulary":
        hashes = _hashes(ids)
        order = np.argsort(hashes, kind="stable")
        return cls(Texts.of(ids), hashes[order], order.astype(np.int32))

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, row: int) -> str:
        return self.ids[row]

    def row(self, id_: str) -> int | None:
        wanted, hashes = hash_id(id_), self.hashes.data
        at = bisect_left(hashes, wanted)
        while at < len(hashes) and hashes[at] == wanted:
            if self.ids.value(row := self.hash_rows.item(at)) == id_:
                return row
            at += 1
        return None

    def rows(self, ids: Sequence[str]) -> Rows:
        """-1 for an unknown id. Many ids at once, compared by their 64-bit hashes alone."""
        if not len(self):
            return np.full(len(ids), -1, np.int32)
        wanted = _hashes(ids)
        at = self.hashes.searchsorted(wanted).clip(max=len(self.hashes) - 1)
        return np.where(self.hashes[at] == wanted, self.hash_rows[at], np.int32(-1))


def _hashes(ids: Sequence[str]) -> NDArray[np.uint64]:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, ids)), np.uint64, len(ids))


def hash_id(id_: str) -> int:
    return xxh3_64_intdigest(id_.encode())
