"""An audit in a few plain sentences. The names of measures and methods are left to the tables."""

from typing import Literal, TypeAlias

from ..._base.errors import quote
from ..._base.text import visible
from ..._base.words import counted, joined, percent, points, share
from ...diagnostics._audit import AuditFindings, BoundCheck
from ...diagnostics._calibration import ONE_WAY, CalibrationStatus, GapTest, GroupTest
from ...diagnostics._discrimination import LEAST_CONFIDENT
from ...diagnostics._repair import Repair
from .._diagnostics import fault_in_brief
from .._document import in_paragraphs
from .._figures import in_full

Subject: TypeAlias = Literal["model", "team", "cascade"]


def fault(row: GapTest, positive_class: str | None) -> str:
    """How some probabilities are off, in a word or two."""
    if positive_class is None and not row.is_class:
        return {"too high": "overconfident", "too low": "underconfident"}.get(row.pattern, row.pattern)
    return row.pattern


def _spelled_out(row: GapTest, audit: AuditFindings) -> str:
    word = fault(row, audit.positive_class)
    return "too high in places and too low in others" if word == "uneven" else word


def verdict(audit: AuditFindings, subject: Subject) -> str:
    sentences = [*map(_kept, audit.guarantee), _on_probabilities(audit, subject)]
    if worst := audit.calibration.most_often_wrong:
        sentences.append(f"Wrong answers are highest where {worst.name}: {in_full(worst.error, percent)}.")
    return visible(" ".join(sentences))


def _kept(bound: BoundCheck) -> str:
    observed, limit = in_full(bound.observed, percent), percent(bound.bound)
    what = f"floor of {limit} on the recall of {quote(bound.positive_class)}"
    what = f"limit of {limit} wrong answers" if bound.metric == "error" else what
    status = {"kept": "is kept", "unclear": "is missed, though by no more than chance explains", "broken": "is broken"}
    doubt = ", though they are too few to prove it anew" * bound.is_kept_but_unproven
    return f"On these items the guaranteed {what} {status[bound.status]}{doubt}: {observed}."


def _no_group(audit: AuditFindings) -> str:
    if not (groups := audit.calibration.groups):
        return ""
    if not (inconclusive := [group for group in groups if group.is_inconclusive]):
        return " No group is shown to be off by enough to matter."
    worst = max(inconclusive, key=lambda group: group.least_gap)
    return (
        f" No group is shown to be off, but {len(inconclusive):,} of {len(groups):,} had too few items to tell: "
        f"where {worst.name}, the gap could be {points(worst.greatest_gap)} points."
    )


def _on_probabilities(audit: AuditFindings, subject: Subject) -> str:
    whose = f"The {subject}'s probabilities"
    if audit.calibration.status in ("calibrated", "nearly") and audit.discrimination.status == "useless":
        return (
            f"{whose} are calibrated and useless. They are right on average, but cannot tell one item from another, "
            "so do not decide or route items by them."
        )
    return f"{whose} {_on_calibration(audit)} {_on_discrimination(audit)}"


def _faulty(rows: list[GapTest]) -> list[GapTest]:
    """Those that are off, led by the largest sure gap."""
    return sorted((row for row in rows if row.matters), key=lambda row: -row.least_gap)


def _where(row: GapTest, audit: AuditFindings) -> str:
    place = f"where {row.name}" if isinstance(row, GroupTest) or row.by == "slice" else f"for the {row.name}"
    event = "" if audit.positive_class is None else f" to be {quote(audit.positive_class)}"
    figures = f"{percent(row.predicted)} predicted{event}, {percent(row.observed)} observed"
    how = figures if row.pattern in ONE_WAY else f"there they are {_spelled_out(row, audit)}"
    return f"{place} ({how}, on {counted(row.n_items, 'item')})"


