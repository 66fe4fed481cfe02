"""How a service is set up. Its workers get this through the environment."""

from pydantic import BaseModel, ConfigDict

from ..policy._pacing import Pace
from ..store._queue import USUAL_LEASE
from ..store._status import Bounds

VARIABLE = "CALIBRATEAM_SERVICE"
STUDIO_TOKEN = "LABEL_STUDIO_API_KEY"
MOST_BYTES = 32 << 20
MOST_ROWS = 10_000


class StudioSettings(BaseModel):
    """The link to Label Studio. Times are in seconds."""

    model_config = ConfigDict(frozen=True)

    project: str
    token: str
    service: str
    """Our own address, as Label Studio reaches it."""
    interval: float = 10
    """From one round to the next."""
    lag: float = 60
    """The longest that a change is taken to need before it appears there."""
    recheck: float = 300
    """An open task is looked at so often even if no change is listed, since a deletion never is."""


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True)

    store: str
    token: str
    pace: Pace = Pace()
    bounds: Bounds = Bounds()
    lease: float = USUAL_LEASE
    show: tuple[str, ...] = ()
    """The columns that reviewers see besides `text` and `image`."""
    label_studio: StudioSettings | None = None
