"""A cursor is a checksum and a 32-bit tag of each item served so far. It needs no storage."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence
from contextlib import suppress
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from divrec.catalogue.items import Catalogue
from divrec.errors import DivrecError
from divrec.model.arrays import Rows
from divrec.model.vocabulary import hash_id
from divrec.ranking.rungs import MAX_K

TAG_BYTES = 4
MAX_LENGTH = 2 * TAG_BYTES * MAX_K
_TAG = np.dtype("<u4")
_SHIFT = 32


def encode(tags: bytes) -> bytes:
    return urlsafe_b64encode(crc32(tags, 1).to_bytes(TAG_BYTES) + tags).rstrip(b"=")


def decode(cursor: str) -> bytes:
    with suppress(ValueError):
        tags = urlsafe_b64decode(cursor + "==")[TAG_BYTES:]
        if encode(tags) == cursor.encode() and len(tags) in range(TAG_BYTES, TAG_BYTES * MAX_K, TAG_BYTES):
            return tags
    raise DivrecError("cursor: it is damaged; pass next_cursor exactly as it came")


def tags_of(item_ids: Sequence[str]) -> NDArray[np.uint32]:
    return (np.fromiter(map(hash_id, item_ids), np.uint64, len(item_ids)) >> _SHIFT).astype(_TAG)


def unpack(tags: bytes) -> NDArray[np.uint32]:
    return np.frombuffer(tags, _TAG)


class Tags:
    """From catalogue rows to tags and back. A tag depends only on the id, so it outlives a model."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._items = items = catalogue.model.items
        self.by_row = np.empty(catalogue.size, _TAG)
        self.by_row[items.hash_rows] = items.hashes >> _SHIFT
        self.by_row[len(items) :] = tags_of(catalogue.new_ids)

    def rows(self, tags: bytes) -> tuple[Rows, list[int]]:
        """A row for each tag that is still in the catalogue, and the rare other rows with the same tag."""
        hashes, hash_rows, wanted = self._items.hashes, self._items.hash_rows, unpack(tags)
        lowest = wanted.astype(np.uint64) << _SHIFT
        firsts, ends = hashes.searchsorted(lowest), hashes.searchsorted(lowest | (2**_SHIFT - 1), "right")
        rows = hash_rows[firsts[ends > firsts]]
        shared = np.flatnonzero(ends - firsts > 1)
        twins = [row for at in shared for row in hash_rows[firsts[at] + 1 : ends[at]].tolist()]
        if len(new_tags := self.by_row[len(hashes) :]):
            rows = np.append(rows, len(hashes) + np.flatnonzero(np.isin(new_tags, wanted)).astype(np.int32))
        return rows, twins
