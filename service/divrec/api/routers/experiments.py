import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Path

from divrec.api.arms import checked_experiment
from divrec.api.auth import Access, needs
from divrec.api.routing import CurrentService, api_router
from divrec.api.schemas import ExperimentPlan, ExperimentReport, Name, Problem, StartedExperiment
from divrec.errors import UnavailableError
from divrec.results.report import definition, report
from divrec.serving.service import Service

PathName = Annotated[Name, Path()]
CONFLICT = {"model": Problem, "description": "It is running with other arms, or it has stopped."}

router = api_router("experiments")
# One report at a time, and never on a thread that a list could need.
_reporter = ThreadPoolExecutor(1, "report")


@router.get("/experiments", response_model=list[StartedExperiment])
@needs(Access.ADMIN)
async def experiments(service: CurrentService) -> Any:
    """Every experiment, newest first, without its result."""
    return list(map(definition, (await asyncio.to_thread(service.updater.experiments.all)).values()))


@router.put("/experiments/{name:id}", response_model=StartedExperiment, responses={409: CONFLICT})
@needs(Access.ADMIN)
async def start_experiment(name: PathName, body: ExperimentPlan, service: CurrentService) -> Any:
    """Start an A/B test. Lists with `experiment=NAME` then follow each user's arm."""
    new = await asyncio.to_thread(checked_experiment, service.updater, name, body)
    return definition(await service.writes.change_experiment(lambda stored: stored.start(new)))


@router.get("/experiments/{name:id}", response_model=ExperimentReport)
@needs(Access.ADMIN)
async def experiment(name: PathName, service: CurrentService) -> Any:
    """What each arm's users have done since their first list. Looking often does no harm."""
    return await _report(service, name)


@router.post("/experiments/{name:id}/stop", response_model=ExperimentReport)
@needs(Access.ADMIN)
async def stop_experiment(name: PathName, service: CurrentService) -> Any:
    """End it, and keep the result as it is now."""
    await service.writes.change_experiment(lambda stored: stored.stop(name))
    return await _report(service, name)


async def _report(service: Service, name: str) -> dict[str, Any]:
    def work() -> dict[str, Any]:
        with suppress(UnavailableError):  # a full disk can still be read
            service.recorder.flush()
        return report(service.database, name, service.updater.snapshot.catalogue)

    if not service.updater.database_up:
        raise UnavailableError("the database is down")
    return await asyncio.wrap_future(_reporter.submit(work))
