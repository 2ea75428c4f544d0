"""Each item's title, categories and reason, as members of a JSON object."""

import numpy as np

from divrec.catalogue.items import Catalogue
from divrec.compiled import compiled
from divrec.model.arrays import Offsets, Ragged, Rows
from divrec.serving.json_text import Bytes, Pieces, Strings, constant, put_all, put_piece, put_string
from divrec.serving.reasons import Basis, Reasons
from divrec.serving.writer import Writer

# The first supporter's title or id follows, if there is one.
WORDING = {
    Basis.TOGETHER: "Often chosen together with ",
    Basis.SIMILAR: "Similar to ",
    Basis.AGAIN: "Chosen before",
    Basis.POPULAR: "Popular now",
    Basis.NEW: "New in the catalogue",
    Basis.GIVEN: "One of your candidates",
    Basis.DISCOVERY: "Picked for you",
}
_TEXTS = Pieces.of(f'],"reason":{{"text":"{WORDING[basis]}'.encode() for basis in Basis)
_BASES = Pieces.of(f'","basis":"{basis.name.lower()}","because_of":['.encode() for basis in Basis)
_TITLE, _CATEGORIES, _ADDS = map(constant, (',"title":"', '","categories":[', '],"adds_category":'))
_COMMA, _QUOTE, _NULL, _CLOSE = map(constant, (",", '"', "null", "}"))


def details(catalogue: Catalogue, writer: Writer, reasons: Reasons, rows: Rows, served: Rows) -> Pieces:
    """Row -1 is an unknown item."""
    edited = {}
    if retitled := catalogue.retitled:
        named = np.append(rows, reasons.supporters[:, 0]).tolist()
        edited = {row: retitled[row] for row in named if row in retitled}
    titles = Strings.of(catalogue.model.titles, edited)
    return Pieces(
        *_details(writer.ids, titles, catalogue.categories, writer.category_names, reasons, rows, served)
    )


@compiled
def _details(
    ids: Strings,
    titles: Strings,
    item_categories: Ragged,
    names: Pieces,
    reasons: Reasons,
    rows: Rows,
    served: Rows,
) -> tuple[Offsets, Bytes]:
    """It goes through them twice, the first time to count the bytes."""
    (starts, categories), (bases, supporters) = item_categories, reasons
    ends, text = np.zeros(len(rows) + 1, np.int64), np.empty(0, np.uint8)
    for _ in range(2):
        text, end, covered = np.empty(ends[-1], np.uint8), 0, np.zeros(len(names.starts), np.bool_)
        for row in served:
            for at in range(starts[row], starts[row + 1]):
                covered[categories[at]] = True
        for place, row in enumerate(rows):
            end = put_all(text, put_string(text, put_all(text, end, _TITLE), titles, row), _CATEGORIES)
            first, added = end, -1
            for at in range(starts[row], starts[row + 1]) if row >= 0 else range(0):
                category = categories[at]
                if names.starts[category] < names.starts[category + 1]:  # a cluster has no name
                    end = put_piece(text, put_all(text, end, _COMMA) if end > first else end, names, category)
                    added = category if added < 0 and not covered[category] else added
                    covered[category] = True
            first = put_piece(text, end, _TEXTS, bases[place])
            end = put_string(text, first, titles, supporters[place, 0])
            if end == first:
                end = put_string(text, end, ids, supporters[place, 0])
            end = put_piece(text, end, _BASES, bases[place])
            for rank in range(supporters.shape[1]):
                if supporters[place, rank] >= 0:
                    end = put_all(text, put_all(text, end, _COMMA) if rank else end, _QUOTE)
                    end = put_all(text, put_string(text, end, ids, supporters[place, rank]), _QUOTE)
            end = put_all(text, end, _ADDS)
            end = put_piece(text, end, names, added) if added >= 0 else put_all(text, end, _NULL)
            ends[place + 1] = end = put_all(text, end, _CLOSE)
    return ends, text
