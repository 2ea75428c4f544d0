"""A category such as `Clothing > Shirts` is also in its parents."""

from collections.abc import Iterable, Mapping
from itertools import accumulate

Paths = Mapping[str, tuple[str, ...]]
"""From a path to the names of the categories at it or under it."""


def path_of(name: str) -> str:
    return ">".join(map(str.strip, name.split(">"))) if ">" in name else name


def with_categories(paths: Paths, names: Iterable[str]) -> Paths:
    more: dict[str, list[str]] = {}
    for name in names:
        for path in accumulate(path_of(name).split(">"), "{}>{}".format):
            more.setdefault(path, []).append(name)
    return {**paths, **{path: (*paths.get(path, ()), *under) for path, under in more.items()}}
