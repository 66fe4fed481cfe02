"""The layout of the report on a log with votes."""

from .._base.words import Format, amount, counted, percent, points, share
from ..evaluation._inputs import Counts
from ..workflows.plan._summary import Outcome, Recommendation, TeamSummary
from ..workflows.team._verdict import finding, level
from ._diagnostics import diagnosis_blocks
from ._document import Block, Cell, Document, Explorer, Grid, Panels, Paragraph, Row, Section, Tile
from ._figures import cell, live, live_cell, tile
from ._team_charts import STAGES, curve_chart, reliability_chart, strength_chart
from ._team_people import assistance_blocks, reviewer_blocks, stated_blocks

_RULES = {
    "model": "The model alone, recalibrated",
    "human": "A reviewer alone",
    "threshold": "Least confident first; the vote stands",
    "delegate": "Where a person does better; the vote stands",
    "combine": "Review everything; merge the vote",
    "consult": "Where a vote is worth most; merge it",
}


def document(plan: TeamSummary) -> Document:
    choice = plan.recommended
    rows = [[_name(row, choice), *_figures(row, plan)] for row in choice.strategies]
    if helped := plan.assistance:
        cost = [cell(helped.cost, amount)] if plan.measure == "cost" else []
        gain = cell(helped.gain_over_threshold, _gain_format(plan))
        rows.append([Cell("assisted"), Cell(share(1)), cell(helped.error, percent), *cost, gain])
    marked = [index for index, row in enumerate(choice.strategies) if row.strategy == choice.strategy]
    return Document(
        title="How to team your model and reviewers",
        subtitle=subtitle(plan.source, plan.counts, len(plan.classes)),
        verdict=plan.verdict,
        explanation=plan.explanation,
        warnings=plan.warnings,
        tiles=_tiles(choice, plan),
        sections=[
            Section("What each review budget buys", [_explorer(plan)]),
            Section("Should people see the model first?", assistance_blocks(plan)),
            *members(plan),
            Section("What holds the team back", diagnosis_blocks(plan.diagnostics)),
        ],
        table=Grid(["Strategy", *_headings(plan)], rows, _caption(plan), marked=marked),
        chart=curve_chart(plan),
        notes=plan.notes,
    )


def members(plan: TeamSummary) -> list[Section]:
    """What the log says of the model and the reviewers, whichever policy is run."""
    return [
        Section("Where the model and the reviewers are each stronger", _strengths(plan)),
        Section("The reviewers", reviewer_blocks(plan.reviewers)),
        Section("What stated confidence adds", stated_blocks(plan.stated_confidence)),
        Section("Can the probabilities be trusted?", _reliability(plan)),
    ]


def subtitle(source: str, counts: Counts, n_classes: int) -> str:
    facts = [counted(counts.n_items, "item"), counted(n_classes, "class", "classes")]
    facts += [counted(counts.n_clusters, "cluster")] * (counts.n_clusters < counts.n_items)
    facts += [counted(counts.n_votes, "vote")] * (counts.n_votes > 0)
    facts += [counted(counts.n_reviewers, "reviewer")] * (counts.n_reviewers > 0)
    facts += [counted(counts.n_truths, "true label")] * (counts.n_truths < counts.n_items)
    return f"From {source}: {', '.join(facts)}."


def _gain_format(plan: TeamSummary) -> Format:
    return points if plan.measure == "error" else amount


def _tiles(choice: Recommendation, plan: TeamSummary) -> list[Tile]:
    budget = "no budget limit" if choice.budget == 1 else f"budget {share(choice.budget)}"
    return [
        Tile("Strategy", choice.strategy.capitalize()),
        Tile("Items reviewed", share(choice.review_share), budget),
        *([tile("Cost per item", choice.cost, amount)] if plan.measure == "cost" else []),
        tile("Wrong answers", choice.error, percent),
        _gain_tile(choice, plan),
    ]


