from divrec.api.auth import Access, needs
from divrec.api.routing import CurrentService, PathId, api_router
from divrec.api.schemas import UserDeleted

router = api_router("users")


@router.delete("/users/{user_id:id}")
@needs(Access.ADMIN)
async def delete_user(user_id: PathId, service: CurrentService) -> UserDeleted:
    """Remove a user's events, and serve them as unknown whatever a model or a file knows of them."""
    return UserDeleted(user_id=user_id, deleted_events=await service.writes.delete_user(user_id))
