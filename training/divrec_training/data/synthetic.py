"""A seeded, made-up homeware shop, for the demo, tests and benchmarks.

Categories lie on a ring, related ones side by side, and so do the materials within each category.
A customer has a place on both rings and buys near it, so who bought what says more than the categories do.
"""

from pathlib import Path

import numpy as np
import polars as pl

from divrec.model.arrays import Ragged
from divrec.model.events import purchases
from divrec_training.data.dataset import Dataset, Interactions
from divrec_training.data.summary import count

PRODUCTS = {
    "Lighting": ["desk lamp", "floor lamp", "pendant light", "wall light"],
    "Desks": ["writing desk", "standing desk", "corner desk", "monitor stand"],
    "Stationery": ["pen cup", "letter tray", "notebook cover", "ruler"],
    "Shelving": ["bookcase", "wall shelf", "bookend", "magazine rack"],
    "Seating": ["armchair", "stool", "bench", "rocking chair"],
    "Tables": ["coffee table", "side table", "dining table", "console table"],
    "Tableware": ["dinner plate", "salad bowl", "serving tray", "napkin ring"],
    "Coffee and tea": ["coffee grinder", "tea caddy", "mug", "coaster"],
    "Cookware": ["spice rack", "chopping board", "ladle", "trivet"],
    "Baking": ["rolling pin", "cake stand", "bread box", "mixing bowl"],
    "Barware": ["wine rack", "bottle opener", "ice bucket", "bar cart"],
    "Picnic": ["hamper", "flask", "lunch box", "cutlery roll"],
    "Camping": ["lantern", "camp stool", "compass", "kindling box"],
    "Garden": ["trowel", "bird feeder", "watering can", "trellis"],
    "Plants": ["planter", "plant stand", "seed tray", "hanging pot"],
    "Pets": ["dog bowl", "cat bed", "lead hook", "treat jar"],
    "Toys": ["spinning top", "toy train", "building set", "doll's house"],
    "Games": ["chess set", "domino set", "dice cup", "puzzle box"],
    "Audio": ["speaker", "record crate", "headphone stand", "radio"],
    "Wall art": ["picture frame", "wall clock", "mirror", "poster rail"],
    "Candles": ["candlestick", "tealight holder", "snuffer", "incense dish"],
    "Bathroom": ["soap dish", "towel rail", "bath caddy", "toothbrush cup"],
    "Bedroom": ["headboard", "bedside table", "jewellery box", "alarm clock"],
    "Storage": ["coat rack", "shoe rack", "blanket chest", "laundry basket"],
}
MATERIALS = ["Walnut", "Oak", "Bamboo", "Rattan", "Cork", "Stoneware", "Marble", "Steel", "Copper", "Brass"]
EDITIONS = ["", ", small", ", large", ", classic", ", slim", ", deluxe"]
FIRST_DAY = 1_735_689_600  # 2025-01-01
YEAR = 365 * 86_400


def synthetic_shop(
    seed: int = 0,
    users: int = 2000,
    items: int = 1500,
    categories: int = 24,
    rows: int | None = None,
    skew: float = 1.0,
) -> Dataset:
    """`rows` counts repeat purchases too; it is 30 for each user unless given, and at least `users`.

    `skew` is the standard deviation of the log of an item's appeal.
    """
    random = np.random.default_rng(seed)
    categories = min(categories, items)
    rows = 30 * users if rows is None else rows

    category_of = np.sort(np.arange(items) % categories)
    appeal = random.lognormal(0, skew, items)
    # Category c covers [c, c + 1), and each item as much of it as its appeal earns.
    ends = np.cumsum(appeal / np.bincount(category_of, appeal)[category_of])

    activity = random.lognormal(0, 0.6, users)
    lengths = 1 + random.multinomial(rows - users, activity / activity.sum())
    user_rows = np.repeat(np.arange(users, dtype=np.int32), lengths)
    home = categories * random.beta(1.3, 1.3, users)
    eclectic = random.random(users) < 0.4
    reach = np.where(eclectic, categories / 4, max(0.7, categories / 300))
    category = np.floor(random.normal(home[user_rows], reach[user_rows])) % categories
    style = random.normal(random.random(users)[user_rows], np.where(random.random(rows) < 0.85, 0.07, 1)) % 1
    item_rows = np.searchsorted(ends, category + style).clip(max=items - 1).astype(np.int32)
    moments = np.sort(user_rows.astype(np.int64) * YEAR + random.integers(YEAR, size=rows))
    events = purchases(item_rows, FIRST_DAY + moments % YEAR)
    interactions = Interactions(user_rows, events, np.ones(rows, np.bool_), timed=True)

    also_next = np.flatnonzero((random.random(items) < 0.15) & (categories > 1))
    item_categories = Ragged.from_pairs(
        np.concatenate([np.arange(items), also_next]),
        np.concatenate([category_of, (category_of[also_next] + 1) % categories]),
        items,
    )
    names, products = list(PRODUCTS), list(PRODUCTS.values())
    materials = ((ends - category_of) * len(MATERIALS)).astype(int).clip(max=len(MATERIALS) - 1)
    titles = [
        f"{MATERIALS[material]} {products[kind % len(names)][row % 4]}{EDITIONS[row // 4 % len(EDITIONS)]}"
        for row, (material, kind) in enumerate(zip(materials.tolist(), category_of.tolist(), strict=True))
    ]
    return Dataset(
        user_ids=[str(row + 1) for row in range(users)],
        item_ids=[f"P{row + 1:04}" for row in range(items)],
        titles=titles,
        category_names=[
            names[row] if row < len(names) else f"{names[row % len(names)]} {row // len(names) + 1}"
            for row in range(categories)
        ],
        item_categories=item_categories,
        interactions=interactions,
        summary={
            "synthetic": True,
            "rows_read": rows,
            **count(interactions, users, item_categories, categories),
        },
        offered=np.ones(items, np.bool_),
        fees=np.zeros(items, np.bool_),
    )


def write_shop(dataset: Dataset, folder: Path) -> None:
    """Write interactions.csv, oldest row first as a shop's log would be, and items.csv."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = dataset.interactions
    log = pl.DataFrame(
        {
            "user_id": pl.Series(dataset.user_ids).gather(rows.user_rows),
            "item_id": pl.Series(dataset.item_ids).gather(rows.item_rows),
        }
    )
    if rows.times is not None:
        log = log.with_columns(timestamp=rows.times.astype(np.int64)).sort("timestamp", maintain_order=True)
    log.write_csv(folder / "interactions.csv")
    categories = [
        "|".join(dataset.category_names[row] for row in dataset.item_categories.at(item_row))
        for item_row in range(len(dataset.item_ids))
    ]
    catalogue = {"item_id": dataset.item_ids, "title": dataset.titles, "categories": categories}
    pl.DataFrame(catalogue).write_csv(folder / "items.csv")
