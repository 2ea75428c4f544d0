from collections.abc import Awaitable, Callable
from typing import TypeVarTuple

from fastapi import Request, Response

from divrec.api.auth import Access, needs
from divrec.api.openapi import list_route
from divrec.api.options import ListRequest, read_id, read_options
from divrec.api.routing import api_router
from divrec.api.schemas import Candidates, Listing, ListOptions, PersonalOptions, Session
from divrec.live.snapshot import Snapshot
from divrec.serving import lists
from divrec.serving.pages import PageRequest
from divrec.serving.service import Service

Subject = TypeVarTuple("Subject")

# These handlers take the request and no dependencies, each of which would add to every list.
router = api_router("lists")


@router.get("/recommend/{user_id:id}", **list_route("user_id", ListOptions))
@needs(Access.READ)
async def recommend(request: Request) -> Response:
    """A varied list for one user. An unknown user gets a varied list of popular items."""
    asked, user_id = read_options(request, ListOptions), read_id(request, "user_id")
    return await _answer(request, asked, user_id, lists.for_user, user_id)


@router.post("/recommend", response_model=Listing)
@needs(Access.READ)
async def session(request: Request, body: Session) -> Response:
    """A varied list for a history, a basket, a user, or any of them together."""
    return await _answer(
        request, ListRequest(body), body.user_id, lists.for_session, body.history, body.basket
    )


@router.get("/together/{item_id:id}", **list_route("item_id", PersonalOptions))
@needs(Access.READ)
async def together(request: Request) -> Response:
    """What is ordered with one item."""
    asked = read_options(request, PersonalOptions)
    return await _answer(request, asked, asked.user_id, lists.together_with, read_id(request, "item_id"))


@router.get("/similar/{item_id:id}", **list_route("item_id", PersonalOptions))
@needs(Access.READ)
async def similar(request: Request) -> Response:
    """What could replace one item."""
    asked = read_options(request, PersonalOptions)
    return await _answer(request, asked, asked.user_id, lists.similar_to, read_id(request, "item_id"))


@router.post("/rerank", response_model=Listing)
@needs(Access.READ)
async def rerank(request: Request, body: Candidates) -> Response:
    """Your own candidates, in a varied order."""
    scores: dict[str, float | None] = {}
    for item in body.items:
        scores.setdefault(item["item_id"], item.get("score"))
    return await _answer(request, ListRequest(body), body.user_id, lists.reranked, scores)


async def _answer(
    request: Request,
    asked: ListRequest,
    user_id: str | None,
    make: Callable[[Service, Snapshot, PageRequest, *Subject], Awaitable[lists.ListReply]],
    *subject: *Subject,
) -> Response:
    """An arm is only a choice of the snapshot and the options that the list is made with."""
    service: Service = request.scope["state"]["service"]
    if asked.experiment is None:
        json, cache_result = await make(service, service.updater.snapshot, asked.plain, *subject)
    else:
        assignment, snapshot = service.assigner.assign(asked.experiment, user_id)
        if (arm := assignment.arm) and arm.external:
            json, cache_result = lists.external(snapshot, user_id)
        else:
            options = asked.in_arm(arm) if arm else asked.plain
            json, cache_result = await make(service, snapshot, options, *subject)
        json = service.assigner.served(assignment, user_id, json)
    return Response(json, headers={"X-Cache": cache_result}, media_type="application/json")
