from hypothesis import given
from hypothesis import strategies as st

from divrec.api.explorer import search
from divrec.catalogue.items import Catalogue, ItemChange
from divrec.model.vocabulary import Texts, Vocabulary

AWKWARD = st.text('aAnß"\\,\n \x01éÉΣς😀', max_size=6)


@given(st.lists(AWKWARD, max_size=12), AWKWARD)
def test_matches_a_plain_scan(texts, query):
    words = query.casefold().split()
    expected = [row for row, text in enumerate(texts) if all(word in text.casefold() for word in words)]
    assert list(search.containing(Texts.of(texts), query)) == expected


def test_finds_rows_on_both_sides_of_a_block_and_puts_an_exact_name_first():
    ids = [f"u{row}" for row in range(2 * search.BLOCK_ROWS + 1)][::-1]
    assert list(search.containing(Texts.of(ids), "U")) == list(range(len(ids)))
    assert list(search.names(Vocabulary.of(ids), "u409")) == ["u409", *(f"u409{n}" for n in range(6, -1, -1))]


def test_items_come_most_popular_first(model):
    rows = search.item_rows(Catalogue(model), "LAMP desk", 50)
    assert len(rows) > 3
    assert all("desk lamp" in model.titles[row] for row in rows)
    assert list(model.popularity[rows]) == sorted(model.popularity[rows], reverse=True)


def test_items_follow_catalogue_changes(model):
    changes = {model.items[0]: ItemChange(title="Zither"), "fresh-1": ItemChange(title="Alpine zither")}
    catalogue = Catalogue(model, changes)
    assert sorted(search.item_rows(catalogue, "zither", 9)) == [0, len(model.items)]
    assert search.item_rows(catalogue, "FRESH", 9) == [len(model.items)]
    assert 0 in search.item_rows(Catalogue(model), model.titles[0], 99)
    assert 0 not in search.item_rows(catalogue, model.titles[0], 99)
