"""The other flags that a file will need, so that one refusal names them all."""

import re
from collections.abc import Callable

import polars as pl

from divrec.errors import DivrecError
from divrec.model.events import plain
from divrec_training.data.choice import settle_roles
from divrec_training.data.columns import Source
from divrec_training.data.contents import texts
from divrec_training.data.feedback import min_rating, type_weights
from divrec_training.data.log import read_ratings
from divrec_training.data.options import DataOptions
from divrec_training.data.times import times
from divrec_training.data.values import coded, single

FLAG = re.compile(r"--[a-z-]+")


def with_other_doubts(message: str, source: Source, options: DataOptions) -> str:
    """Try the interactions' times, event types and ratings, each on its own."""
    table = settle_roles({"interactions": source}, pl.Series(dtype=pl.String))["interactions"].table()
    if "item" in table.columns:
        # Exports joined end to end repeat their header.
        table.frame = table.frame.filter(texts(table.frame["item"]) != table.columns["item"][0])

    def event_types() -> set[str]:
        return {plain(name or "") for name in coded(single(table, "event")).values.to_list()}

    checks: dict[str, Callable[[], object]] = {
        "time": lambda: times(table, options.date_format),
        "event": lambda: type_weights(event_types(), options),
        "rating": lambda: min_rating(read_ratings(table, options.unrated), None, options),
    }
    for role, check in checks.items():
        try:
            if role in table.columns and len(table.frame) and f"--{role}-column" not in message:
                check()
        except DivrecError as error:
            if {*FLAG.findall(str(error))}.isdisjoint(FLAG.findall(message)):
                message += f". Also, {error}"
    return message
