"""The plan of a cascade: its summary, its sentences and its layout."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import Field

from ..._base.errors import quote
from ..._base.money import Money
from ..._base.words import amount, joined, percent, points, share
from ...evaluation._inputs import Counts, Measure
from ...evaluation._subgroups import Subgroups
from ...evaluation._succession import Succession
from ...evaluation._validation import OUTER_FOLDS
from ...evaluation.cascade._design import in_guessed_order
from ...evaluation.cascade._validation import CascadeFindings, CascadePerformance, CascadeRequest, SourceUse
from ...policy._guarantee import Promise
from ...policy.cascade._cascade import MOST_MODELS, PERSON
from .._document import Cell, Document, Grid, Row, Section, Tile, in_paragraphs
from .._figures import cell, in_full, span, tile
from .._notes import subtitle
from .._subgroups import SubgroupReport
from .._summary import VerbSummary
from .._workload import about
from ._charts import by_spend, error_chart, flow_chart
from ._gaps import coverage_cautions, guessed_order_cautions, unlogged_cautions
from ._proof import proof_explanation, proof_grid, proof_verdict

_FRACTIONS = {
    **{1 / 20: "a twentieth", 1 / 10: "a tenth", 1 / 5: "a fifth", 1 / 4: "a quarter", 1 / 3: "a third"},
    **{1 / 2: "half", 2 / 3: "two thirds", 3 / 4: "three quarters"},
}
_ALIKE = 0.1
"""Error rates are called alike if they differ by less than this share, and the difference is not proven."""
_PROTECTING = "To protect a class, give --costs that make its misses dear, or guarantee it with --min-recall."


class CascadeSummary(VerbSummary, CascadeFindings):
    """The plan.json of a cascade. Every price and spend is for one call or one item."""

    kind: Literal["cascade"] = "cascade"
    verdict: str = ""
    explanation: str = ""
    warnings: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    certified: bool | None = None
    """Null where no guarantee was asked for."""
    guarantee: Promise | None = None
    budget: float | None
    max_spend: float | None
    mistake_cost: float
    agree_with: str | None
    source: str
    counts: Counts
    classes: list[str]
    currency: str = ""
    """The sign that the prices were written with."""
    weighs_mistakes: bool = True
    """Whether mistakes and spending were added up. Under a limit alone they are not, and `cost` means little."""
    volume: float | None = None
    subgroups: Subgroups | None = None
    """Rates by class and group, for the policies "cascade", "chain" and "alone", which is the best single source."""
    incumbent: Succession | None = None

    @property
    def measure(self) -> Measure:
        return "cost"

    @property
    def money(self) -> Money:
        return Money.fitting(self.recommended.spend.estimate or self.best_alone.spend.estimate, self.currency)

    @property
    def rows(self) -> list[CascadePerformance]:
        return [self.recommended, *filter(None, [self.chain]), *sorted(self.alone, key=lambda row: row.error.estimate)]

    def in_words(self, request: CascadeRequest) -> Self:
        summary = self.model_copy(update={"weighs_mistakes": request.aim.price_weight > 0})
        report = _subgroup_report(summary)
        weak, gaps = (report.weak_class_sentence(), report.gap_summary()) if report else ("", "")
        paragraphs = _standing(summary), _routing(summary), _week(summary), gaps
        words = {
            "verdict": f"{_verdict(summary)} {weak * (summary.certified is not False)}".strip(),
            "explanation": in_paragraphs(*paragraphs[: 1 if summary.certified is False else None]),
            "warnings": list(_cautions(summary, request)),
            "notes": [*request.log.notes, *_notes(summary, request)],
        }
        return summary.model_copy(update=words)

    def document(self) -> Document:
        table, chart, report = (
            _table(self),
            error_chart(self, self.money, _wrong(self).capitalize()),
            _subgroup_report(self),
        )
        proof = [proof_grid(self.proof, self.guarantee)] if self.proof and self.guarantee else []
        return Document(
            title="This guarantee cannot be given" if self.certified is False else "Whom to ask, and when to stop",
            subtitle=subtitle(self.source, self.counts, len(self.classes)),
            verdict=self.verdict,
            explanation=self.explanation,
            warnings=self.warnings,
            tiles=_tiles(self),
            sections=[
                Section("The evidence for the guarantee", proof),
                Section("What the money buys", [chart, table]),
                Section("Who is asked", [flow_chart(self), _source_table(self)]),
                Section("Spending more, or less", [_frontier_table(self)]),
                *(report.sections(_PROTECTING) if report else []),
            ],
            table=table,
            chart=chart,
            notes=self.notes,
            is_bad_news=self.certified is False,
            after_table=report.in_terminal() if report else (),
        )


def _subgroup_report(summary: CascadeSummary) -> SubgroupReport | None:
    if (found := summary.subgroups) is None:
        return None
    names = {"cascade": "the cascade", "alone": _alone(summary.best_alone), "chain": "the threshold chain"}
    return SubgroupReport(found, {policy: names[policy] for policy in found.confusion}, "cascade")


# The sentences.


def _alone(row: CascadePerformance) -> str:
    return "one person alone" if row.source == PERSON else f"{quote(row.source)} alone"


def _wrong(summary: CascadeSummary) -> str:
    return "wrong answers" if summary.agree_with is None else "disagreements"


def part_of_price(ratio: float) -> str:
    """
    >>> [part_of_price(ratio) for ratio in (0.34, 0.41, 1.01, 1.9)]
    ['a third of the price', '41% of the price', 'the same price', '1.9 times the price']
    """
    if ratio > 0.97:
        return "the same price" if ratio < 1.05 else f"{amount(ratio, 2)} times the price"
    words = next((words for value, words in _FRACTIONS.items() if abs(ratio / value - 1) < 0.05), share(ratio))
    return f"{words}{' of' * (words != 'half')} the price"


def _only_source(summary: CascadeSummary) -> SourceUse | None:
    """The one that is asked once about every item, where no other is asked at all."""
    kept = [use for use in summary.sources if use.times]
    return kept[0] if len(kept) == 1 and kept[0].times == 1 and kept[0].calls > 0.99 else None


def _verdict(summary: CascadeSummary) -> str:
    own, best, money = summary.recommended, summary.best_alone, summary.money
    if summary.proof and summary.guarantee:
        is_limited = summary.budget is not None or summary.max_spend is not None
        return proof_verdict(summary.proof, summary.guarantee, money, is_limited=is_limited)
    outcome = f"{in_full(own.error, percent)} {_wrong(summary)}, for {money.spent(own.spend.estimate)}."
    if not any(use.times for use in summary.sources):
        return f"No source is worth its price. Giving every item the same answer makes {outcome}"
    if only := _only_source(summary):
        return f"No cascade is needed: ask only {_called(only)}. That gives {outcome}"
    price = f", for {part_of_price(own.spend.estimate / best.spend.estimate)}" if best.spend.estimate else ""
    if summary.agree_with is not None and best.source == summary.agree_with:
        agreed = percent(1 - own.error.estimate)
        return f"The cascade agrees with {quote(best.source)} on {agreed} of items{price}: {outcome}"
    gap = best.extra_error
    rival = "one person" if best.source == PERSON else f"the best model, {quote(best.source)}"
    if gap.low > 0:
        standing = f"is more accurate than {rival}"
    elif gap.high < 0 or -gap.estimate > _ALIKE * best.error.estimate:
        standing = (
            f"{'makes' if gap.high < 0 else 'may make'} {points(-gap.estimate)} more mistakes in 100 items than {rival}"
        )
    else:
        standing = f"is about as accurate as {rival}"
    return f"The cascade {standing}{price}: {outcome}"


def _standing(summary: CascadeSummary) -> str:
    """How it compares with its baselines, and what another spend would give."""
    best, chain, money, wrong = summary.best_alone, summary.chain, summary.money, _wrong(summary)
    sentences = [proof_explanation(summary.proof, money)] if summary.proof else []
    if summary.certified is False:
        return sentences[0]
    if (only := _only_source(summary)) and only.name == best.source:
        return " ".join(sentences)
    if best.source == summary.agree_with:
        sentences.append(f"Asking {quote(best.source)} about every item costs {money.in_full(best.spend.estimate)}.")
    else:
        sentences.append(
            f"Asking {_alone(best)} gives {percent(best.error.estimate)} {wrong} for {money(best.spend.estimate)}; "
            f"on the same items, the cascade makes {_difference(best)}."
        )
    if chain is not None:
        sentences.append(
            f"The best chain of thresholds gives {percent(chain.error.estimate)} for {money(chain.spend.estimate)}."
        )
        if summary.weighs_mistakes:
            saved = chain.extra_cost
            found = "saves" if saved.low > 0 else "loses" if saved.high < 0 else ""
            size = in_full(saved if saved.low > 0 else -saved, money)
            sentences.append(
                f"In mistakes plus spending, the cascade {found} {size} {money.unit} against it."
                if found
                else "In mistakes plus spending, this log cannot tell the two apart."
            )
    matching, own = _spend_to_match(summary), summary.recommended.spend.estimate
    if matching and summary.certified is None and matching < 0.8 * min(own, best.spend.estimate):
        sentences.append(
            f"A cheaper cascade would be about as accurate as {_alone(best)}, for "
            f"{part_of_price(matching / best.spend.estimate)}: plan with --max-spend {money.as_option(matching)}."
        )
    return " ".join(sentences)


def _difference(rival: CascadePerformance) -> str:
    gap = rival.extra_error
    if gap.low > 0 or gap.high < 0:
        return f"{in_full(gap if gap.low > 0 else -gap, points)} {'fewer' if gap.low > 0 else 'more'} in 100"
    return f"anything from {points(-gap.low)} more to {points(gap.high)} fewer in 100"


def _spend_to_match(summary: CascadeSummary) -> float | None:
    """The least spend on the frontier from which its error stays at or below the best source's."""
    target, found = summary.best_alone.error.estimate, None
    for point in reversed(by_spend(summary.frontier)):
        if point.error.estimate > target:
            if found is None:
                return None
            part = (target - found.error.estimate) / (point.error.estimate - found.error.estimate)
            return found.spend + part * (point.spend - found.spend)
        found = point
    return None if found is None else found.spend


