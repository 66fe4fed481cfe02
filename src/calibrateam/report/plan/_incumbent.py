"""A plan that starts from the live policy: whether to replace it, in sentences and on the page."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol, Self, TypeVar

from ..._base.words import amount, share
from ...evaluation._inputs import Counts, Measure
from ...evaluation._succession import Succession
from ...stats._intervals import IntervalOrBounds
from .._document import Block, Document, Paragraph, Section, Tile
from .._evaluation import difference, evidence, gain_chart, gain_tile, outcome, policy_grid, what_would_settle, why_open
from .._figures import brief

ON_ITS_OWN_SCORES = (
    "The log also has the scores that the live policy reads, so it ran on those. The comparison is of each policy "
    "with its own model."
)
UNDER_A_GUARANTEE = (
    "The live policy gave the options only. A guarantee is certified afresh on this log, so the two policies were not "
    "compared; evaluate does that."
)


class _Costed(Protocol):
    @property
    def cost(self) -> IntervalOrBounds: ...


class _Planned(Protocol):
    """The summary of a plain plan, or of a cascade's."""

    @property
    def verdict(self) -> str: ...
    @property
    def explanation(self) -> str: ...
    @property
    def notes(self) -> list[str]: ...
    @property
    def measure(self) -> Measure: ...
    @property
    def budget(self) -> float | None: ...
    @property
    def counts(self) -> Counts: ...
    @property
    def recommended(self) -> _Costed | None: ...
    @property
    def incumbent(self) -> Succession | None: ...
    def model_copy(self, *, update: Mapping[str, Any] | None = None) -> Self: ...


_S = TypeVar("_S", bound=_Planned)


def with_succession(summary: _S, found: Succession, live_budget: float | None) -> _S:
    """The summary, with a verdict that first says whether to change anything."""
    contrast, measure = found.contrast, summary.measure
    does, rests_on = difference(contrast, measure), evidence(contrast, summary.counts.n_items)
    if contrast.decision == "switch":
        verdict = f"Replace the live policy: the new one {does}. {summary.verdict}"
        explanation = f"The live policy comes to {outcome(found.incumbent, measure)}. {rests_on} {summary.explanation}"
    else:
        rebudget = summary.budget is not None and summary.budget != live_budget
        keep = "Keep the live policy" + (f", and run it with --budget {summary.budget:g}" if rebudget else "")
        explanation = (
            f"The live policy reviews {share(found.incumbent.review_share)} of items, with "
            f"{outcome(found.incumbent, measure)}. On the same items, a new one {does}"
        )
        if contrast.decision == "keep":
            verdict, explanation = f"{keep}: a new one would gain nothing worth having.", f"{explanation}. {rests_on}"
        else:
            verdict = f"{keep}: a new one is not proven better. {what_would_settle(contrast)}"
            explanation += f"{why_open(contrast)}. {rests_on}"
            if contrast.need and contrast.need.votes:
                explanation += " The new one is saved as challenger.json; apply it, or run it in a store's shadow."
    words = {"verdict": verdict, "explanation": explanation, "notes": [*summary.notes, *_notes(summary, found)]}
    return summary.model_copy(update=words | {"incumbent": found})


def _notes(summary: _Planned, found: Succession) -> list[str]:
    n_fitted, n_truths = found.incumbent.n_fitted, summary.counts.n_truths
    notes = [
        "The live policy gave the options that were not named. The new one was scored only on items that it had not "
        "been fitted on"
        + (
            "."
            if summary.budget is None or found.challenger.spend is not None
            else f", and both had a budget of {share(summary.budget)}."
        )
    ]
    is_plain = found.challenger.spend is None
    if (
        is_plain
        and summary.recommended
        and brief(summary.recommended.cost, amount) != brief(found.challenger.cost, amount)
    ):
        notes.append(
            "Beside the live policy, the new one's figures differ a little from the plan's own. There, both share one "
            "stand-in for what the log lacks, and each part of the log follows the strategy chosen without it."
        )
    if n_fitted is None:
        notes.append(
            "It is not recorded which items the live policy was planned on. If some are in this log, it looks better "
            "than it is, and a change is harder to prove."
        )
    elif n_fitted:
        allowed = (
            "The comparison includes them, which favours it."
            if found.contrast.flatters
            else ("The comparison leaves them out.")
        )
        notes.append(f"The live policy was fitted on {n_fitted:,} of the {n_truths:,} true labels. {allowed}")
    return notes


def with_incumbent(document: Document, summary: _Planned) -> Document:
    """The plan's page, with the comparison first. Where the live policy stays, that leads the page."""
    if (found := summary.incumbent) is None:
        return document
    contrast, measure, live = found.contrast, summary.measure, found.incumbent.policy
    table = policy_grid(
        [found.incumbent, found.challenger], [contrast], measure, contrast.policy if found.replaces else live
    )
    rest = Paragraph("The rest of this page describes the new policy, which was not saved.", quiet=True)
    blocks: list[Block] = [table, gain_chart(live, [contrast], measure), *[rest] * (not found.replaces)]
    sections = [Section("The live policy and a new one", blocks), *document.sections]
    gain = gain_tile(
        "Mistakes saved by a new policy" if measure == "error" else "Cost saved by a new policy", contrast, measure
    )
    if found.replaces:
        return replace(document, sections=sections, tiles=[*document.tiles[:-1], gain])
    tiles = [Tile("Policy", "Keep the live one"), Tile("Items reviewed", share(found.incumbent.review_share)), gain]
    return replace(document, sections=sections, tiles=tiles, table=table)
