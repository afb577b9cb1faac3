"""Product pictures. A shape is a stack of outlines on a canvas of 100 by 100, each filled with a paint."""

from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SIZE = 256
COLOURS = {
    "red": (205, 72, 62),
    "yellow": (236, 182, 58),
    "green": (74, 146, 100),
    "blue": (56, 106, 184),
    "pink": (236, 146, 172),
    "charcoal": (62, 66, 78),
}
PATTERNS = ("plain", "stripes", "dots", "checks")
BACKDROPS = ((245, 240, 232), (236, 241, 240), (243, 238, 238), (237, 239, 245))
CREAM, WOOD, WHITE = (252, 247, 236), (184, 138, 94), (255, 255, 255)

# The product's colour with its pattern is "cloth", and darker without it is "trim". Any other paint is a colour.
Paint = str | tuple[int, int, int]
# Each part is (paint, width of the line or 0 to fill, a path in SVG's absolute M, L and Q commands).
SHAPES: dict[str, list[tuple[Paint, float, str]]] = {
    "t-shirt": [
        ("trim", 0, "M39 19 Q50 22 61 19 L61 32 L39 32"),
        (
            "cloth",
            0,
            "M39 19 Q50 36 61 19 L73 23 Q77 25 79 29 L88 43 L76 50 L70 41 L71 82 Q50 85 29 82 L30 41 L24 50 L12 43 "
            "L21 29 Q23 25 27 23",
        ),
        ("trim", 2.2, "M39.5 19.8 Q50 36 60.5 19.8"),
        ("trim", 1.6, "M12.6 43 L23.6 49.4"),
        ("trim", 1.6, "M87.4 43 L76.4 49.4"),
    ],
    "mug": [
        ("trim", 5.5, "M66 39 Q85 36 85 52 Q85 68 66 68"),
        ("cloth", 0, "M20 28 L70 28 L69 72 Q68 83 45 83 Q22 83 21 72"),
        (CREAM, 0, "M20 28 Q21 22 45 22 Q69 22 70 28 Q69 34 45 34 Q21 34 20 28"),
        ((104, 70, 50), 0, "M24 29 Q28 25.5 45 25.5 Q62 25.5 66 29 Q62 32.4 45 32.4 Q28 32.4 24 29"),
    ],
    "bag": [
        ("trim", 2.4, "M41 40 Q41 17 52 17 Q63 17 63 40"),
        ("cloth", 0, "M24 37 L76 37 L81 78 Q81.5 84 75 84 L25 84 Q18.5 84 19 78"),
        ("trim", 0, "M24 37 L76 37 L76.5 41 L23.5 41"),
        (WOOD, 2.8, "M37 46 Q36 15 50 15 Q64 15 63 46"),
    ],
    "cap": [
        ("trim", 4, "M42 28 L46 28"),
        ("cloth", 0, "M14 65 Q12 30 44 28 Q72 29 74 60 Q46 70 14 65"),
        ("trim", 0.6, "M44 28.5 Q31 38 33 66"),
        ("trim", 0.6, "M44 28.5 Q59 37 59 62"),
        ("trim", 0, "M34 66 Q54 58 74 58 Q86 63 91 72 Q80 79 64 75 Q50 68 34 66"),
    ],
    "shoe": [
        ("trim", 0, "M15 37 L40 33 L42 48 L18 48"),
        ("cloth", 0, "M12 67 Q10 50 14 36 Q17 34 20 39 Q31 47 38 31 Q41 28 44 33 Q55 48 74 52 Q89 55 89 67"),
        (CREAM, 0, "M74 52 Q89 55 89 67 L70 67 Q69 58 74 52"),
        *[(WHITE, 1.7, f"M{x} {y} L{x - 4.5} {y + 5}") for x, y in ((47, 37), (52, 41.5), (57.5, 45.3), (63.5, 48.3))],
        (WHITE, 0, "M11 65 L89.5 65 Q92 74 84 74 L15 74 Q10 74 11 65"),
        ("trim", 0.9, "M11.8 69 L89.4 69"),
    ],
    "lamp": [
        (WOOD, 2.6, "M50 52 L50 64"),
        (WOOD, 2.6, "M37 84 L50 62 L63 84"),
        ((150, 108, 72), 2.6, "M50 64 L50 82"),
        ((255, 230, 160), 0, "M42 54 Q50 65 58 54"),
        ("cloth", 0, "M35 16 Q50 13.5 65 16 L78 54 Q50 59 22 54"),
        ("trim", 1.4, "M22.5 54 Q50 59 77.5 54"),
        ("trim", 1.2, "M35.3 16 Q50 13.5 64.7 16"),
    ],
}


