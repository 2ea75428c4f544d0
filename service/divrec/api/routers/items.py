from divrec.api.auth import Access, needs
from divrec.api.routing import CurrentService, api_router
from divrec.api.schemas import Items, ItemsStored

router = api_router("items")


@router.post("/items")
@needs(Access.ADMIN)
async def items(body: Items, service: CurrentService) -> ItemsStored:
    """Add items, or change their availability, categories or title."""
    return ItemsStored(stored=await service.writes.change_items(list(map(vars, body.items))))
