"""Ids that stand for no user or no item."""

import numpy as np
import polars as pl

from divrec_training.data.columns import Table
from divrec_training.data.options import NO_COLUMN
from divrec_training.data.values import Coded

NOTHING = ["(not set)", "(not provided)", "undefined"]
NOBODY = ["guest", "guest user", "guest customer", "anonymous", "anonymous user", "not logged in", "walk-in"]
NOBODY += ["00000000-0000-0000-0000-000000000000"]
# These are ids in some data sets, and blanks in a shop's orders.
DOUBTFUL = ["null", "none", "nan", "n/a", "#n/a", "unknown", "-", "-1"]
ANY_PLACEHOLDER = [*NOTHING, *NOBODY, *DOUBTFUL, "0"]


def without_placeholders(table: Table, role: str, ids: Coded, given: str | None = None) -> Coded:
    """`given` is a list that replaces the usual placeholders. Each one found is named in a note."""
    values, has_orders = ids.values, "order" in table.columns
    if given is not None:
        listed = [] if given.lower() == NO_COLUMN else [part.strip() for part in given.split(",")]
        return Coded(ids.codes, values.set(values.is_in(listed).fill_null(False), None))
    words = ANY_PLACEHOLDER if role == "user" else [*NOTHING, *DOUBTFUL, "0"]
    found = values.filter(values.str.to_lowercase().is_in(words)).unique().sort().to_list()
    certain = NOTHING + NOBODY + DOUBTFUL * has_orders
    if has_orders and role == "user" and "0" in found and _zero_stands_out(ids):
        certain.append("0")
    blanks = [word for word in found if word.lower() in certain]
    flag = " (--guest-ids)" if role == "user" else ""
    kept = [word for word in found if word not in blanks]
    for some, reading in ((blanks, f"no {role}"), (kept, f"a real {role}'s id")):
        if some:
            table.notes.append(f"{table.name}: taken for {reading}: {', '.join(map(repr, some))}{flag}")
    return Coded(
        ids.codes,
        values.set(values.is_in(pl.Series(blanks, dtype=pl.String).implode()).fill_null(False), None),
    )


def _zero_stands_out(users: Coded) -> bool:
    """Users who are numbered from 0 include 1, and their 0 is much like the others."""
    rows = np.bincount(users.codes, minlength=len(users.values))
    is_zero = users.values.eq_missing("0").to_numpy()
    others = rows[~is_zero & users.values.is_not_null().to_numpy()]
    return "1" not in users.values or bool(rows[is_zero].sum() > 2 * others.max(initial=0))
