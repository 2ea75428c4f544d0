"""A list in an experiment: which arm a request gets, and what follows its reply."""

from typing import NamedTuple

import orjson
from prometheus_client import Counter

from divrec.live.recorder import Recorder
from divrec.live.snapshot import Snapshot
from divrec.live.updater import Updater
from divrec.monitoring import metrics
from divrec.storage.experiments import Arm, Experiment
from divrec.storage.first_lists import Group


class Assignment(NamedTuple):
    """An arm, or none, with all that a request needs of it made beforehand."""

    arm: Arm | None
    group: Group | None
    counter: Counter
    ending: bytes
    """It replaces the last brace of a reply."""


_UNASSIGNED = {
    reason: Assignment(None, None, counter, b',"arm":null}')
    for reason, counter in metrics.UNASSIGNED_LISTS.items()
}


class Assigner:
    """For the event loop's thread."""

    def __init__(self, updater: Updater, recorder: Recorder) -> None:
        self._updater, self._recorder = updater, recorder
        self._assignments: dict[str, list[Assignment]] = {}

    def assign(self, name: str, user_id: str | None) -> tuple[Assignment, Snapshot]:
        updater = self._updater
        snapshots, experiment = updater.snapshots, updater.running.get(name)
        if experiment is None:
            return _UNASSIGNED["not_running"], updater.snapshot
        if user_id is None:
            return _UNASSIGNED["no_user"], updater.snapshot
        # Not even the other arms take users meanwhile, or the arms would hold users of different hours.
        if experiment.versions and not snapshots.keys() >= experiment.versions:
            return _UNASSIGNED["no_model"], updater.snapshot
        place = experiment.arm_of(user_id)
        version = experiment.arms[place].model_version
        assignment = (self._assignments.get(name) or self._prepare(experiment))[place]
        return assignment, snapshots[version] if version else updater.snapshot

    def served(self, assignment: Assignment, user_id: str | None, reply: bytes) -> bytes:
        """Call it once the list is made, so that a request that fails puts nobody in an arm."""
        assignment.counter.inc()
        if assignment.group and user_id:
            self._recorder.note(assignment.group, user_id)
        return reply[:-1] + assignment.ending

    def _prepare(self, experiment: Experiment) -> list[Assignment]:
        self._assignments[experiment.name] = assignments = [
            Assignment(
                arm,
                Group(experiment.name, place),
                metrics.EXPERIMENT_LISTS.labels("assigned", experiment.name, arm.name),
                b',"arm":%b}' % orjson.dumps(arm.name),
            )
            for place, arm in enumerate(experiment.arms)
        ]
        return assignments
