"""Where each data set comes from, and how its download becomes a plain table in the data folder."""

import gzip
import hashlib
import io
import json
import pickle
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import cache, partial

import httpx
import polars as pl

GITHUB = "https://raw.githubusercontent.com"
GROUPLENS = "https://files.grouplens.org/datasets/movielens"
POSTERS = "https://liangfgithub.github.io/MovieImages"

# Folders on GitHub, each at a fixed commit.
PLOTS = "hoyeoplee/MeLU/f70c8ff91471193cd598bc241c6b0f22665f6375/movielens/ml-1m"
BOOKS = "alicekjar/COMP20008_research_report/2332babcc560d3ad6e1b4fb9325dff7d6bdbaf90"
READERS = (
    "boostcampaitech4recsys2/level1_bookratingprediction_recsys-level1-recsys-05"
    "/aa28ef128e1667febd1aa95e2a00e08defc1b5aa/data"
)
FRAPPE = "irecsys/CARSKit/4ea12feb209ac7f0638af0375c75888178354978/context-aware_data_sets"
DEPAUL = "irecsys/CARSKit/9f045fde3d45367b5f72db82a1a9ebac55fdf780/context-aware_data_sets/Movie_DePaulMovie"
COUPON = "AnnandaMS/In-Vehicle-Coupon-Recommendation-/f8e7970896aee42e4649275a9cc8c9bf0d260b09"
CRITEO_TRAIN = "Lapis-Hong/Wide-ResDNN/bd35aa733b683b8842daae297d1073e5d46f0eb3/data/criteo"
CRITEO_TEST = "Lapis-Hong/Wide-ResDNN/4133ba4f17806b45dd94cb5fa4d16ad9b7a0c01c/data/criteo"
IPINYOU = "wnzhang/deep-ctr/1680d2c12a66f5d94394ebc177cc72666b885900/data"
IPINYOU_INDEX = "wnzhang/deep-ctr/77cdce791177cbadaaad27de108afedfb438bf26/data"
BEAUTY = "aHuiWang/CIKM2020-S3Rec/e6c774da92dba847b00ac89e8bfc5c55cc44d378/data"
DIGINETICA = "CCIIPLab/GCE-GNN/32e2eb918d41d8d60a5fc1271a8c458125e036f6/datasets/diginetica"
TA_FENG = "liming-7/A-Next-Basket-Recommendation-Reality-Check/0a04cb84ac6cb4fcc27da3b03b0a8ef534a81512/mergeddataset"
RETAIL = "databricks/Spark-The-Definitive-Guide/fec0993e7d10521e948893e5296f1b69c420ef46/data/retail-data/by-day"


@cache
def client():
    return httpx.Client(follow_redirects=True, timeout=120)


def download(address, optional=False):
    try:
        response = client().get(address)
        return None if optional and response.status_code == 404 else response.raise_for_status().content
    except httpx.HTTPError as error:
        sys.exit(f"Cannot download {address}: {error}\nRun again to go on, or give the files with --data.")


def github(folder, name, optional=False):
    return download(f"{GITHUB}/{folder}/{name}", optional)


def read(source, **options):
    """Every cell as text."""
    return pl.read_csv(source, infer_schema=False, **options)


def read_dat(content, columns, encoding="latin-1"):
    """MovieLens's layout."""
    lines = pl.Series(content.decode(encoding).strip().split("\n")).str.strip_suffix("\r")
    return lines.str.splitn("::", len(columns)).struct.rename_fields(columns).struct.unnest()


class Lists(pickle.Unpickler):
    """Reads a pickle of lists and numbers, and refuses one that would run code."""

    def find_class(self, module, name):
        raise pickle.UnpicklingError(f"expected plain lists, not {module}.{name}")


def movielens(name):
    return zipfile.ZipFile(io.BytesIO(download(f"{GROUPLENS}/ml-1m.zip"))).read(f"ml-1m/{name}")


def plots():
    columns = "movieId title year mpaa_rating released genre director writer actors plot poster"
    films = read_dat(github(PLOTS, "movies_extrainfos.dat"), columns.split(), "utf-8")
    return films.select(pl.col("movieId", "plot", "director", "actors", "mpaa_rating", "released").replace("N/A", None))


def readers():
    """Those who rated one of the books."""
    raters = read(github(BOOKS, "BX-Ratings.csv")).select(user_id="User-ID")
    return read(github(READERS, "users.csv")).join(raters, on="user_id", how="semi", maintain_order="left")


def frappe():
    archive = zipfile.ZipFile(io.BytesIO(github(FRAPPE, "Mobile_Frappe.zip")))
    return read(archive.read("Mobile_Frappe/frappe/frappe.csv"), separator="\t")


def coupon():
    return read(github(COUPON, "in-vehicle-coupon-recommendation.csv"), separator=";")


def criteo():
    columns = ["label", *(f"I{n}" for n in range(1, 14)), *(f"C{n}" for n in range(1, 27))]
    lines = github(CRITEO_TRAIN, "train") + github(CRITEO_TEST, "test.txt")
    return read(lines, separator="\t", has_header=False, new_columns=columns)


def ipinyou():
    """A line is a label and its features as `number:1`. The index names each number as `column:value`."""
    index = (line.split("\t") for line in github(IPINYOU_INDEX, "featindex.fm.txt").decode().splitlines())
    cells = {f"{number}:1": name.split(":", 1) for name, number in index}
    lines = (github(IPINYOU, "train.fm.txt") + github(IPINYOU, "test.fm.txt")).decode().splitlines()
    return pl.DataFrame([{"click": label, **dict(map(cells.get, rest))} for label, *rest in map(str.split, lines)])


