"""Describing items by terms, and finding the items whose terms are most alike."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np

from divrec.compiled import compiled
from divrec.model.arrays import Floats, Ragged, starts_of
from divrec.model.attributes import CATEGORY
from divrec.model.contents import Neighbours, Terms

MAX_TITLE_WORDS = 40
# Chinese, Japanese, Thai, Lao, Burmese and Khmer put no spaces between words.
_UNSPACED = (
    "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
)
# To `re`, the vowel signs of Indian scripts are not word characters.
_WORD = re.compile(f"([{_UNSPACED}]+)|((?:(?![{_UNSPACED}])[\\w\u0900-\u0963\u0970-\u0dff])+)")


def terms_of(title: str, record: Mapping[str, Any], attributes: Iterable[str]) -> list[str]:
    """Where a script has no spaces, each two neighbouring characters count as a word."""
    words = []
    for run, word in _WORD.findall(normalize("NFKC", title).casefold()):
        words += [run[at : at + 2] for at in range(max(len(run) - 1, 1))] if run else [word]
    facets = [f"={name}" for name in dict.fromkeys(record.get(CATEGORY, ()))]
    facets += [f"{name}={record[name]}" for name in attributes if name in record]
    return list(dict.fromkeys(words))[:MAX_TITLE_WORDS] + facets


def look_up(terms: Terms, described: Sequence[Sequence[str]]) -> tuple[Ragged, Floats]:
    """Each description's known terms, and its norm. An unknown term is as rare as any."""
    flat = terms.vocabulary.rows([term for listed in described for term in listed])
    lists = Ragged(starts_of(list(map(len, described))), flat)
    rarities = np.append(terms.rarities, terms.rarities.max(initial=1))
    return lists.where(flat >= 0), norms_of(lists, rarities)


def norms_of(lists: Ragged, rarities: Floats) -> Floats:
    squares = np.bincount(lists.owners, rarities[lists.values] ** 2, lists.size)
    return np.sqrt(np.maximum(squares, 1e-6)).astype(np.float32)


def nearest(terms: Terms, lists: Ragged, norms: Floats, most: int) -> Neighbours:
    """For each list of terms, the model's items with the largest cosines. The more popular wins a tie."""
    return _nearest(terms.postings, terms.of_items, terms.rarities, terms.norms, lists, norms, most)


@compiled
def _nearest(
    postings: Ragged,
    of_items: Ragged,
    rarities: Floats,
    item_norms: Floats,
    lists: Ragged,
    norms: Floats,
    most: int,
) -> Neighbours:
    starts = np.zeros(len(lists.starts), np.int64)
    items, strengths = np.empty(len(norms) * most, np.int32), np.empty(len(norms) * most, np.float32)
    weights, met_by = np.zeros(len(rarities), np.float32), np.full(len(item_norms), -1, np.int32)
    for row in range(len(norms)):
        own = lists.values[lists.starts[row] : lists.starts[row + 1]]
        for term in own:
            weights[term] = rarities[term] ** 2 / norms[row]
        first = end = starts[row]
        for term in own:
            for item in postings.values[postings.starts[term] : postings.starts[term + 1]]:
                if met_by[item] != row:
                    met_by[item], total = row, np.float32(0)
                    for at in range(of_items.starts[item], of_items.starts[item + 1]):
                        total += weights[of_items.values[at]]
                    end = insert(items, strengths, first, end, most, item, total / item_norms[item])
        for term in own:
            weights[term] = 0
        starts[row + 1] = end
    return Neighbours(starts, items[: starts[-1]], strengths[: starts[-1]])


@compiled
def insert(
    items: np.typing.NDArray[np.int32],
    strengths: Floats,
    first: int,
    end: int,
    most: int,
    item: int,
    strength: float,
) -> int:
    """Into the sorted list `first:end`, which keeps its `most` strongest. Returns its new end."""
    if end - first < most:
        end += 1
    elif strength <= strengths[end - 1]:
        return end
    at = end - 1
    while at > first and strengths[at - 1] < strength:
        items[at], strengths[at] = items[at - 1], strengths[at - 1]
        at -= 1
    items[at], strengths[at] = item, strength
    return end
