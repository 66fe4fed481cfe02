"""calibrateam serve."""

import os
import secrets
from typing import Annotated

import typer

from .._base.errors import InputError
from ._options import AlarmError, AlarmRecall, Config, MaxReviews, floors, names, share_option
from ._shell import say

TOKEN = "CALIBRATEAM_TOKEN"


def serve(
    policy: Annotated[
        str | None,
        typer.Argument(metavar="[POLICY]", help="The policy.json that plan wrote. By default, the store's live one."),
    ] = None,
    store: Annotated[
        str, typer.Option(metavar="FILE|URL", help="A SQLite file, which is made if need be, or a PostgreSQL URL.")
    ] = "desk.db",
    port: Annotated[int, typer.Option(metavar="N", min=1, max=65535, help="The port to listen on.")] = 8000,
    host: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="Where to listen. By default only this computer can connect."),
    ] = "127.0.0.1",
    workers: Annotated[int, typer.Option(metavar="N", min=1, help="How many processes answer requests.")] = 1,
    budget: Annotated[
        float | None, share_option("The largest share of items to review. By default, the policy's.")
    ] = None,
    explore: Annotated[
        float | None, share_option("Review this share at random. By default a tenth of the budget, up to 2%.")
    ] = None,
    audit: Annotated[float | None, share_option("Draw this share of items to get a truth for; by default 2%.")] = None,
    max_reviews: MaxReviews = 1,
    max_error: AlarmError = None,
    min_recall: AlarmRecall = None,
    show: Annotated[
        list[str] | None, typer.Option(metavar="COLUMNS", help="What reviewers see besides text and image.")
    ] = None,
    lease: Annotated[
        float, typer.Option(metavar="SECONDS", min=1, help="How long an item waits for a reviewer who has left.")
    ] = 600,
    label_studio: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Send reviews to this project, with the token in LABEL_STUDIO_API_KEY."),
    ] = None,
    public_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Where Label Studio reaches this service, if not at --host.")
    ] = None,
    config: Config = None,
) -> None:
    """Run a policy as a service, with pages for reviewers and the operator, and keep the log in a store.

    The API and the operator's page need the token in the environment variable CALIBRATEAM_TOKEN. Without one, a token
    is made and printed.
    """
    from ..store._address import require_extra

    require_extra()
    from ..policy._pacing import Pace
    from ..service._app import run
    from ..service._settings import STUDIO_TOKEN, Settings, StudioSettings
    from ..service._starting import prepare, url_of
    from ..store._status import Bounds

    given = os.environ.get(TOKEN, "").strip()
    studio = None
    if label_studio is not None:
        token = os.environ.get(STUDIO_TOKEN, "").strip()
        studio = StudioSettings(project=label_studio, token=token, service=public_url or url_of(host, port))
    elif public_url is not None:
        raise InputError("--public-url is for Label Studio's webhook. Give --label-studio too, or leave it out.")
    settings = Settings(
        store=store,
        token=given or secrets.token_urlsafe(24),
        pace=Pace(budget, explore, audit, max_reviews),
        bounds=Bounds(max_error, floors(min_recall)),
        lease=lease,
        show=tuple(names(show)),
        label_studio=studio,
    )
    for text in prepare(settings, policy, host, port):
        say(text, aside=True)
    if not given:
        say(f"{TOKEN} is not set, so until the service stops the token is {settings.token}", aside=True)
    run(settings, host, port, workers)
