from collections.abc import Sequence

from divrec.api.auth import Access, needs
from divrec.api.routing import CurrentService, api_router
from divrec.api.schemas import Event, Events, EventsStored
from divrec.errors import DivrecError
from divrec.model.events import EventRules, plain

router = api_router("events")


@router.post("/events")
@needs(Access.WRITE)
async def events(body: Events, service: CurrentService) -> EventsStored:
    """Record what users saw, chose, rated or sent back. A batch is stored whole or not at all."""
    _check_types(body.events, service.updater.snapshot.catalogue.model.event_rules)
    stored = await service.writes.add_events(list(map(vars, body.events)))
    return EventsStored(stored=stored, duplicates=len(body.events) - stored)


def _check_types(batch: Sequence[Event], rules: EventRules) -> None:
    types = [event.event_type for event in batch]
    for name in dict.fromkeys(types):
        # A name without letters or digits, such as an emoji, would pass for no type, which is a purchase.
        if name and name.strip() and not (plain(name) and rules.meaning(name)):
            raise DivrecError(
                f"events[{types.index(name)}].event_type: unknown type {name!r};"
                f" the known ones are {', '.join(rules.known_types())}"
            )
