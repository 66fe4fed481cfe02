"""Which items to send for review, and the table that says so."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from ..._base.arrays import Bools, Floats, Ints
from ..._base.errors import InputError
from ..._base.options import as_share, as_whole
from ...data import LOGGED, ReviewLog, find_column
from ...policy._budget import Draws, ask_at_most, draws_from_ids, places
from ...policy._format import RUNGS, PolicyFile
from ._decide import Answers, answer, check_max_reviews


@dataclass(frozen=True)
class Terms:
    """The options of one run of a policy."""

    budget: float | None = None
    explore: float | None = None
    max_reviews: int = 1

    @classmethod
    def checked(cls, policy: PolicyFile, budget: float | None, explore: float | None, max_reviews: int) -> "Terms":
        terms = cls(
            None if budget is None else as_share(budget, "budget"),
            None if explore is None else as_share(explore, "explore"),
            as_whole(max_reviews, "max_reviews", 1),
        )
        check_max_reviews(policy, terms.max_reviews)
        limit = policy.budget if terms.budget is None else terms.budget
        if terms.explore is not None and limit is not None and terms.explore > limit:
            raise InputError(
                f"explore is {terms.explore:g}, but random reviews come out of the budget, which is {limit:g}. "
                "Explore less, or raise the budget."
            )
        return terms


@dataclass(frozen=True)
class Routes:
    asked: Bools
    random_chance: float
    """The chance with which each item that was not chosen on merit is asked all the same."""
    on_merit: Bools


def draws_of(log: ReviewLog, purpose: str = "") -> Draws:
    """Numbers that depend on the items' ids alone. Those for different purposes are independent."""
    return lambda rows: draws_from_ids(log.items.names(rows), purpose)


def worth_asking(policy: PolicyFile, answers: Answers, draws: Draws) -> Bools:
    """Whether a review would pay, whatever the budget."""
    again = (answers.priority > policy.review_cost) & (policy.strategy != "model")
    return np.where(answers.reviewed, again, policy.worthwhile.asks(answers.priority, draws))


def route(policy: PolicyFile, log: ReviewLog, answers: Answers, terms: Terms) -> Routes:
    """Ask by the stored cutoff or, under a budget, the best of the batch; then add the random reviews."""
    draws, explore = draws_of(log), terms.explore or 0
    if (
        terms.budget is None
        and log.items.column is None
        and len(log) == 1
        and not answers.reviewed[0]
        and is_drawn(policy, answers.priority[0])
    ):
        # Items without ids that come one at a time would all draw the same lot, and be asked always or never.
        raise InputError(
            "The policy asks about only a share of the items with these very scores, and draws them by id. "
            "Give the item a distinct id, in a key or column named item."
        )
    worthwhile = worth_asking(policy, answers, draws)
    if terms.budget is not None:
        n_places = places(terms.budget, len(log))
        n_random = min(n_places, random_places(explore, len(log)))
        on_merit = ask_at_most(answers.priority, worthwhile, n_places - n_random, draws)
        return with_random(log, on_merit, answers.reviewed, n_random)

    # Where a share m is asked on merit and `explore` of the rest at random, m + (1 - m) * explore is the budget.
    budget = 1 if policy.budget is None else policy.budget
    part = 1 if not explore or budget == 1 else (budget - explore) / (1 - explore) / budget
    on_merit = worthwhile & policy.ladder[int(RUNGS * part + 1e-9)].asks(answers.priority, draws)
    asked = on_merit.copy()
    if explore:
        rest = np.flatnonzero(~on_merit & ~answers.reviewed)
        asked[rest] = draws_of(log, "explore")(rest) < explore
    return Routes(asked, explore, on_merit)


def is_drawn(policy: PolicyFile, priority: float) -> bool:
    """Whether the stored cutoffs leave an item of this priority to a lot."""
    cutoffs = (policy.worthwhile, policy.ladder[-1])
    in_reach = all(priority >= cutoff.priority for cutoff in cutoffs)
    return in_reach and any(priority == cutoff.priority and 0 < cutoff.tie_share < 1 for cutoff in cutoffs)


