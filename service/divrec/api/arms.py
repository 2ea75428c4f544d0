"""Checking an experiment before it starts, for the route and for the command."""

from divrec.api.options import page_request
from divrec.api.schemas import ExperimentPlan, ListOptions
from divrec.errors import DivrecError, UnavailableError
from divrec.live.updater import Updater
from divrec.storage.experiments import Arm, Experiment


def checked_experiment(updater: Updater, name: str, plan: ExperimentPlan) -> Experiment:
    """It loads the models that the arms name, so it is for a thread."""
    arms = [
        Arm(arm_name, arm.share, arm.options.model_dump(exclude_unset=True), arm.model_version, arm.external)
        for arm_name, arm in plan.arms.items()
    ]
    updater.refresh_items()
    for arm in arms:
        try:
            _check(updater, arm)
        except DivrecError as error:
            if isinstance(error, UnavailableError) and not updater.database_up:
                raise
            raise DivrecError(f"arms.{arm.name}: {error}") from error
    return Experiment(name, arms)


def _check(updater: Updater, arm: Arm) -> None:
    request = page_request(ListOptions(**arm.options))
    catalogue = (updater.snapshot_of(arm.model_version) if arm.model_version else updater.snapshot).catalogue
    catalogue.scopes.of(request.query.rules)
    for field in request.extras.show:
        catalogue.fields.check("show", field)
