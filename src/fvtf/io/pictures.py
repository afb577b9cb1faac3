"""Bytes to an upright RGB picture. An unusable one raises DataError with a few words on why."""

import io
import os
import stat
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fvtf.errors import DataError

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_BYTES = 100_000_000
MAX_PIXELS = 150_000_000
THUMBNAIL = 224
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF", "BMP", "TIFF")
SAMPLE_FORMAT, UNSIGNED = 339, 1  # a TIFF tag, and its default
WHITES = (1, 2**8 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1)
TOO_LARGE = f"larger than the limit of {MAX_BYTES // 10**6} MB"
NARROWEST = 16  # pixels that a side counts for at least, since each row and column has its own bookkeeping
HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs", b"mif1", b"msf1")
NO_HEIC = "HEIC, which needs pillow-heif (in the fvtf checkout, run: pip install '.[heic]')"


class Square(NamedTuple):
    """A network's input: the whole picture, squeezed to `size` with one of Pillow's filters."""

    size: int
    resample: int

    def of(self, picture: Image) -> np.ndarray:
        return np.asarray(picture.resize((self.size, self.size), self.resample, reducing_gap=3))


def is_url(source: str) -> bool:
    return source[:8].lower().startswith(("http://", "https://"))


def read_file(path: str) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise DataError("not a file")
        if status.st_size > MAX_BYTES:
            raise DataError(TOO_LARGE)
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except FileNotFoundError, ValueError:
        raise DataError("absent") from None
    except OSError as error:
        raise DataError(f"unreadable ({error.strerror})") from None


def decode(content: bytes, size: int = 0, most_pixels: int = MAX_PIXELS) -> Image:
    """A large JPEG is decoded at a fraction of its size, but no smaller than `size` or a thumbnail.

    That takes little memory unless it is progressive, so such a JPEG may have MAX_PIXELS whatever `most_pixels` is.
    """
    from PIL import Image, ImageOps

    if not content:
        raise DataError("empty")
    if len(content) > MAX_BYTES:
        raise DataError(TOO_LARGE)
    try:
        picture = _opened(content, most_pixels)
        if picture.size == (1, 1):
            raise DataError("1x1 placeholder")
        picture.draft("RGB", (max(size, THUMBNAIL),) * 2)
        picture.load()
        with suppress(Exception):  # damaged metadata leaves the picture as it was stored
            ImageOps.exif_transpose(picture, in_place=True)
        return _rgb(picture)
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        raise _too_many(most_pixels) from None
    except Image.UnidentifiedImageError:
        raise DataError(f"not a picture ({', '.join(FORMATS)}, HEIC)") from None
    except DataError, MemoryError:
        raise
    except Exception:  # damaged bytes raise almost anything in Pillow's parsers
        raise DataError("truncated or damaged") from None


def _opened(content: bytes, most_pixels: int) -> Image:
    """HEIC goes round Pillow's table of plugins, which the whole process shares."""
    from PIL import Image

    try:
        picture = Image.open(io.BytesIO(content), formats=FORMATS)
    except Image.UnidentifiedImageError:
        if content[4:8] != b"ftyp" or content[8:12] not in HEIF_BRANDS:
            raise
    else:
        frugal = picture.format in ("JPEG", "MPO") and "progressive" not in picture.info
        _check_pixels(picture.size, MAX_PIXELS if frugal else most_pixels)
        return picture
    try:
        from pillow_heif import open_heif
    except ModuleNotFoundError:
        raise DataError(NO_HEIC) from None
    photo = open_heif(content)
    _check_pixels(photo.size, most_pixels)
    return photo.to_pillow()


def _check_pixels(size: tuple[int, int], most: int) -> None:
    width, height = size
    if max(width, NARROWEST) * max(height, NARROWEST) > most:
        raise _too_many(most)


def _too_many(most: int) -> DataError:
    return DataError(f"too many pixels (the limit is {most // 10**6} million)")


def _rgb(picture: Image) -> Image:
    from PIL import Image

    if picture.mode.startswith("I;16"):  # convert() would clip these to white
        return Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8)).convert("RGB")
    if picture.mode in ("I", "F"):
        return Image.fromarray(_eight_bits(picture)).convert("RGB")
    if not picture.has_transparency_data:
        return picture if picture.mode == "RGB" else picture.convert("RGB")
    front = picture if picture.mode == "RGBA" else picture.convert("RGBA")
    flat = Image.new("RGB", picture.size, "white")
    flat.paste(front, mask=front)
    return flat


def _eight_bits(picture: Image) -> np.ndarray:
    """A TIFF of floats or 32-bit integers does not say what white is: the top of a usual range, or its brightest."""
    values = np.asarray(picture)
    if picture.mode == "I" and getattr(picture, "tag_v2", {}).get(SAMPLE_FORMAT, (UNSIGNED,))[0] == UNSIGNED:
        values = values.view(np.uint32)  # Pillow reads them as signed
    values = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
    values -= values.min() if values.min() < -values.max() / 4 else 0  # a signed range, and no mere overshoot
    brightest = values.max()
    white = next((top for top in WHITES if top / 2 < brightest <= top * 1.25), brightest or 1)
    values *= 255 / white
    return values.round(out=values).clip(0, 255, out=values).astype(np.uint8)


def thumbnail(picture: Image) -> bytes:
    """A JPEG whose longer side is at most THUMBNAIL, without the original's metadata."""
    from PIL import Image

    scale = min(1, THUMBNAIL / max(picture.size))
    size = (max(1, round(picture.width * scale)), max(1, round(picture.height * scale)))
    out = io.BytesIO()
    picture.resize(size, Image.Resampling.HAMMING, reducing_gap=3).save(out, "JPEG", quality=80, comment=b"")
    return out.getvalue()