def _routing(summary: CascadeSummary) -> str:
    """Whom the saved cascade asks, and whom it leaves out."""
    kept = sorted((use for use in summary.sources if use.times), key=lambda use: -use.calls)
    asked = [
        f"{share(min(_share_asked(summary, use), 1))}{' of the items' * (not at)} to {_called(use)}"
        for at, use in enumerate(kept)
    ]
    sentences = [f"It sends {joined(asked)}."] if asked else []
    for use in kept:
        if use.times > 1 and (first := _share_asked(summary, use)):
            sentences.append(
                f"People give {amount(use.calls / first, 2)} opinions on average, and {use.times} at most."
            )
    if dropped := [use for use in summary.sources if not use.times and kept]:
        is_full = sum(use.name != PERSON for use in kept) == MOST_MODELS and any(use.name != PERSON for use in dropped)
        they = (
            "they add too little for their price"
            if len(dropped) > 1 or dropped[0].name == PERSON
            else "it adds too little for its price"
        )
        sentences.append(
            f"It never asks {joined([_called(use) for use in dropped], 'or')}: beside the others, {they}"
            f"{f', and a cascade keeps {MOST_MODELS} models at most' * is_full}."
        )
    return " ".join(sentences)


def _called(use: SourceUse) -> str:
    return "people" if use.name == PERSON else quote(use.name)


