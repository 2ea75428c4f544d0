from fastapi import Request, Response

from divrec.api.auth import Access, needs
from divrec.api.openapi import list_route
from divrec.api.options import page_request, read_id, read_options
from divrec.api.routing import api_router, service_of
from divrec.api.schemas import Candidates, Listing, Session
from divrec.serving import lists

# These handlers take the request and no dependencies, each of which would add to every list.
router = api_router("lists")


@router.get("/recommend/{user_id:id}", **list_route("user_id"))
@needs(Access.READ)
async def recommend(request: Request) -> Response:
    """A varied list for one user. An unknown user gets a varied list of popular items."""
    service, options = await service_of(request), read_options(request)
    return _response(await lists.for_user(service, read_id(request, "user_id"), options))


@router.post("/recommend", response_model=Listing)
@needs(Access.READ)
async def session(request: Request, body: Session) -> Response:
    """A varied list for an anonymous history."""
    return _response(await lists.for_session(await service_of(request), body.history, page_request(body)))


@router.get("/similar/{item_id:id}", **list_route("item_id"))
@needs(Access.READ)
async def similar(request: Request) -> Response:
    """A varied list of items like one item."""
    service, options = await service_of(request), read_options(request)
    return _response(await lists.similar_to(service, read_id(request, "item_id"), options))


@router.post("/rerank", response_model=Listing)
@needs(Access.READ)
async def rerank(request: Request, body: Candidates) -> Response:
    """Your own candidates, in a varied order."""
    scores: dict[str, float | None] = {}
    for item in body.items:
        scores.setdefault(item["item_id"], item.get("score"))
    return _response(
        await lists.reranked(await service_of(request), body.user_id, scores, page_request(body))
    )


def _response(reply: lists.ListReply) -> Response:
    return Response(reply.json, headers={"X-Cache": reply.cache_result}, media_type="application/json")
