"""Testing items one at a time, so that no rule needs an array as large as the catalogue.

A boost multiplies an item's chance by a factor, and a filter is the case of a factor of 0.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from divrec.compiled import compiled, inlined, prefetch
from divrec.model.arrays import Floats, Ragged, Rows

Doubles = NDArray[np.float64]
RULED_OUT = -np.inf
_AHEAD = 8


class Values(NamedTuple):
    """Each item's `Pairs`. Where `changed` has any for an item, they replace the trained ones."""

    trained: Ragged
    changed: Ragged


class Clause(NamedTuple):
    field: float
    edges: Doubles
    """Sorted. A key is inside from the first edge up to the second, from the third up to the fourth..."""
    inside: float
    """The log of the factor for an item that has a key inside."""
    outside: float


class Conditions(NamedTuple):
    values: Values
    clauses: Doubles
    """A row for each: its field, the start and the end of its edges, and its two factors."""
    edges: Doubles


def conditions_of(values: Values, clauses: Sequence[Clause]) -> Conditions:
    table, end = np.empty((len(clauses), 5)), 0
    for at, (field, edges, inside, outside) in enumerate(clauses):
        table[at] = field, end, end + len(edges), inside, outside
        end += len(edges)
    return Conditions(values, table, np.concatenate([np.empty(0), *(clause.edges for clause in clauses)]))


def edges_around(keys: Sequence[float] | Doubles) -> Doubles:
    keys = np.unique(keys)
    return np.sort(np.append(keys, np.nextafter(keys, np.inf)))


@inlined
def log_factor(conditions: Conditions, row: int) -> np.float32:
    """Row -1 is an unknown item, which has no values."""
    ((starts, pairs), (changed_starts, changed_pairs)), clauses, edges = conditions
    result, first, end = np.float32(0), 0, 0
    if 0 <= row < len(changed_starts) - 1:
        first, end = changed_starts[row], changed_starts[row + 1]
    is_changed = first < end
    if not is_changed and 0 <= row < len(starts) - 1:
        first, end = starts[row], starts[row + 1]
    for clause in range(len(clauses)):
        is_inside = False
        for at in range(first, end):
            pair = changed_pairs[at] if is_changed else pairs[at]
            if pair.real == clauses[clause, 0]:
                low, size = int(clauses[clause, 1]), int(clauses[clause, 2] - clauses[clause, 1])
                while size > 1:
                    low += size // 2 * (edges[low + size // 2] <= pair.imag)
                    size -= size // 2
                is_inside |= (low + (edges[low] <= pair.imag)) % 2 == 1
        result += np.float32(clauses[clause, 4 - is_inside])
    return result


@inlined
def prefetch_values(conditions: Conditions, rows: Rows, place: int) -> None:
    """Rows are scattered through memory, so later ones are asked for while the one at `place` is read."""
    starts, pairs = conditions.values.trained
    prefetch(starts, rows[min(place + 2 * _AHEAD, len(rows) - 1)])
    later = rows[min(place + _AHEAD, len(rows) - 1)]
    if 0 <= later < len(starts) - 1:
        prefetch(pairs, starts[later])
        prefetch(pairs, starts[later + 1] - 1)


@compiled
def log_factors(conditions: Conditions, rows: Rows) -> Floats:
    result = np.zeros(len(rows), np.float32)
    for place in range(len(rows) if len(conditions.clauses) else 0):
        prefetch_values(conditions, rows, place)
        result[place] = log_factor(conditions, rows[place])
    return result


@compiled
def passing(conditions: Conditions, rows: Rows, most: int) -> Rows:
    """The first `most` of these that are not ruled out."""
    found, size = np.empty(min(len(rows), most), np.int32), 0
    for place in range(len(rows)):
        if size == len(found):
            return found
        prefetch_values(conditions, rows, place)
        found[size] = rows[place]
        size += int(log_factor(conditions, rows[place]) > RULED_OUT)
    return found[:size].copy()
