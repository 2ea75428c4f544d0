"""Draws from many lists at once, on the CPU or a GPU."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from divrec.compiled import compiled
from divrec.model.arrays import Floats, Offsets, Ragged, Rows

_UNIFORM = torch.empty(0), torch.empty(0, dtype=torch.int64)


class ListSampler:
    """Draws with replacement from the lists of a Ragged: uniformly, or in proportion to `weights`."""

    def __init__(self, lists: Ragged, device: torch.device, weights: Floats | None = None) -> None:
        self.starts = torch.tensor(lists.starts[:-1], device=device)
        self.lengths = torch.tensor(lists.lengths, device=device)
        # The spare entry is what an empty last list reads.
        self.values = torch.tensor(np.append(lists.values, np.int32(0)), device=device)
        self.alias = None
        if weights is not None:
            self.alias = [torch.tensor(part, device=device) for part in _alias_tables(lists.starts, weights)]

    def draw(self, rows: Tensor, count: int) -> Tensor:
        """Shape `(*rows.shape, count)`. An empty list gives meaningless draws: mask by `lengths`."""
        spots = torch.rand((*rows.shape, count), dtype=torch.float64, device=rows.device)
        if rows.is_cuda:
            return self.pick(rows, spots)
        starts, lengths, values = self.starts.numpy(), self.lengths.numpy(), self.values.numpy()
        keep, other = (part.numpy() for part in self.alias or _UNIFORM)
        picks = _pick(
            starts,
            lengths,
            values,
            keep,
            other,
            rows.contiguous().view(-1).numpy(),
            spots.view(rows.numel(), count).numpy(),
        )
        return torch.from_numpy(picks).view(spots.shape)

    def pick(self, rows: Tensor, spots: Tensor) -> Tensor:
        """The draws that these uniform numbers stand for, on any device."""
        spots = spots * self.lengths[rows].unsqueeze(-1)
        slots = spots.long() + self.starts[rows].unsqueeze(-1)
        if self.alias:
            keep, other = self.alias
            slots = torch.where(spots.frac_() < keep.take(slots), slots, other.take(slots))
        return self.values.take(slots).long()


class RowSampler:
    """Draws rows with replacement, in proportion to one weight for each."""

    def __init__(self, weights: NDArray[Any], device: torch.device) -> None:
        rows = np.flatnonzero(weights).astype(np.int32)
        self._list = ListSampler(
            Ragged(np.array([0, len(rows)]), rows), device, weights[rows].astype(np.float32)
        )
        self._first = torch.tensor(0, device=device)

    def draw(self, count: int) -> Tensor:
        return self._list.draw(self._first, count)


@compiled
def _pick(
    starts: Offsets,
    lengths: Offsets,
    values: Rows,
    keep: Floats,
    other: Offsets,
    rows: Offsets,
    spots: NDArray[np.float64],
) -> Offsets:
    """`ListSampler.pick` in one pass."""
    picks = np.empty(spots.shape, np.int64)
    for at in range(len(rows)):
        first, length = starts[rows[at]], lengths[rows[at]]
        for column in range(spots.shape[1]):
            spot = spots[at, column] * length
            slot = first + int(spot)
            if len(keep):  # a branch here would be mispredicted half of the time
                slot += (spot - int(spot) >= keep[slot]) * (other[slot] - slot)
            picks[at, column] = values[slot]
    return picks


def _alias_tables(starts: Offsets, weights: Floats) -> tuple[Floats, Offsets]:
    """Walker's alias method for each list, so that a weighted draw takes constant time."""
    keep, other = np.ones(len(weights) + 1, np.float32), np.arange(len(weights) + 1)
    _pair_up(starts, weights.astype(np.float64), keep, other, np.empty((2, len(weights)), np.int64))
    return keep, other


@compiled
def _pair_up(
    starts: Offsets, mass: NDArray[np.float64], keep: Floats, other: Offsets, stacks: Offsets
) -> None:
    for row in range(len(starts) - 1):
        first, end, total, light, heavy = starts[row], starts[row + 1], 0.0, 0, 0
        for at in range(first, end):
            total += mass[at]
        for at in range(first, end):
            mass[at] *= (end - first) / total
            stacks[0, light] = stacks[1, heavy] = at
            light, heavy = light + (mass[at] < 1), heavy + (mass[at] >= 1)
        while light and heavy:
            small, large = stacks[0, light - 1], stacks[1, heavy - 1]
            keep[small], other[small] = mass[small], large
            mass[large] -= 1 - mass[small]
            if mass[large] < 1:
                stacks[0, light - 1], heavy = large, heavy - 1
            else:
                light -= 1
