"""Item and user tables: kinds, keys, pictures, and MovieLens folders."""

from datetime import date

import polars as pl
import pytest
from PIL import Image
from rich.console import Console

from fvtf.errors import ConfigError, DataError
from fvtf.io.dataset import Dataset
from fvtf.io.picture_folder import find_pictures
from fvtf.io.reading import read_entities

N = range(200)
EVENTS = {"user": [n % 5 for n in N], "item": list(N)}
WORDS = ["oak", "red", "soft", "tall", "wide", "round", "steel"]


def catalogue(**columns):
    return {"item": list(range(len(next(iter(columns.values()))))), **columns}


def printed(data):
    console = Console(width=200)
    with console.capture() as capture:
        console.print(data.summary())
    return capture.get()


KINDS = {
    "price": ([10 ** (n % 12 - 2) * 1.0 for n in N], "numeric"),
    "year": ([1990 + n % 5 for n in N], "numeric"),
    "followers": ([n * n for n in N], "numeric"),
    "released": ([date(2020, 1 + n % 12, 1 + n % 28) for n in N], "numeric"),
    "zip": ([10_000 + n % 90 for n in N], "categorical"),
    "area": ([f"{n % 90:03}" for n in N], "categorical"),
    "trade": ([n % 21 for n in N], "categorical"),
    "seller_id": ([n % 90 for n in N], "categorical"),
    "organic": ([n % 2 == 0 for n in N], "categorical"),
    "maker": ([f"House of {n % 90}" for n in N], "categorical"),
    "author": ([f"Name{n % 170}, Jo" for n in N], "categorical"),
    "genres": (["|".join(WORDS[n % 7 :][: 1 + n % 3]) for n in N], "multi"),
    "aisle": ([("Home, Garden", "Toys", "Food")[n % 3] for n in N], "categorical"),
    "pair": ([f"{WORDS[n % 4]}, {WORDS[(n % 4 + 1 + n // 4 % 3) % 4]}" for n in N], "multi"),
    "people": ([", ".join(f"Jo Name{(n + k) % 150}" for k in range(3)) for n in N], "multi"),
    "tags": ([str(WORDS[n % 7 :]) for n in N], "multi"),
    "title": ([f"Chair, {WORDS[n % 7]} {n} | Shop" for n in N], "text"),
    "about": ([f"A chair, made of wood in workshop {n}, that lasts for years and years on end." for n in N], "text"),
    "标题": ([f"第{n}号实木椅子，适合客厅和书房使用的家具" for n in N], "text"),
    "وصف": ([f"كرسي خشبي رقم {n} 🙂" for n in N], "text"),
    "embedding": ([str([n / 7, -0.5]) for n in N], "vector"),
    "photo": ([f"https://shop.example/media/{n}" for n in N], "image"),
    "sku2": ([f"AB-{n}" for n in N], None),
    "imdbId": ([100_000 + 7 * n for n in N], None),
    "link": ([f"https://shop.example/p/{n}" for n in N], None),
    "currency": (["EUR"] * len(N), "categorical"),
    "blank": ([None] * len(N), None),
}


def test_a_spreadsheets_day_numbers_are_dates_where_the_name_says_so():
    serials = [45035 + 2 * n for n in N]
    data = Dataset(EVENTS, items=catalogue(added=serials, price=serials))
    assert [(column.name, column.date) for column in data.schema.items] == [("added", True), ("price", False)]
    assert data.items["added"].min() == (date(2023, 4, 19) - date(1970, 1, 1)).days


def test_kinds_are_the_same_from_a_frame_and_from_its_csv(tmp_path):
    items = pl.DataFrame(catalogue(**{name: cells for name, (cells, _) in KINDS.items()}))
    items.write_csv(tmp_path / "items.csv")
    data, saved = Dataset(EVENTS, items=items), Dataset(EVENTS, items=tmp_path / "items.csv")
    assert {c.name: None if c.unread else c.kind for c in data.schema.items} == {n: k for n, (_, k) in KINDS.items()}
    assert saved.items.equals(data.items)
    assert read_entities(items, saved.schema, "item").sort("item").equals(data.items)
    first = data.items.row(0, named=True)
    assert (first["tags"], first["people"]) == (WORDS, ["Jo Name0", "Jo Name1", "Jo Name2"])
    assert (first["标题"], first["وصف"], first["area"]) == (KINDS["标题"][0][0], KINDS["وصف"][0][0], "000")


