"""From a policy's step to the table that `apply` returns.

Items are first drafted, which needs no other item. The budget layer then finds one `Allocation` over all the drafts,
by which each is finished alone. A table that fits in memory is the case of a single draft.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

import numpy as np
import polars as pl

from .._base.arrays import Bools, Floats, Ints
from .._base.errors import InputError, quote
from .._base.options import as_names, as_share, as_whole
from .._base.stored import LARGEST
from ..data import LOGGED, ReviewLog, Table, find_column
from ._audits import AuditedAllocation, audit_claims, votes_for_audits, with_audits
from ._budget import Allocation, AuditClaims, Claims, Draws, Passes, allocate, draws_from_ids, places
from ._format import RUNGS, PolicyFile
from ._keeping import kept_columns
from ._step import first_priority, step
from ._strategies import BY_NAME, Step

# Working columns, under names that no header has.
_WORKING = _RANK, _WORTHWHILE, _REVIEWED, _LUCK = "\x1frank", "\x1fworthwhile", "\x1freviewed", "\x1fluck"
_REVIEW_PROB = "\x1freview_prob"
"""The chances that the items came with. A column that is merely kept may have the plain name."""
_FOR_AUDITS = tuple(f"\x1faudit {name}" for name in AuditClaims._fields)
CLAIM_COLUMNS = ("item", *_WORKING, *_FOR_AUDITS)
"""All that `claims_in` reads of a draft."""
_T = TypeVar("_T")


def budget_in_force(given: float | None, planned: float | None) -> float:
    """The run's budget, or else the planned one."""
    return next(budget for budget in (given, planned, 1) if budget is not None)


def check_room_to_explore(explore: float | None, budget: float) -> None:
    if explore is not None and explore > budget:
        raise InputError(
            f"explore is {explore:g}, but random reviews come out of the budget, which is {budget:g}. "
            "Explore less, or raise the budget."
        )


@dataclass(frozen=True)
class RunOptions:
    """The options of one run of a policy."""

    budget: float | None = None
    explore: float | None = None
    max_reviews: int = 1
    audit: float | None = None
    keep: Sequence[str] | None = None
    """The user's columns to carry along. With None, not even `model_version` is."""

    @classmethod
    def checked(
        cls,
        policy: PolicyFile,
        budget: float | None,
        explore: float | None,
        max_reviews: int,
        audit: float | None,
        keep: str | Sequence[str],
    ) -> "RunOptions":
        options = cls(
            None if budget is None else as_share(budget, "budget"),
            None if explore is None else as_share(explore, "explore"),
            as_whole(max_reviews, "max_reviews", 1),
            None if audit is None else as_share(audit, "audit"),
            as_names(keep, "keep"),
        )
        if options.max_reviews > 1 and BY_NAME[policy.strategy].vote_stands:
            raise InputError(
                f"Under this policy's strategy, {quote(policy.strategy)}, the first vote stands, so a second opinion "
                "has no value to weigh. Plan again with --strategy consult, on a log with votes, or leave out "
                "--max-reviews."
            )
        check_room_to_explore(options.explore, options.limit(policy))
        return options

    @property
    def writes_a_log(self) -> bool:
        return self.explore is not None or self.audit is not None

    def limit(self, policy: PolicyFile) -> float:
        return budget_in_force(self.budget, policy.budget)

    def random_share(self, policy: PolicyFile) -> float:
        """Of the items, reviewed at random. Audits add none where that would void a guarantee."""
        explore, audit = self.explore or 0, (self.audit or 0) * (policy.guarantee is None)
        return explore + votes_for_audits(audit, self.limit(policy) - explore)


def draws_of(log: ReviewLog, purpose: str = "") -> Draws:
    """Numbers that depend on the items' ids alone. Those for different purposes are independent."""
    return lambda rows: draws_from_ids(log.items.names(rows), purpose)


