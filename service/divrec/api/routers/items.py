from typing import Annotated

from pydantic import Field

from divrec.api.auth import Access, needs
from divrec.api.routing import CurrentService, api_router
from divrec.api.schemas import MAX_ITEM_CATEGORIES, WRITTEN, Id, Schema, Title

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


@router.post("/items")
@needs(Access.ADMIN)
async def items(body: Items, service: CurrentService) -> ItemsStored:
    """Add items, or change their availability, categories or title."""
    batch = list(map(vars, body.items))
    return ItemsStored(stored=await service.writes.change_items(lambda journal: journal.change_items(batch)))
