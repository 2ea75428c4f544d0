from starlette.types import ASGIApp, Receive, Scope, Send


class EncodedPaths:
    """Routes match the path as it was sent. Once it is decoded, a `/` in an id looks like a separator."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["path"] = scope["raw_path"].decode()
        await self._app(scope, receive, send)
