"""calibrateam demo."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from .._base.errors import InputError
from ._options import AsJson
from ._shell import check_folder, deliver, progress, say


def demo(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to write the log, the plan and the decisions.")
    ] = Path("demo"),
    as_json: AsJson = False,
    serve: Annotated[
        bool, typer.Option("--serve", help="Run the team instead, with a queue of simulated posts to review.")
    ] = False,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=65535, help="With --serve: the port; by default 8000.")
    ] = None,
) -> None:
    """Plan and apply on a simulated moderation log."""
    check_folder(out)
    if serve and as_json:
        raise InputError("--serve runs until it is stopped, and has no result to print. Leave out --json.")
    if serve:
        _serve(out, port or 8000)
        return
    if port is not None:
        raise InputError("--port says where the demo's service listens. Add --serve.")
    from ..experiments._demo import run_demo

    with progress(quiet=as_json):
        result, files = run_demo(out)
    deliver(result, out, as_json, files)
    if not as_json:
        log, folder = shlex.quote(str(files[0])), shlex.quote(str(out))
        say(f"The same plan by hand: calibrateam plan {log} --budget 0.2 --features kind --out {folder}")


def _serve(folder: Path, port: int) -> None:
    from ..store._address import require_extra

    require_extra()
    from ..experiments._demo_service import HOST, prepare_demo
    from ..service._app import run

    with progress():
        settings, links = prepare_demo(folder, port)
    say("The posts, the model and the earlier reviewers are all simulated. Open a link to sign in.")
    for purpose, link in links.items():
        say(f"  {purpose + ':':<19}{link}")
    say(f"In another terminal, try: calibrateam store status {shlex.quote(settings.store)}")
    print("Press Ctrl+C to stop.", flush=True)
    run(settings, HOST, port, 1)
