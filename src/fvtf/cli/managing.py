"""The commands that keep a model in use: change its catalogue, look into it, serve it, export it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Option

from fvtf.cli.library import load
from fvtf.cli.options import (
    Device,
    Encoding,
    Images,
    Items,
    Json,
    Model,
    Results,
    Table,
    Users,
    Vectors,
    table_option,
    vector_files,
)
from fvtf.errors import ConfigError
from fvtf.extras import needs_extra


def add(
    model: Model,
    items: Items = None,
    users: Users = None,
    images: Images = None,
    vectors: Vectors = None,
    events: Annotated[Table | None, table_option("Events, which count as history at once.")] = None,
    relist: Annotated[list[str] | None, Option(metavar="ID", help="A delisted item to list again. Repeatable.")] = None,
    encoding: Encoding = None,
    device: Device = "auto",
) -> None:
    """Insert or change items, users, pictures and events.

    They take effect at once, with no training.
    """
    if not (items or users or images or vectors or events or relist):
        raise ConfigError("There is nothing to add. Give --items, --users, --images, --vectors, --events or --relist.")
    files, loaded = vector_files(vectors), load(model, device, live=True)
    before, tables = loaded.info(), {"items": items or None, "users": users or None, "events": events}
    stored = loaded.add(**tables, images=images, vectors=files, relist=relist or (), encoding=encoding)
    after = loaded.info()
    sizes = ", ".join(
        f"{after[name]:,} {name} ({after[name] - before[name]:+,})" for name in ("items", "users", "events")
    )
    _tell("Took in", stored, f" The model now has {sizes}.")


def remove(
    model: Model,
    item: Annotated[list[str] | None, Option(metavar="ID", help="An item to delist. Repeatable.")] = None,
    user: Annotated[list[str] | None, Option(metavar="ID", help="A user to erase. Repeatable.")] = None,
) -> None:
    """Delist items, or erase what is stored about users."""
    if not (item or user):
        raise ConfigError("There is nothing to remove. Give --item ID or --user ID.")
    _tell("Removed", load(model, "cpu", live=True).remove(items=item or (), users=user or ()))


def rollback(model: Model) -> None:
    """Go back to the model before the last training or update.

    All that was added or removed since then is kept.
    """
    from fvtf.console import say

    load(model, "cpu", live=True).rollback()
    say(f"{model} has its earlier model again, with all later writes.")


def events(model: Model, out: Results = None) -> None:
    """Write out every event that a model holds."""
    from fvtf.cli import output

    output.check_destination(out)
    loaded = load(model, "cpu")
    with loaded.store.writing_out(out):
        output.give_table([loaded.events()], out)


def info(model: Model, as_json: Json = False) -> None:
    """Show what a model is, knows and measured."""
    from fvtf.cli import output

    output.give(load(model).info(), output.portrait, as_json)


def serve(
    model: Model,
    host: Annotated[str, Option(metavar="ADDRESS", help="Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="The port.")] = 8000,
    token: Annotated[
        str | None, Option(envvar="FVTF_TOKEN", metavar="SECRET", help="The bearer token that requests must carry.")
    ] = None,
    read_token: Annotated[
        str | None,
        Option(envvar="FVTF_READ_TOKEN", metavar="TOKEN", help="A second token, for web pages. It allows only lists."),
    ] = None,
    allow_origin: Annotated[
        list[str] | None, Option(metavar="URL", help="A site whose pages may call the server. Repeatable.")
    ] = None,
    workers: Annotated[int, Option(min=1, metavar="N", help="Processes that share the port and the model.")] = 1,
    device: Device = "auto",
) -> None:
    """Serve the HTTP API and the web page."""
    from fvtf import serving

    origins = allow_origin or ()
    serving.serve(
        model, host, port, token=token, read_token=read_token, allow_origin=origins, workers=workers, device=device
    )


def export(model: Model, out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")]) -> None:
    """Write ONNX files that score without PyTorch."""
    with needs_extra("export"):
        from fvtf.export import export

    export(load(model, "cpu"), out)


def _tell(verb: str, counts: Mapping[str, int], more: str = "") -> None:
    from fvtf.console import say

    parts = [f"{count:,} {name.removesuffix('s') if count == 1 else name}" for name, count in counts.items() if count]
    say(f"{verb} {', '.join(parts) or 'nothing'}.{more}")