def test_kinds_can_be_chosen():
    items = catalogue(trade=KINDS["trade"][0], maker=KINDS["maker"][0])
    data = Dataset(EVENTS, items=items, kinds={"trade": "numeric", "maker": "text"})
    assert [column.kind for column in data.schema.items] == ["numeric", "text"]
    with pytest.raises(ConfigError, match="holds no numbers"):
        Dataset(EVENTS, items=items, kinds={"maker": "numeric"})


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["0.01", "", "NaN", "inf", "N/A", "#DIV/0!", "1e9"], [0.01, None, None, None, None, None, 1e9]),
        ([0.5, float("nan"), float("-inf"), None, 2.0], [0.5, None, None, None, 2.0]),
        (["1.234,5", "2.000", "−0,25"], [1234.5, 2000, -0.25]),
        (["$1,234.50", "2,000", "(3)", "12,34,567"], [1234.5, 2000, -3, 1234567]),
        (["1 234,5 €", "7%", "１２"], [1234.5, 7, 12]),
        (["1.234", "0.5"], [1.234, 0.5]),
    ],
)
def test_numbers_as_people_write_them(cells, numbers, capsys):
    assert Dataset(EVENTS, items=catalogue(price=cells)).items["price"].drop_nulls().to_list() == [
        number for number in numbers if number is not None
    ]
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("cells", "numbers", "said"),
    [
        (["1.234", "950"], [1234, 950], "'1.234' in 'price' is read as 1234"),
        (["1,234", "2"], [1.234, 2], "'1,234' in 'price' is read as 1.234"),
        (["1", "2", "ask us"], [1, 2], "such as 'ask us', are not numbers"),
    ],
)
def test_doubtful_numbers_are_said(cells, numbers, said, capsys):
    assert Dataset(EVENTS, items=catalogue(price=cells)).items["price"].drop_nulls().to_list() == numbers
    assert said in capsys.readouterr().err


def test_categories_keep_their_spelling():
    data = Dataset(EVENTS, items=catalogue(colour=["red", "RED", "blue"] * 5))
    assert set(data.items["colour"].drop_nulls()) == {"red", "RED", "blue"}


def test_text_is_the_same_from_macos_or_a_web_page():
    data = Dataset(EVENTS, items=catalogue(title=["Cafe\u0301\xa0chair", "Stool"]))
    assert data.items["title"][0] == "Caf\xe9 chair"


def test_typed_lists_and_categories():
    items = catalogue(tags=[["a", " b", "a"], [], None, [7]], country=["NA", "n/a", "7.0", "NA"])
    data = Dataset(EVENTS, items=items)
    assert data.items.filter(pl.col("item").str.len_chars() == 1).head(4).rows() == [
        ("0", ["a", "b"], "NA"),
        ("1", None, None),
        ("2", None, "7"),
        ("3", ["7"], "NA"),
    ]


@pytest.mark.parametrize("key", ["movieId", "Item ID", "id", "artikel"])
def test_the_key_may_be_spelled_another_way(key):
    data = Dataset(EVENTS, items={key: list(N), "price": [n / 2 for n in N]})
    assert data.items["price"].count() == len(N)
    assert read_entities({key: [900], "price": ["3,5"]}, data.schema, "item").rows() == [("900", 3.5)]


def test_of_two_keys_the_one_that_the_events_use_counts():
    items = {"product_id": [f"p{n}" for n in N], "sku": list(N), "item": [WORDS[n % 7] for n in N]}
    data = Dataset(EVENTS, items=items)
    assert data.items.row(1, named=True) == {"item": "1", "product_id": "p1", "item_": "red"}
    assert read_entities(items, data.schema, "item").sort("item").equals(data.items)


def test_repeated_keys_merge_or_are_named():
    items = {"item": [1, 1, 1, 2], "price": [1.5, 1.5, None, 2.5], "seen": ["a", "b", "c", "d"]}
    with pytest.raises(DataError, match="item '1' has rows that differ in 'seen': 'a' and 'b'"):
        Dataset(EVENTS, items=items)
    assert Dataset(EVENTS, items=items, ignore=["seen"]).items.drop_nulls().rows() == [("1", 1.5), ("2", 2.5)]