def claims_of(policy: PolicyFile, log: ReviewLog, priority: Floats, *, exploring: bool = False) -> Claims:
    """A first review pays above the policy's cutoff, and a further one above the cost of a review.

    An item that the model could not score comes before all others.
    """
    draws, reviewed = draws_of(log), log.reviewed
    priority = np.where(log.unscored & ~reviewed, 2 * LARGEST, priority)
    again = (priority > policy.review_cost) & (not BY_NAME[policy.strategy].never_asks)
    luck = draws_of(log, "explore")(np.arange(len(log))) if exploring else None
    return Claims(priority, np.where(reviewed, again, policy.worthwhile.asks(priority, draws)), reviewed, draws, luck)


def claims_in_run(policy: PolicyFile, log: ReviewLog, priority: Floats, options: RunOptions) -> Claims:
    """The same, with what a run's random reviews and audits need."""
    claims = claims_of(policy, log, priority, exploring=bool(options.explore) or options.audit is not None)
    if options.audit is None:
        return claims
    if find_column(log.items.table, "truth_prob") and (column := find_column(log.items.table, "audit")):
        raise log.items.table.error(
            "audits have been drawn among these items already, and a second draw would falsify their chances. Leave "
            "out --audit, and carry the first draw along with --keep audit,truth_prob,review_prob.",
            column,
        )
    first = first_priority(policy, log) if claims.reviewed.any() else priority
    # A budget of 0 only collects answers, and says nothing of where reviews go.
    budget = options.budget or policy.budget or 0
    luck = draws_of(log, "audit")(np.arange(len(log)))
    return replace(claims, audit=audit_claims(policy, log, first, budget, _logged_review_prob(log), luck))


def planned_allocation(policy: PolicyFile, explore: float = 0) -> Allocation:
    """The one that decides each item alone, by the cutoffs that spent the budget on the plan's log."""
    # Where a share m is asked on merit and `explore` of the rest at random, m + (1 - m) * explore is the budget.
    budget = 1 if policy.budget is None else policy.budget
    part = 1 if not explore or budget == 1 else (budget - explore) / (1 - explore) / budget
    return Allocation(policy.ladder[int(RUNGS * part + 1e-9)], explore, explore)


def asked_as_planned(policy: PolicyFile, log: ReviewLog, priority: Floats) -> Bools:
    """The items that `apply` asks about without a budget."""
    return planned_allocation(policy).on_merit(claims_of(policy, log, priority))


def chance_as_planned(policy: PolicyFile, priority: Floats | float) -> Floats:
    """The same for items that nobody has reviewed, as chances, before the lots that settle ties are drawn."""
    return np.asarray(np.minimum(policy.worthwhile.chance(priority), policy.ladder[-1].chance(priority)))


def allocation_for(policy: PolicyFile, options: RunOptions, passes: Passes, n_items: int) -> Allocation:
    budget, at_random = options.budget, options.random_share(policy)
    plain = planned_allocation(policy, at_random) if budget is None else allocate(passes, n_items, budget, at_random)
    return auditing(policy, options, passes, n_items, plain, exact=budget is not None)


def auditing(
    policy: PolicyFile, options: RunOptions, passes: Passes, n_items: int, plain: Allocation, *, exact: bool
) -> Allocation:
    """The allocation with the run's audits, if it has any."""
    if options.audit is None:
        return plain
    evenly = (options.explore or 0) / (options.random_share(policy) or 1)
    return with_audits(passes, n_items, plain, options.audit, evenly, exact=exact)


def one_part(claims: Claims) -> Passes:
    def passes(stage: str, work: Callable[[Claims], _T]) -> list[_T]:
        return [work(claims)]

    return passes


def decisions(policy: PolicyFile, log: ReviewLog, options: RunOptions) -> pl.DataFrame:
    """The table that `apply` returns."""
    stepped = step(policy, log, options.max_reviews)
    if options.budget is None and log.items.column is None and len(log) == 1 and not (log.reviewed | log.unscored)[0]:
        refuse_a_lot_without_an_id(policy, stepped.priority)
    claims = claims_in_run(policy, log, stepped.priority, options)
    allocation = allocation_for(policy, options, one_part(claims), len(log))
    return with_actions(tabulate(policy, log, stepped, options), claims, allocation)


