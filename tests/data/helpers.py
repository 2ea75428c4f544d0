from divrec.ranking.history import fold
from divrec_training.data.load import load_dataset
from divrec_training.data.options import DataOptions


def load(folder, interactions, items=None, stored=None, **flags):
    """Load CSV files with the given text or bytes."""
    for kind, content in (("interactions", interactions), ("items", items)):
        if content is not None:
            path = folder / f"{kind}.csv"
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            flags[kind] = str(path)
    return load_dataset(DataOptions(**flags), stored)


def rows_of(dataset):
    """(user id, item id, time, weight after take-backs) in the data set's order."""
    rows = dataset.interactions
    times = [None] * len(rows.user_rows) if rows.times is None else rows.times.tolist()
    return [
        (dataset.user_ids[user], dataset.item_ids[item], time, weight)
        for user, item, time, weight in zip(
            rows.user_rows, rows.item_rows, times, folded_weights(dataset), strict=True
        )
    ]


def folded_weights(dataset):
    rows = dataset.interactions
    return fold(rows.starts(len(dataset.user_ids)), rows.events).weights.tolist()


def pairs_of(dataset):
    return [row[:2] for row in rows_of(dataset)]


def offered(dataset):
    return [item_id for item_id, flag in zip(dataset.item_ids, dataset.offered, strict=True) if flag]


def by_item(dataset, values):
    """The values that are not blank."""
    return {
        item: value for item, value in zip(dataset.item_ids, values, strict=True) if value not in (None, "")
    }


def roles_of(dataset, kind="interactions"):
    columns = dataset.summary["sources"][kind]["columns"]
    return {role: names[0] for role, names in columns.items()}


def categories_of(dataset):
    return {
        item_id: [dataset.category_names[row] for row in dataset.item_categories.at(item_row)]
        for item_row, item_id in enumerate(dataset.item_ids)
    }
