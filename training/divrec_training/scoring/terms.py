"""The items' terms, and a stand-in for each item without events."""

from dataclasses import replace

import numpy as np
import polars as pl

from divrec.catalogue.new_items import choose_stand_ins
from divrec.catalogue.terms import norms_of, terms_of
from divrec.model.arrays import Floats, Ragged, Rows
from divrec.model.attributes import CATEGORY, MAX_ATTRIBUTES
from divrec.model.contents import CATEGORY_NAME, FIRST_ATTRIBUTE, WORD, Model, Terms
from divrec.model.vocabulary import Vocabulary
from divrec_training.data.dataset import Dataset

# A term leads to this many of its items, so that a common one costs no more than a rare one.
MAX_POSTINGS = 100
MAX_LENGTH = 100
# On average, an attribute's value must be shared by this many items.
MIN_ITEMS_PER_VALUE = 2
# Sizes and dates do not start with a letter.
STARTS_WITH_LETTER = r"^\W*\p{L}"


def _describes_groups(cells: pl.Series) -> bool:
    """Whether an attribute is short, repeating text, as a brand is."""
    values = cells.drop_nulls()
    return (
        values.dtype == pl.String
        and values.n_unique() * MIN_ITEMS_PER_VALUE <= len(values)
        and (values.str.len_chars() <= MAX_LENGTH).all()
        and 2 * values.str.contains(STARTS_WITH_LETTER).sum() > len(values)
    )


def item_terms(dataset: Dataset) -> Terms:
    """Without postings, which depend on the rows that are fitted."""
    rows: dict[str, int] = {}
    usable = list(filter(_describes_groups, dataset.attributes))[:MAX_ATTRIBUTES]
    columns = {cells.name: cells.to_list() for cells in usable}

    def describe(item: int) -> list[int]:
        categories = [dataset.category_names[row] for row in dataset.item_categories.at(item).tolist()]
        record = {CATEGORY: categories} | {
            name: values[item] for name, values in columns.items() if values[item]
        }
        return [rows.setdefault(term, len(rows)) for term in terms_of(dataset.titles[item], record, columns)]

    lists = Ragged.from_lists(map(describe, range(len(dataset.item_ids))))
    rarities = np.log1p(lists.size / np.bincount(lists.values, minlength=len(rows))).astype(np.float32)
    norms, no_postings = norms_of(lists, rarities), Ragged.from_lists([])
    # A word has no "=", and a category's term starts with it.
    places = {"": CATEGORY_NAME} | {name: at for at, name in enumerate(columns, FIRST_ATTRIBUTE)}
    fields = np.array([places[term.partition("=")[0]] if "=" in term else WORD for term in rows], np.uint8)
    return Terms(Vocabulary.of(list(rows)), rarities, fields, lists, norms, no_postings, tuple(columns))


def with_postings(terms: Terms, known: Rows) -> Terms:
    """`known` are the items that have events, most popular first."""
    starts, places = postings = terms.of_items.take(known).inverted(len(terms.rarities))
    ranks = np.arange(len(places)) - starts[postings.owners]
    return replace(terms, postings=Ragged(starts, known[places]).where(ranks < MAX_POSTINGS))


def stand_ins_of(terms: Terms, popularity: Floats, item_ids: list[str], known: Rows) -> Rows:
    stand_ins = np.arange(len(item_ids), dtype=np.int32)
    new = np.delete(stand_ins, known)
    new_ids = [item_ids[row] for row in new.tolist()]
    stand_ins[new] = choose_stand_ins(
        terms, popularity, new_ids, terms.of_items.take(new), terms.norms[new], [known] * len(new)
    )
    return stand_ins


def with_arrivals(model: Model, previous: Model) -> Model:
    new = np.flatnonzero(model.is_new).astype(np.int32)
    before = previous.items.rows([model.items[row] for row in new.tolist()])
    return replace(model, arrivals=new[(before < 0) | np.isin(before, previous.arrivals)])
