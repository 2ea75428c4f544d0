"""Finding users, items and categories by a part of their name.

There is no index to build or keep. A search reads the model's own arrays a block at a time, so that it
never holds the interpreter lock for long, and stops once it has enough.
"""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import orjson

from divrec.catalogue.items import Catalogue
from divrec.model.vocabulary import Texts, Vocabulary

BLOCK_ROWS = 2048
# Items come most popular first, from among this many matches.
RANKED_MATCHES = 2000


def containing(texts: Texts, query: str) -> Iterator[int]:
    """The rows whose text has every word of the query, in any case."""
    words = _words(query)
    escaped = [orjson.dumps(word).decode()[1:-1] for word in words]
    for first in range(0, len(texts), BLOCK_ROWS):
        starts = texts.starts[first : first + BLOCK_ROWS + 1]
        encoded = np.insert(texts.encoded[starts[0] : starts[-1]], starts[1:-1] - starts[0], ord(","))
        block = encoded.tobytes().decode().casefold()
        if all(word in block for word in escaped):
            folded, places = orjson.loads(f"[{block}]"), list(range(len(starts) - 1))
            for word in words:
                places = [place for place in places if word in folded[place]]
            yield from (first + place for place in places)


def names(vocabulary: Vocabulary, query: str) -> Iterator[str]:
    """An exact match comes first."""
    if (exact := vocabulary.row(query)) is not None:
        yield query
    yield from (vocabulary[row] for row in containing(vocabulary.ids, query) if row != exact)


def item_rows(catalogue: Catalogue, query: str, limit: int) -> list[int]:
    """By id or title; an exact id comes first. An empty query gives the most popular items."""
    model, words = catalogue.model, _words(query)
    if not words:
        return list(model.by_popularity[:limit].tolist())

    def fits(text: str) -> bool:
        return all(word in text.casefold() for word in words)

    retitled = catalogue.retitled
    matches = chain(
        (row for row in containing(model.titles, query) if row not in retitled),
        (row for row, title in retitled.items() if fits(title)),
        containing(model.items.ids, query),
        (row for row, item_id in enumerate(catalogue.new_ids, len(model.items)) if fits(item_id)),
    )
    rows = np.fromiter(islice(matches, RANKED_MATCHES), np.int32)
    model_rows = np.where(rows < len(model.popularity), rows, catalogue.inventory.stand_ins[rows])
    ranked = rows[np.argsort(-model.popularity[model_rows], kind="stable")]
    return list(dict.fromkeys([*catalogue.rows([query]).tolist(), *ranked.tolist()]))[:limit]


def _words(query: str) -> list[str]:
    return list(dict.fromkeys(query.casefold().split()))
