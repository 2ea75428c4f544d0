"""A category such as `Clothing > Shirts` is also in its parents."""

from collections.abc import Iterable, Mapping
from itertools import accumulate

from divrec.model.arrays import Ragged

Paths = Mapping[str, tuple[str, ...]]
"""From a path to the names of the categories at it or under it."""


def path_of(name: str) -> str:
    return ">".join(map(str.strip, name.split(">"))) if ">" in name else name


def with_categories(paths: Paths, names: Iterable[str]) -> Paths:
    more: dict[str, list[str]] = {}
    for name in names:
        for path in _paths_to(name):
            more.setdefault(path, []).append(name)
    return {**paths, **{path: (*paths.get(path, ()), *under) for path, under in more.items()}}


def parents_of(names: Mapping[int, str], count: int) -> Ragged:
    """For each of `count` categories, a number for each path above it. Later categories change none."""
    numbers: dict[str, int] = {}
    return Ragged.from_lists(
        [numbers.setdefault(path, len(numbers)) for path in _paths_to(names.get(row, ""))[:-1]]
        for row in range(count)
    )


def _paths_to(name: str) -> list[str]:
    return list(accumulate(path_of(name).split(">"), "{}>{}".format))
