from fastapi import Request, Response

from divrec.api.auth import Access, needs
from divrec.api.openapi import list_route
from divrec.api.options import page_request, read_id, read_options
from divrec.api.routing import api_router, service_of
from divrec.api.schemas import Candidates, Listing, ListOptions, PersonalOptions, Session
from divrec.serving import lists

# These handlers take the request and no dependencies, each of which would add to every list.
router = api_router("lists")


@router.get("/recommend/{user_id:id}", **list_route("user_id", ListOptions))
@needs(Access.READ)
async def recommend(request: Request) -> Response:
    """A varied list for one user. An unknown user gets a varied list of popular items."""
    service, options = await service_of(request), read_options(request, ListOptions)
    return _response(await lists.for_user(service, read_id(request, "user_id"), options))


@router.post("/recommend", response_model=Listing)
@needs(Access.READ)
async def session(request: Request, body: Session) -> Response:
    """A varied list for a history, a basket, a user, or any of them together."""
    service = await service_of(request)
    return _response(await lists.for_session(service, body.history, body.basket, page_request(body)))


@router.get("/together/{item_id:id}", **list_route("item_id", PersonalOptions))
@needs(Access.READ)
async def together(request: Request) -> Response:
    """What is ordered with one item."""
    service, options = await service_of(request), read_options(request, PersonalOptions)
    return _response(await lists.together_with(service, read_id(request, "item_id"), options))


@router.get("/similar/{item_id:id}", **list_route("item_id", PersonalOptions))
@needs(Access.READ)
async def similar(request: Request) -> Response:
    """What could replace one item."""
    service, options = await service_of(request), read_options(request, PersonalOptions)
    return _response(await lists.similar_to(service, read_id(request, "item_id"), options))


@router.post("/rerank", response_model=Listing)
@needs(Access.READ)
async def rerank(request: Request, body: Candidates) -> Response:
    """Your own candidates, in a varied order."""
    scores: dict[str, float | None] = {}
    for item in body.items:
        scores.setdefault(item["item_id"], item.get("score"))
    return _response(await lists.reranked(await service_of(request), scores, page_request(body)))


def _response(reply: lists.ListReply) -> Response:
    return Response(reply.json, headers={"X-Cache": reply.cache_result}, media_type="application/json")
