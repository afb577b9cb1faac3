import io
import os
import struct
import subprocess
import sys
import zlib

import numpy as np
import pillow_heif
import polars as pl
import pytest
from PIL import ExifTags, Image

from fvtf.encoders import encode_pictures, thumbnails
from fvtf.errors import DataError
from fvtf.io import pictures
from fvtf.io.picture_folder import picture_files, picture_paths
from fvtf.shop import Look, draw_product

SHOE = draw_product(Look("shoe", "blue", "plain")).crop((0, 40, 256, 220))
GREY = SHOE.convert("L")


def saved(picture, format, **options):
    picture.save(out := io.BytesIO(), format, **options)
    return out.getvalue()


def distance(content, expected):
    return np.abs(np.asarray(pictures.decode(content), float) - np.asarray(expected.convert("RGB"))).mean()


@pytest.mark.parametrize("format", pictures.FORMATS)
def test_every_format_is_read(format):
    assert distance(saved(SHOE, format), SHOE) < 3


@pytest.mark.parametrize(
    ("picture", "format", "expected"),
    [
        (SHOE.convert("CMYK"), "JPEG", SHOE),
        (SHOE.convert("CMYK"), "TIFF", SHOE),
        (SHOE.quantize(), "PNG", SHOE),
        (GREY, "JPEG", GREY),
        (GREY.convert("LA"), "PNG", GREY),
        (GREY.convert("1"), "PNG", GREY.convert("1")),
        (Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), "PNG", GREY),
        (Image.fromarray((np.asarray(GREY).astype(np.uint16) * 257).astype(">u2")), "TIFF", GREY),
    ],
)
def test_every_colour_mode_is_read(picture, format, expected):
    assert distance(saved(picture, format), expected) < 3


@pytest.mark.parametrize(
    ("kind", "white"), [("f4", 1), ("f4", 255), ("f4", 65_535), ("i4", 255), ("i4", 65_535), ("i4", 2**31 - 1)]
)
def test_a_tiff_of_floats_or_wide_integers_keeps_its_greys(kind, white):
    values = (np.asarray(GREY) * (white / 255)).astype(kind)
    if kind == "f4":
        values[0, :2] = np.nan, np.inf
    assert distance(saved(Image.fromarray(values), "TIFF"), GREY) < 1


def test_a_tiff_of_unsigned_integers_or_of_no_usual_range_keeps_its_greys():
    signed = saved(Image.fromarray((np.asarray(GREY).astype(np.uint32) * 0x01010101).view(np.int32)), "TIFF")
    unsigned = signed.replace(struct.pack("<HHIH", 339, 3, 1, 2), struct.pack("<HHIH", 339, 3, 1, 1))
    assert distance(unsigned, GREY) < 1
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16)
    for values in (ramp * 3.7, ramp / 1e4, ramp / 127.5 - 1):
        assert distance(saved(Image.fromarray(values.astype("f4")), "TIFF"), Image.fromarray(ramp)) < 1


def test_heic_is_read_upright_and_its_missing_library_is_named(monkeypatch):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    turned = SHOE.transpose(Image.Transpose.ROTATE_90)
    pillow_heif.encode("RGB", turned.size, turned.tobytes(), out := io.BytesIO(), exif=exif.tobytes())
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pillow_heif", None)
        assert "'.[heic]'" in encode_pictures([out.getvalue()], "efficientnet-b0-64").problems[0]
    assert encode_pictures([out.getvalue()], "efficientnet-b0-64").present.all()
    assert distance(out.getvalue(), SHOE) < 4


