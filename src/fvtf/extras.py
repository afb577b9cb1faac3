"""Features whose libraries are installed as extras."""

from collections.abc import Iterator
from contextlib import contextmanager

from fvtf.errors import ConfigError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an optional feature, so that a missing library gives the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"This needs {error.name}, which is not installed. In the fvtf checkout, run: pip install '.[{extra}]'"
        ) from error
