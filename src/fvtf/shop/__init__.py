"""A generated shop whose customers' tastes depend on how its products look."""

from fvtf.shop.drawing import COLOURS, PATTERNS, SHAPES, Look, draw_product
from fvtf.shop.files import Shop, write_shop

__all__ = ["COLOURS", "PATTERNS", "SHAPES", "Look", "Shop", "draw_product", "write_shop"]
