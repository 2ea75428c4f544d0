"""Reading the rows of a large table."""

import numpy as np

from divrec.compiled import compiled, prefetch_row
from divrec.model.arrays import Floats, Rows

# Rows are scattered through memory, so they are asked for this many places before they are read.
_AHEAD = 12


@compiled
def inner_products(table: Floats, rows: Rows, vector: Floats) -> Floats:
    products = np.empty(len(rows), np.float32)
    for place, row in enumerate(rows):
        prefetch_row(table, rows[min(place + _AHEAD, len(rows) - 1)])
        total = np.float32(0)
        for column in range(len(vector)):
            total += table[row, column] * vector[column]
        products[place] = total
    return products


@compiled
def cosines(table: Floats, rows: Rows, item: int, used: Floats) -> Floats:
    """Between each row and `item`'s, over the columns in which `used` is 1."""
    vector, result = table[item] * used, np.empty(len(rows), np.float32)
    length = (vector * vector).sum()
    for place, row in enumerate(rows):
        prefetch_row(table, rows[min(place + _AHEAD, len(rows) - 1)])
        total = squares = np.float32(0)
        for column in range(len(vector)):
            total += table[row, column] * vector[column]
            squares += table[row, column] ** 2 * used[column]
        result[place] = total / np.sqrt(squares * length + np.float32(1e-20))
    return result


@compiled
def columns_of(table: Floats, rows: Rows) -> Floats:
    """`table[rows].T`"""
    result = np.empty((table.shape[1], len(rows)), np.float32)
    for place, row in enumerate(rows):
        prefetch_row(table, rows[min(place + _AHEAD, len(rows) - 1)])
        for column in range(table.shape[1]):
            result[column, place] = table[row, column]
    return result
