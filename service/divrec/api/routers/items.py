import asyncio
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import HTTPException
from pydantic import AfterValidator, Field, StrictBool, ValidationError, WrapValidator
from pydantic_core import PydanticCustomError

from divrec.api.auth import Access, needs
from divrec.api.routing import CurrentService, PathId, api_router
from divrec.api.schemas import (
    MAX_AMOUNT,
    MAX_ITEM_CATEGORIES,
    MAX_TITLE_LENGTH,
    WRITTEN,
    Amount,
    Id,
    Schema,
    Title,
)
from divrec.catalogue.precedence import are_items, overruled
from divrec.catalogue.writing import check_attribute_counts, inherited, with_numbers
from divrec.model.attributes import MAX_ATTRIBUTES, MAX_NAME_LENGTH, Value, is_attribute_name
from divrec.storage.item_journal import ItemJournal

MAX_LIST_LENGTH = 1000

router = api_router("items")


def _named(name: str) -> str:
    if not is_attribute_name(name):
        raise PydanticCustomError(
            "name",
            f"a name has 1 to {MAX_NAME_LENGTH} characters, none of = < > ! and no space at its ends,"
            " and is not category or group_id",
        )
    return name


def _explained(value: Any, validate: Callable[[Any], Any]) -> Any:
    """In place of one error for each type."""
    try:
        return validate(value)
    except ValidationError:
        raise PydanticCustomError(
            "value",
            f"should be a number, a boolean, text of up to {MAX_TITLE_LENGTH:,} characters,"
            f" a list of up to {MAX_LIST_LENGTH:,} short texts, or null",
        ) from None


Whole = Annotated[int, Field(strict=True, ge=-MAX_AMOUNT, le=MAX_AMOUNT)]
Texts = Annotated[list[Id], Field(max_length=MAX_LIST_LENGTH)]
AttributeName = Annotated[str, AfterValidator(_named)]
AttributeValue = Annotated[StrictBool | Whole | Amount | Title | Texts | None, WrapValidator(_explained)]


class Item(Schema):
    """A field that is left out keeps its value."""

    item_id: Id
    available: bool | None = None
    categories: Annotated[list[Id], Field(max_length=MAX_ITEM_CATEGORIES)] | None = None
    title: Title | None = None
    group_id: Id | Literal[""] | None = None
    """Items with the same one are variants of one product. An empty one takes the item out of its group."""
    attributes: Annotated[dict[AttributeName, AttributeValue], Field(max_length=MAX_ATTRIBUTES)] | None = None
    """A name that is left out keeps its value, and null takes it away."""


class Items(Schema):
    items: Annotated[list[Item], WRITTEN]


class ItemsStored(Schema):
    stored: int
    unknown: int = Field(description="How many of them are no item, for lack of a title or categories.")


class ServedItem(Schema):
    item_id: str
    known: bool = Field(description="False for an id that only has events or stored changes.")
    available: bool
    title: str
    categories: list[str]
    group_id: str | None
    attributes: dict[str, Value]
    changed: list[str] = Field(description="The fields that were set over HTTP, and still count.")
    overruled: list[str] = Field(description="Those that were set over HTTP, and then changed in the export.")


class ChangesDropped(Schema):
    item_id: str
    dropped: list[str]


@router.post("/items")
@needs(Access.ADMIN)
async def items(body: Items, service: CurrentService) -> ItemsStored:
    """Add items, or change their availability, categories, title, group or attributes."""
    catalogue = service.updater.snapshot.catalogue
    model = catalogue.model

    def write(journal: ItemJournal) -> ItemsStored:
        rows = [with_numbers(catalogue, vars(item)) for item in body.items]
        batch = inherited(catalogue, journal, rows) + rows
        stored = journal.change_items(
            batch, partial(overruled, model), partial(check_attribute_counts, catalogue)
        )
        return ItemsStored(stored=len(stored), unknown=are_items(model, stored).count(False))

    return await service.writes.change_items(write)


@router.get("/items/{item_id:id}")
@needs(Access.ADMIN)
async def item(item_id: PathId, service: CurrentService) -> ServedItem:
    """An item as it is served, and which of its fields were set over HTTP."""
    [stored] = await asyncio.to_thread(service.updater.item_journal.named, [item_id])
    catalogue = service.updater.snapshot.catalogue
    if (row := catalogue.row(item_id)) is None and not stored.fields:
        raise HTTPException(404, f"unknown item {item_id!r}")
    [lost] = overruled(catalogue.model, [stored])
    return ServedItem(
        item_id=item_id,
        known=are_items(catalogue.model, [stored])[0],
        available=row is not None and bool(catalogue.inventory.available[row]),
        title="" if row is None else catalogue.title(row),
        categories=[] if row is None else catalogue.category_names(row),
        group_id=None if row is None else catalogue.group_id(row) or None,
        attributes={} if row is None else catalogue.attributes(row),
        changed=[field for field in stored.fields if field not in lost],
        overruled=lost,
    )


@router.delete("/items/{item_id:id}/changes")
@needs(Access.ADMIN)
async def drop_item_changes(item_id: PathId, service: CurrentService) -> ChangesDropped:
    """Go back to what the export says. An item that was only ever added over HTTP is no longer offered."""
    dropped = await service.writes.change_items(lambda journal: journal.drop_changes(item_id))
    if not dropped and service.updater.snapshot.catalogue.row(item_id) is None:
        raise HTTPException(404, f"unknown item {item_id!r}")
    return ChangesDropped(item_id=item_id, dropped=dropped)
