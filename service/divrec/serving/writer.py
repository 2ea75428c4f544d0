"""The items of a plain reply, as JSON, straight from the model's arrays."""

import numpy as np
from numpy.typing import NDArray

from divrec.catalogue.items import Catalogue
from divrec.compiled import compiled
from divrec.model.arrays import Floats, Offsets, Rows
from divrec.model.vocabulary import Texts
from divrec.recommender import Ranked

Bytes = NDArray[np.uint8]
_DECIMALS = 4
_SCALE = 10**_DECIMALS
_OPEN, _SCORE, _NEW = (
    np.frombuffer(text, np.uint8) for text in (b'{"item_id":', b',"score":', b',"new":true')
)
_MINUS, _POINT, _ZERO, _CLOSE, _COMMA = b"-.0},"
_ITEM_BYTES = 64


def rounded(scores: Floats) -> NDArray[np.float64]:
    """The numbers that a reply shows."""
    return np.asarray(np.rint(scores.astype(np.float64) * _SCALE) / _SCALE + 0.0)


class Writer:
    def __init__(self, catalogue: Catalogue) -> None:
        ids, new_ids = catalogue.model.items.ids, Texts.of(catalogue.new_ids)
        categories = catalogue.categories.starts, catalogue.categories.values, catalogue.category_count
        self._arrays = ids.starts, ids.encoded, new_ids.starts, new_ids.encoded, *categories

    def write(self, ranked: Ranked) -> tuple[bytes, int]:
        """The objects joined by commas, and how many categories they cover."""
        text, coverage = _write(ranked.rows, ranked.scores, *self._arrays)
        return text.tobytes(), coverage


@compiled
def _write(
    rows: Rows,
    scores: Floats,
    starts: Offsets,
    ids: Bytes,
    new_starts: Offsets,
    new_ids: Bytes,
    category_starts: Offsets,
    categories: Rows,
    category_count: int,
) -> tuple[Bytes, int]:
    trained = len(starts) - 1
    size, coverage, covered = 0, 0, np.zeros(category_count, np.bool_)
    for row in rows:
        if row < trained:
            size += starts[row + 1] - starts[row]
        else:
            size += new_starts[row - trained + 1] - new_starts[row - trained]
        for at in range(category_starts[row], category_starts[row + 1]):
            coverage += not covered[categories[at]]
            covered[categories[at]] = True
    text = np.empty(size + _ITEM_BYTES * len(rows), np.uint8)

    def copy(source: Bytes, first: int, last: int, end: int) -> int:
        for at in range(last - first):
            text[np.uint64(end + at)] = source[np.uint64(first + at)]
        return end + last - first

    def number(value: int, end: int) -> int:
        if value < 0:
            text[end], value, end = _MINUS, -value, end + 1
        digits, whole = _DECIMALS + 1, value // _SCALE
        while whole >= 10:
            digits, whole = digits + 1, whole // 10
        text[end + digits - _DECIMALS] = _POINT
        for digit in range(digits):
            text[end + digits - digit - (digit >= _DECIMALS)] = _ZERO + value % 10
            value //= 10
        return end + digits + 1

    end = 0
    for place, row in enumerate(rows):
        end = copy(_OPEN, 0, len(_OPEN), end)
        if row < trained:
            end = copy(ids, starts[row], starts[row + 1], end)
        else:
            end = copy(new_ids, new_starts[row - trained], new_starts[row - trained + 1], end)
        end = copy(_SCORE, 0, len(_SCORE), end)
        end = number(int(np.rint(np.float64(scores[place]) * _SCALE)), end)
        if row >= trained:
            end = copy(_NEW, 0, len(_NEW), end)
        text[end], text[end + 1] = _CLOSE, _COMMA
        end += 2
    return text[: max(end - 1, 0)], coverage
