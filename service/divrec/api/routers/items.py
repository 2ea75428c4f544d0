import asyncio
from functools import partial
from typing import Annotated

from fastapi import HTTPException
from pydantic import Field

from divrec.api.auth import Access, needs
from divrec.api.routing import CurrentService, PathId, api_router
from divrec.api.schemas import MAX_ITEM_CATEGORIES, WRITTEN, Id, Schema, Title
from divrec.catalogue.precedence import are_items, overruled
from divrec.storage.item_journal import ItemJournal

router = api_router("items")


class Item(Schema):
    """A field that is left out keeps its value."""

    item_id: Id
    available: bool | None = None
    categories: Annotated[list[Id], Field(max_length=MAX_ITEM_CATEGORIES)] | None = None
    title: Title | None = None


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
    group_id: str | None = None
    attributes: dict[str, str | float | bool | list[str]] = Field(default_factory=dict)
    changed: list[str] = Field(description="The fields that were set over HTTP, and still count.")
    overruled: list[str] = Field(description="Those that were set over HTTP, and then changed in the export.")


class ChangesDropped(Schema):
    item_id: str
    dropped: list[str]


@router.post("/items")
@needs(Access.ADMIN)
async def items(body: Items, service: CurrentService) -> ItemsStored:
    """Add items, or change their availability, categories or title."""
    batch, model = list(map(vars, body.items)), service.updater.snapshot.catalogue.model

    def write(journal: ItemJournal) -> ItemsStored:
        stored = journal.change_items(batch, partial(overruled, model))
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
        available=row is not None and bool(catalogue.inventory.eligible[row]),
        title="" if row is None else catalogue.title(row),
        categories=[] if row is None else catalogue.category_names(row),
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