def test_several_tables_add_rows_and_columns(capsys):
    tables = [{"item": [1, 2], "price": [1.5, 2.5]}, {"item": [2, 999], "price": ["9", "3.5"], "weight": [0.1, 0.2]}]
    items = Dataset(EVENTS, items=tables).items.drop_nulls("price")
    assert items.rows() == [("1", 1.5, None), ("2", 2.5, 0.1), ("999", 3.5, 0.2)]
    assert "differ in 'price' for 1 items" in capsys.readouterr().err


def test_every_id_named_anywhere_gets_a_row_and_the_missing_are_counted():
    items = [{"item": 1, "price": 1.5}, {"item": "new", "price": 2.5}]
    data = Dataset(EVENTS, items=items, valid={"user": ["late"], "item": ["later"]})
    assert data.items["item"].to_list() == sorted([*map(str, N), "later", "new"])
    assert data.users["user"].to_list() == ["0", "1", "2", "3", "4", "late"]
    assert len(data.events) == len(N)
    assert "199 events name 199 items that the item table lacks" in printed(data)
    assert "too few" in printed(data)


def test_a_table_that_matches_nothing_shows_a_key_from_each_side():
    with pytest.raises(DataError, match="ids such as 'SKU-0', and the events have '0'"):
        Dataset(EVENTS, items={"item": ["SKU-0", "SKU-1"], "price": [1, 2]})
    with pytest.raises(DataError, match=r"no user column\. Its columns are: colour, size"):
        Dataset(EVENTS, users={"colour": ["red"], "size": [1]})


def test_later_item_columns_are_kept_unless_misspelt():
    schema = Dataset(EVENTS, items=catalogue(price=[1.5, 2.5], tags=["a|b", "b|c"])).schema
    rows = {"item": [5], "Tags": ["c"], "owner": [7], "label": ["EMI"], "lands": [["fr"]], "price 2": [1]}
    later = read_entities(rows, schema, "item", strict=True)
    assert later.rows() == [("5", ["c"], "7", "EMI", ["fr"], "1")]
    wider = schema.with_item_columns(later)
    assert [c.source or c.name for c in wider.items if c.unread] == ["owner", "label", "lands", "price 2"]
    assert read_entities(rows, wider, "item", strict=True).equals(later)
    with pytest.raises(DataError, match="Did you mean 'owner'"):
        read_entities({"item": [5], "ownr": [7]}, wider, "item")


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [str(folder / name) for name in names]


def test_pictures_are_found_by_id(tmp_path):
    paths = touch(
        tmp_path, "7.JPG", "deep/er/007.webp", "a.b.png", "U\u0308.gif", "deep/7.png", "8.txt", ".cache/8.jpg"
    )
    assert find_pictures(tmp_path, ["7", "007", "a.b", "Ü", "8"]) == ([*paths[:4], None], False)
    data = Dataset(EVENTS, images=tmp_path)
    assert data.items.drop_nulls().rows() == [("7", paths[0])]
    assert "1 of 200 items have a picture" in printed(data)


def test_the_first_of_an_items_numbered_pictures_is_its_own(tmp_path):
    paths = touch(tmp_path, "A_2.jpg", "A_10.jpg", "B-front.png", "B-1.png", "C.jpg", "C_1.jpg", "D-1.jpg")
    found = find_pictures(tmp_path, ["A", "B", "C", "D", "D-1"])
    assert found == ([paths[0], paths[2], paths[4], None, paths[6]], True)


def test_the_summary_counts_placeholders(tmp_path):
    Image.new("RGB", (1, 1)).save(tmp_path / "1.jpg", "GIF")
    Image.new("RGB", (4, 4)).save(tmp_path / "2.png")
    touch(tmp_path, "3.jpg")
    assert "3 of 200 items have a picture file or URL. 2 of those are" in printed(Dataset(EVENTS, images=tmp_path))