def random_places(explore: float, n_items: int) -> int:
    """How many reviews go to exploring. It is at least one, so that no item's chance is 0."""
    return max(round(explore * n_items), int(explore > 0))


def with_random(log: ReviewLog, on_merit: Bools, reviewed: Bools, n_random: int) -> Routes:
    rest = ~on_merit & ~reviewed
    if not n_random or not rest.any():
        return Routes(on_merit, 0, on_merit)
    at_random = ask_at_most(np.zeros(len(log)), rest, n_random, draws_of(log, "explore"))
    return Routes(on_merit | at_random, float(at_random.sum() / rest.sum()), on_merit)


def decisions(policy: PolicyFile, log: ReviewLog, terms: Terms) -> pl.DataFrame:
    """The table that `apply` returns."""
    answers = answer(policy, log, terms.max_reviews)
    return tabulate(policy, log, answers, route(policy, log, answers, terms), terms)


def tabulate(policy: PolicyFile, log: ReviewLog, answers: Answers, routes: Routes, terms: Terms) -> pl.DataFrame:
    status = routes.asked + np.uint32(2) * (answers.reviewed & ~routes.asked)
    columns = {
        "item": log.items.ids,
        "action": pl.Series(["auto", "ask", "reviewed"]).gather(status),
        "label": pl.Series(policy.actions).gather(answers.action.astype(np.uint32)),
        "confidence": answers.confidence,
        **{f"p_{name}": answers.probs[:, k] for k, name in enumerate(policy.classes)},
        "priority": answers.priority,
    }
    if terms.explore is not None:
        columns |= {"review_prob": _review_prob(log, answers, routes)} | _inputs(policy, log, set(columns))
    return pl.DataFrame(columns)


def count_actions(parts: Iterable[pl.DataFrame]) -> dict[str, int]:
    """How many items some decisions hold, and how many have each action."""
    items = ask = reviewed = 0
    for part in parts:
        items += len(part)
        ask += int((part["action"] == "ask").sum())
        reviewed += int((part["action"] == "reviewed").sum())
    return {"items": items, "auto": items - ask - reviewed, "ask": ask, "reviewed": reviewed}


def _review_prob(log: ReviewLog, answers: Answers, routes: Routes) -> Floats:
    """An item that came with a vote keeps the chance that it came with; without one, its review was certain."""
    before = np.ones(len(log))
    if column := find_column(log.items.table, "review_prob"):
        before = np.nan_to_num(log.items.numbers(column), nan=1)
    return np.where(answers.reviewed, before, np.where(routes.on_merit, 1, routes.random_chance))


def _inputs(policy: PolicyFile, log: ReviewLog, taken: set[str]) -> dict[str, Floats | pl.Series]:
    """What the next plan needs of the items: the scores as logged, the features and the stake."""
    columns: dict[str, Floats | pl.Series] = {}
    for stem, probs in zip(
        [LOGGED, *(f"{name}_" for name in policy.models)], (log.probs, *log.other_probs), strict=True
    ):
        if stem == LOGGED and policy.scores == "top":
            top: Ints = probs.argmax(axis=1)
            columns |= {
                stem + "prediction": pl.Series(policy.classes).gather(top),
                stem + "confidence": probs.max(axis=1),
            }
        else:
            columns |= {f"{stem}p_{name}": probs[:, k] for k, name in enumerate(policy.classes)}
    table = log.items.table
    categories = {feature.name for feature in policy.features if feature.levels is not None}
    for name in filter(None, [*(feature.name for feature in policy.features), policy.stake]):
        column = find_column(table, name) or name
        if name not in categories:
            values = pl.Series(log.items.numbers(column), nan_to_null=True)
        else:
            levels, codes = log.items.levels(column)
            values = pl.Series([*levels, None], dtype=pl.String).gather(codes)
        columns[LOGGED + name if name in taken else name] = values
    return columns