def beauty_events():
    lines = map(str.split, github(BEAUTY, "Beauty.txt").decode().splitlines())
    return pl.DataFrame([(user, item) for user, *items in lines for item in items], ["user", "item"], orient="row")


def beauty_items():
    tags = json.loads(github(BEAUTY, "Beauty_item2attributes.json"))
    return pl.DataFrame({"item": list(tags), "tags": ["|".join(f"t{tag}" for tag in its) for its in tags.values()]})


def diginetica(part):
    """The test sessions come as their prefixes, the longest first, and the click that follows each."""
    train, (prefixes, following) = (
        Lists(io.BytesIO(github(DIGINETICA, name))).load() for name in ("all_train_seq.txt", "test.txt")
    )
    test = [[*prefix, following[n]] for n, prefix in enumerate(prefixes) if n == 0 or len(prefixes[n - 1]) == 1]
    sessions = enumerate(train) if part == "train" else enumerate(test, len(train))
    return pl.DataFrame([(n, item) for n, items in sessions for item in items], ["session", "item"], orient="row")


def ta_feng():
    users = json.loads(github(TA_FENG, "tafeng_merged.json"))
    lines = [(user, n, item) for user, baskets in users.items() for n, basket in enumerate(baskets) for item in basket]
    return pl.DataFrame(lines, ["user", "basket", "item"], orient="row")


def online_retail():
    """One file for each day on which the shop was open."""
    days = pl.date_range(date(2010, 12, 1), date(2011, 12, 9), eager=True)
    with ThreadPoolExecutor(8) as pool:
        files = list(filter(None, pool.map(lambda day: github(RETAIL, f"{day}.csv", optional=True), days)))
    return pl.concat(map(read, files)) if files else sys.exit(f"There are no files at {GITHUB}/{RETAIL}")


# Each file of the data folder: what makes it, and the fingerprint of the one that the documented figures come from.
FILES = {
    "ml-1m/ratings.dat": (partial(movielens, "ratings.dat"), "506d64ca4448"),
    "ml-1m/movies.dat": (partial(movielens, "movies.dat"), "0140fc235635"),
    "ml-1m/users.dat": (partial(movielens, "users.dat"), "1dc3a95300cb"),
    "ml-1m/plots.csv": (plots, "4f979a9cca5c"),
    "book-crossing/ratings.csv": (partial(github, BOOKS, "BX-Ratings.csv"), "8aba7c952d1b"),
    "book-crossing/books.csv": (partial(github, BOOKS, "BX-Books.csv"), "f85d360ca6de"),
    "book-crossing/users.csv": (readers, "8cb30f1f3131"),
    "context/frappe.csv.gz": (frappe, "f73cb09b4595"),
    "context/depaul.csv.gz": (partial(github, DEPAUL, "ratings.txt"), "81c5f24813e8"),
    "context/coupon.csv.gz": (coupon, "dfdce879c334"),
    "context/criteo.csv.gz": (criteo, "44cb520bc54d"),
    "context/ipinyou.csv.gz": (ipinyou, "c57986592eff"),
    "beauty/events.csv.gz": (beauty_events, "e5dd022d739e"),
    "beauty/items.csv.gz": (beauty_items, "9fa7dd53142e"),
    "diginetica/train.csv.gz": (partial(diginetica, "train"), "1a7f7fbb0814"),
    "diginetica/test.csv.gz": (partial(diginetica, "test"), "023abaffd2bb"),
    "ta-feng/events.csv.gz": (ta_feng, "6a232a76081f"),
    "online-retail/lines.csv.gz": (online_retail, "c35975c40d0e"),
}
PICTURES = {
    "ml-1m/posters": lambda film: download(f"{POSTERS}/{film}.jpg", optional=True),
    "book-crossing/covers": lambda isbn: github(READERS, f"images/{isbn}.01.THUMBZZZ.jpg", optional=True),
}


def write(path, content):
    """A file is whole or absent, so that a stopped download can go on."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".partial")
    draft.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)
    draft.rename(path)


def fingerprint(content):
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:12]


class Data:
    """A folder of data sets. What it lacks is downloaded when it is first asked for."""

    def __init__(self, folder):
        self.folder = folder.absolute()

    def content(self, name):
        path, (make, expected) = self.folder / name, FILES[name]
        if not path.exists():
            print(f"Downloading {name}", file=sys.stderr)
            made = make()
            write(path, made if isinstance(made, bytes) else made.write_csv().encode())
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if fingerprint(content) != expected:
            print(f"{path} is not the file of the documented figures, so yours may differ.", file=sys.stderr)
        return content

    def table(self, name, **options):
        return read(self.content(name), **options)

    def pictures(self, name, items):
        """The folder of <item>.jpg. Some items have none."""
        folder, draft = self.folder / name, self.folder / f"{name}.partial"

        def fetch(item):
            if not (draft / f"{item}.jpg").exists() and (picture := PICTURES[name](item)):
                write(draft / f"{item}.jpg", picture)

        if not folder.exists():
            print(f"Downloading {name}", file=sys.stderr)
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(fetch, items))
            if not draft.exists():
                sys.exit(f"Found none of {name} at its address. Give the pictures with --data.")
            draft.rename(folder)
        return folder
