"""The default model's training step on a CPU, with its gradients written out.

It takes the steps that autograd and Adam take on `Dgcn.forward`, but reads each item once however often it
was drawn, and touches no other. So its cost does not grow with the catalogue.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from divrec.compiled import compiled
from divrec.model.arrays import Floats, Offsets, Rows
from divrec_training.adam import Rates, RowAdam
from divrec_training.dgcn.history import MIN_ITEM_LENGTH, MIN_USER_LENGTH, TEMPERATURE, HistoryEncoder
from divrec_training.dgcn.model import ADVERSARY_ITEMS, Dgcn
from divrec_training.pooling import add_gathered, add_scattered

Places = NDArray[np.int64]


class CpuSteps:
    """Learns the encoder's item tables itself, and leaves the other parameters' gradients to an optimiser."""

    def __init__(self, model: Dgcn, rates: Rates) -> None:
        assert isinstance(model.encoder, HistoryEncoder)
        self._model, self._encoder = model, model.encoder
        self._inputs = _Table(model.encoder, model.encoder.inputs, rates)
        self._outputs = _Table(model.encoder, model.encoder.outputs, rates)

    def step(self, count: int) -> Tensor:
        """Returns the figures of `Dgcn.forward`."""
        model, encoder = self._model, self._encoder
        batch, own, rows = model.draw(count)
        drawn = encoder.neighbours.items_of.draw(batch.users, encoder.neighbours.count).numpy()
        # Loops over 63 columns are much slower than over 64, so popularity's column is here too, as zeros.
        categories = functional.pad(encoder.categories.detach(), (0, 1)).numpy()

        inputs, neighbours = self._inputs.read(drawn, categories)
        shown, users = _shown(drawn, batch.items.numpy()), _zeros(count, inputs.shape[1])
        add_gathered(users, neighbours, shown, inputs)
        user_lengths = _normalise(users, MIN_USER_LENGTH, 1.0)
        items, places = self._outputs.read(rows.numpy(), categories)
        item_lengths = _normalise(items, MIN_ITEM_LENGTH, 1 / TEMPERATURE)

        own_places, shared_places = places[: own.numel()].reshape(own.shape), places[own.numel() :]
        loss, user_slopes, item_slopes = _softmax(users, items, own_places, shared_places, batch.real.numpy())
        classified = own_places.ravel()[:ADVERSARY_ITEMS]
        vectors = torch.from_numpy(items[classified, :-1]).requires_grad_()
        adversary_loss, accuracy = model.classify(vectors, own)
        adversary_loss.backward()
        assert vectors.grad is not None
        _add_rows(item_slopes, classified, functional.pad(vectors.grad, (0, 1)))

        _through_normalise(item_slopes, items, item_lengths, 1 / TEMPERATURE)
        _through_normalise(user_slopes, users, user_lengths, 1.0)
        inputs.fill(0)  # its memory is still in the cache, so it takes its own slopes
        add_scattered(inputs, neighbours, shown, user_slopes)
        categories.fill(0)
        self._inputs.learn(inputs, categories)
        self._outputs.learn(item_slopes, categories)
        encoder.categories.grad = torch.from_numpy(categories[:, :-1].copy())
        return torch.tensor([loss, adversary_loss.item(), accuracy.item()])

    def catch_up(self) -> None:
        """Before the encoder's tables are read."""
        self._inputs.adam.catch_up()
        self._outputs.adam.catch_up()


class _Table:
    def __init__(self, encoder: HistoryEncoder, parameter: Tensor, rates: Rates) -> None:
        self._encoder, self._place_of = encoder, np.full(len(parameter), -1, np.int32)
        self.adam = RowAdam(functional.pad(parameter.detach(), (0, 1)).numpy(), rates)
        parameter.requires_grad_(False).data = torch.from_numpy(self.adam.values[:, :-1])

    def read(self, rows: Places, categories: Floats) -> tuple[Floats, Places]:
        """The distinct items' embeddings plus their categories', and where each of `rows` is among them."""
        self._rows, places = _distinct(rows.ravel(), self._place_of)
        vectors = self.adam.read(self._rows)
        self._category_rows = self._encoder.category_rows.numpy().take(self._rows, axis=0)
        self._category_shares = self._encoder.category_shares.numpy().take(self._rows, axis=0)
        add_gathered(vectors, self._category_rows, self._category_shares, categories)
        return vectors, places.reshape(rows.shape)

    def learn(self, slopes: Floats, category_slopes: Floats) -> None:
        """From the slopes of what was last read."""
        add_scattered(category_slopes, self._category_rows, self._category_shares, slopes)
        self.adam.step(self._rows, slopes)


