"""Reading the rows of a large table."""

import numpy as np

from divrec.compiled import compiled, inlined, prefetch, prefetch_row
from divrec.model.arrays import Floats, Rows
from divrec.model.compact import Compact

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
def compact_products(table: Compact, rows: Rows, vector: Floats, out: Floats) -> None:
    codes, scaled = table.codes, np.empty(len(vector), np.float32)
    for column in range(len(vector)):
        scaled[column] = vector[column] * table.column_scales[column]
    for place, row in enumerate(rows):
        prefetch(codes, rows[min(place + _AHEAD, len(rows) - 1)] * codes.shape[1])
        total = np.float32(0)
        for column in range(len(scaled)):
            total += np.float32(codes[np.uint32(row), column]) * scaled[column]
        out[place] = total * table.row_scales[np.uint32(row)]


@compiled
def cosines(table: Compact, rows: Rows, item: int, offset: Floats, out: Floats) -> None:
    """Between each row and `item`'s. The columns that an offset fills hold popularity, and are left out."""
    codes, length = table.codes, np.float32(0)
    scales, vector = np.empty(len(offset), np.float32), np.empty(len(offset), np.float32)
    for column in range(len(offset)):
        scales[column] = table.column_scales[column] * (offset[column] == 0)
        vector[column] = np.float32(codes[item, column]) * scales[column]
        length += vector[column] ** 2
    for place, row in enumerate(rows):
        prefetch(codes, rows[min(place + _AHEAD, len(rows) - 1)] * codes.shape[1])
        total = squares = np.float32(0)
        for column in range(len(vector)):
            value = np.float32(codes[np.uint32(row), column]) * scales[column]
            total, squares = total + value * vector[column], squares + value * value
        out[place] = total / np.sqrt(squares * length + np.float32(1e-20))


@inlined
def columns_of(table: Floats, rows: Rows, out: Floats) -> None:
    """`table[rows].T`"""
    for place, row in enumerate(rows):
        prefetch(table, rows[min(place + _AHEAD, len(rows) - 1)] * table.shape[1])
        for column in range(table.shape[1]):
            out[column, place] = table[np.uint32(row), column]
