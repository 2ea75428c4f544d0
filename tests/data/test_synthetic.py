import numpy as np

from divrec_training.data.load import load_dataset
from divrec_training.data.options import DataOptions
from divrec_training.data.synthetic import synthetic_shop, write_shop
from tests.data.helpers import categories_of, rows_of


def test_the_seed_decides_the_shop():
    first, again, other = (rows_of(synthetic_shop(seed, users=20, items=50)) for seed in (1, 1, 2))
    assert first == again != other


def test_the_written_shop_reads_back(tmp_path):
    shop = synthetic_shop(users=50, items=200)
    write_shop(shop, tmp_path)
    read = load_dataset(DataOptions(str(tmp_path / "interactions.csv"), str(tmp_path / "items.csv")))
    assert rows_of(read) == sorted(rows_of(shop), key=lambda row: row[0])
    assert categories_of(read) == {item: sorted(names) for item, names in categories_of(shop).items()}
    assert read.titles == shop.titles


def test_customers_are_focused_or_eclectic_and_keep_to_a_material():
    shop = synthetic_shop()
    rows = shop.interactions
    histories = np.split(rows.item_rows, np.flatnonzero(np.diff(rows.user_rows)) + 1)
    histories = [history[:20] for history in histories if len(history) >= 20]
    breadth = [len({shop.item_categories.at(item)[0] for item in history}) for history in histories]
    assert np.quantile(breadth, 0.25) <= 4 < 11 <= np.quantile(breadth, 0.75)
    materials = np.array([title.split()[0] for title in shop.titles])
    assert np.mean([np.mean(materials[history[1:]] == materials[history[0]]) for history in histories]) > 0.2