def refuse_a_lot_without_an_id(policy: PolicyFile, priority: Floats) -> None:
    """Items without ids that come one at a time would all draw the same lot, and be asked always or never."""
    if 0 < chance_as_planned(policy, priority).item() < 1:
        raise InputError(
            "The policy asks about only a share of the items with these very scores, and draws them by id. "
            "Give the item a distinct id, in a key or column named item."
        )


def draft(policy: PolicyFile, log: ReviewLog, options: RunOptions) -> pl.DataFrame:
    """Some items' rows without their actions, and with their claims on the budget."""
    stepped = step(policy, log, options.max_reviews)
    claims = claims_in_run(policy, log, stepped.priority, options)
    working = {_RANK: claims.priority, _WORTHWHILE: claims.worthwhile, _REVIEWED: claims.reviewed, _LUCK: claims.luck}
    working |= dict(zip(_FOR_AUDITS, claims.audit or (), strict=False))
    columns = [pl.Series(name, values) for name, values in working.items() if values is not None]
    return tabulate(policy, log, stepped, options).hstack(columns)


def claims_in(drafted: pl.DataFrame) -> Claims:
    def draws(rows: Ints) -> Floats:
        return draws_from_ids(Table(drafted.select("item")[rows], "the items").text("item"))

    priority, worthwhile, reviewed = (drafted[name].to_numpy() for name in (_RANK, _WORTHWHILE, _REVIEWED))
    audit = AuditClaims(*(drafted[name].to_numpy() for name in _FOR_AUDITS)) if _FOR_AUDITS[0] in drafted else None
    luck = drafted[_LUCK].to_numpy() if _LUCK in drafted else None
    return Claims(priority, worthwhile, reviewed, draws, luck, audit)


def finished(allocation: Allocation, drafted: pl.DataFrame) -> pl.DataFrame:
    """A draft's part of the table that `apply` returns."""
    rows = drafted.drop(*_WORKING, *_FOR_AUDITS, strict=False)
    return with_actions(rows, claims_in(drafted), allocation)


def tabulate(
    policy: PolicyFile, log: ReviewLog, stepped: Step, options: RunOptions, also: Sequence[str] = ()
) -> pl.DataFrame:
    """Every column but `action` and those that the caller will `also` add. `with_actions` fills in the draws."""
    columns = {
        "item": log.items.ids,
        "label": pl.Series(policy.actions).gather(stepped.action),
        "confidence": stepped.confidence,
        **{f"p_{name}": stepped.probs[:, k] for k, name in enumerate(policy.classes)},
        "priority": stepped.priority,
    }
    written: list[str | None] = []
    if options.writes_a_log:
        columns[_REVIEW_PROB] = _logged_review_prob(log)
        if options.audit is not None:
            columns |= {"audit": np.zeros(len(log), bool), "truth_prob": np.zeros(len(log))}
        inputs = _inputs(policy, log, {"action", "review_prob", *columns})
        written = [find_column(log.items.table, name) for name in ("review_prob", *inputs)]
        columns |= inputs
    taken = {"action", *columns, *also}
    kept = [] if options.keep is None else kept_columns(log, options.keep, taken, written)
    return pl.DataFrame(columns).hstack(kept)


def with_actions(rows: pl.DataFrame, claims: Claims, allocation: Allocation) -> pl.DataFrame:
    on_merit = allocation.on_merit(claims)
    asked = allocation.asked(claims, on_merit)
    action = pl.Series("action", ["auto", "ask", "reviewed"]).gather(asked + np.uint32(2) * (claims.reviewed & ~asked))
    if _REVIEW_PROB in rows:
        chance = allocation.review_chance(claims, on_merit, rows[_REVIEW_PROB].to_numpy())
        rows = rows.with_columns(pl.Series(_REVIEW_PROB, chance)).rename({_REVIEW_PROB: "review_prob"})
    if isinstance(allocation, AuditedAllocation):
        audit, chance = allocation.audited(claims), allocation.truth_chance(claims)
        rows = rows.with_columns(audit=pl.Series(audit), truth_prob=pl.Series(chance))
    return rows.clone().insert_column(1, action)