def _on_calibration(audit: AuditFindings) -> str:
    found, overall = audit.calibration, audit.calibration.overall
    groups = _faulty([*audit.calibration.groups, *(found.slices or ())])
    classes = _faulty(found.by_class)
    gap = f"by {in_full(overall.ece, points, ' points')} on average" if overall.ece else ""
    no_group = _no_group(audit)
    if found.status == "miscalibrated":
        named = f" for {quote(audit.positive_class)}" * (
            audit.positive_class is not None and overall.pattern in ONE_WAY
        )
        worse = [row for row in (*groups, *classes) if row.least_gap > abs(overall.gap.estimate)]
        worst = f" They are worst {_where(worse[0], audit)}." if worse else ""
        size = f", and off {gap}" * bool(gap)
        return f"cannot be taken at face value: they are {_spelled_out(overall, audit)}{named}{size}.{worst}"
    if found.status == "partly":
        n_groups, n_classes = max(len(groups) - 1, 0), len(classes) - (not groups)
        others = [f"in {counted(n_groups, 'other group')}"] * (n_groups > 0)
        noun = "class" if groups else "other class"
        others += [f"for {counted(n_classes, noun, noun + 'es')}"] * (n_classes > 0)
        more = f", and also {joined(others)}" * bool(others)
        place = _where([*groups, *classes][0], audit)
        return f"{'hold on the whole, but ' * overall.is_precise}are off {place}{more}."
    if found.status == "nearly":
        return f"can be trusted for most purposes: they are only slightly off{f', {gap}' * bool(gap)}.{no_group}"
    if found.status == "calibrated" and overall.ece:
        return (
            "can be trusted for averages: they are calibrated, or off by at most "
            f"{points(overall.ece.high)} points on average.{no_group}"
        )
    units = counted(overall.n_clusters, "item" if overall.n_clusters == overall.n_items else "cluster")
    return f"show no fault, but there is not enough data to tell whether they are calibrated: only {units} had a truth."


def _on_discrimination(audit: AuditFindings) -> str:
    found = audit.discrimination
    what = "the classes apart" if found.auroc else "right answers from wrong ones"
    wrong = f"{in_full(found.error, percent)} of answers are wrong"
    if found.status in ("weak", "fair", "strong"):
        how = {"weak": "poorly", "fair": "fairly well", "strong": "well"}[found.status]
        return f"For single decisions the probabilities tell {what} {how}, and {wrong}."
    return {
        "useless": f"They are useless for single decisions: they tell {what} no better than a coin would.",
        "backwards": "They rank items backwards, so check that no labels or columns are swapped.",
        "unproven": f"It is not shown that they tell {what} better than a coin would.",
        "undefined": f"This log cannot show how well they tell {what}; {wrong}.",
    }[found.status]


def repair_sentence(repair: Repair | None, status: CalibrationStatus, subject: Subject) -> str:
    if repair is None:
        return "There are too few true labels to choose and test a repair."
    if not repair.helps:
        if status in ("miscalibrated", "partly"):
            return f"No repair could be shown to help with {counted(repair.n_fitted + repair.n_scored, 'true label')}."
        return "No repair did clearly better than leaving the probabilities as they are."
    before, after = repair.stages[0], repair.stages[-1]
    # A repair is judged by the log loss, which can fall while any one of these does not.
    changes = [
        f"{what} from {show(old.estimate)} to {show(new.estimate)}{unit}"
        for what, old, new, show, unit in (
            ("the average gap", before.ece, after.ece, points, " points"),
            (f"the gap where {repair.worst_group}", before.worst_group_gap, after.worst_group_gap, _size, " points"),
            ("wrong answers", before.error, after.error, percent, ""),
        )
        if old and new and abs(new.estimate) < 0.9 * abs(old.estimate)
    ]
    effect = f"took {joined(changes)}" if changes else "brought the probabilities nearer to the truth"
    how = "A policy from calibrateam plan makes" if subject == "model" else "Planning again on recent truths makes"
    how += " such a repair" + ", given the same columns with --features" * repair.multicalibration
    return f"Recalibrating helps: on items that it was not fitted on, it {effect}. {how}."


def _size(gap: float) -> str:
    return points(abs(gap))


def explanation(audit: AuditFindings, subject: Subject) -> str:
    sentences, caught = [], audit.discrimination.mistakes_caught
    if caught is not None:
        sentences.append(
            f"The least confident {share(LEAST_CONFIDENT)} of items hold {in_full(caught, percent)} of the wrong "
            "answers."
        )
    sentences.append(repair_sentence(audit.repair, audit.calibration.status, subject))
    on_model, sentences = " ".join(sentences), []
    found = [each for each in audit.team if each.matters]
    if faults := list(filter(None, map(fault_in_brief, found))):
        team = "the team" if subject == "team" else "a team of this model and these reviewers"
        sentences.append(f"In {team}, {'; '.join(faults)}.")
    elif audit.team and not found:
        sentences.append("No problem was found in how the model and the reviewers work together.")
    if len(faults) < len(found):
        sentences.append(
            "The model and the reviewers tend to make the same mistakes. That is usual, and calibrateam plan allows "
            "for it."
        )
    return in_paragraphs(on_model, " ".join(sentences))
