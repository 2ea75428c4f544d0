"""Training sees each group of variants as one item. The finished model gets the variants back."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from divrec.catalogue.items import Catalogue
from divrec.model.arrays import Ragged, Rows
from divrec.model.attributes import CATEGORY, GROUP, Attributes, Record, record_of
from divrec.model.contents import Model
from divrec.model.events import Events
from divrec.model.vocabulary import Texts, Vocabulary
from divrec_training.data.dataset import Dataset


def pooled(dataset: Dataset) -> Dataset:
    """With only the leads among its items, each of which has all the events of its group."""
    if not dataset.group_ids:
        return dataset
    order, products = _arranged(dataset)
    leads, rows = order[: products.max() + 1], dataset.interactions
    return replace(
        dataset,
        item_ids=[dataset.item_ids[row] for row in leads],
        titles=[dataset.titles[row] for row in leads],
        item_categories=dataset.item_categories.take(leads),
        interactions=replace(rows, events=_renumbered(rows.events, products)),
        guest_events=_renumbered(dataset.guest_events, products),
        offered=np.bincount(products, dataset.offered) > 0,
        fees=dataset.fees[leads],
        group_ids=[],
        attributes=dataset.attributes[leads] if dataset.attributes.width else dataset.attributes,
    )


def with_variants(model: Model, dataset: Dataset) -> Model:
    """A model of `pooled(dataset)` as one of `dataset`, with all that rules can ask about its items."""
    order = np.arange(len(dataset.item_ids), dtype=np.int32)
    if dataset.group_ids:
        order, products = _arranged(dataset)
        leads, count = products[order], len(model.items)
        own = dataset.item_categories.take(order)
        described = np.flatnonzero(own.lengths).astype(np.int32)
        model = replace(
            _with_items_of(model, leads),
            events=_renumbered(dataset.interactions.events, order.argsort().astype(np.int32)),
            items=Vocabulary.of([dataset.item_ids[row] for row in order]),
            titles=Texts.of(dataset.titles[row] for row in order),
            item_categories=model.item_categories.take(leads).replaced(
                described, own.take(described), len(order)
            ),
            offered=dataset.offered[order],
            fees=dataset.fees[order],
            by_popularity=np.append(model.by_popularity, np.arange(count, len(order), dtype=np.int32)),
        )
    return replace(
        model, attributes=Attributes.of(dataset.attributes.columns, _records(model, dataset, order))
    )


def without_variants(model: Model, test: Dataset) -> tuple[Model, Dataset]:
    """For evaluation, where any variant of a chosen product is a hit."""
    if (count := len(model.popularity)) == len(model.items):
        return model, test
    leads = Catalogue(model).inventory.leads
    rows = model.items.rows(test.item_ids).tolist()
    lead_ids = [
        model.items[leads[row]] if row >= 0 else id_ for id_, row in zip(test.item_ids, rows, strict=True)
    ]
    return replace(
        _with_items_of(model, np.arange(count, dtype=np.int32)),
        events=_renumbered(model.events, leads),
        items=Vocabulary.of([model.items[row] for row in range(count)]),
        item_categories=model.item_categories.take(np.arange(count)),
        attributes=Attributes.of(),
        offered=np.bincount(leads, model.offered) > 0,
        fees=model.fees[:count],
        arrivals=model.arrivals[model.arrivals < count],
        by_popularity=model.by_popularity[:count],
    ), pooled(replace(test, item_ids=lead_ids, group_ids=lead_ids))


def _arranged(dataset: Dataset) -> tuple[Rows, Rows]:
    """The dataset's rows in the model's order, and for each row the place of its lead in that.

    A lead is its group's best seller on offer. The leads keep their order, and the others follow by sales.
    """
    events, size = np.concatenate([dataset.interactions.events, dataset.guest_events]), len(dataset.item_ids)
    by_sales = np.lexsort((-np.bincount(events["item"], events["weight"], size), ~dataset.offered))
    first, leads = dict[str, int](), np.arange(size)
    for row in by_sales.tolist():
        if group_id := dataset.group_ids[row]:
            leads[row] = first.setdefault(group_id, row)
    is_lead = leads == np.arange(size)
    order = np.append(np.flatnonzero(is_lead), by_sales[~is_lead[by_sales]])
    return order.astype(np.int32), (is_lead.cumsum() - 1)[leads].astype(np.int32)


def _with_items_of(model: Model, rows: Rows) -> Model:
    """Item i gets the terms and the stand-in of `rows[i]`."""
    terms = replace(model.terms, of_items=model.terms.of_items.take(rows), norms=model.terms.norms[rows])
    return replace(model, terms=terms, stand_ins=model.stand_ins[rows])


def _renumbered(events: Events, rows: Rows) -> Events:
    events = events.copy()
    events["item"] = rows[events["item"]]
    return events


def _records(model: Model, dataset: Dataset, order: Rows) -> Iterator[Record]:
    names, table = dataset.category_names, dataset.attributes
    named: Ragged = model.item_categories.where(model.item_categories.values < len(names))
    attributes = table[order].iter_rows(named=True) if table.width else ({} for _ in order)
    for place, (row, values) in enumerate(zip(order.tolist(), attributes, strict=True)):
        group_id = dataset.group_ids[row] if dataset.group_ids else ""
        yield record_of({CATEGORY: [names[at] for at in named.at(place).tolist()], GROUP: group_id, **values})
