"""Planning with prices: the cascade of sources that costs least."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from ..._base.arrays import MISSING
from ..._base.errors import InputError, quote
from ..._base.options import as_number
from ..._base.progress import stage
from ...data import (
    UNNAMED,
    CascadeLog,
    CostsLike,
    LogLike,
    Wanted,
    agreeing_with,
    current_rows,
    has_unnamed_model,
    load_table,
    missing_role,
    read_cascade_log,
    refuse_bare_label,
)
from ...evaluation._inputs import costs_of, counts_of
from ...evaluation._validation import OUTER_FOLDS
from ...evaluation.cascade._aims import CascadeAim, fit_for
from ...evaluation.cascade._certification import CascadeCertification
from ...evaluation.cascade._design import in_guessed_order, opinions_shown, trials_of
from ...evaluation.cascade._final_answers import HeldOutRuns
from ...evaluation.cascade._validation import CascadeRequest, validate
from ...policy._guarantee import Promise
from ...policy.cascade._beliefs import Beliefs
from ...policy.cascade._cascade import PERSON, Source
from ...policy.cascade._file import CascadeFile
from ...policy.cascade._routing import Router
from ...report.cascade._plan import CascadeSummary
from ._promises import promise_for


@dataclass(frozen=True)
class Pricing:
    """The options that only a cascade has."""

    prices: dict[str, float | str]
    """Of the models and, last, of a person. Text names a column."""
    mistake_cost: float | None
    max_spend: float | None
    agree_with: str | None

    @classmethod
    def checked(
        cls,
        prices: Mapping[str, float | str] | None,
        review_cost: float,
        mistake_cost: float | str | None,
        max_spend: float | str | None,
        agree_with: str | None,
    ) -> Self | None:
        """None where no prices are given."""
        if prices is None:
            for name, value in {"mistake_cost": mistake_cost, "max_spend": max_spend, "agree_with": agree_with}.items():
                if value is not None:
                    raise InputError(
                        f"{name} is an option of a cascade, so it needs prices. Add them, or leave it out."
                    )
            return None
        if not isinstance(prices, Mapping) or not all(isinstance(name, str) and name.strip() for name in prices):
            raise InputError('prices must map the names of models to prices, as in {"small": 0.001, "large": 0.02}.')
        if PERSON in prices and review_cost:
            raise InputError(f"A review has a price in both review_cost and prices[{quote(PERSON)}]. Keep one.")
        given = {name: prices[name] for name in sorted(prices.keys() - {PERSON})} | {
            PERSON: prices.get(PERSON, review_cost)
        }
        if mistake_cost is not None and as_number(mistake_cost, "mistake_cost", 0) == 0:
            raise InputError("mistake_cost is 0, so nothing would be worth asking. Give what one wrong answer costs.")
        return cls(
            {n: p if isinstance(p, str) else as_number(p, f"The price of {quote(n)}", 0) for n, p in given.items()},
            None if mistake_cost is None else float(mistake_cost),
            None if max_spend is None else as_number(max_spend, "max_spend", 0),
            agree_with,
        )


def refuse_beside_prices(**options: object) -> None:
    """Refuse the options of `plan` that were given, and that a cascade does not have."""
    if given := [name for name, value in options.items() if value]:
        raise InputError(f"A cascade takes no {given[0]}. Leave that out, or the prices.")


def plan_cascade(request: CascadeRequest, promise: Promise | None) -> tuple[CascadeSummary, CascadeFile, HeldOutRuns]:
    """Where a promise is not certified, the policy is the safest that was tried, and not to be deployed."""
    certified = None
    if promise is None:
        with stage("Fitting the cascade"):
            cascade = fit_for(Router(Beliefs(request.trials), request.costs), request.aim)
        policy, (found, held) = request.policy(cascade), validate(request, cascade)
    else:
        promise = promise_for(request, promise)
        with stage("Fitting the cascade"):
            certification = CascadeCertification(request, list(map(request.log.classes.index, promise.min_recall)))
        attempt = certification.attempt(promise)
        policy, certified = certification.policy(attempt.rule or attempt.safest, promise), attempt.rule is not None
        policy = policy if certified else policy.model_copy(update={"guarantee": None})
        found, held = certification.findings(attempt, promise)
    log = request.log
    summary = CascadeSummary(
        **dict(found),
        certified=certified,
        guarantee=promise,
        **policy.model_dump(include={"budget", "max_spend", "agree_with"}),
        mistake_cost=policy.mistake_cost,
        source=log.items.table.name,
        counts=counts_of(log),
        classes=list(log.classes),
    )
    return summary, policy, held


def cascade_table(summary: CascadeSummary) -> pl.DataFrame:
    found = summary.incumbent
    rows: list[dict[str, object]] = [
        {
            "strategy": row.kind,
            "source": row.source,
            "recommended": row.kind == "cascade" and summary.certified is not False and (not found or found.replaces),
        }
        | {"review_share": row.review_share}
        | {
            name + suffix: getattr(getattr(row, name), part)
            for name in ("error", "spend", "cost", "extra_cost")
            for suffix, part in (("", "estimate"), ("_low", "low"), ("_high", "high"))
        }
        for row in summary.rows
    ]
    if found:
        live = found.incumbent
        errors = {
            f"error{suffix}": value
            for suffix, value in zip(
                ("", "_low", "_high"), (live.error.estimate, live.error.low, live.error.high), strict=True
            )
        }
        rows.append(
            {
                "strategy": "incumbent",
                "recommended": not found.replaces,
                "review_share": live.review_share,
                "spend": live.spend,
                **errors,
            }
        )
    return pl.DataFrame(rows, schema_overrides={"source": pl.String})


def read_request(
    log: LogLike,
    wanted: Wanted,
    pricing: Pricing,
    costs: CostsLike | None,
    budget: float | None,
    seed: int,
    *,
    for_guarantee: bool = False,
    time: str | None = None,
) -> CascadeRequest:
    """Further `models`, and one whose columns have no prefix, are free unless they have a price."""
    if costs is not None and pricing.mistake_cost is not None:
        raise InputError("costs and mistake_cost both say what a mistake costs. Give costs in the unit of the prices.")
    prices, notes = dict.fromkeys(sorted(wanted.models), 0.0) | pricing.prices, list[str]()
    columns = [price for price in prices.values() if isinstance(price, str)]
    wanted = replace(wanted, models=[name for name in prices if name != PERSON])
    table = load_table(log, "the log", replace(wanted, others=[*wanted.others, *columns]), sample=True)
    if not len(table):
        raise table.error("there are no rows. Give a log with a row for each item, or for each vote.")
    if UNNAMED not in prices and has_unnamed_model(table, wanted):
        prices, wanted = {UNNAMED: 0.0} | prices, replace(wanted, models=[UNNAMED, *wanted.models])
        notes.append(f"The scores without a prefix were read as a free source, {quote(UNNAMED)}.")
    if not wanted.models:
        raise InputError('prices names no model. Give each one with its price, as in {"small": 0.001, "large": 0.02}.')
    read = read_cascade_log(current_rows(table, wanted, time), wanted, columns)
    if pricing.agree_with is None:
        refuse_bare_label(read.log, wanted)
    else:
        read = agreeing_with(read, pricing.agree_with, notes)
    _check(read, wanted)
    actions, matrix = costs_of(costs, read.log.classes, notes)
    trials, coverage = trials_of(read, _sources(read, prices, notes, for_guarantee), seed)
    mistake_cost, has_worth = pricing.mistake_cost or 1.0, pricing.mistake_cost is not None or costs is not None
    max_spend = np.inf if pricing.max_spend is None else pricing.max_spend
    return CascadeRequest(
        answers=replace(read, log=replace(read.log, notes=(*read.log.notes, *notes))),
        wanted=wanted,
        trials=replace(trials, stake=mistake_cost * trials.stake),
        coverage=coverage,
        actions=actions,
        costs=matrix,
        mistake_cost=mistake_cost,
        mistakes_are_priced=has_worth,
        aim=CascadeAim(
            float(has_worth or (max_spend == np.inf and not for_guarantee)), max_spend, 1 if budget is None else budget
        ),
        agree_with=pricing.agree_with,
        review_price=prices[PERSON],
        seed=seed,
    )


def _check(read: CascadeLog, wanted: Wanted) -> None:
    log, table = read.log, read.log.items.table
    known, units = log.truth != MISSING, "items" if wanted.cluster is None else "clusters"
    if not known.any():
        raise missing_role(log, "truth", "a true class, and --agree-with names no model to stand for it")
    if not log.stake.any():
        raise table.error("every stake is 0, so nothing is at stake. Name another column.", wanted.stake)
    for name, model in read.models.items():
        judged = model.answers.item[(model.answers.label != MISSING) & known[model.answers.item]]
        if (n := len(np.unique(log.clusters[judged]))) < OUTER_FOLDS:
            raise table.error(
                f"only {n} {units} have both a truth and an answer of {quote(name)}, and nothing can be tested out of "
                f"sample with fewer than {OUTER_FOLDS}. Collect more, or leave the model out."
            )


def _sources(
    read: CascadeLog, prices: Mapping[str, float | str], notes: list[str], for_guarantee: bool
) -> list[Source]:
    def priced(name: str) -> dict[str, object]:
        if not isinstance(column := prices[name], str):
            return {"name": name, "price": column}
        if (empty := np.isnan(read.prices[column])).all():
            raise read.log.items.table.error(f"every price of {quote(name)} is empty. Give a number instead.", column)
        if empty.any():
            notes.append(f"Where {quote(column)} is empty, the mean of its other prices was used.")
        return {"name": name, "price": float(np.nanmean(read.prices[column])), "price_column": column}

    sources = [Source.model_validate(priced(name) | {"form": model.form}) for name, model in read.models.items()]
    times = opinions_shown(read, for_guarantee=for_guarantee)
    if for_guarantee and (guessed := in_guessed_order(read) & (read.log.truth != MISSING)).any():
        raise read.log.items.table.error(
            "further opinions were sought because of earlier ones, and the log does not say which vote came first. For "
            "a guarantee, give each vote's time in a column voted_at, or keep only each item's first vote.",
            row=int(read.log.items.first_row[guessed.argmax()]),
        )
    if times < opinions_shown(read, for_guarantee=False):
        notes.append("A guarantee covers only as many opinions as nine in ten of the reviewed items have.")
    if times:
        form = "label" if read.log.votes.confidence is None else "rating"
        sources.append(Source.model_validate(priced(PERSON) | {"form": form, "times": times}))
        notes += ["A review was taken to be free. Give its price with --review-cost."] * (not sources[-1].price)
    elif prices[PERSON]:
        notes.append("No item has both a vote and a truth, so the cascade asks no person.")
    return sources