def test_linked_folders_are_followed_once(tmp_path):
    for name in ("images/1.HEIC", "images/.hidden/2.jpg", "elsewhere/1.jpg", "elsewhere/deep/3.jpg", "logo.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    links = {"images/more": "elsewhere", "elsewhere/back": "images", "images/up": ".", "images/self": "images/self"}
    for name, target in links.items():
        (tmp_path / name).symlink_to(tmp_path / target)
    images = tmp_path / "images"
    assert picture_files(images) == {"1": str(images / "1.HEIC"), "3": str(images / "more/deep/3.jpg")}


def test_file_urls_are_decoded(tmp_path):
    spaced, percent = tmp_path / "café #1.jpg", tmp_path / "50%25.jpg"
    spaced.touch()
    percent.touch()
    urls = [spaced.as_uri(), spaced.as_uri().replace("file://", "FILE://localhost"), f"file:{spaced}"]
    urls += [percent.as_uri(), f"file://{percent}", percent.name]
    assert picture_paths(pl.Series(urls), [tmp_path]).to_list() == [str(spaced)] * 3 + [str(percent)] * 3


@pytest.mark.parametrize("format", ["PNG", "WEBP", "GIF", "TIFF"])
def test_transparency_is_flattened_on_white(format):
    clear, white = Image.new("RGBA", (300, 300)), Image.new("RGB", (300, 300), "white")
    for canvas in (clear, white):
        canvas.paste(SHOE, (20, 50))
    assert distance(saved(clear, format), white) < 3


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize(("orientation", "turn"), [(3, "ROTATE_180"), (6, "ROTATE_90"), (2, "FLIP_LEFT_RIGHT")])
def test_an_exif_rotation_is_undone(format, orientation, turn):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    assert distance(saved(SHOE.transpose(Image.Transpose[turn]), format, exif=exif), SHOE) < 3


def test_damaged_exif_does_not_cost_the_picture():
    assert distance(saved(SHOE, "JPEG", exif=b"Exif\0\0nonsense"), SHOE) < 3
    assert distance(saved(SHOE, "PNG", exif=b"Exif\0\0nonsense"), SHOE) < 3


def test_unusable_files_are_named_and_the_rest_encoded(tmp_path):
    jpeg, png = saved(SHOE, "JPEG"), saved(SHOE, "PNG")
    files = {
        "really-png.JPG": (png, None),
        "half.jpg": (jpeg[: len(jpeg) // 2], "truncated"),
        "half.png": (png[: len(png) // 2], "truncated"),
        "empty.jpg": (b"", "empty"),
        "pixel.jpg": (saved(Image.new("P", (1, 1)), "GIF"), "1x1 placeholder"),
        "page.jpg": (b"<html>Not found</html>", "not a picture"),
        "absent.jpg": (None, "absent"),
        "folder.jpg": (None, "not a file"),
        "huge.jpg": (jpeg, "larger than the limit of 100 MB"),
        "good.jpg": (jpeg, None),
    }
    for name, (content, _) in files.items():
        if content is not None:
            (tmp_path / name).write_bytes(content)
    (tmp_path / "folder.jpg").mkdir()
    os.truncate(tmp_path / "huge.jpg", pictures.MAX_BYTES + 1)
    sources = [str(tmp_path / name) for name in files]
    for _ in ("computed", "cached"):
        vectors, present, problems = encode_pictures([*sources, None], "efficientnet-b0-64")
        assert present.tolist() == [True, *[False] * 8, True, False] == vectors.any(axis=1).tolist()
        assert sorted(problems) == list(range(1, 9))
        assert all(why in problems[row] for row, (_, why) in enumerate(files.values()) if why)
        assert [small is not None for small in thumbnails([*sources, None])] == present.tolist()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", pictures.FORMATS)
def test_random_damage_is_a_picture_or_a_problem(format):
    random, whole = np.random.default_rng(0), np.frombuffer(saved(SHOE.reduce(8), format), np.uint8)
    outcomes = set()
    for _ in range(40):
        damaged = whole.copy()
        damaged[random.integers(len(whole), size=2)] = random.integers(256, size=2)
        try:
            outcomes.add(pictures.decode(damaged[: random.choice([len(whole), len(whole) // 2])].tobytes()).mode)
        except DataError:
            outcomes.add("problem")
    assert "problem" in outcomes and outcomes <= {"RGB", "problem"}


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_DATA")
@pytest.mark.parametrize("side", [13_000, 32_000])
def test_too_many_pixels_are_refused_under_a_memory_cap(side, tmp_path):
    png = bytearray(saved(SHOE, "PNG"))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    script = (
        "import resource, sys; from fvtf.io.pictures import decode; from fvtf.process import take_over; take_over();"
        "resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29)); decode(sys.stdin.buffer.read())"
    )
    run = subprocess.run([sys.executable, "-c", script], input=png, capture_output=True)
    assert b"DataError: too many pixels (the limit is 150 million)" in run.stderr
    assert b"Warning" not in run.stderr


def test_a_lower_limit_spares_only_jpegs_that_decode_small():
    large = SHOE.resize((1200, 1200))
    assert pictures.decode(saved(large, "JPEG"), most_pixels=10**6).size == (300, 300)
    thin = Image.new("L", (1, 100_000))
    for content in (saved(large, "BMP"), saved(large, "JPEG", progressive=True), saved(thin, "PNG")):
        with pytest.raises(DataError, match="the limit is 1 million"):
            pictures.decode(content, most_pixels=10**6)


def test_thumbnails_are_small_jpegs_without_metadata():
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "private"
    large = saved(SHOE.resize((2000, 1000)), "JPEG", exif=exif, comment="private")
    made = thumbnails([large, saved(SHOE.resize((40, 30)), "PNG"), saved(SHOE.resize((900, 1)), "PNG")])
    assert [Image.open(io.BytesIO(small), formats=["JPEG"]).size for small in made] == [(224, 112), (40, 30), (224, 1)]
    assert b"private" not in made[0]
    assert distance(made[0], SHOE.resize((224, 112))) < 3
