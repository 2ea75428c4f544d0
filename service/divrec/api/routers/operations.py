"""Probes and metrics, which need no key."""

import asyncio

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from divrec.api.openapi import NO_KEY
from divrec.api.routing import CurrentService
from divrec.monitoring.scrape import scrape

PROBES = ("/healthz", "/readyz")

router = APIRouter(tags=["operations"])


@router.get("/healthz", openapi_extra=NO_KEY)
async def healthz() -> dict[str, str]:
    """The worker's event loop is running."""
    return {"status": "ok"}


@router.get("/readyz", openapi_extra=NO_KEY)
async def readyz(service: CurrentService) -> dict[str, str]:
    """A model is loaded and warm. Lists need nothing else, so a database outage leaves it ready."""
    version, is_up = service.updater.snapshot.manifest.version, service.updater.database_works
    return {"status": "ready", "model_version": version, "database": "up" if is_up else "down"}


@router.get("/metrics", response_class=PlainTextResponse, openapi_extra=NO_KEY)
async def metrics() -> Response:
    """Prometheus metrics of all this server's workers."""
    return Response(await asyncio.to_thread(scrape), media_type=CONTENT_TYPE_PLAIN_0_0_4)