def _share_asked(summary: CascadeSummary, use: SourceUse) -> float:
    """A model is asked once, so its calls are its share of the items."""
    return use.calls if use.times == 1 else min(summary.recommended.review_share, use.calls)


def _week(summary: CascadeSummary) -> str:
    if (volume := summary.volume) is None:
        return ""

    def weekly(rate: float) -> str:
        return about(volume * rate)

    own, best, sign = summary.recommended, summary.best_alone, summary.currency
    reviews = f" People see {weekly(own.review_share)} of the items." * (own.review_share > 0)
    return (
        f"At {volume:,.0f} items a week, expect {in_full(own.error, weekly)} {_wrong(summary)} and a spend of "
        f"{sign}{weekly(own.spend.estimate)}, against {weekly(best.error.estimate)} and "
        f"{sign}{weekly(best.spend.estimate)} for {_alone(best)}.{reviews}"
    )


def worth_note(worth: float) -> str:
    return (
        "The cascade was planned within a limit, so policies were compared at the rate at which it trades mistakes for "
        f"spending: a mistake counts as {amount(worth)}."
    )


def beyond_limits_note(summary: CascadeSummary, spend: float, review_share: float) -> str:
    return (
        f"The live policy spends {summary.money.in_full(spend)} and sends {share(review_share)} to people, which is "
        "beyond the limits of this plan. So it was not compared, and the new cascade was saved."
    )


