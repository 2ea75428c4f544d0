"""An experiment's report: worked out afresh while it runs, and kept once it has stopped."""

import time
from typing import Any

from divrec.catalogue.items import Catalogue
from divrec.live.recorder import FLUSH_SECONDS
from divrec.results.figures import read_figures
from divrec.results.summary import summary
from divrec.storage.database import Database
from divrec.storage.experiments import Experiment, Experiments
from divrec.storage.outcomes import Outcomes

# By then every worker has seen that an experiment has stopped, and has stored its last users.
SETTLE_SECONDS = 2 * FLUSH_SECONDS


def definition(experiment: Experiment) -> dict[str, Any]:
    return {
        "name": experiment.name,
        "status": "stopped" if experiment.stopped_at else "running",
        "started_at": experiment.started_at,
        "stopped_at": experiment.stopped_at,
        "arms": {arm.name: dict(zip(arm._fields[1:], arm[1:], strict=True)) for arm in experiment.arms},
    }


def report(database: Database, name: str, catalogue: Catalogue) -> dict[str, Any]:
    """It reads the events of all the experiment's users, so it is for a thread."""
    experiments = Experiments(database)
    experiment = experiments.named(name)
    if (result := experiments.result(name)) is None:
        if experiment.stopped_at:
            time.sleep(max(experiment.stopped_at + SETTLE_SECONDS - time.time(), 0))
        result = summary(experiment, *read_figures(Outcomes(database, experiment), catalogue))
        if experiment.stopped_at:
            experiments.keep_result(name, result)
    shown = definition(experiment)
    arms = {name: arm | result["arms"][name] for name, arm in shown["arms"].items()}
    return shown | result | {"arms": arms}
