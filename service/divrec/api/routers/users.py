import asyncio

from fastapi import Response

from divrec.api.auth import Access, needs
from divrec.api.routing import CurrentService, PathId, api_router
from divrec.api.schemas import UserDeleted, UserMerge, UserMerged, UserRecord
from divrec.serving.user_record import user_record

router = api_router("users")


@router.post("/users/{user_id:id}/merge")
@needs(Access.WRITE)
async def merge_user(user_id: PathId, body: UserMerge, service: CurrentService) -> UserMerged:
    """Give a visitor's history to the customer who signed in. Repeating it does no harm."""
    count = await service.writes.merge_user(body.from_user_id, user_id)
    return UserMerged(user_id=user_id, merged_events=count)


@router.get("/users/{user_id:id}", response_model=UserRecord)
@needs(Access.ADMIN)
async def get_user(user_id: PathId, service: CurrentService) -> Response:
    """All that is held on a user. The lists are empty for an unknown or a deleted one."""
    record = await asyncio.to_thread(user_record, service.updater, user_id)
    return Response(record, headers={"Cache-Control": "no-store"}, media_type="application/json")


@router.delete("/users/{user_id:id}")
@needs(Access.ADMIN)
async def delete_user(user_id: PathId, service: CurrentService) -> UserDeleted:
    """Remove a user's events, and forget what any model or file holds of them up to now."""
    return UserDeleted(user_id=user_id, deleted_events=await service.writes.delete_user(user_id))