def _logged_review_prob(log: ReviewLog) -> Floats:
    """An item that came with a vote keeps the chance that it came with; without one, its review was certain."""
    column = find_column(log.items.table, "review_prob")
    return np.nan_to_num(log.items.numbers(column), nan=1) if column else np.ones(len(log))


def _inputs(policy: PolicyFile, log: ReviewLog, taken: set[str]) -> dict[str, Floats | pl.Series]:
    """What the next plan needs of the items: the scores as logged, the features, the stake and the model's version."""
    columns: dict[str, Floats | pl.Series] = {}
    for stem, probs in zip(
        [LOGGED, *(f"{name}_" for name in policy.models)], (log.probs, *log.other_probs), strict=True
    ):
        if scale := policy.scales.get("" if stem == LOGGED else stem[:-1]):
            own = log.rated_columns["" if stem == LOGGED else stem[:-1]]
            columns |= {
                stem + role: log.items.table.frame[each].gather(log.items.first_row)
                for role, each in zip(scale.roles(), own, strict=True)
            }
        elif stem == LOGGED and policy.scores == "top":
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
    if version := log.version_column:
        columns[version] = table.text(version).gather(log.items.first_row)
    return columns


def count_actions(parts: Iterable[pl.DataFrame], options: RunOptions) -> dict[str, int]:
    """How many items some decisions hold, how many have each action and, with audits, how many need a truth."""
    items = ask = reviewed = audit = 0
    for part in parts:
        items += len(part)
        ask += int((part["action"] == "ask").sum())
        reviewed += int((part["action"] == "reviewed").sum())
        audit += 0 if options.audit is None else int(part["audit"].sum())
    counts = {"items": items, "auto": items - ask - reviewed, "ask": ask, "reviewed": reviewed}
    return counts if options.audit is None else counts | {"audit": audit}


@dataclass(frozen=True)
class GuaranteeVoid:
    """The run left the terms on which the policy was certified."""

    budget_used_up: bool
    options: list[str]
    """The flags that it was not certified with."""


@dataclass(frozen=True)
class RosterUnused:
    """Nobody on the roster has both capacity and a cost below what a review would save."""

    worst_mistake: float
    has_stake: bool


@dataclass(frozen=True)
class BudgetSpentTwice:
    """A budget was spent on a batch that had reviews already."""

    n_reviewed: int
    share: float


@dataclass(frozen=True)
class OverPlannedShare:
    share: float
    planned: float
    has_roster: bool


RunFinding: TypeAlias = GuaranteeVoid | RosterUnused | BudgetSpentTwice | OverPlannedShare


def check_run(
    policy: PolicyFile, counts: Mapping[str, int], options: RunOptions, *, has_roster: bool
) -> Iterator[RunFinding]:
    """Where a run differs from what was planned. `counts` has the number of items and of each action."""
    n, asked, reviewed, budget = counts["items"], counts["ask"], counts["reviewed"], options.budget
    asks = not BY_NAME[policy.strategy].never_asks
    # A budget of 0 on a batch that has its votes is how the answers are collected.
    used_up = asks and budget is not None and asked == places(budget, n) and bool(asked or not reviewed)
    flags = {"--explore": options.explore, "--max-reviews": options.max_reviews > 1, "--roster": has_roster}
    uncertified = [flag for flag, given in flags.items() if given]
    if policy.guarantee is not None and counts["auto"] and (used_up or uncertified):
        yield GuaranteeVoid(used_up, uncertified)
    if has_roster and not asked and counts["auto"] and budget != 0 and asks:
        yield RosterUnused(float(np.ptp(policy.costs.extremes())), policy.stake is not None)
    if budget and options.max_reviews == 1 and asked and asked + reviewed > places(budget, n):
        yield BudgetSpentTwice(reviewed, (asked + reviewed) / n)
    planned = (policy.budget or 0) * n
    if budget is None and policy.budget and asked > max(1.2 * planned, planned + 3 * planned**0.5):
        yield OverPlannedShare(asked / n, policy.budget, has_roster)
