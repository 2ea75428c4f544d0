from divrec.api.auth import Access, needs
from divrec.api.routing import CurrentService, api_router
from divrec.api.schemas import Events, EventsStored

router = api_router("events")


@router.post("/events")
@needs(Access.WRITE)
async def events(body: Events, service: CurrentService) -> EventsStored:
    """Record that users chose items. A batch is stored whole or not at all."""
    stored = await service.writes.add_events(list(map(vars, body.events)))
    return EventsStored(stored=stored, duplicates=len(body.events) - stored)
