"""Adam with a learning rate for each step: on whole tensors, or on the rows of a table that a step read."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.adam import adam

from divrec.compiled import compiled, prefetch
from divrec.model.arrays import Floats, Offsets, Rows

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8
# Without a gradient, each step of a row is this share of the one before.
_FADING = BETA_1 / BETA_2**0.5
_ROWS_AHEAD, _BLOCK = 6, 4096
# The numbers in a cache line.
_LINE = 16

Rates = NDArray[np.float64]


def falling(rate: float, steps: int) -> Rates:
    return np.linspace(rate, 0, steps, endpoint=False)


class Adam:
    """torch.optim's classes import torch's compiler, which takes longer than a small model's training."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        rates: Rates,
        weight_decay: float = 0.0,
        *,
        amsgrad: bool = False,
        decoupled: bool = False,
    ) -> None:
        self._parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self._rates, self._weight_decay = iter(rates.tolist()), weight_decay
        self._amsgrad, self._decoupled = amsgrad, decoupled
        self._means, self._squares = ([torch.zeros_like(p) for p in self._parameters] for _ in range(2))
        self._peaks = [torch.zeros_like(p) for p in self._parameters if amsgrad]
        self._counts = [torch.zeros((), device=p.device) for p in self._parameters]

    @torch.no_grad()
    def step(self) -> None:
        """Uses up the gradients, which every parameter must have."""
        adam(
            self._parameters,
            [parameter.grad for parameter in self._parameters if parameter.grad is not None],
            self._means,
            self._squares,
            self._peaks,
            self._counts,
            fused=True,
            decoupled_weight_decay=self._decoupled,
            amsgrad=self._amsgrad,
            beta1=BETA_1,
            beta2=BETA_2,
            lr=next(self._rates),
            weight_decay=self._weight_decay,
            eps=EPSILON,
            maximize=False,
        )
        for parameter in self._parameters:
            parameter.grad = None


class RowAdam:
    """The same steps on the CPU, without weight decay, at a cost that does not depend on the table's size.

    Adam keeps moving a row after its last gradient, by a series that can be summed. So a row is left alone
    until it is next read, and then takes all the steps that it missed at once.
    """

    def __init__(self, table: Floats, rates: Rates) -> None:
        # A row's values, means and squares lie together, as reading one is a trip to main memory.
        self._state = np.zeros((len(table), 3, table.shape[1]), np.float32)
        self.values = self._state[:, 0]
        self.values[:] = table
        self._since, self._now = np.zeros(len(table), np.int32), 0
        counts = np.arange(1, len(rates) + 1)
        # From each step on, the whole way that a row would go without another gradient.
        self._ways = np.append(rates * np.sqrt(1 - BETA_2**counts) / (1 - BETA_1**counts), 0)
        for step in reversed(range(len(rates))):
            self._ways[step] += _FADING * self._ways[step + 1]
        self._powers = np.array([_FADING, BETA_1, BETA_2]) ** np.arange(len(self._ways))[:, None]

    def read(self, rows: Offsets) -> Floats:
        """These rows, up to date."""
        result = torch.empty(len(rows), self.values.shape[1]).numpy()
        _catch_up(self._state, self._since, self._now, self._ways, self._powers, rows, result)
        return result

    def step(self, rows: Offsets, gradients: Floats) -> None:
        """The rows are distinct, and have been read since the last step."""
        _add_gradients(self._state, rows, gradients)
        self._now += 1

    def catch_up(self) -> None:
        """Bring all of `values` up to date."""
        for first in range(0, len(self.values), _BLOCK):
            self.read(np.arange(first, min(first + _BLOCK, len(self.values))))


@compiled
def _catch_up(
    state: Floats, since: Rows, now: int, ways: Rates, powers: Rates, rows: Offsets, result: Floats
) -> None:
    """A row's means and squares are those of step `since`, which it has not taken yet."""
    width = state.shape[2]
    for at in range(len(rows)):
        row, ahead = rows[at], rows[min(at + _ROWS_AHEAD, len(rows) - 1)]
        prefetch(since, ahead)
        for column in range(0, 3 * width + _LINE, _LINE):
            prefetch(state, 3 * width * ahead + column)
        missed = now - since[row]
        way = np.float32(ways[since[row]] - powers[missed, 0] * ways[now])
        mean_kept, square_kept = np.float32(powers[missed, 1]), np.float32(powers[missed, 2])
        since[row] = now
        for column in range(width):
            mean, square = state[row, 1, column], state[row, 2, column]
            value = state[row, 0, column] - way * mean / (np.sqrt(square) + np.float32(EPSILON))
            state[row, 0, column] = result[at, column] = value
            state[row, 1, column], state[row, 2, column] = mean_kept * mean, square_kept * square


@compiled
def _add_gradients(state: Floats, rows: Offsets, gradients: Floats) -> None:
    width = state.shape[2]
    for at in range(len(rows)):
        row, ahead = rows[at], rows[min(at + _ROWS_AHEAD, len(rows) - 1)]
        for column in range(width, 3 * width + _LINE, _LINE):
            prefetch(state, 3 * width * ahead + column)
        for column in range(width):
            gradient = gradients[at, column]
            state[row, 1, column] += np.float32(1 - BETA_1) * gradient
            state[row, 2, column] += np.float32(1 - BETA_2) * gradient * gradient
