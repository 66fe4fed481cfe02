"""How the rules of a guarantee did on the certifying items."""

from .._base.stored import Stored
from ..policy._guarantee import Promise
from ..policy._strategies import Strategy
from ..stats._intervals import Interval


class RuleRates(Stored):
    """How one rule did on the certifying items. A rate is null where none of them counts towards it."""

    strategy: Strategy
    miss_weights: dict[str, float]
    """For each class with a floor: how many times its usual cost a miss is taken to have."""
    review_share: float
    error: Interval | None
    recall: dict[str, Interval | None]
    false_alarms: dict[str, Interval | None]
    """The share of the other items that are answered as if they were of the class."""
    cost: Interval | None
    """With that of the reviews."""


class Shortfall(Stored):
    """What could be done instead, where nothing is certified."""

    budget_needed: float | None
    """The share of reviews at which the promise is certified, where only the budget stands in the way."""
    attainable: Promise | None
    """The nearest promise that this log does certify."""
    attainable_rule: RuleRates | None
    more_items: int | None
    """Roughly how many more, labelled like the log's, would give four chances in five; null if none might."""
    missed: list[str]
    """The bounds that even the safest rule probably broke on the certifying items."""
    n_without_truth: int
    """Items that counted as mistakes because they have no truth, and no logged chance of one."""
