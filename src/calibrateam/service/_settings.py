"""How a service is set up. Its workers get this through the environment."""

from pydantic import BaseModel, ConfigDict

from ..policy._pacing import Pace
from ..store._queue import USUAL_LEASE
from ..store._status import Bounds

VARIABLE = "CALIBRATEAM_SERVICE"
MOST_BYTES = 32 << 20
MOST_ROWS = 10_000


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True)

    store: str
    token: str
    pace: Pace = Pace()
    bounds: Bounds = Bounds()
    lease: float = USUAL_LEASE
    show: tuple[str, ...] = ()
    """The columns that reviewers see besides `text` and `image`."""
