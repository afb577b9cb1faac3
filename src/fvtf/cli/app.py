"""The commands, and the options that come before any of them."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Context, Exit, Option, Typer

import fvtf
from fvtf.cli import demo, keeping, research, scoring, training
from fvtf.cli.library import import_library

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Start with `fvtf demo`. `fvtf COMMAND --help` lists a command's options.",
)


def _version(asked: bool) -> None:
    if asked:
        print(f"fvtf {fvtf.__version__}", flush=True)
        raise Exit


@app.callback()
def before(
    context: Context,
    plugin: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A Python file that registers a model. Repeatable.")
    ] = None,
    version: Annotated[bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    """Calibrated click probabilities and recommendations from events, a catalogue and pictures."""
    context.call_on_close(sys.stdout.flush)  # in here, a closed pipe ends the command quietly
    for path in plugin or ():
        import_library()
        fvtf.models.load_plugin(path)


for command in (
    demo.demo,
    training.train,
    scoring.predict,
    scoring.evaluate,
    scoring.recommend,
    scoring.similar,
    scoring.explain,
    keeping.add,
    keeping.remove,
    training.update,
    keeping.info,
    keeping.serve,
    keeping.export,
    research.compare,
    research.reproduce,
    research.posters,
):
    app.command()(command)
