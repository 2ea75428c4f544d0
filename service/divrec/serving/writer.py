"""The items of a reply, as JSON, straight from the model's arrays."""

from typing import NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from divrec.catalogue.items import Catalogue
from divrec.compiled import Box, boxed, compiled, inlined, prefetch
from divrec.model.arrays import Floats, Offsets, Ragged, Rows
from divrec.recommender import Ranked
from divrec.serving.json_text import (
    NO_PIECES,
    Bytes,
    Pieces,
    Strings,
    constant,
    put_all,
    put_piece,
    put_string,
)

_DECIMALS = 4
_SCALE = 10**_DECIMALS
_OPEN, _SCORE, _NEW, _CLOSE = map(constant, ('{"item_id":"', '","score":', ',"new":true', "},"))
_MINUS, _POINT, _ZERO = b"-.0"
# More than an object takes without its id and its extras.
_ITEM_BYTES = 64


def rounded(scores: Floats) -> NDArray[np.float64]:
    """The numbers that a reply shows."""
    return np.asarray(np.rint(scores.astype(np.float64) * _SCALE) / _SCALE + 0.0)


class _Items(NamedTuple):
    ids: Strings
    categories: Ragged
    category_count: int


class Writer:
    def __init__(self, catalogue: Catalogue) -> None:
        trained, names = catalogue.model.items.ids, catalogue.names_of_categories
        self.ids = Strings.of(trained, dict(enumerate(catalogue.new_ids, len(trained))))
        self.category_names = Pieces.of(
            orjson.dumps(names[row]) if row in names else b"" for row in range(catalogue.category_count)
        )
        self._items = boxed(_Items(self.ids, catalogue.categories, catalogue.category_count))

    def write(self, ranked: Ranked, extras: Pieces = NO_PIECES) -> tuple[bytes, int]:
        """The objects joined by commas, and how many categories they cover. `extras` go into them."""
        text, coverage = _write(self._items, ranked.rows, ranked.scores, *extras)
        return text.tobytes(), coverage


@compiled
def _write(
    items: Box[_Items], rows: Rows, scores: Floats, starts: Offsets, extras: Bytes
) -> tuple[Bytes, int]:
    ids, (category_starts, categories), category_count = items.value
    trained, size = len(ids.trained.starts) - 1, len(extras) + _ITEM_BYTES * len(rows)
    nothing = extras[:0]
    for row in rows:
        prefetch(ids.trained.starts, row)
        prefetch(category_starts, row)
    for row in rows:
        size = put_string(nothing, size, ids, row)
        prefetch(ids.trained.encoded, ids.trained.starts[min(row, trained)])
        prefetch(categories, category_starts[row])
    text, end, coverage, covered = np.empty(size, np.uint8), 0, 0, np.zeros(category_count, np.bool_)
    for place, row in enumerate(rows):
        end = put_string(text, put_all(text, end, _OPEN), ids, row)
        end = _put_number(text, put_all(text, end, _SCORE), int(np.rint(np.float64(scores[place]) * _SCALE)))
        if row >= trained:
            end = put_all(text, end, _NEW)
        if len(extras):
            end = put_piece(text, end, Pieces(starts, extras), place)
        end = put_all(text, end, _CLOSE)
        for at in range(category_starts[row], category_starts[row + 1]):
            coverage += not covered[categories[at]]
            covered[categories[at]] = True
    return text[: max(end - 1, 0)], coverage


@inlined
def _put_number(text: Bytes, end: int, scaled: int) -> int:
    text[end] = _MINUS
    end, value, ten = end + (scaled < 0), np.uint64(abs(scaled)), np.uint64(10)
    point, whole = end + 1, value // np.uint64(_SCALE)
    while whole >= ten:
        point, whole = point + 1, whole // ten
    text[point] = _POINT
    for digit in range(_DECIMALS):
        text[np.uint64(point + _DECIMALS - digit)], value = np.uint64(_ZERO) + value % ten, value // ten
    for at in range(point - 1, end - 1, -1):
        text[np.uint64(at)], value = np.uint64(_ZERO) + value % ten, value // ten
    return point + 1 + _DECIMALS