def _notes(summary: CascadeSummary, request: CascadeRequest) -> Iterator[str]:
    if dropped := [quote(use.name) for use in summary.sources if not use.times and use.name != PERSON]:
        yield f"The policy needs no columns of {joined(dropped)}."
    if failing := [f"{share(use.failed_share)} for {_called(use)}" for use in summary.sources if use.failed_share]:
        yield f"A call that gives no answer is paid for and passed over. The share that failed is {joined(failing)}."
    if summary.weighs_mistakes and not (request.mistakes_are_priced or request.wanted.stake):
        yield (
            f"A mistake was taken to cost {summary.currency}1, in the unit of the prices. Give its real cost with "
            "--mistake-cost, or a limit with --max-spend or --max-error."
        )
    folds = {use.name: use.folds_kept for use in summary.sources if use.times and use.folds_kept is not None}
    if unsteady := [quote(name) for name, count in folds.items() if count < OUTER_FOLDS / 2]:
        yield f"Most folds did without {joined(unsteady)}, so other sources may serve about as well."
    if summary.proof is None:
        unit = "item" if request.wanted.cluster is None else quote(request.wanted.cluster)
        yield (
            f"Errors and spends come from {OUTER_FOLDS} folds by {unit}, each decided by a cascade that was planned "
            "without it. Ranges are 95% intervals. The saved cascade was planned on the whole log."
        )


def _cautions(summary: CascadeSummary, request: CascadeRequest) -> Iterator[str]:
    if not any(use.times for use in summary.sources):
        yield (
            "No source is worth its price on these terms, so every item gets the same answer. Check that the prices "
            "and the cost of a mistake are in one unit, and that each price is for one call."
        )
    is_limited = summary.budget is not None
    if not is_limited and any(use.name == PERSON and use.times and not use.price for use in summary.sources):
        yield "People were taken to be free and without limit. Give --review-cost, or a --budget."
    yield from coverage_cautions(request.coverage)
    yield from unlogged_cautions("the cascade", summary.n_unlogged)
    yield from guessed_order_cautions(int(in_guessed_order(request.answers).sum()))


# The layout.


def _tiles(summary: CascadeSummary) -> list[Tile]:
    own, best, money = summary.recommended, summary.best_alone, summary.money
    tiles = [
        tile(_wrong(summary).capitalize(), own.error, percent),
        Tile(f"Spend {money.unit}", money(own.spend.estimate), span(own.spend, money)),
        Tile(f"Best alone: {best.source}", percent(best.error.estimate), f"for {money(best.spend.estimate)}"),
    ]
    return tiles + [Tile("Sent to people", share(own.review_share))] * (own.review_share > 0)


def _table(summary: CascadeSummary) -> Grid:
    money, rows = summary.money, list[Row]()
    for row in summary.rows:
        name = {"cascade": "cascade", "chain": "threshold chain", "alone": f"{row.source} alone"}[row.kind]
        extra = "" if row.kind == "cascade" else cell(row.extra_cost, money)
        total = [money(row.cost.estimate), extra] * summary.weighs_mistakes
        rows.append([name, cell(row.error, percent), money(row.spend.estimate), *total])
    columns = [
        "",
        _wrong(summary).capitalize(),
        "Spend",
        *["With mistakes", "Over the cascade"] * summary.weighs_mistakes,
    ]
    caption = f"Money is {money.unit}, and ranges are 95% intervals."
    caption += " The last two columns add the cost of the mistakes to the spend." * summary.weighs_mistakes
    if summary.chain is not None:
        caption += f" The chain mostly asked {', then '.join(map(quote, summary.chain_sources))}."
    return Grid(columns, rows, caption, marked=[0])


def _source_table(summary: CascadeSummary) -> Grid:
    money, spend = summary.money, sum(use.spend for use in summary.sources)
    uses = sorted(summary.sources, key=lambda use: (not use.times, -use.calls, use.price))
    rows = [
        [
            Cell(use.name, "left out" * (not use.times)),
            Cell(money(use.price)),
            Cell(amount(100 * use.calls) if use.times else ""),
            Cell(share(use.spend / spend) if spend and use.times else ""),
            Cell(share(use.logged_share)),
            Cell(share(use.failed_share)),
        ]
        for use in uses
    ]
    price = "Price a call" if money.per == 1 else f"Price of {money.per:,} calls"
    columns = ["Source", price, "Calls in 100 items", "Share of spend", "In the log", "Failed"]
    return Grid(
        columns, rows, "Under the saved cascade. The last two are shares of the log's items, and of the source's calls."
    )


def _frontier_table(summary: CascadeSummary) -> Grid:
    money, has_people = summary.money, any(point.review_share for point in summary.frontier)
    distinct = {money(point.spend): point for point in by_spend(summary.frontier) if point.spend > 0}
    rows = [
        [Cell(f"--max-spend {money.as_option(point.spend)}"), Cell(spend), cell(point.error, percent)]
        + [Cell(share(point.review_share))] * has_people
        for spend, point in distinct.items()
    ]
    columns = ["Plan with", f"Spend {money.unit}", _wrong(summary).capitalize(), *["Sent to people"] * has_people]
    return Grid(
        columns, rows, "Cascades that were planned for other spends, each tested out of sample. None is certified."
    )
