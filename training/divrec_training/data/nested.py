"""Interactions whose ids lie inside records, such as an event with a list of items."""

import math
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from divrec_training.data.columns import Layout, Source


def may_be_nested(layout: Layout, flat: Sequence[str]) -> bool:
    """`flat` are the columns that hold no records or lists."""
    return layout.kind == "interactions" and (
        not layout.candidates("user", flat) or _item_rank(layout, flat) > 0
    )


def _item_rank(layout: Layout, header: Sequence[str]) -> float:
    return min((name.rank for name in layout.candidates("item", header).values()), default=math.inf)


def take_flattened(name: str, scan: pl.LazyFrame, layout: Layout) -> Source:
    """A record's fields become the columns RECORD.FIELD, and a list of items a row for each."""
    schema = scan.collect_schema()
    flat = [column for column, dtype in schema.items() if not dtype.is_nested()]
    if may_be_nested(layout, flat):
        for column, dtype in schema.items():
            inner = dtype.inner if isinstance(dtype, pl.List) else dtype
            if not isinstance(inner, pl.Struct) or column == layout.given["category"]:
                continue
            names = [f"{column}.{field.name}" for field in inner.fields]
            if inner is not dtype:
                if column == layout.given["item"]:
                    layout = replace(layout, given=layout.given | {"item": None})
                names = [
                    full if field.name in flat else field.name
                    for field, full in zip(inner.fields, names, strict=True)
                ]
                if _item_rank(layout, flat) <= _item_rank(layout, names):
                    continue
                scan, flat = scan.explode(column, empty_as_null=True), flat + names
            scan = scan.with_columns(pl.col(column).struct.rename_fields(names)).unnest(column)
    return layout.take(
        name, scan.collect_schema().names(), lambda wanted: scan.select(pl.nth(*wanted)).collect()
    )
