"""What to train on, and how: the options of train and compare, merged with --config and --set."""

import functools
import inspect
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from pydantic import Field
from typer import Option

import fvtf
from fvtf.cli.options import Encoding, Events, Images, Items, Users, Valid, Vectors, assignments, vector_files
from fvtf.config import Config, DataConfig, Device, Effort, Split
from fvtf.errors import ConfigError

if TYPE_CHECKING:
    from fvtf.io.dataset import Dataset


class Plan(NamedTuple):
    """The arguments of `fvtf.Dataset` and the settings of `fvtf.train`."""

    data: dict[str, Any]
    settings: dict[str, Any]

    @property
    def device(self) -> str:
        return self.settings.get("device", "auto")

    def read(self) -> Dataset:
        return fvtf.Dataset(**self.data)


def make_plan(
    events: Events,
    *,
    items: Items = None,
    users: Users = None,
    images: Images = None,
    vectors: Vectors = None,
    valid: Valid = None,
    split: Annotated[Split | None, Option(help="How to cut EVENTS 8:1:1. By time, where there are times.")] = None,
    columns: Annotated[
        str | None, Option(metavar="NAMES", help="Of EVENTS, if it has no header, such as user,item,rating.")
    ] = None,
    user_col: Annotated[str | None, Option(metavar="COLUMN", help="The user column, if it is not inferred.")] = None,
    item_col: Annotated[str | None, Option(metavar="COLUMN", help="The item column.")] = None,
    label_col: Annotated[list[str] | None, Option(metavar="COLUMN", help="The label. Repeat it for goals.")] = None,
    time_col: Annotated[str | None, Option(metavar="COLUMN", help="The time column.")] = None,
    session_col: Annotated[str | None, Option(metavar="COLUMN", help="A visit, and the user of a guest.")] = None,
    order_col: Annotated[str | None, Option(metavar="COLUMN", help="Equal for lines bought together.")] = None,
    request_col: Annotated[str | None, Option(metavar="COLUMN", help="Equal for rows shown together.")] = None,
    position_col: Annotated[str | None, Option(metavar="COLUMN", help="Where the item was shown.")] = None,
    weight_col: Annotated[str | None, Option(metavar="COLUMN", help="How many rows this one stands for.")] = None,
    impressions_col: Annotated[
        str | None, Option(metavar="COLUMN", help="Of aggregated rows, whose label is a number of clicks.")
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="RULE", help="The labels that are clicks, such as '>3' or cart,purchase.")
    ] = None,
    negative: Annotated[str | None, Option(metavar="RULE", help="The labels that are not. Else all others.")] = None,
    ignore: Annotated[list[str] | None, Option(metavar="COLUMN", help="A column to leave out. Repeatable.")] = None,
    encoding: Encoding = None,
    effort: Annotated[Effort | None, Option(help="Time against accuracy.  [default: normal]")] = None,
    epochs: Annotated[int | None, Option(min=1, metavar="N", help="The most passes over the events.")] = None,
    seed: Annotated[int | None, Option(min=0, metavar="N", help="Fixes every random choice.  [default: 0]")] = None,
    image_encoder: Annotated[str | None, Option(metavar="NAME", help="A pretrained model's name or folder.")] = None,
    text_encoder: Annotated[str | None, Option(metavar="NAME", help="The same for text.")] = None,
    device: Annotated[Device | None, Option(help="Where to compute.  [default: auto]")] = None,
    config: Annotated[Path | None, Option(metavar="FILE", help="Settings in TOML.")] = None,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="One setting, such as data.kinds.zip=categorical. Repeatable."),
    ] = None,
) -> Plan:
    """Options win over --set, and --set over --config."""
    flags = {name: value for name, value in locals().items() if value not in (None, [])}
    tree = _read_config(config) if config else {}
    for key, text in assignments("--set", changes, "recipe.batch=1024").items():
        _put(tree, key, _value(key, text))
    for name, value in flags.items():
        if name in (*Config.model_fields, *DataConfig.model_fields):
            _put(tree, f"data.{name}" if name in DataConfig.model_fields else name, value)
    _Tree.parse(tree)
    if valid and tree.get("split"):
        raise ConfigError("--valid and --split both choose the validation events. Give one of them.")
    files = {"events": events, "items": items, "users": users, "images": images, "valid": valid}
    return Plan({**files, "vectors": vector_files(vectors), **tree.pop("data", {})}, tree)


def takes_plan(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `make_plan`, and pass the result as its first argument."""
    shared = inspect.signature(make_plan).parameters
    events, *options = shared.values()
    _, *own = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def with_plan(**values: Any) -> None:
        command(make_plan(**{name: values.pop(name) for name in shared}), **values)

    with_plan.__signature__ = inspect.Signature([events, *own, *options])  # type: ignore[attr-defined]
    return with_plan


class _Tree(Config):
    data: DataConfig = Field(default_factory=DataConfig)


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"--config {path} cannot be read ({error.strerror}). Check the path.") from None
    except ValueError as error:
        raise ConfigError(f'--config {path} is not TOML: {error}. Write lines such as effort = "quick".') from None


def _value(key: str, text: str) -> Any:
    """A value as TOML spells it, or else bare text. Column names and rules stay text, though they may look like 1."""
    if key.startswith("data.") and not text.startswith(("[", "{", '"')):
        return [text] if key == "data.ignore" else text
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _put(tree: dict[str, Any], key: str, value: Any) -> None:
    *path, last = key.split(".", 2 if key.startswith("data.kinds.") else -1)  # a column's name may hold dots
    for name in path:
        tree = tree.setdefault(name, {})
        if not isinstance(tree, dict):
            raise ConfigError(f"There is no setting {key}: {name} is set to {tree!r}, and has no parts.")
    tree[last] = value
