"""A model folder behind HTTP, with a page on which to judge it by eye. Needs the `serve` extra."""

from fvtf.extras import needs_extra

with needs_extra("serve"):
    from fvtf.serving.server import serve

__all__ = ["serve"]
