"""From each user's figures to each arm's means, lifts and intervals, and one sentence."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from divrec.model.arrays import Rows
from divrec.results.statistics import Lift, Values, cap_of, fits_shares, lift
from divrec.storage.experiments import Experiment

# The chances of a false alarm, over all looks. The first is divided among the arms and the metrics.
LIFT_ALPHA, SHARE_ALPHA = 0.049, 0.001
# The intervals rest on a normal approximation.
MIN_USERS = 30


def summary(experiment: Experiment, arms: Rows, figures: Mapping[str, Values]) -> dict[str, Any]:
    """`arms` has each user's arm, and `figures` their value of each metric."""
    members = {arm.name: arms == place for place, arm in enumerate(experiment.arms)}
    counts = {name: int(np.count_nonzero(flags)) for name, flags in members.items()}
    control, *others = members
    alpha = LIFT_ALPHA / (len(others) * len(figures))
    caps = {metric: cap_of(values) for metric, values in figures.items()}
    lifts: dict[str, dict[str, Lift | None]] = {name: {} for name in members}
    for metric, values in figures.items():
        capped = values.clip(max=caps[metric])
        for name in others:
            lifts[name][metric] = lift(capped[members[control]], capped[members[name]], alpha)

    def shown(name: str, metric: str) -> dict[str, Any]:
        found = lifts[name].get(metric)
        return {
            "mean": float(figures[metric][members[name]].sum()) / max(counts[name], 1),
            "lift": found.estimate if found else None,
            "interval": [found.low, found.high] if found else None,
        }

    return {
        "arms": {
            name: {"users": count, "metrics": {metric: shown(name, metric) for metric in figures}}
            for name, count in counts.items()
        },
        "caps": caps,
        "verdict": _verdict(experiment, counts, lifts),
    }


def _verdict(
    experiment: Experiment, counts: Mapping[str, int], lifts: Mapping[str, Mapping[str, Lift | None]]
) -> str:
    control, total = experiment.arms[0].name, sum(counts.values())
    if not fits_shares(list(counts.values()), experiment.shares, SHARE_ALPHA):
        sizes = [
            f"{name} has {count:,} users where about {share * total:,.0f} were due"
            for (name, count), share in zip(counts.items(), experiment.shares, strict=True)
        ]
        return f"The arms' sizes do not fit their shares, so do not trust the result: {_listed(sizes)}."
    findings = [
        f"{name} {_listed(changes)}"
        for name, of_arm in lifts.items()
        if min(counts[name], counts[control]) >= MIN_USERS and (changes := _clear_changes(of_arm))
    ]
    if findings:
        return f"Compared with {control}, {'; '.join(findings)}."
    if experiment.stopped_at:
        return (
            f"No arm differed clearly from {control}, so any difference is small or it was stopped too early."
        )
    return f"It is too early to tell: no arm differs clearly from {control} so far."


def _clear_changes(lifts: Mapping[str, Lift | None]) -> list[str]:
    return [
        f"{'raises' if each.low > 0 else 'lowers'} {metric} by {_percent(abs(each.estimate))}"
        for metric, each in lifts.items()
        if each and not each.low <= 0 <= each.high
    ]


def _percent(share: float) -> str:
    return f"{share:,.0%}" if share >= 0.02 else f"{share:.1%}"


def _listed(parts: Sequence[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else parts[0]
