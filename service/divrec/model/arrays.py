"""Names for the array shapes that every layer passes around."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Rows = NDArray[np.int32]
Offsets = NDArray[np.int64]
Flags = NDArray[np.bool_]

NO_ROWS: Rows = np.empty(0, np.int32)


class Ragged(NamedTuple):
    """Lists of rows, end to end: list i is `values[starts[i]:starts[i + 1]]`."""

    starts: Offsets
    values: Rows

    @classmethod
    def from_lists(cls, lists: Iterable[Sequence[int]]) -> "Ragged":
        lists = list(lists)
        values = np.array([value for values in lists for value in values], np.int32)
        return cls(starts_of([len(values) for values in lists]), values)

    @classmethod
    def from_pairs(cls, owners: NDArray[Any], values: NDArray[Any], size: int) -> "Ragged":
        """Group `values` by their owner, keeping their order."""
        order = np.argsort(owners, kind="stable")
        return cls(starts_of(np.bincount(owners, minlength=size)), values[order].astype(np.int32))

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> Offsets:
        return np.diff(self.starts)

    @property
    def owners(self) -> Rows:
        """For each value, the list that it is in."""
        return np.repeat(np.arange(self.size, dtype=np.int32), self.lengths)

    def span(self, row: int) -> slice:
        return slice(self.starts[row], self.starts[row + 1])

    def at(self, row: int) -> Rows:
        return self.values[self.span(row)]

    def places(self, rows: NDArray[Any]) -> "Ragged":
        """Where in `values` each of these lists lies."""
        lengths = self.starts[rows + 1] - self.starts[rows]
        starts = starts_of(lengths)
        shifts = np.repeat(self.starts[rows] - starts[:-1], lengths)
        return Ragged(starts, np.arange(starts[-1]) + shifts)

    def take(self, rows: NDArray[Any]) -> "Ragged":
        starts, places = self.places(rows)
        return Ragged(starts, self.values[places])

    def where(self, keep: Flags) -> "Ragged":
        """The same lists with only the values flagged."""
        return Ragged(starts_of(keep)[self.starts], self.values[keep])

    def replaced(self, rows: Rows, lists: "Ragged", size: int) -> "Ragged":
        """`size` lists: `lists` at the distinct `rows`, these elsewhere, and empty ones beyond them."""
        lengths, is_kept = np.zeros(size, np.int64), np.ones(size, np.bool_)
        lengths[: self.size], is_kept[rows] = self.lengths, False
        kept = self.values[np.repeat(is_kept, lengths)]
        lengths[rows] = lists.lengths
        result = Ragged(starts_of(lengths), np.empty(lengths.sum(), self.values.dtype))
        result.values[np.repeat(is_kept, lengths)] = kept
        result.values[result.places(rows).values] = lists.values
        return result

    def inverted(self, size: int) -> "Ragged":
        return Ragged.from_pairs(self.values, self.owners, size)


def extended(array: NDArray[Any], size: int, value: float) -> NDArray[Any]:
    """A copy, with `value` in the rows that it lacks."""
    return np.append(array, np.full(size - len(array), value, array.dtype))


def is_among(values: NDArray[Any], others: NDArray[Any]) -> Flags:
    """Like np.isin, which is several times slower on keys that are spread over a wide range."""
    if not len(others):
        return np.zeros(len(values), np.bool_)
    ordered = np.sort(others)
    return np.asarray(ordered.take(ordered.searchsorted(values), mode="clip") == values)


def starts_of(lengths: Sequence[int] | NDArray[Any]) -> Offsets:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
