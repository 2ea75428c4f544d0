"""Item vectors in a quarter of the room. Scoring waits for memory, not for arithmetic."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from divrec.model.arrays import Floats

_LARGEST_CODE, _BLOCK, _CACHE_LINE_BYTES = 127, 4096, 64


class Compact(NamedTuple):
    """A number is its code times its row's and its column's scale, to within half a percent of the row's
    largest."""

    codes: NDArray[np.int8]
    row_scales: Floats
    column_scales: Floats

    @classmethod
    def of(cls, table: Floats) -> "Compact":
        column_scales = np.sqrt(np.einsum("ij,ij->j", table, table) / max(len(table), 1)) + np.float32(1e-12)
        # A row that starts on a cache line is read in one line less.
        room = np.empty(table.size + _CACHE_LINE_BYTES, np.int8)
        codes = room[-room.ctypes.data % _CACHE_LINE_BYTES :][: table.size].reshape(table.shape)
        row_scales = np.empty(len(table), np.float32)
        for first in range(0, len(table), _BLOCK):
            rows = slice(first, first + _BLOCK)
            scaled = table[rows] / column_scales
            row_scales[rows] = np.abs(scaled).max(axis=1, initial=1e-12) / _LARGEST_CODE
            codes[rows] = np.rint(scaled / row_scales[rows, None])
        return cls(codes, row_scales, column_scales)
