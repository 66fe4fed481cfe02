"""A plan on a log with votes: its summary, its sentences and its layout."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import PlainSerializer

from ..._base.words import amount, counted, percent, share
from ...diagnostics._log_checks import Caution
from ...diagnostics._people import StatedConfidence
from ...diagnostics._strengths import ErrorBreakdown, StageCalibration
from ...evaluation._inputs import Counts, Measure, Request
from ...evaluation._recommendation import (
    CostCurve,
    Performance,
    RecalibratedThreshold,
    Recommendation,
    sufficient_share,
)
from ...stats._intervals import ZERO, IntervalOrBounds
from ...teaming._design import Design
from ...teaming._fitting import Fit, most_fitted
from .._cautions import worded
from .._charts import BLUE, GREEN, INK, ORANGE, PURPLE, RED, as_percent, banded, whiskers
from .._diagnostics import Diagnosis, diagnosis_blocks
from .._document import Cell, Chart, Cursor, Document, Explorer, Grid, Paragraph, Section, Tile
from .._figures import brief, cell, in_full, live, live_cell, tile
from .._notes import coverage_notes, features_note, pooling_note, recalibration_note, subtitle, terms_notes
from ._members import (
    assistance_blocks,
    assisted_sentence,
    axis_name,
    calibration_blocks,
    reviewer_blocks,
    stated_blocks,
    strength_blocks,
    view_name,
)
from ._summary import PlanSummary, cost_format, gain_caption, gain_format, level, review_tile, saving, split_unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ADVICE = {
    "model": "Let the model decide every item{how}, and review none.",
    "human": "Send every item to a person, and let their answer stand.",
    "threshold": "Threshold: send the {share} of items on which the model is least confident to a person, and let "
    "their answer stand.",
    "delegate": "Delegate: send the {share} of items on which a person should do better than the model to a person, "
    "and let their answer stand.",
    "combine": "Combine: have a person review every item, and merge their vote with the model's scores.",
    "consult": "Consult: have a person review the {share} of items where a vote helps most, and merge it with the "
    "model's scores.",
}
_BASELINE = "if you simply review the least confident (thresholding)"
_RULES = {
    "model": "The model alone, recalibrated",
    "human": "A reviewer alone",
    "threshold": "Least confident first; the vote stands",
    "delegate": "Where a person does better; the vote stands",
    "combine": "Review everything; merge the vote",
    "consult": "Where a vote is worth most; merge it",
}
_LINES = {"threshold": (RED, "--"), "delegate": (GREEN, "-."), "consult": (BLUE, "-")}
_POINTS = {"model": (INK, "s"), "human": (ORANGE, "D"), "combine": (PURPLE, "o")}


def _named_breakdown(breakdown: ErrorBreakdown) -> dict[str, Any]:
    return breakdown.model_dump() | {"by": axis_name(breakdown.by)}


def _named_cells(stated: StatedConfidence) -> dict[str, Any]:
    return stated.model_dump() | {"cells": [c.model_dump() | {"person": view_name(c.person)} for c in stated.cells]}


class TeamSummary(PlanSummary):
    kind: Literal["team"] = "team"
    recommended: Recommendation
    recalibration: str
    recalibrated_threshold: RecalibratedThreshold | None
    """At the planned budget; null where truths are assumed."""
    by_budget: list[Recommendation]
    curves: list[CostCurve]
    strengths: list[Annotated[ErrorBreakdown, PlainSerializer(_named_breakdown)]]
    reliability: list[StageCalibration]
    diagnostics: list[Diagnosis]
    """Only those that found a fault worth acting on."""
    stated_confidence: Annotated[StatedConfidence, PlainSerializer(_named_cells)] | None

    def in_words(
        self,
        request: Request,
        design: Design,
        fit: Fit,
        n_folds: int,
        logged_error: IntervalOrBounds,
        cautions: list[Caution],
    ) -> Self:
        """`logged_error` is that of the model alone, with its scores as logged."""
        choice = self.recommended
        explanation = [_conclusion(choice, self.measure, self.counts)]
        if (enough := sufficient_share(choice, self.curves)) is not None:
            explanation.append(
                f"Reviewing only {share(enough)} of items brings nine tenths of the gain over the model."
            )
        explanation += _recalibration_sentence(choice, self.recalibrated_threshold, fit, self.measure)
        explanation += _cheaper_row(choice, self.measure, asked_for=request.strategy == choice.strategy)
        if self.assistance:
            explanation.append(assisted_sentence(self.assistance, self.measure))
        notes = terms_notes(request) + coverage_notes(request.log, request.wanted, design)
        notes += _method_notes(request, fit, n_folds, logged_error, choice)
        verdict = _verdict(choice, self.measure, is_recalibrated=self.recalibration != "none")
        words = {"verdict": verdict, "explanation": " ".join(explanation)}
        return self.model_copy(update=words | {"warnings": worded(cautions), "notes": notes})

    def document(self) -> Document:
        choice = self.recommended
        rows = [[_name(row, choice), *_figures(row, self)] for row in choice.strategies]
        if (yardstick := self.recalibrated_threshold) and yardstick.gain_over_threshold != ZERO:
            rows.append([Cell("recalibrated threshold"), *_figures(yardstick, self)])
        if helped := self.assistance:
            cost = [cell(helped.cost, amount)] if self.measure == "cost" else []
            gain = cell(helped.gain_over_threshold, gain_format(self.measure))
            rows.append([Cell("assisted"), Cell(share(1)), cell(helped.error, percent), *cost, gain])
        marked = [index for index, row in enumerate(choice.strategies) if row.strategy == choice.strategy]
        return Document(
            title="How to team your model and reviewers",
            subtitle=subtitle(self.source, self.counts, len(self.classes)),
            verdict=self.verdict,
            explanation=self.explanation,
            warnings=self.warnings,
            tiles=_tiles(choice, self),
            sections=[
                Section("What each review budget buys", [_explorer(self), *_recalibration_blocks(self)]),
                Section("Should people see the model first?", assistance_blocks(self.assistance, self.measure)),
                *self.member_sections(),
                Section("How the model and the reviewers work together", diagnosis_blocks(self.diagnostics)),
            ],
            table=Grid(["Strategy", *_headings(self)], rows, _caption(self), marked=marked),
            chart=_curve_chart(self),
            notes=self.notes,
        )

    def member_sections(self) -> list[Section]:
        """What the log says of the model and the reviewers, whichever policy is run."""
        return [
            Section("Where the model and the reviewers are each stronger", strength_blocks(self.strengths)),
            Section("The reviewers", reviewer_blocks(self.reviewers)),
            Section("What stated confidence adds", stated_blocks(self.stated_confidence)),
            Section("Can the probabilities be trusted?", calibration_blocks(self.reliability)),
        ]


# The sentences.


def _verdict(choice: Recommendation, measure: Measure, *, is_recalibrated: bool) -> str:
    """What to do, what to expect, and how that compares with thresholding."""
    show, gain = cost_format(measure), choice.gain_over_threshold
    theirs = brief(next(row.cost for row in choice.strategies if row.strategy == "threshold"), show)
    if choice.strategy == "threshold":
        against = ""
    elif _needs_no_reviews_to_win(choice):
        against = (
            f", against {brief(choice.strategies[0].cost, show)} for the model alone once it is recalibrated. Its "
            f"logged scores mislead so much that thresholding them comes to {theirs}: the gain over that is "
            f"{saving(gain, measure)}"
        )
    elif gain.low == gain.high == 0:
        against = f", the same as {_BASELINE}"
    elif gain.low > 0 or gain.high < 0:
        change = f"a gain of {saving(gain, measure)}" if gain.low > 0 else f"a loss of {saving(-gain, measure)}"
        against = f", against {theirs} {_BASELINE}: {change}"
    else:
        against = f", against {theirs} {_BASELINE}, a difference too small for this log to prove"
        if (more := choice.more_audits.over_threshold) is not None:
            against += f". If it is real, about {counted(more, 'more audit')} (true labels) would probably prove it"
    how = ", with its scores recalibrated" * is_recalibrated
    advice = _ADVICE[choice.strategy].format(share=share(choice.review_share), how=how)
    return f"{advice} Expect {level(choice.cost, measure)}{against}."


def _needs_no_reviews_to_win(choice: Recommendation) -> bool:
    """Logged scores can be so far off that thresholding loses to the model alone, and is no fair rival."""
    alone = choice.strategies[0].gain_over_threshold
    return choice.strategy != "model" and alone.low > 0 and choice.gain_over_threshold.low > 0


def _recalibration_sentence(
    choice: Recommendation, yardstick: RecalibratedThreshold | None, fit: Fit, measure: Measure
) -> list[str]:
    """How much of a proven gain over thresholding the better scores would bring without any other change."""
    if yardstick is None or choice.gain_over_threshold.low <= 0:
        return []
    alone, further, scorer = yardstick.gain_over_threshold, yardstick.further_gain, fit.team.scorer
    if alone.estimate is None or further.estimate is None:
        return []
    aids = ["the features"] * (scorer.groups is not None) + ["the other models"] * (len(scorer.pool) > 1)
    scores = f"scores recalibrated with {' and '.join(aids)}" if aids else "recalibrated scores"
    if alone == ZERO:
        return [f"None of the gain over thresholding is recalibration: thresholding on {scores} does just the same."]
    if alone.estimate <= 0:
        return [
            f"None of the gain over thresholding seems to be recalibration: thresholding on {scores} gains "
            f"{saving(alone, measure)}."
        ]
    if further.estimate <= 0:
        return [
            f"All of the gain over thresholding seems to be recalibration: thresholding on {scores} already gains "
            f"{saving(alone, measure)}."
        ]
    return [
        f"Of the gain over thresholding, {saving(alone, measure)} would come from just thresholding on {scores}, "
        f"and this policy adds {saving(further, measure)}."
    ]


def _cheaper_row(choice: Recommendation, measure: Measure, *, asked_for: bool) -> list[str]:
    """Why a row that looks better in the table is not the one to run."""
    if (rival := choice.cheaper) is None:
        return []
    theirs = next(brief(row.cost, cost_format(measure)) for row in choice.strategies if row.strategy == rival.strategy)
    if theirs == brief(choice.cost, cost_format(measure)):
        return []
    lead = f"In the table, {rival.strategy} comes to {theirs}"
    if rival.gain.low <= 0:
        return [f"{lead}, but its lead, {saving(rival.gain, measure)}, may be luck."]
    why = "This strategy was asked for" if asked_for else "The trial that chose the strategy did not show that"
    return [f"{lead}, a gain of {saving(rival.gain, measure)}. {why}; --strategy {rival.strategy} deploys the other."]


def _what_would_settle(choice: Recommendation, counts: Counts) -> str:
    """An audit is an item whose truth is found."""
    if not counts.n_truths:
        return "It takes true labels to tell."
    if (more := choice.more_audits.over_model) is None:
        text = (
            f"No gain is in sight yet; about {3 * counts.n_truths:,} more audits (true labels) would halve the ranges."
        )
    else:
        text = f"If that gain is real, about {counted(more, 'more audit')} (true labels) would probably prove it."
    return text + " Run apply --audit to draw the most telling items." * (counts.n_truths < counts.n_items)


def _conclusion(choice: Recommendation, measure: Measure, counts: Counts) -> str:
    """Whether the team really beats its best member."""
    show, unit = cost_format(measure), " wrong" if measure == "error" else " per item"
    model, human = (brief(row.cost, show) + unit for row in choice.strategies[:2])
    over_model, over_human = saving(choice.gain_over_model, measure), saving(choice.gain_over_human, measure)
    if choice.gain_over_human.high < 0:
        everything = f"Having a person decide every item would do better still ({human})."
    else:
        everything = f"This log cannot tell the team apart from having a person decide every item ({human})."
    return {
        "beats_both": f"The team beats both of its members: the model alone ({model}) by {over_model}, and the "
        f"reviewers alone ({human}) by {over_human}.",
        "beats_model": f"The team beats the model alone ({model}) by {over_model}. {everything}",
        "not_proven": f"It is not proven that this team beats the model alone ({model}): the gain is "
        f"{over_model}. {_what_would_settle(choice, counts)}",
        "reviewers_add_nothing": f"The reviewers add nothing here that is worth having: no team was found to beat the "
        f"model alone ({model}). Alone, they come to {human}.",
        "too_little_data": "There is not enough data to tell whether reviews help: "
        f"{counted(counts.n_reviewed, 'reviewed item')} showed no team that clearly beats the model alone "
        f"({model}). Alone, the reviewers come to {human}. {_what_would_settle(choice, counts)}",
        "model_adds_nothing": f"No team was found to beat the reviewers alone ({human}); the model alone comes to "
        f"{model}.",
        "budget_too_small": f"Reviews do help here, but this budget allows too few to show a gain over the model "
        f"alone ({model}). Alone, the reviewers come to {human}. See what a larger budget buys.",
        "worse_than_model": f"This team does worse than the model alone ({model}): its gain is {over_model}.",
        "member_chosen": f"This strategy was asked for, not chosen on merit. Alone, the model comes to {model} and "
        f"the reviewers to {human}; the table shows what a team would do.",
        "no_reviews": f"The budget allows no reviews. Alone, the model comes to {model} and the reviewers to {human}.",
        "assumed": f"On the assumptions in the caution, the model alone comes to {model} and the reviewers alone to "
        f"{human}. Only true labels can prove that the team beats them.",
    }[choice.finding]


def _method_notes(
    request: Request, fit: Fit, n_folds: int, logged: IntervalOrBounds, choice: Recommendation
) -> list[str]:
    log, team, unit = request.log, fit.team, split_unit(request)
    notes = [
        f"Every figure is out of sample: the log was split {n_folds} ways by {unit}, and each part was decided by a "
        "team fitted and chosen on the others. Ranges are 95% intervals. They hold for future items and reviewers "
        "like these.",
        f"{recalibration_note(fit.recalibration_method)} As logged, the model alone gives "
        f"{in_full(logged, percent, ' wrong answers')}.",
    ]
    if (nested := choice.cost_as_folds_chose) is not None:
        notes.append(
            f"Only {choice.agreeing_folds} of the {n_folds} parts chose this strategy. Following each part's own "
            f"choice instead gives {level(nested, request.measure)}. The estimates shown are this strategy's, which "
            "the policy runs, and its ranges are widened to cover both."
        )
    if len(log.votes) > log.reviewed.sum():
        notes.append("Each vote was one trial of a team with one reviewer, and every item weighs the same.")
    if len(log.ballots.abstentions):
        notes.append(
            f"{counted(len(log.ballots.abstentions), 'review')} ended in an abstention. Each counts as a review that "
            "leaves the model's answer standing."
        )
    if request.wanted.features:
        uses = ["repair the model's calibration within groups"] * (team.scorer.groups is not None)
        uses += ["predict where reviewers are right"] * (team.feature_effect is not None)
        notes.append(features_note(uses))
    if request.wanted.models:
        notes.append(pooling_note(request, team.scorer.pool))
    if team.stated_confidence is not None:
        notes.append(
            "The reviewers' stated confidence is used as evidence, at the worth that the log showed it to have."
        )
    if len(log) > most_fitted(len(log.classes)):
        notes.append(f"Teams were fitted on random samples of about {most_fitted(len(log.classes)):,} items.")
    return notes


# The layout.


def _tiles(choice: Recommendation, plan: TeamSummary) -> list[Tile]:
    return [
        Tile("Strategy", choice.strategy.capitalize()),
        review_tile(choice.review_share, None if choice.budget == 1 else choice.budget),
        *([tile("Cost per item", choice.cost, amount)] if plan.measure == "cost" else []),
        tile("Wrong answers", choice.error, percent),
        _gain_tile(choice, plan),
    ]


def _gain_tile(choice: Recommendation, plan: TeamSummary) -> Tile:
    shown = cell(choice.gain_over_threshold, gain_format(plan.measure))
    detail = f"{shown.detail}{': not proven' * (choice.gain_over_threshold.low < 0 < choice.gain_over_threshold.high)}"
    return Tile("Gain over thresholding", f"{shown.text}{' points' * (plan.measure == 'error')}", detail)


def _headings(plan: TeamSummary) -> list[str]:
    if plan.measure == "error":
        return ["Reviewed", "Wrong answers", "Gain over thresholding, in points"]
    return ["Reviewed", "Wrong answers", "Cost per item", "Gain over thresholding"]


def _name(row: Performance, choice: Recommendation) -> Cell:
    return Cell(
        row.strategy, "recommended" if row.strategy == choice.strategy else "" if row.within_budget else "over budget"
    )


def _figures(row: Performance | RecalibratedThreshold, plan: TeamSummary) -> list[Cell]:
    cost = [cell(row.cost, amount)] if plan.measure == "cost" else []
    is_baseline = isinstance(row, Performance) and row.strategy == "threshold"
    gain = Cell("") if is_baseline else cell(row.gain_over_threshold, gain_format(plan.measure))
    return [Cell(share(row.review_share)), cell(row.error, percent), *cost, gain]


def _caption(plan: TeamSummary) -> str:
    assumed = " All rest on assumptions: see the caution." * (plan.recommended.finding == "assumed")
    basis = f"Out of sample, on {counted(plan.counts.n_items, 'item')}, with 95% intervals."
    return f"{basis} {gain_caption(plan.measure)}{assumed}"


def _explorer(plan: TeamSummary) -> Explorer:
    choices = plan.by_budget

    def row(index: int) -> list[Cell]:
        outcomes = [choice.strategies[index] for choice in choices]
        names = [_name(outcome, choice) for outcome, choice in zip(outcomes, choices, strict=True)]
        title = live(names, lambda name: str(name.text).capitalize() + (f" ({name.detail})" if name.detail else ""))
        columns = zip(*(_figures(outcome, plan) for outcome in outcomes), strict=True)
        return [Cell(title, _RULES[outcomes[0].strategy]), *map(live_cell, columns)]

    stops = " A strategy stops short of the budget once further reviews no longer pay."
    return Explorer(
        label="Review budget",
        steps=[_budget(choice) + " (as planned)" * (choice is plan.recommended) for choice in choices],
        start=[choice.budget for choice in choices].index(plan.recommended.budget),
        blocks=[
            Paragraph(live(choices, lambda choice: _gist(choice, plan))),
            _curve_chart(plan),
            Grid(
                ["Strategy", *_headings(plan)],
                [row(index) for index in range(len(_RULES))],
                _caption(plan) + stops,
                marked_by_step=[list(_RULES).index(choice.strategy) for choice in choices],
            ),
            Paragraph(live(choices, lambda choice: _conclusion(choice, plan.measure, plan.counts))),
            Paragraph("The saved policy is for the planned budget. For another, plan again with --budget.", quiet=True),
        ],
    )


def _recalibration_blocks(plan: TeamSummary) -> list[Paragraph]:
    if (yardstick := plan.recalibrated_threshold) is None or yardstick.gain_over_threshold == ZERO:
        return []
    return [
        Paragraph(
            f"For comparison, at the planned budget, thresholding the recalibrated scores reviews "
            f"{share(yardstick.review_share)} of items and gives {level(yardstick.cost, plan.measure)}. Its gain over "
            f"thresholding the logged scores is {saving(yardstick.gain_over_threshold, plan.measure)}, and the "
            f"policy's gain over it is {saving(yardstick.further_gain, plan.measure)}."
        )
    ]


def _budget(choice: Recommendation) -> str:
    return "no limit" if choice.budget == 1 else share(choice.budget)


def _gist(choice: Recommendation, plan: TeamSummary) -> str:
    reviews = f"reviewing {share(choice.review_share)} of items"
    return f"Best at this budget: {choice.strategy}, {reviews}, with {level(choice.cost, plan.measure)}."


def _curve_chart(plan: TeamSummary) -> Chart:
    what = "Wrong answers" if plan.measure == "error" else "Cost per item"

    def draw(axes: "Axes") -> None:
        for curve in plan.curves:
            colour, dashes = _LINES[curve.strategy]
            banded(axes, curve.shares, curve.cost, curve.strategy.capitalize(), colour, linestyle=dashes, linewidth=2)
        for row in plan.recommended.strategies:
            if row.strategy in _POINTS:
                colour, marker = _POINTS[row.strategy]
                name = {"model": "Model alone", "human": "Reviewers alone"}.get(row.strategy, "Combine")
                whiskers(axes, [row.review_share], [row.cost], name, colour, marker=marker, markersize=7)
        axes.set(xlabel="Share of items reviewed", ylabel=what, xlim=(-0.02, 1.02))
        as_percent(axes.xaxis)
        known = [cost.high for curve in plan.curves for cost in curve.cost if cost.estimate is not None]
        floor = min(0, min(cost.low for curve in plan.curves for cost in curve.cost))
        if max(known) > floor:
            # Bounds can reach far above everything that is known, and would flatten it.
            axes.set_ylim(floor, min(axes.get_ylim()[1], floor + 1.6 * (max(known) - floor)))
        if plan.measure == "error":
            as_percent(axes.yaxis)

    bounded = any(cost.estimate is None for curve in plan.curves for cost in curve.cost)
    ends = " Where a line ends, only bounds are known." * bounded
    return Chart(
        f"{what} against share reviewed",
        "Lower is better. A line shows a strategy made to review that share of items, whether or not it pays. "
        "Bands are 95% intervals; strategies are compared on the same items, so they can differ clearly where bands "
        f"overlap. Thresholding uses the scores as logged, so its line may start away from the model alone.{ends}",
        draw,
        [Cursor([choice.budget for choice in plan.by_budget])],
        height=3.7,
    )
