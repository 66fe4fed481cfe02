"""The program and its commands."""

import sys
from typing import Annotated

import typer

from .._base.files import cleaning_up_on_signals
from ._apply import apply
from ._audit import audit
from ._demo import demo
from ._estimate import estimate
from ._evaluate import evaluate
from ._failures import reporting_failures, supervised
from ._options import Command
from ._plan import plan
from ._reproduce import reproduce
from ._serve import serve
from ._store import export, store

app = typer.Typer(
    help="Find, prove and deploy the best way to team a classifier with human reviewers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _command in (demo, plan, apply, audit, estimate, evaluate, serve, export, reproduce):
    app.command(cls=Command)(_command)
app.add_typer(store, name="store")


def _show_version(asked: bool) -> None:
    if asked:
        from .. import __version__

        print(f"calibrateam {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show it and exit.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Run a command in this process."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    with cleaning_up_on_signals(), reporting_failures():
        app(arguments, prog_name="calibrateam")


def program() -> None:
    """Run the command line as a process of its own, which ends with status 2 however it fails."""
    supervised(main)
