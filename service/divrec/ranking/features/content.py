"""How like the latest items each candidate is, by its categories and its terms."""

import numpy as np

from divrec.compiled import compiled, prefetch
from divrec.model.arrays import Floats, Ragged, Rows

# Terms are read from this many of the latest likes. In the second mean, each counts this share of the next.
TERM_LIKES, TERM_DECAY = 256, 0.97


@compiled
def category_shares(
    item_categories: Ragged, category_count: int, items: Rows, rows: Rows, out: Floats
) -> None:
    """Each of `items` spreads its share over its categories, and each row takes the mean of its own."""
    starts, categories = item_categories
    for row in rows:
        prefetch(starts, row)
    shares = np.zeros(category_count, np.float32)
    for item in items:
        for at in range(starts[item], starts[item + 1]):
            shares[categories[at]] += np.float32(1) / np.float32(
                len(items) * (starts[item + 1] - starts[item])
            )
    for place, row in enumerate(rows):
        first, end, total = (
            np.uint64(starts[np.uint32(row)]),
            np.uint64(starts[np.uint32(row + 1)]),
            np.float32(0),
        )
        while first < end:
            total, first = total + shares[np.uint32(categories[first])], first + np.uint64(1)
        count = starts[np.uint32(row + 1)] - starts[np.uint32(row)]
        out[place] = total / np.float32(count) if count > 1 else total


@compiled
def category_cosines(item_categories: Ragged, item: int, rows: Rows, out: Floats) -> None:
    starts, categories = item_categories
    own = categories[starts[item] : starts[item + 1]]
    for place, row in enumerate(rows):
        shared = 0
        for at in range(starts[row], starts[row + 1]):
            for category in own:
                shared += category == categories[at]
        out[place] = shared / np.sqrt(max(len(own) * (starts[row + 1] - starts[row]), 1))


@compiled
def terms(
    item_terms: Ragged, norms: Floats, rarities: Floats, all_likes: Rows, rows: Rows, out: Floats
) -> None:
    """The cosine of the candidate's terms with the latest likes' together, and with a sum in which later
    ones count for more; and its rarest shared term's part in the first."""
    (starts, values), likes = item_terms, all_likes[-TERM_LIKES:]
    count = 0
    for item in likes:
        count += starts[item + 1] - starts[item]
    # A hash table of the likes' terms, so that nothing here is as large as the vocabulary.
    size = 64
    while size < 4 * count:
        size *= 2
    keys, sums = np.full(size, -1, np.int32), np.zeros((size, 3), np.float32)

    def cell_of(term: int) -> int:
        cell = (int(term) * 0x9E3779B1 >> 12) & (size - 1)
        while keys[cell] != term and keys[cell] >= 0:
            cell = (cell + 1) & (size - 1)
        return cell

    for row in rows:
        prefetch(starts, row)
        prefetch(norms, row)
    latest, squares = np.float32(1), np.full(2, 1e-12, np.float32)
    for item in likes[::-1]:
        for at in range(starts[item], starts[item + 1]):
            cell, rarity = cell_of(values[at]), rarities[values[at]]
            keys[cell], sums[cell, 2], weight = values[at], rarity, rarity / norms[item]
            squares[0] += weight * (2 * sums[cell, 0] + weight)
            squares[1] += latest * weight * (2 * sums[cell, 1] + latest * weight)
            sums[cell, 0] += weight
            sums[cell, 1] += latest * weight
        latest *= np.float32(TERM_DECAY)
    for row in rows:
        prefetch(values, starts[row])
    length, latest_length = np.sqrt(squares[0]), np.sqrt(squares[1])
    for place, row in enumerate(rows):
        total = recent = most = np.float32(0)
        for at in range(starts[row], starts[row + 1]):
            cell = cell_of(values[at])
            total += sums[cell, 0] * sums[cell, 2]
            recent += sums[cell, 1] * sums[cell, 2]
            most = max(most, sums[cell, 0] * sums[cell, 2])
        out[0, place], out[2, place] = total / (length * norms[row]), most / (length * norms[row])
        out[1, place] = recent / (latest_length * norms[row])
