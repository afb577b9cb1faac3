"""The one registry of models. A model's file is imported only when the model is used."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import TYPE_CHECKING

from fvtf.config import Recipe, Strict
from fvtf.errors import ConfigError
from fvtf.extras import needs_extra

if TYPE_CHECKING:
    from fvtf.models.base import Network


_BUILT_IN = {
    "fvtf-plus": "plus:Plus",
    "fvtf": "fvtf:FVTF",
    "lr": "lr:LR",
    "fm": "fm:FM",
    "wide-deep": "wide_deep:WideDeep",
    "deepfm": "deepfm:DeepFM",
    "xdeepfm": "xdeepfm:XDeepFM",
    "autoint": "autoint:AutoInt",
    "hoafm": "hoafm:HoAFM",
    "ehafm": "ehafm:EHAFM",
    "mlfm": "mlfm:MLFM",
    "vbpr": "vbpr:VBPR",
    "dicm": "dicm:DICM",
    "cmbf": "cmbf:CMBF",
}
NAMES = tuple(_BUILT_IN)
_registered: dict[str, type[Network]] = {}


def network_class(name: str) -> type[Network]:
    if name in _registered:
        return _registered[name]
    if name not in _BUILT_IN:
        raise ConfigError(
            f"There is no model {name!r}. The models are: {', '.join([*NAMES, *_registered])}. "
            "For one of your own, name its file at each use: fvtf --plugin FILE.py ..."
        )
    module, attribute = _BUILT_IN[name].split(":")
    with needs_extra("train"):
        return getattr(importlib.import_module(f"{__name__}.{module}"), attribute)


def register[NetworkClass: type[Network]](name: str) -> Callable[[NetworkClass], NetworkClass]:
    """A class decorator that makes your own Network known by `name`."""
    if not isinstance(name, str):
        raise ConfigError('register needs the model\'s name, as in @register("my-model").')
    if name in _BUILT_IN:
        raise ConfigError(f"{name!r} is the name of a built-in model. Register yours under another.")

    def add(network: NetworkClass) -> NetworkClass:
        from fvtf.models.base import Network

        if not (isinstance(network, type) and issubclass(network, Network)):
            raise ConfigError(f"The model {name!r} must be a subclass of fvtf.models.base.Network.")
        if not (isinstance(network.Settings, type) and issubclass(network.Settings, Strict)):
            raise ConfigError(f"The Settings of {name!r} must be a subclass of fvtf.config.Strict.")
        if not isinstance(network.recipe, Recipe):
            raise ConfigError(f"The recipe of {name!r} must be a fvtf.config.Recipe, such as Recipe(epochs=4).")
        _registered[name] = network
        return network

    return add


def load_plugin(path: str | Path) -> None:
    """Run a Python file that registers one or more models. It can import the files beside it, as a script can."""
    path = Path(path)
    if not path.is_file():
        raise ConfigError(f"The plugin {path} is not a file. Give the path of a Python file.")
    loader = SourceFileLoader(f"fvtf_plugin_{path.stem}", str(path))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec is not None
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)  # pydantic looks annotations up there
    before = dict(_registered)
    sys.path.append(str(path.resolve().parent))  # last, so that none of its neighbours hides a library
    try:
        loader.exec_module(module)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f" at line {lines[-1]}" if lines else ""
        raise ConfigError(f"The plugin {path} failed{place}: {type(error).__name__}: {error}") from error
    if _registered == before:
        raise ConfigError(f'The plugin {path} registers no model. Put @fvtf.models.register("name") above its class.')
