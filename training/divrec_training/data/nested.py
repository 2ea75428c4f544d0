"""Interactions whose ids lie inside records, such as an event with a list of items."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from divrec_training.data.columns import REQUIRED, Layout, Source


def may_be_nested(layout: Layout, header: Sequence[str]) -> bool:
    found = all(layout.candidates(role, header) for role in REQUIRED if role in layout.usual)
    return layout.kind == "interactions" and (not found or layout.given["item"] is not None)


def take_flattened(name: str, scan: pl.LazyFrame, layout: Layout) -> Source:
    """A record's fields become the columns RECORD.FIELD, and a list of items a row for each."""
    schema = scan.collect_schema()
    if may_be_nested(layout, schema.names()):
        flat = [column for column, dtype in schema.items() if not dtype.is_nested()]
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
                if layout.candidates("item", flat) or not layout.candidates("item", names):
                    continue
                scan, flat = scan.explode(column, empty_as_null=True), flat + names
            scan = scan.with_columns(pl.col(column).struct.rename_fields(names)).unnest(column)
    return layout.take(
        name, scan.collect_schema().names(), lambda wanted: scan.select(pl.nth(*wanted)).collect()
    )