def _gain_tile(choice: Recommendation, plan: TeamSummary) -> Tile:
    shown = cell(choice.gain_over_threshold, _gain_format(plan))
    detail = f"{shown.detail}{': not proven' * (choice.gain_over_threshold.low < 0 < choice.gain_over_threshold.high)}"
    return Tile("Gain over thresholding", f"{shown.text}{' points' * (plan.measure == 'error')}", detail)


def _headings(plan: TeamSummary) -> list[str]:
    if plan.measure == "error":
        return ["Reviewed", "Wrong answers", "Gain over thresholding, in points"]
    return ["Reviewed", "Wrong answers", "Cost per item", "Gain over thresholding"]


def _name(row: Outcome, choice: Recommendation) -> Cell:
    return Cell(
        row.strategy, "recommended" if row.strategy == choice.strategy else "" if row.within_budget else "over budget"
    )


def _figures(row: Outcome, plan: TeamSummary) -> list[Cell]:
    cost = [cell(row.cost, amount)] if plan.measure == "cost" else []
    gain = Cell("") if row.strategy == "threshold" else cell(row.gain_over_threshold, _gain_format(plan))
    return [Cell(share(row.review_share)), cell(row.error, percent), *cost, gain]


def _caption(plan: TeamSummary) -> str:
    assumed = " All rest on assumptions: see the caution." * (plan.recommended.finding == "assumed")
    return f"Out of sample, on {counted(plan.counts.n_items, 'item')}, with 95% intervals.{assumed}"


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
            curve_chart(plan),
            Grid(
                ["Strategy", *_headings(plan)],
                [row(index) for index in range(len(_RULES))],
                _caption(plan) + stops,
                marked_by_step=[list(_RULES).index(choice.strategy) for choice in choices],
            ),
            Paragraph(live(choices, lambda choice: finding(choice, plan.measure, plan.counts))),
            Paragraph("The saved policy is for the planned budget. For another, run plan again with it.", quiet=True),
        ],
    )


def _budget(choice: Recommendation) -> str:
    return "no limit" if choice.budget == 1 else share(choice.budget)


def _gist(choice: Recommendation, plan: TeamSummary) -> str:
    reviews = f"reviewing {share(choice.review_share)} of items"
    return f"Best at this budget: {choice.strategy}, {reviews}, with {level(choice.cost, plan.measure)}."


def _strengths(plan: TeamSummary) -> list[Block]:
    intro = (
        "Each one's share of wrong answers, on the same items. A star in the colour of the better one marks "
        "a clear difference, allowing for the number of comparisons."
    )
    charts = [strength_chart(breakdown) for breakdown in plan.strengths if len(breakdown.groups) > 1]
    return [Paragraph(intro), Panels(charts)] if charts else []


def _reliability(plan: TeamSummary) -> list[Block]:
    if not plan.reliability:
        return [Paragraph("There are too few true labels to tell.")]
    lowest = min(min(*each.confidence, *(band.low for band in each.accuracy)) for each in plan.reliability)
    rows: list[Row] = [
        [STAGES[each.stage], cell(each.ece, points), cell(each.error_auroc, amount), cell(each.log_loss, amount)]
        for each in plan.reliability
    ]
    return [
        Paragraph(
            "Calibrated probabilities lie on the diagonal: answers given with 80% confidence are right 80% of the "
            "time. That lets you estimate average results without labels. It does not make single decisions good: "
            "that takes discrimination, or telling right answers from wrong ones."
        ),
        Panels([reliability_chart(each, int(lowest * 10) / 10) for each in plan.reliability], across=3),
        Grid(
            ["Probabilities", "Calibration: average gap, in points", "Discrimination: error AUROC", "Both: log loss"],
            rows,
            "The gap is the expected calibration error. Error AUROC is the chance that a right answer is more "
            "confident than a wrong one: 0.5 is useless and 1 perfect. A lower log loss is better.",
        ),
    ]
