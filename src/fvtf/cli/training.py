"""The commands that change weights."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import fvtf
from fvtf.cli.library import load, together
from fvtf.cli.options import Device, Encoding, Model, Table, table_argument
from fvtf.cli.plan import Plan, takes_plan
from fvtf.config import DEFAULT_MODEL, Config
from fvtf.models import NAMES

if TYPE_CHECKING:
    from fvtf.pipeline.api import Recommender


@takes_plan
def train(
    plan: Plan,
    *,
    out: Annotated[Path, Option(metavar="MODEL", help="The model folder to write.")],
    model: Annotated[
        str | None,
        Option(metavar="NAME", help=f"One of {', '.join(NAMES)}, or a plugin's.  [default: {DEFAULT_MODEL}]"),
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from where an interrupted run stopped.")] = False,
    fresh: Annotated[bool, Option("--fresh", help="Drop all that MODEL was told in use, but erasures.")] = False,
) -> None:
    """Train a model on events, and save it.

    The roles and kinds of the columns are inferred, and printed before training starts. A model that is in
    MODEL already hands on all that was added to it or removed from it.
    """
    if model is not None:
        plan.settings["model"] = model
    train_into(plan, out, resume, fresh)


def train_into(plan: Plan, out: Path, resume: bool = False, fresh: bool = False) -> Recommender:
    with together(plan.device):
        from fvtf.console import say
        from fvtf.rankers import recipe_of
        from fvtf.storage.destination import check_destination

        check_destination(out)
        recipe_of(Config.parse(plan.settings))  # a wrong setting is refused before the data is read
        model = fvtf.train(plan.read(), out=out, resume=resume, fresh=fresh, **plan.settings)
        say(f"Saved the model in {out}.")
        return model


def update(
    model: Model,
    events: Annotated[Table | None, table_argument("EVENTS", "New events.")] = None,
    encoding: Encoding = None,
    device: Device = "auto",
) -> None:
    """Train further, on new events and on those added since."""
    with together(device) as first:
        load(model, device, live=first).update(events, encoding=encoding)
