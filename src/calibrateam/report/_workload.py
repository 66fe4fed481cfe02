"""A week's reviews, mistakes and cost, in sentences and as a table."""

import math
from collections.abc import Mapping

from .._base.words import amount
from ..evaluation._workload import Week, Workload
from ._document import Block, Cell, Grid
from ._figures import cell, in_full


def about(number: float, digits: int = 3) -> str:
    """A count or a sum of money, to the few digits that an estimate can bear."""
    if abs(number) < 100:
        return f"{number:.0f}" if abs(number) >= 10 or float(number).is_integer() else amount(number, 2)
    return f"{round(number, digits - 1 - math.floor(math.log10(abs(number)))):,.0f}"


def _reviews(number: float) -> str:
    return "no reviews" if number == 0 else f"{about(number)} review{'s' * (number != 1)}"


def _outcome(load: Workload) -> str:
    mistakes = "" if load.mistakes is None else f" and {in_full(load.mistakes, about, ' wrong answers')}"
    if load.cost is None:
        return _reviews(load.reviews) + mistakes
    money = (
        f"a profit of {in_full(-load.cost, about)}" if load.cost.high < 0 else f"a cost of {in_full(load.cost, about)}"
    )
    return f"{_reviews(load.reviews)}{mistakes}, for {money} in all"


def weeks_sentence(week: Week, names: Mapping[str, str]) -> str:
    """What each of some policies comes to. `names` says how the sentence calls them."""
    loads = [f"{names[load.policy]} comes to {_outcome(load)}" for load in week.policies if load.policy in names]
    return f"At {week.items:,.0f} items a week, {'; '.join(loads)}."


def week_sentence(week: Week, policy: str) -> str:
    """What one of the policies comes to and, where that is known, the reviews that it saves over thresholding."""
    own = next(load for load in week.policies if load.policy == policy)
    sentence = f"At {week.items:,.0f} items a week, expect {_outcome(own)}."
    if (needs := week.thresholding_needs) is None:
        return sentence
    as_well = "make as few mistakes" if own.cost is None else "keep the cost of mistakes as low"
    if needs.estimate is None or needs.low is None:
        doubt = "" if needs.low is None else f", though {about(needs.low)} a week cannot be ruled out"
        return f"{sentence} No number of reviews was found with which thresholding would {as_well}{doubt}."
    span = f"at least {about(needs.low)}" if needs.high is None else f"{about(needs.low)} to {about(needs.high)}"
    span = "a rough guess, on so little data" if needs.high is None and not needs.low else span
    saved = f", so this policy saves about {about(needs.estimate - own.reviews, 2)}" * (needs.low > own.reviews)
    return f"{sentence} To {as_well}, thresholding needs {_reviews(needs.estimate)} a week ({span}){saved}."


def week_blocks(week: Week | None, titles: Mapping[str, str]) -> list[Block]:
    """`titles` names the policies to show."""
    if week is None:
        return []
    loads = [load for load in week.policies if load.policy in titles]
    costs = [load.cost for load in loads if load.cost is not None]
    is_profit = any(cost.high < 0 for cost in costs)
    rows = [
        [Cell(titles[load.policy]), Cell(about(load.reviews)), cell(load.mistakes, about)]
        + [cell(load.cost and (-load.cost if is_profit else load.cost), about)] * bool(costs)
        for load in loads
    ]
    columns = ["", "Reviews a week", "Wrong answers a week"]
    columns += ["Profit a week" if is_profit else "Cost a week"] * bool(costs)
    caption = f"At {week.items:,.0f} items a week. The 95% intervals are for the average week; single weeks vary more."
    return [Grid(columns, rows, caption + " Money is in the unit of your costs, reviews included." * bool(costs))]