def test_picture_paths_start_in_the_folder_or_beside_the_table(tmp_path):
    paths = touch(tmp_path, "shop/pics/a.jpg", "other/b.png")
    pl.DataFrame(catalogue(file=["pics\\a.jpg", "b.png"])).write_csv(tmp_path / "shop/items.csv")
    data = Dataset(EVENTS, items=tmp_path / "shop/items.csv", images=tmp_path / "other")
    assert data.items["file"].drop_nulls().to_list() == paths
    later = read_entities(tmp_path / "shop/items.csv", data.schema, "item", images=tmp_path / "other")
    assert later["file"].to_list() == paths


def test_a_folder_of_pictures_is_preferred_to_urls(tmp_path):
    touch(tmp_path, "1.jpg")
    schema = Dataset(EVENTS, items=catalogue(photo=KINDS["photo"][0]), images=tmp_path).schema
    assert [column.name for column in (*schema.items, *schema.left_out)] == ["image", "photo"]


def test_no_picture_for_any_item_shows_a_path(tmp_path):
    touch(tmp_path, "cover-1.jpg")
    with pytest.raises(DataError, match=r"0\.jpg"):
        Dataset(EVENTS, images=tmp_path)
    with pytest.raises(DataError, match=r"a\.jpg \(from the column 'file'\)"):
        Dataset(EVENTS, items=catalogue(file=["a.jpg", "b.jpg"]))
    with pytest.raises(DataError, match="no folder"):
        Dataset(EVENTS, images=tmp_path / "absent")


LAYOUTS = {
    "latin-1": {
        "ratings.dat": "1::1::5::978300760\n1::2::3::978300761\n2::2::1::978300762\n",
        "movies.dat": '1::Café: A "Tale", Told (1995)::Drama|War\n2::Other (1980)::Drama|Comedy\n',
        "users.dat": "1::F::1::10::01234\n2::M::56::16::70072-1234\n",
    },
    "utf-8": {
        "ratings.csv": "userId,movieId,rating,timestamp\n1,1,3.5,978300760\n1,2,3.0,978300761\n2,2,2.5,978300762\n",
        "movies.csv": 'movieId,title,genres\n1,"Café: A ""Tale"", Told (1995)",Drama|War\n2,Other (1980) ,Drama\n',
        "tags.csv": "userId,movieId,tag,timestamp\n1,1,fun,978300760\n",
    },
}


@pytest.mark.parametrize("encoding", LAYOUTS)
def test_movielens_folders_as_shipped(tmp_path, encoding):
    for name, content in LAYOUTS[encoding].items():
        (tmp_path / name).write_text(content, encoding)
    [poster] = touch(tmp_path, "posters/1.jpg")
    data = Dataset(tmp_path, items={"movieId": [1, 2], "minutes": [90, 100]})
    assert data.events.rows() == [("1", "1", 1, 978300760 * 10**6), ("2", "2", 0, 978300762 * 10**6)]
    assert data.items.row(0) == ("1", 'Café: A "Tale", Told (1995)', ["Drama", "War"], 1995, 90, poster)
    assert data.users.width == (5 if encoding == "latin-1" else 1)
    assert read_entities({"movieId": [3], "title": ["New (2001)"]}, data.schema, "item")["year"].to_list() == [2001]
    assert Dataset(tmp_path, positive=">=3").events["label"].to_list() == [1, 1, 0]


def test_real_movielens(real_data):
    data = Dataset(real_data / "ml-1m")
    assert (len(data.events), len(data.users), len(data.items)) == (739_012, 6040, 3883)
    assert [column.kind for column in data.schema.users] == ["categorical", "numeric", "categorical", "categorical"]


def test_real_book_crossing(real_data):
    folder = real_data / "book-crossing"
    tables = {"items": folder / "books.csv", "users": folder / "users.csv", "images": folder / "covers"}
    data = Dataset(folder / "ratings.csv", positive=">=8", **tables)
    assert (len(data.events), len(data.users), len(data.items)) == (204_164, 48_299, 18_185)
    assert [column.kind for column in data.schema.items] == ["text", "categorical", "numeric", "categorical", "image"]
    summary = printed(data)
    assert next(line for line in summary.splitlines() if " age " in line).split()[2:4] == ["numeric", "40%"]
    assert "1,749 of those are placeholders" in summary
