"""What the catalogue adds to a change over HTTP before it is stored, and what it refuses."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from divrec.catalogue.items import Catalogue
from divrec.catalogue.precedence import changes_to
from divrec.errors import DivrecError
from divrec.model.attributes import GROUP, MAX_ATTRIBUTES, attributes_in, record_of
from divrec.model.exported import ATTRIBUTE
from divrec.ranking.rules import Condition, Rules, number_in
from divrec.storage.item_journal import ItemJournal, StoredItem

Row = dict[str, Any]


def with_numbers(catalogue: Catalogue, row: Row) -> Row:
    """Feeds often send "19.99" for a price, which `<` would pass over as text."""

    def read(name: str, value: object) -> object:
        number = number_in(value) if isinstance(value, str) else None
        return number if number is not None and abs(number) < 2**53 and trained.has_numbers(name) else value

    trained, attributes = catalogue.model.attributes, row["attributes"] or {}
    return row | {"attributes": {name: read(name, value) for name, value in attributes.items()}}


def inherited(catalogue: Catalogue, journal: ItemJournal, rows: Sequence[Row]) -> list[Row]:
    """For each new variant, a row of what the items of its group have in common and it lacks."""

    @cache
    def in_common(group_id: str) -> Row:
        variants = catalogue.scopes.of(Rules((Condition(GROUP, "=", group_id),))).popular_rows.tolist()
        if not variants:
            return {}
        lead, *others = map(catalogue.attributes, variants)
        titles = set(map(catalogue.title, variants))
        return {
            "categories": catalogue.category_names(variants[0]),
            "title": titles.pop() if len(titles) == 1 else None,
            "attributes": {
                name: value for name, value in lead.items() if all(each.get(name) == value for each in others)
            },
        }

    groups = {
        row["item_id"]: row[GROUP] for row in rows if row[GROUP] and catalogue.row(row["item_id"]) is None
    }
    found = []
    for stored in journal.named(list(groups)) if groups else ():
        common, own = in_common(groups[stored.item_id]), stored.values
        attributes = {
            n: value for n, value in common.get("attributes", {}).items() if ATTRIBUTE + n not in own
        }
        row = {field: value for field, value in common.items() if field not in own}
        found.append(row | {"item_id": stored.item_id, "attributes": attributes})
    return found


def check_attribute_counts(catalogue: Catalogue, items: Sequence[StoredItem]) -> None:
    model = catalogue.model
    many = [
        item for item in items if len(item.attributes or ()) + len(model.attributes.names) > MAX_ATTRIBUTES
    ]
    for item, (change, _) in zip(many, changes_to(model, many), strict=True):
        row = model.items.row(item.item_id)
        record = record_of(
            {**({} if row is None else model.attributes.record(row)), **(change.attributes or {})}
        )
        if (count := len(attributes_in(record))) > MAX_ATTRIBUTES:
            raise DivrecError(
                f"item {item.item_id!r} would have {count} attributes, and the limit is {MAX_ATTRIBUTES};"
                " send null to take one away"
            )
