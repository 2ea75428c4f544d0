"""Why a new model should not replace the active one."""

from typing import Any

from divrec.model.artifact import Manifest

# A new model is withheld when its lift, or a count of its data, is below this share of the active one's.
CLEARLY_WORSE = 0.8
SHARP_FALL = 0.75
# In a very small shop, a fall by this many is no sign of a broken export.
SMALL_FALL = 2
# With fewer validation users than this, even the interval of a lift cannot be trusted.
ENOUGH_USERS = 30
# The list lengths over which the lift is measured.
LIFT_LENGTHS = (10, 100, 300)


def objection(new: Manifest, active: Manifest | None) -> str:
    """The cause, or nothing. Made-up data sets no standard for real data."""
    if new.fault or not active or (active.data.get("synthetic") and not new.data.get("synthetic")):
        return new.fault
    return _fall(new, active) or _lower_lift(new, active)


def _fall(new: Manifest, active: Manifest) -> str:
    before, after = _counts(active.data), _counts(new.data)
    falls = [
        f"{name} fell from {before[name]:,} to {count:,}"
        for name, count in after.items()
        if name in before and count < min(SHARP_FALL * before[name], before[name] - SMALL_FALL)
    ]
    if not falls:
        return ""
    return f"{', '.join(falls)} since the active version, {active.version}; is the export complete?"


def _counts(summary: dict[str, Any]) -> dict[str, int]:
    names: list[str] = ["users", "interactions", "categories"]
    counts = {name: summary[name] for name in names if name in summary}
    if "offered_items" in summary:
        counts["offered items"] = summary["offered_items"]
    elif "catalogue_items" in summary:
        # An older summary also counts the items that the source lacks, and events that the files repeat.
        counts["offered items"] = summary["catalogue_items"] - summary.get("unlisted_items", {}).get(
            "count", 0
        )
        stored = summary.get("stored_events", 0)
        counts["interactions"] = max(summary["interactions"] - stored, stored)
    return counts


def _lower_lift(new: Manifest, active: Manifest) -> str:
    if active.lift is None or active.metrics.get("users", ENOUGH_USERS) < ENOUGH_USERS:
        return ""
    standard = f"{active.lift:.2f} for the active version, {active.version}"
    if new.lift is None:
        return f"it has too few rows to measure its recall over popularity's, against {standard}"
    if new.lift < min(CLEARLY_WORSE * active.lift, _lowest_lift(active.metrics)):
        return f"its validation recall is {new.lift:.2f} times popularity's, against {standard}"
    return ""


def _lowest_lift(metrics: dict[str, Any]) -> float:
    """The lowest lift that the intervals of the two recalls allow. Infinite where there are none."""

    def recall(method: str, diversity: float, end: int) -> float:
        return sum(
            float(row["intervals"]["recall"][end])
            for row in metrics.get("results", [])
            if (row["method"], row["diversity"]) == (method, diversity) and row["k"] in LIFT_LENGTHS
        )

    popular = recall("popularity", 0, 1)
    return recall("divrec", 0.5, 0) / popular if popular else float("inf")
