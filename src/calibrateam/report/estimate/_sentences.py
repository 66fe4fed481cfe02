"""The findings of an estimate, put into words: its verdict, the reasons to distrust it, and what it assumed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ..._base.arrays import Bools
from ..._base.errors import listing, quote
from ..._base.text import visible
from ..._base.words import amount, counted, joined, percent, share
from ...monitoring._findings import EstimateFindings, MetricEstimate
from ...monitoring._forecasts import ASKED
from ...monitoring._reference import FittedReference
from ...monitoring._shift import ScoreShift
from ...monitoring._tally import BatchNotes, Monitor
from ...policy._strategies import BY_NAME
from ...teaming._design import FEWEST_TRUTHS
from .._document import in_paragraphs
from .._figures import in_full
from .._notes import RECALIBRATIONS, lookalike_notes
from ._prevalence import PrevalenceSummary, prevalence_notes
from ._summary import (
    ChunkEstimate,
    EstimateSummary,
    GroupEstimate,
    NamedEstimate,
    listed_cells,
    named_chunks,
    named_groups,
)

READING_NOTES = {
    "items lack cluster": "The items have no column {}, so they count as independent.",
    "reference lacks cluster": "The reference has no column {}, so its items count as independent.",
    "reference lacks stake": "The reference has no column {}, so its items have equal stakes.",
    "reference lacks groups": "The reference has no column {}, so those groups are assumed to be calibrated alike.",
    "reference lacks classes": "The reference never has {}; check that these are classes, not typos.",
}

_MOST_NAMED = 3
_LOG_THE_CHANCES = "Log each item's chance of getting a truth in a column truth_prob, or label a random sample."


@dataclass(frozen=True)
class EstimateWriter:
    """The findings, and the terms on which they were made."""

    found: EstimateFindings
    monitor: Monitor
    reference: FittedReference | None
    batches: Sequence[BatchNotes]

    def summary(self, source: str, notes: Sequence[str]) -> EstimateSummary:
        """`source` names the items, and `notes` say how they were read."""
        found, monitor, policy = self.found, self.monitor, self.monitor.terms
        return EstimateSummary(
            verdict=visible(" ".join([self._headline(), *self._trend()])),
            explanation=in_paragraphs(
                " ".join([*self._question(), *self._guarantee(), self._grounds()]),
                " ".join(self._prevalence.in_words()),
            ),
            warnings=[
                *self._version_warnings(),
                *self._truth_warnings(),
                *self._share_warning(),
                *self._shift_warnings(),
                *self._departure(),
                *self._overspending(),
                *self._assumptions(),
            ],
            notes=[self._answers(), *self._method_notes(), *notes, *self._reading_notes()],
            source=source,
            reference=None if self.reference is None else self.reference.name,
            subject=self._subject,
            strategy=None if policy is None else policy.strategy,
            positive_class=None if monitor.positive is None else monitor.classes[monitor.positive],
            period=monitor.chunking.period,
            chunk_rows=monitor.chunking.rows,
            overall=self._overall,
            chunks=self._chunks,
            groups=self._groups,
            classes=list(monitor.classes),
            actions=list(monitor.actions),
            by_class=found.by_class,
            prevalence=self._prevalence,
            confusion=[] if found.confusion is None else listed_cells(found.confusion, monitor),
        )

    @property
    def _subject(self) -> Literal["model", "team", "cascade"]:
        return "cascade" if self.monitor.cascade else "model" if self.monitor.policy is None else "team"

    @cached_property
    def _n_rows(self) -> int:
        return sum(batch.n_rows for batch in self.batches)

    @cached_property
    def _chunks(self) -> list[ChunkEstimate]:
        return named_chunks(self.found, self.monitor.chunking, self._n_rows)

    @cached_property
    def _groups(self) -> list[GroupEstimate]:
        return named_groups(self.found)

    @cached_property
    def _overall(self) -> NamedEstimate:
        return NamedEstimate(name="all items", **dict(self.found.overall))

    @cached_property
    def _slices(self) -> list[NamedEstimate]:
        """In the order of the prevalences."""
        return [self._overall, *self._chunks * (len(self._chunks) > 1), *self._groups]

    @cached_property
    def _prevalence(self) -> PrevalenceSummary:
        fields = {"name", "chunk", "by", "group", "n_items", "n_truths"}
        places = [each.model_dump(include=fields) for each in self._slices]
        return PrevalenceSummary.of(self.found.prevalence, places, self.monitor.classes, self.monitor.positive)

    def _in_chunks(self, flags: Sequence[bool] | Bools) -> str:
        if len(self._chunks) == 1 or not any(flags):
            return "overall"
        return _which(self._chunks, flags, self.monitor.chunking.period or "chunk")

    def _headline(self) -> str:
        overall, policy, metrics = self.found.overall, self.monitor.terms, self.found.overall.metrics
        gives = "gave" if overall.basis == "realised" else "is estimated to give"
        text = (
            f"The {self._subject} {gives} {in_full(overall.error, percent, ' wrong answers')} "
            f"on {counted(overall.n_items, 'item')}"
        )
        if "spend" in metrics:
            text += f", for a spend of {amount(1000 * (metrics['spend'].estimate or 0))} per 1,000"
        elif cost := metrics["cost"].best if "cost" in metrics else None:
            words, figure = ("for a profit", -cost) if cost.estimate < 0 else ("at a cost", cost)
            text += f", {words} of {in_full(figure, amount)} per item"
        if policy is not None:
            text += f", with {share(metrics['review_share'].estimate or 0)} reviewed"
            if overall.is_over(policy.budget):
                text += f" on a budget of {share(policy.budget or 0)}"
        return f"{text}."

    def _trend(self) -> Iterator[str]:
        trend = self.found.trend
        if trend.change is not None:
            first, last = (self._chunks[at] for at in trend.change)
            before, after = first.error.estimate, last.error.estimate
            yield (
                f"Wrong answers {'rose' if after > before else 'fell'} from {percent(before)} in {first.spoken} to "
                f"{percent(after)} in {last.spoken}."
            )
        if trend.worst_chunk is not None:
            chunk = self._chunks[trend.worst_chunk]
            yield f"Wrong answers peak in {chunk.spoken}, at {in_full(chunk.error, percent)}."
        if trend.worst_group is not None:
            group = self._groups[trend.worst_group]
            yield f"The worst group is {group.name}, at {in_full(group.error, percent)}."

    def _question(self) -> Iterator[str]:
        """Which reviews a team's figures count."""
        overall, monitor = self.found.overall, self.monitor
        if monitor.policy is None:
            return
        made, to_come = counted(overall.n_reviewed, "reviewed item"), round(overall.n_to_ask)
        if monitor.pending == "planned" and to_come:
            yield f"No item has been reviewed yet, so this foresees the {to_come:,} that the policy asks about."
        elif to_come:
            yield f"This counts the log's {made}, and foresees the {to_come:,} still marked 'ask'."
        elif overall.n_reviewed:
            yield f"This describes what happened: it counts the log's {made}, and no further reviews."

    def _departure(self) -> Iterator[str]:
        departure, n_reviewed = self.found.departure, self.found.overall.n_reviewed
        if not departure.is_large:
            return
        if departure.is_unfinished:
            remedy = (
                " If they are still to come, add a table with the columns item and action from the output of apply."
            )
            yield (
                f"The policy asks about {counted(departure.n_passed_over, 'more item')} than were reviewed. Those "
                "reviews were taken as never made, as under a smaller budget, so the model's answers stand there."
                + remedy
                * (self.monitor.pending != "listed")
            )
            return
        ways = []
        if departure.n_unchosen:
            ways.append(f"would not have asked about {departure.n_unchosen:,} of the {n_reviewed:,} reviewed items")
        if departure.n_passed_over:
            ways.append(f"would have asked about {counted(departure.n_passed_over, 'item')} that had no review")
        yield (
            f"These are not the reviews that this policy asks for. It {joined(ways)}. Another policy or budget may "
            "have chosen them, so the figures neither credit nor blame this one. To see what it would do with its own "
            "reviews, run calibrateam evaluate."
        )

    def _guarantee(self) -> Iterator[str]:
        if (policy := self.monitor.terms) is None or policy.guarantee is None:
            return
        promise = policy.guarantee.promise
        if promise.max_error is not None:
            yield f"The policy guarantees at most {percent(promise.max_error)} wrong answers."
        for name, floor in promise.min_recall.items():
            if recall := self.found.by_class[name]["recall"].best:
                figure = in_full(recall, percent)
                yield f"The recall of {quote(name)} is {figure}, against a guaranteed {percent(floor)}."

    def _grounds(self) -> str:
        overall, grounds = self.found.overall, "the scores alone"
        if self.reference is not None:
            grounds = f"{counted(self.reference.n_truths, 'true label')} in the reference"
        free = overall.metrics["error"].without_labels
        if overall.basis == "label-free" or free is None:
            return (
                f"No true label of these items was used, so the estimate rests on {grounds}. Without new labels, it "
                "cannot see the model being wrong in new ways."
            )
        if overall.basis == "realised":
            used = "Every item has its truth, so this is what happened."
        elif self.found.uneven_truth:
            used = (
                f"Truth has arrived for {counted(overall.n_truths, 'item')}, but unevenly over the chunks. So it "
                "corrects only its own chunk, and in the overall figures the other items count as their scores suggest."
            )
        else:
            used = f"This is corrected by the true labels of {overall.n_truths:,} of these items."
        return (
            f"{used} Without their labels, going by {grounds}, the label-free estimate is "
            f"{in_full(free, percent, ' wrong answers')}."
        )

    def _version_warnings(self) -> Iterator[str]:
        versions, reference = self.found.versions, self.reference
        if len(versions) > 1 and self.monitor.version_column not in self.monitor.chunking.by:
            yield (
                f"The scores come from several versions of the model, {listing(versions, 6)}, and the figures mix "
                f"them. Keep the rows of the current one, or compare them with --by {self.monitor.version_column}."
            )
        record = None if self.monitor.policy is None else self.monitor.policy.planned_on
        planned = [record.model_version] if record and record.model_version else []
        for source, known in (("the reference", reference.versions if reference else ()), ("the plan's log", planned)):
            if known and (new := [name for name in versions if name not in known]):
                yield (
                    f"Some items were scored by version {listing(new, 6)} of the model, but {source} only by "
                    f"{listing(known, 6)}. A score may no longer mean the same, so the label-free figures may be "
                    "wrong. Give a reference that the same version scored."
                )
            if known:
                return

    def _truth_warnings(self) -> Iterator[str]:
        found, places = self.found, []
        if (overall := found.contradiction) is not None:
            show = amount if overall.metric == "cost" else percent
            seen, expected = show(overall.with_truth), show(overall.label_free)
            places.append(f"overall (the truth puts {overall.metric} at {seen}, not {expected})")
        if len(self._chunks) > 1 and any(flags := [each.contradicted for each in self._chunks]):
            places.append(self._in_chunks(flags))
        if any(flags := [each.contradicted for each in self._groups]):
            places.append(_which(self._groups, flags, "group"))
        if places:
            yield (
                f"The truth that has arrived contradicts the label-free estimate {joined(places)}. The scores are not "
                "calibrated on these items, or the truth did not arrive at random. Trust the label-free figures only "
                "after renewing the reference."
            )
        if found.unrepresentative_truth:
            yield (
                "The items that have a truth differ from the others in how sure the model is"
                f"{' or in their reviews' * (found.overall.n_reviewed > 0)}, so the correction may not carry "
                f"over. {_LOG_THE_CHANCES}"
            )
        is_corrected = "corrected" in (found.overall.basis, found.prevalence.basis[0])
        if found.uneven_columns and is_corrected:
            yield (
                f"Some groups of {listing(found.uneven_columns)} have a truth much more often than others, so they "
                f"count for too much in the overall figures. {_LOG_THE_CHANCES}"
            )
        if found.n_out_of_reach and is_corrected:
            yield (
                f"The true labels say nothing of the {counted(found.n_out_of_reach, 'item')} that had no chance of "
                "getting one. The error and its interval take their scores on trust, while the intervals for the "
                "shares of the classes allow for any truth on them. Label a random sample of all items, reviewed or "
                "not."
            )

    def _share_warning(self) -> Iterator[str]:
        """Where a class's share is the only sign that the scores are wrong. It gives the largest surprise."""
        shares, slices = self.found.prevalence, self._slices
        flags = shares.contradicted() & ~np.array([[each.contradicted] for each in slices])
        if not flags.any() or self._overall.contradicted:
            return
        surprise = np.where(flags, shares.figures[..., 0] - shares.figures[..., 3], 0).round(6)
        first = self.monitor.classes.index(self._prevalence.featured[0])
        k = first if flags[:, first].any() else int(np.abs(surprise).max(axis=0).argmax())
        row = int(np.abs(surprise[:, k]).argmax())
        figure = MetricEstimate.of(shares.figures[row, k])
        assert figure.best is not None
        assert figure.label_free is not None
        others = [each.name for at, each in enumerate(slices) if flags[at, k] and at != row]
        yield (
            f"The true labels put the share of {quote(self.monitor.classes[k])} at {in_full(figure.best, percent)} "
            f"for {slices[row].name}, where the scores suggest {percent(figure.label_free)}."
            f"{f' They also differ for {listing(others, _MOST_NAMED)}.' * bool(others)} The scores are not calibrated "
            "on these items, or the truth did not arrive at random, so distrust the label-free figures there."
        )

    def _shift_warnings(self) -> Iterator[str]:
        shift = self.found.shift
        if (scores := shift.scores) is not None:
            most = f", most of all in {self._chunks[scores.largest].spoken}" if scores.chunks.sum() > 1 else ""
            yield (
                f"Shift: the model's scores look different from the reference's {self._in_chunks(scores.chunks)}"
                f"{most}. {' '.join(_moves(scores, self.monitor.classes))} The estimate allows for this only if a "
                "score still means what it did, so label a random sample to check."
            )
        if (outside := shift.extrapolation) is not None:
            yield (
                f"Shift: up to {share(outside.largest_share)} of the items lie outside the reference "
                f"{self._in_chunks(outside.chunks)}, with values of {listing(outside.features, 4)} that it does not "
                "have. No reweighting can make up for that. Add such items to the reference."
            )
        if shift.poor_overlap is not None:
            yield (
                f"Shift: few items of the reference resemble the new ones {self._in_chunks(shift.poor_overlap)}, so "
                "the estimate rests on little. Add such items to the reference."
            )

    def _overspending(self) -> Iterator[str]:
        overall, budget = self.found.overall, None if self.monitor.terms is None else self.monitor.terms.budget
        flags = [chunk.is_over(budget) for chunk in self._chunks]
        if budget is not None and (any(flags) or overall.is_over(budget)):
            over = [chunk for chunk in self.found.chunks.values() if chunk.is_over(budget)] or [overall]
            most = max(each.metrics["review_share"].estimate or 0 for each in over)
            remedy = " Give apply --budget to cap them, at the price of more wrong answers." * (overall.n_to_ask > 0)
            where = self._in_chunks(flags)
            yield f"Reviews exceed the budget of {share(budget)} {where}, and reach {share(most)}.{remedy}"

    def _assumptions(self) -> Iterator[str]:
        found, policy, reference = self.found, self.monitor.policy, self.reference
        if reference is None and found.overall.basis != "realised":
            whose = "the scores" if self.monitor.terms is None else "the policy's probabilities"
            yield (
                f"There is no reference, so the label-free figures assume that {whose} are calibrated, and their "
                "intervals allow only for chance in the outcomes. Give --reference a log with true classes."
            )
        if policy is not None and BY_NAME[policy.strategy].assumes_right and found.overall.n_to_ask:
            checked = ", but for what the reference shows" * bool(reference and reference.by_stage[ASKED])
            yield f"The policy has no model of its reviewers, who are taken to be always right{checked}."
        if cascade := self.monitor.cascade:
            metrics = found.overall.metrics
            if waiting := round((metrics["waiting_share"].estimate or 0) * found.overall.n_items):
                yield (
                    f"For {counted(waiting, 'item')}, the cascade asks for an answer that is not there yet. They count "
                    "as they stand, so the finished cascade should make fewer mistakes, and spend more."
                )
            if cascade.max_spend is not None and (spend := metrics["spend"].estimate or 0) > 1.1 * cascade.max_spend:
                yield f"The cascade spent {amount(spend)} an item, and its limit is {amount(cascade.max_spend)}."
        if found.few_reference_votes:
            yield (
                "The reference has too few items with a truth and as many votes as the new items have or will get. "
                "There the policy's own model of the reviewers is relied on, and the intervals are wider."
            )
        if found.n_in_reference:
            yield (
                f"The reference holds {found.n_in_reference:,} of these very items with their truth, so the label-free "
                "figures are no fair test. Give a reference of other items."
            )

    def _answers(self) -> str:
        overall, monitor = self.found.overall, self.monitor
        if monitor.policy is not None:
            text = f"The policy's strategy is {quote(monitor.policy.strategy)}. Votes are used as apply uses them."
            text += " Reviews that are to come are averaged over the votes that they may give." * (overall.n_to_ask > 0)
            departure = self.found.departure
            if monitor.pending == "none" and (count := departure.n_passed_over) and not departure.is_unfinished:
                text += (
                    f" Its stored cutoff asks about {counted(count, 'item')} without a review, whose answers count as "
                    "they stand. If those reviews are still to come, add the column action from the output of apply."
                )
            return text
        if cascade := monitor.cascade:
            text = (
                "Each item is judged by the answers that the cascade asks for, so that exploring changes nothing. Its "
                "cost is that of mistakes, as they were priced in the plan, plus spending."
            )
            return text + (
                f" It was planned to agree with {quote(cascade.agree_with)}, so until truths correct it, a wrong "
                "answer means a disagreement with that model."
            ) * (cascade.agree_with is not None)
        by_costs = monitor.costs.matrix is not None and monitor.form != "top"
        rule = "the action that costs least under its scores as logged" if by_costs else "its top class as logged"
        unused = " The votes were not used for it; give --policy to judge the team." * (overall.n_reviewed > 0)
        return f"The model's answer is {rule}.{unused}"

    def _method_notes(self) -> Iterator[str]:
        monitor, reference, overall, chunks = self.monitor, self.reference, self.found.overall, self._chunks
        if reference is not None:
            names = list(dict.fromkeys(quote(column.name) for column in reference.cells.grid.columns))
            method = reference.recalibration
            how = "" if method is None else f"The scores were {RECALIBRATIONS[method]}. "
            if monitor.scorer is not None and monitor.scorer.groups is not None:
                how += "They were then corrected within groups of the features. "
            yield (
                f"{how}The reference was reweighted to match the new items in "
                f"{joined(['confidence', 'answer', *names[:6], *[f'{len(names) - 6} more'] * (len(names) > 6)])}. "
                "The intervals allow for chance in the outcomes, and in that correction."
            )
        yield "Label-free figures miss it when the same kind of item comes to need another answer (a change in P(y|x))."
        if monitor.positive is not None:
            yield f"Precision, recall and F1 are those of class {quote(monitor.classes[monitor.positive])}."
        else:
            rough = " Many classes have under ten items in a chunk or in the reference, which makes these means rough."
            yield (
                "Precision, recall and F1 are plain means over the classes that are present; --positive-class gives "
                f"those of one.{rough * self.found.rare_classes}"
            )
        yield from prevalence_notes(self._prevalence, self.found.sampling, has_votes=overall.n_reviewed > 0)
        for by in monitor.chunking.by:
            yield from lookalike_notes(by, [each.group for each in self._groups if each.by == by])
        if not monitor.knows_mistakes:
            yield (
                "Without a reference, nothing says which class a mistake belongs to, so figures that need it are empty."
            )
        if self.found.confusion is None:
            yield "There are too many classes for a confusion matrix."
        if unused := sum(chunk.basis == "label-free" and chunk.n_truths > 0 for chunk in chunks):
            yield (
                f"In {counted(unused, 'chunk')} the truth was only compared with the estimated error. Correcting that "
                f"needs {FEWEST_TRUTHS} truths, or half the items, that could stand for the others."
            )
        if any(each.basis == "corrected" for each in (overall, *chunks)):
            yield "Truth is taken to arrive with the chance in truth_prob or, without that column, at random."
        if self.found.sampling.after_review and "corrected" in (overall.basis, *self.found.prevalence.basis):
            yield (
                "Only reviewed items have a truth, so each one's chance was multiplied by its review_prob. Without "
                "that column, the other items had no chance."
            )
        if overall.n_items < self._n_rows and len(chunks) > 1:
            first = "first row" if monitor.chunking.time is None else "earliest time"
            items = counted(overall.n_items, "item")
            yield f"The {self._n_rows:,} rows hold {items}. Each is in the chunk of its {first}."
        if monitor.cluster is not None and (reference is None or reference.reweighting.correlation is None):
            yield "No reference shows how alike the items of a cluster are, so each cluster counts as one item."

    def _reading_notes(self) -> Iterator[str]:
        """Notes that vary between batches are given for one. What holds for both tables is said once."""
        common = set.intersection(*(set(batch.notes) for batch in self.batches))
        sample = min(self.batches, key=lambda batch: (common.issuperset(batch.notes), batch.first_row))
        part = f"Of one batch of {counted(sample.n_rows, 'row')}, from row {sample.first_row + 1:,}: "
        yield from (note if note in common else part + note for note in sample.notes)
        if (reference := self.reference) is None:
            return
        yield from (f"In the reference: {note}" for note in reference.notes if note not in common)
        if reference.n_truths < reference.n_items:
            chance = "its column truth_prob" if reference.has_truth_prob else "how often items like them have one"
            yield (
                f"In the reference: Of {counted(reference.n_items, 'item')}, {reference.n_truths:,} have a truth. "
                f"They were weighted by {chance}."
            )


def _which(among: Sequence[NamedEstimate], flags: Sequence[bool] | Bools, noun: str) -> str:
    """Words such as "in 2 of 12 chunks (2024-01; 2024-02)"."""
    names = [each.name.removeprefix(f"{noun} of ") for each, flag in zip(among, flags, strict=True) if flag]
    more = f"; and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    return f"in {len(names):,} of {counted(len(among), noun)} ({'; '.join(names[:_MOST_NAMED])}{more})"


def _moves(shift: ScoreShift, classes: Sequence[str]) -> Iterator[str]:
    if (low := shift.confidence) is not None:
        figures = (
            f"its confidence is under {percent(low.threshold)} for {share(low.share)} of items, against "
            f"{share(low.before)} before"
        )
        if low.share > low.before:
            yield f"It is in doubt more often ({figures}), which suggests harder or unfamiliar items."
        else:
            yield f"It is in doubt less often ({figures}): the items are easier, or else the estimate is too kind."
    if (said := shift.top_class) is not None:
        name = "one of the rarer classes" if said.top_class is None else quote(classes[said.top_class])
        yield (
            f"It says {name} more often (for {share(said.share)} of items, against {share(said.before)} before), which "
            "suggests another mix of items."
        )
