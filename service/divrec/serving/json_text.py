"""Writing JSON in compiled code, from pieces that are JSON already."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from divrec.compiled import inlined
from divrec.model.arrays import Offsets, Rows, starts_of
from divrec.model.vocabulary import Texts

Bytes = NDArray[np.uint8]


class Pieces(NamedTuple):
    """Piece i is `encoded[starts[i]:starts[i + 1]]`."""

    starts: Offsets
    encoded: Bytes

    @classmethod
    def of(cls, pieces: Iterable[bytes]) -> "Pieces":
        pieces = list(pieces)
        return cls(starts_of(list(map(len, pieces))), np.frombuffer(bytearray().join(pieces), np.uint8))

    def each(self) -> list[bytes]:
        starts, encoded = self.starts.tolist(), self.encoded.tobytes()
        return [encoded[start:end] for start, end in pairwise(starts)]


NO_PIECES = Pieces.of([])


class Strings(NamedTuple):
    """The model's string for each item, unless the item has another."""

    trained: Pieces
    other_rows: Rows
    """Sorted."""
    others: Pieces

    @classmethod
    def of(cls, trained: Texts, others: Mapping[int, str]) -> "Strings":
        texts = Texts.of(others[row] for row in sorted(others))
        rows = np.array(sorted(others), np.int32)
        return cls(Pieces(trained.starts, trained.encoded), rows, Pieces(texts.starts, texts.encoded))


def constant(text: str) -> Bytes:
    return np.frombuffer(text.encode(), np.uint8)


@inlined
def put(text: Bytes, end: int, source: Bytes, first: int, last: int) -> int:
    """Copies to `text[end:]`, and returns the new end. With an empty text it only counts."""
    for at in range(last - first if len(text) else 0):
        text[np.uint64(end + at)] = source[np.uint64(first + at)]
    return end + last - first


@inlined
def put_all(text: Bytes, end: int, source: Bytes) -> int:
    return put(text, end, source, 0, len(source))


@inlined
def put_piece(text: Bytes, end: int, pieces: Pieces, at: int) -> int:
    return put(text, end, pieces.encoded, pieces.starts[at], pieces.starts[at + 1])


@inlined
def put_string(text: Bytes, end: int, strings: Strings, row: int) -> int:
    """Without its quotes. A row that has no string has the empty one."""
    trained, rows, others = strings
    at, size = 0, len(rows)
    while size > 1:
        at += size // 2 * (rows[at + size // 2] <= row)
        size -= size // 2
    if size and rows[at] == row:
        return put(text, end, others.encoded, others.starts[at] + 1, others.starts[at + 1] - 1)
    if 0 <= row < len(trained.starts) - 1:
        return put(text, end, trained.encoded, trained.starts[row] + 1, trained.starts[row + 1] - 1)
    return end
