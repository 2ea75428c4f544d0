"""What the terminal table and the HTML report both say of an evaluation."""

from typing import Any

USUAL_LENGTHS = (10, 100, 300)
# Heading and decimal places.
COLUMNS = {
    "recall": ("Recall", 4),
    "precision": ("Precision", 4),
    "ndcg": ("NDCG", 4),
    "hit_ratio": ("Hit ratio", 3),
    "coverage": ("Coverage", 2),
    "entropy": ("Entropy", 2),
    "gini": ("Gini", 3),
    "intra_list_distance": ("Distance", 3),
    "catalogue_coverage": ("Catalogue", 3),
}
NO_FIGURES = "There were too few rows to hold any out, so training stored no figures."


def by_length(results: list[dict[str, Any]]) -> dict[int, list[dict[str, Any]]]:
    return {k: [row for row in results if row["k"] == k] for k in sorted({row["k"] for row in results})}


def figure(row: dict[str, Any], metric: str) -> str:
    return f"{row[metric]:.{COLUMNS[metric][1]}f}"


def margin(row: dict[str, Any], metric: str) -> str:
    """Half the width of the 95% interval, where there is one."""
    if metric not in row["intervals"]:
        return ""
    low, high = row["intervals"][metric]
    return f" ±{(high - low) / 2:.{COLUMNS[metric][1]}f}"


def provenance(evaluation: dict[str, Any]) -> list[str]:
    """Sentences on whom the figures were measured. They may hold the user's text."""
    users, test = evaluation["users"], evaluation.get("test")
    whom = f"{users:,} users of {test}" if test else f"the held-out rows of {users:,} users, before the refit"
    dropped = [
        f"Dropped {count:,} test pairs: {why}." for why, count in evaluation.get("dropped", {}).items()
    ]
    return [f"Measured on {whom}; ± is half of a 95% interval.", *dropped]


def placement_lines(placements: list[dict[str, Any]]) -> list[list[str]]:
    """A heading, and a line for each placement beside its simple baseline."""
    lines = [[f"k = {placements[0]['k']}", "Cases", "Recall", "NDCG", "Baseline", "Its recall", "Its NDCG"]]
    for row in placements:
        ours, theirs = (
            [figure(side, name) for name in ("recall", "ndcg")] for side in (row, row["baseline"])
        )
        lines.append([row["task"], f"{row['cases']:,}", *ours, row["baseline"]["name"], *theirs])
    return lines