class Look(NamedTuple):
    shape: str
    colour: str
    pattern: str


def draw_product(look: Look, seed: int = 0) -> Image.Image:
    """The seed varies what shoppers ignore: the shade, the pattern's scale and the backdrop."""
    random = np.random.default_rng(seed)
    colour = np.clip(np.array(COLOURS[look.colour]) * random.uniform(0.92, 1.08) + random.uniform(-8, 8, 3), 0, 255)
    plain = tuple(int(channel) for channel in colour)
    cloth = Image.new("RGB", (SIZE, SIZE), plain)
    cloth.paste(CREAM, mask=_pattern(look.pattern, random.uniform(18, 27)))
    paints = {"cloth": cloth, "trim": tuple(int(0.74 * channel) for channel in colour)}
    masks, shadow, shading = _layers(look.shape)
    picture = Image.new("RGB", (SIZE, SIZE), BACKDROPS[random.integers(len(BACKDROPS))])
    picture.paste((70, 60, 60), mask=shadow)
    for (paint, _, _), mask in zip(SHAPES[look.shape], masks, strict=True):
        picture.paste(paints[paint] if isinstance(paint, str) else paint, mask=mask)  # type: ignore[arg-type]
    picture.paste((30, 20, 40), mask=shading)
    return picture


def _pattern(name: str, period: float) -> Image.Image:
    """How much cream covers each pixel. Edges are ramps one pixel wide."""
    across = np.abs((np.arange(SIZE, dtype=np.float32) - SIZE / 2) % period - period / 2)
    x, y = across[None, :], across[:, None]

    def within(distance: np.ndarray, share: float) -> np.ndarray:
        return np.clip(share * period - distance + 0.5, 0, 1)

    if name == "stripes":
        cover = within(y, 0.18)
    elif name == "dots":
        cover = within(np.minimum(np.hypot(x, y), np.hypot(period / 2 - x, period / 2 - y)), 0.15)
    elif name == "checks":
        cover = 0.42 * (within(x, 0.23) + within(y, 0.23))
    else:
        cover = np.zeros(1)
    return _mask(np.broadcast_to(cover, (SIZE, SIZE)))


@cache
def _layers(shape: str) -> tuple[list[Image.Image], Image.Image, Image.Image]:
    """A mask for each part, the shadow on the backdrop, and the shading that rounds the product."""
    masks = [_outline(width, path) for _, width, path in SHAPES[shape]]
    whole = np.max([np.asarray(mask) for mask in masks], axis=0) / 255
    soft = np.asarray(_mask(whole).filter(ImageFilter.GaussianBlur(9))) / 255
    shadow = 0.3 * np.roll(soft, (8, 3), axis=(0, 1))
    shading = whole * (0.26 * (1 - np.roll(soft, (-3, -5), axis=(0, 1))) + np.linspace(-0.03, 0.07, SIZE))
    return masks, _mask(shadow), _mask(shading)


def _outline(width: float, path: str) -> Image.Image:
    """Drawn four times too large and reduced, which smooths its edges."""
    points: list[np.ndarray] = []
    scale, step = 4 * SIZE / 100, np.linspace(0, 1, 24)[:, None]
    for command in path.replace("L", "|").replace("Q", "|").removeprefix("M").split("|"):
        *bend, end = scale * np.array(command.split(), float).reshape(-1, 2)
        points.extend((1 - step) ** 2 * points[-1] + 2 * step * (1 - step) * bend[0] + step**2 * end if bend else [end])
    mask = Image.new("L", (4 * SIZE, 4 * SIZE))
    pen, line = ImageDraw.Draw(mask), [(x, y) for x, y in points]
    if width:
        pen.line(line, 255, round(width * scale))
        for point in line:
            pen.circle(point, width * scale / 2, 255)
    else:
        pen.polygon(line, 255)
    return mask.reduce(4)


def _mask(cover: np.ndarray) -> Image.Image:
    return Image.fromarray((255 * cover.clip(0, 1)).astype(np.uint8))
