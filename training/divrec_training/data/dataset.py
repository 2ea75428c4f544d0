"""What every reader produces and training consumes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from divrec.model.arrays import Flags, Floats, Ragged, Rows


@dataclass(frozen=True)
class Interactions:
    """One entry for each row kept, repeats included, sorted by user and then oldest first."""

    user_rows: Rows
    item_rows: Rows
    times: NDArray[np.float64] | None
    """Epoch seconds, or None when the data has no timestamps."""
    weights: Floats
    """How much the row says that the user likes the item: usually 1; 0 only marks it as seen."""
    fitted: Flags
    """False for rows that stay in the user's history but are not learned from (the k-core's drops)."""

    def where(self, keep: Flags) -> "Interactions":
        times = None if self.times is None else self.times[keep]
        return Interactions(
            self.user_rows[keep], self.item_rows[keep], times, self.weights[keep], self.fitted[keep]
        )


@dataclass(frozen=True)
class Dataset:
    user_ids: list[str]
    item_ids: list[str]
    """The whole catalogue, including items that nobody has touched."""
    titles: list[str]
    """One for each item; empty where there is none."""
    category_names: list[str]
    item_categories: Ragged
    """Distinct category rows for each item: none, one or several."""
    interactions: Interactions
    summary: dict[str, Any]
    """What `divrec inspect --json` prints. `synthetic` is true for made-up data."""