def _softmax(
    users: Floats, items: Floats, own: Places, shared: Places, real: NDArray[np.bool_]
) -> tuple[float, Floats, Floats]:
    """`softmax_loss`, and its slopes for the users and the items. The temperature keeps logits small."""
    group, weights = real.shape[1], real / np.float32(real.sum())
    user_vectors, shared_vectors = torch.from_numpy(users), torch.from_numpy(items[shared])
    own_odds, shared_odds = np.exp(_dots(users, own, items)), (user_vectors @ shared_vectors.T).exp_()
    positives, negatives = own_odds[:, :group], own_odds[:, group:]
    rivals = (negatives.sum(axis=1) + shared_odds.sum(1).numpy())[:, None]
    pulls = weights / (rivals + positives)
    pushes = pulls.sum(axis=1, keepdims=True)
    slopes = np.hstack([-rivals * pulls, pushes * negatives])
    user_slopes, item_slopes = (shared_odds @ shared_vectors).numpy(), _zeros(*items.shape)
    user_slopes *= pushes
    add_gathered(user_slopes, own, slopes, items)
    add_scattered(item_slopes, own, slopes, users)
    _add_rows(item_slopes, shared, shared_odds.T @ torch.from_numpy(pushes * users))
    return float((weights * np.log1p(rivals / positives)).sum()), user_slopes, item_slopes


def _zeros(rows: int, width: int) -> Floats:
    """torch aligns its arrays with cache lines, and NumPy does not."""
    return torch.zeros(rows, width).numpy()


def _add_rows(total: Floats, rows: Places, values: Tensor) -> None:
    add_scattered(total, rows.reshape(-1, 1), np.ones((len(rows), 1), np.float32), values.numpy())


@compiled
def _distinct(rows: Offsets, place_of: Rows) -> tuple[Offsets, Offsets]:
    """`place_of` is -1 for every row, before and after."""
    distinct, places, count = np.empty_like(rows), np.empty_like(rows), 0
    for at in range(len(rows)):
        row = distinct[count] = rows[at]
        is_new = place_of[row] < 0
        places[at] = place_of[row] = place_of[row] + is_new * (count + 1)
        count += is_new
    for at in range(count):
        place_of[distinct[at]] = -1
    return distinct[:count], places


@compiled
def _shown(drawn: Places, positives: Places) -> Floats:
    """0 for a neighbour that is one of its user's positives, and 1 for the others."""
    shown = np.empty(drawn.shape, np.float32)
    for user in range(drawn.shape[0]):
        for at in range(drawn.shape[1]):
            shown[user, at] = 1
        for column in range(positives.shape[1]):
            positive = positives[user, column]
            for at in range(drawn.shape[1]):
                shown[user, at] *= np.float32(drawn[user, at] != positive)
    return shown


@compiled
def _dots(vectors: Floats, rows: Places, table: Floats) -> Floats:
    dots = np.empty(rows.shape, np.float32)
    for bag in range(rows.shape[0]):
        for at in range(rows.shape[1]):
            row, total = rows[bag, at], np.float32(0)
            for column in range(table.shape[1]):
                total += vectors[bag, column] * table[row, column]
            dots[bag, at] = total
    return dots


@compiled
def _normalise(vectors: Floats, least: float, wanted: float) -> Floats:
    """Scale each row to the `wanted` length, in place. Returns the lengths before, or `least` if more."""
    lengths = np.empty(len(vectors), np.float32)
    for row in range(len(vectors)):
        total = np.float32(0)
        for column in range(vectors.shape[1]):
            total += vectors[row, column] * vectors[row, column]
        lengths[row] = max(np.sqrt(total), least)
        scale = np.float32(wanted) / lengths[row]
        for column in range(vectors.shape[1]):
            vectors[row, column] *= scale
    return lengths


@compiled
def _through_normalise(slopes: Floats, scaled: Floats, lengths: Floats, wanted: float) -> None:
    """Turn the slopes of the `scaled` rows into those of the rows before, in place."""
    for row in range(len(slopes)):
        along = np.float32(0)
        for column in range(slopes.shape[1]):
            along += slopes[row, column] * scaled[row, column]
        along, scale = along / np.float32(wanted * wanted), np.float32(wanted) / lengths[row]
        for column in range(slopes.shape[1]):
            slopes[row, column] = scale * (slopes[row, column] - along * scaled[row, column])
