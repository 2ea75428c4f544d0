"""The items' terms, and a stand-in for each item without events."""

from dataclasses import replace

import numpy as np

from divrec.catalogue.new_items import choose_stand_ins
from divrec.catalogue.terms import norms_of, terms_of
from divrec.model.arrays import Floats, Ragged, Rows
from divrec.model.contents import Model, Terms
from divrec.model.vocabulary import Vocabulary
from divrec_training.data.dataset import Dataset

# A term leads to this many of its items, so that a common one costs no more than a rare one.
MAX_POSTINGS = 100


def item_terms(dataset: Dataset) -> Terms:
    """Without postings, which depend on the rows that are fitted."""
    rows: dict[str, int] = {}

    def describe(item: int) -> list[int]:
        categories = [dataset.category_names[row] for row in dataset.item_categories.at(item).tolist()]
        attributes = [(name, value) for name, values in dataset.attributes.items() if (value := values[item])]
        return [
            rows.setdefault(term, len(rows))
            for term in terms_of(dataset.titles[item], categories, attributes)
        ]

    lists = Ragged.from_lists(map(describe, range(len(dataset.item_ids))))
    rarities = np.log1p(lists.size / np.bincount(lists.values, minlength=len(rows))).astype(np.float32)
    return Terms(Vocabulary.of(list(rows)), rarities, lists, norms_of(lists, rarities), Ragged.from_lists([]))


def with_postings(terms: Terms, known: Rows) -> Terms:
    """`known` are the items that have events, most popular first."""
    starts, places = postings = terms.of_items.take(known).inverted(len(terms.rarities))
    ranks = np.arange(len(places)) - starts[postings.owners]
    return replace(terms, postings=Ragged(starts, known[places]).where(ranks < MAX_POSTINGS))


def stand_ins_of(terms: Terms, popularity: Floats, item_ids: list[str], known: Rows) -> Rows:
    stand_ins = np.arange(len(item_ids), dtype=np.int32)
    new = np.setdiff1d(stand_ins, known)
    new_ids = [item_ids[row] for row in new.tolist()]
    stand_ins[new] = choose_stand_ins(
        terms, popularity, new_ids, terms.of_items.take(new), terms.norms[new], [known] * len(new)
    )
    return stand_ins


def with_arrivals(model: Model, previous: Model) -> Model:
    new = np.flatnonzero(model.stand_ins != np.arange(len(model.items))).astype(np.int32)
    before = previous.items.rows([model.items[row] for row in new.tolist()])
    return replace(model, arrivals=new[(before < 0) | np.isin(before, previous.arrivals)])
