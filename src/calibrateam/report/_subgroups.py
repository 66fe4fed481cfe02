"""Whom a policy fails: the sentences and tables on its classes and groups, for any result that has them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from .._base.errors import quote
from .._base.words import counted, joined, points, share
from ..evaluation._subgroups import MOST_CLASSES_BY_GROUP, Gap, Metric, Subgroups
from ._document import Block, Bullets, Cell, Grid, Paragraph, Row, Section, Tabs
from ._figures import brief, cell, in_full

_MOST_ROWS = 25
_MOST_IN_TERMINAL = 10
_MOST_IN_MATRIX = 12
_MOST_TABS = 8
_MOST_SENTENCES = 3
_SLIGHT = 0.2
"""A gap is about the same under two policies where it surely changes by less than this share of itself."""

_OF_A_CLASS: dict[Metric, tuple[str, str]] = {
    "recall": ("Recall", "Recall: of the items of a class, the share that get the right answer."),
    "precision": ("Precision", "Precision: of the items that get a class's answer, the share for which it is right."),
    "false_positive_rate": (
        "False positives",
        "False positives: of the items that call for another answer, the share that get this class's.",
    ),
}
_NOT_BY_CALIBRATION = (
    "Calibration within groups does not give equal error rates. Where a class is commoner in one group than in "
    "another, even scores that are calibrated in both usually give them different rates of false positives and false "
    "negatives. A gap may also come from how the true labels were made, which this log cannot show."
)


@dataclass(frozen=True)
class SubgroupReport:
    """Words and layout for the rates of several policies."""

    found: Subgroups
    names: Mapping[str, str]
    """The policies to show, each as a sentence calls it: "the model alone"."""
    subject: str
    """The policy that the sentences are about."""
    caveat: str = ""
    """What the figures rest on, besides the log."""

    # The sentences.

    def weak_class_sentence(self) -> str:
        """For the verdict; empty where no class is badly served."""
        if not (weak := self._weak):
            return ""
        label, recall = weak[0], self.found.rate(self.subject, "recall", weak[0])
        assert recall is not None
        answer = "the right answer" if self.found.answers[label] == label else quote(self.found.answers[label])
        sentence = f"The weak spot is {quote(label)}: under {self.names[self.subject]}, "
        sentence += f"only {in_full(recall.value, share)} of {quote(label)} items"
        rivals = [(self.found.rate(policy, "recall", label), name) for policy, name in self._others.items()]
        theirs = [f"{brief(rate.value, share)} under {name}" for rate, name in rivals if rate]
        sentence += f" get {answer}" + f", against {joined(theirs)}" * bool(theirs)
        others = [
            f"{quote(name)} ({self._cell(self.subject, 'recall', name).text} right)" for name in weak[1:_MOST_SENTENCES]
        ]
        others += [counted(len(weak) - _MOST_SENTENCES, "more class", "more classes")] * (len(weak) > _MOST_SENTENCES)
        return sentence + (f". Also often missed: {joined(others)}." if others else ".")

    def gap_summary(self) -> str:
        """For the explanation: the clearest two gaps in mistakes of each column.

        One group's false positives often come with another's false negatives, and either alone would mislead.
        """
        return " ".join(
            self._gap_sentence(gap, follows=at > 0)
            for by in self._columns
            for at, gap in enumerate(self._proven(by)[:2])
        )

    def _gap_sentence(self, gap: Gap, *, follows: bool = False) -> str:
        rates = (self.found.rate(gap.policy, gap.metric, gap.label, gap.by, name) for name in (gap.higher, gap.lower))
        higher, lower = (brief(rate.value, share) for rate in rates if rate)
        name = self._rate_name(gap)
        sentence = (
            f"{_capital(name) if follows else f'By {quote(gap.by)}{self._under}, {name}'} is {higher} for "
            f"{quote(gap.higher)} and "
            f"{lower} for {quote(gap.lower)}: a gap of {in_full(gap.gap, points, ' points')}."
        )
        return f"{sentence} {self._change_sentence(gap)}".strip()

    def _change_sentence(self, gap: Gap) -> str:
        if gap.baseline_gap is None or gap.change is None or not self._rival:
            return ""
        ours, theirs = _capital(self.names[gap.policy]), f"{brief(gap.baseline_gap, points)} points"
        if gap.finding == "same":
            return f"That gap is the same under {self._rival_name}."
        if gap.finding == "unclear" and max(-gap.change.low, gap.change.high) < _SLIGHT * gap.gap.low:
            return f"That gap is about the same under {self._rival_name}."
        if gap.finding == "unclear":
            return f"Under {self._rival_name} that gap is {theirs}; this log cannot tell which is wider."
        return f"{ours} {gap.finding} that gap, which is {theirs} under {self._rival_name}."

    def _no_gap(self, by: str) -> str:
        error = next((gap for gap in self._gaps(by) if gap.metric == "error"), None)
        if error is None:
            return f"All items have the same {quote(by)}, so there are no groups to compare."
        sentence = (
            f"By {quote(by)}{self._under}, no gap in mistakes is proven. That does not show the groups equal: "
            f"the shares of wrong answers for {quote(error.higher)} and {quote(error.lower)} may be up to "
            f"{points(max(error.gap.high, -error.gap.low))} points apart."
        )
        for gap in self._gaps(by):
            if gap.finding == "narrows" and gap.baseline_gap and self._rival:
                return (
                    f"{sentence} {_capital(self.names[gap.policy])} narrows the gap in {self._rate_name(gap)} between "
                    f"{quote(gap.higher)} and {quote(gap.lower)} to {brief(gap.gap, points)} points, from "
                    f"{brief(gap.baseline_gap, points)} under {self._rival_name}."
                )
        return sentence

    def _rate_name(self, gap: Gap) -> str:
        return {
            "error": "the share of wrong answers",
            "review_share": "the share reviewed",
            "false_positive_rate": f"the false-positive rate of {quote(gap.label)}",
            "false_negative_rate": f"the false-negative rate of {quote(gap.label)}",
        }[gap.metric]

    # The layout.

    def sections(self, remedy: str = "") -> list[Section]:
        """`remedy` is said where a class is badly served."""
        weak = [Paragraph(f"{self.weak_class_sentence()} {remedy}".strip())] * bool(self._weak)
        by_metric = {title: [self._class_table(metric)] for metric, (title, _) in _OF_A_CLASS.items()}
        matrices = {_capital(name): [self._confusion(policy)] for policy, name in self._subject_first.items()}
        return [
            Section("How each class fares", [*weak, Tabs("Rate", by_metric), *_tabs("Answers of", matrices)]),
            *(Section(f"How each group of {quote(by)} fares", self._group_blocks(by)) for by in self._columns),
        ]

    def in_terminal(self) -> list[Grid | Paragraph]:
        def figures(label: str) -> list[Cell]:
            others = (self._brief(policy, "recall", label) for policy in self._others)
            return [self._cell(self.subject, "precision", label), self._cell(self.subject, "recall", label), *others]

        columns = ["Precision", "Recall", *(f"Recall, {name.removeprefix('the ')}" for name in self._others.values())]
        caption = (
            f"Under {self.names[self.subject]}. Recall is the share of a class that gets the right answer; precision, "
            "the share of those answers that are right."
        )
        blocks: list[Grid | Paragraph] = [self._by_class(columns, figures, caption, _MOST_IN_TERMINAL)]
        for by in self._columns:
            blocks.append(self._group_table(by, self.subject, self._labels_by_interest(by)[0], _MOST_IN_TERMINAL))
            blocks += [Paragraph(self._no_gap(by))] * (not self._proven(by))
        return blocks + [Paragraph(_NOT_BY_CALIBRATION, quiet=True)] * bool(self._columns)

    def _class_table(self, metric: Metric) -> Grid:
        def figures(label: str) -> list[Cell]:
            return [self._cell(policy, metric, label) for policy in self.names]

        caption = f"{_OF_A_CLASS[metric][1]} Ranges are 95% intervals."
        return self._by_class(list(map(_capital, self.names.values())), figures, caption, _MOST_ROWS)

    def _by_class(self, columns: list[str], figures: Callable[[str], list[Cell]], caption: str, most: int) -> Grid:
        recalls = [rate for label in self.found.answers if (rate := self.found.rate(self.subject, "recall", label))]
        if len(recalls) > most:
            caption += f" Of {len(recalls):,} classes, these {most} are most often missed; the JSON has all."
            recalls = sorted(recalls, key=lambda rate: rate.value.high)[:most]
        labels = [str(rate.label) for rate in recalls]
        rows = [
            [self._class_cell(label), Cell(f"{rate.count:,.0f}"), *figures(label)]
            for label, rate in zip(labels, recalls, strict=True)
        ]
        faulty = [at for at, label in enumerate(labels) if label in self._weak]
        return Grid(["Class", "Items", *columns], rows, f"{caption} {self.caveat}".strip(), faulty=faulty)

    def _class_cell(self, label: str) -> Cell:
        answer = self.found.answers[label]
        return Cell(label, "" if answer == label else f"needs {quote(answer)}")

    def _confusion(self, policy: str) -> Grid:
        cells = self.found.confusion[policy]
        given = list(dict.fromkeys([*self.found.answers.values(), *(each.answer for each in cells)]))
        rounding = " The counts are rounded, since an item may count in part, or stand for several."
        rounding *= any(abs(each.count - round(each.count)) > 1e-6 for each in cells)
        if max(len(given), len(self.found.answers)) > _MOST_IN_MATRIX:
            worst = sorted((each for each in cells if not each.is_right), key=lambda each: -each.count)[
                :_MOST_IN_MATRIX
            ]
            rows = [[each.truth, each.answer, f"{each.count:,.0f}"] for each in worst]
            return Grid(["True class", "Answer given", "Items"], rows, f"The commonest mistakes.{rounding}", n_text=2)
        counts = {(each.truth, each.answer): each.count for each in cells}

        def count(truth: str, answer: str) -> Cell:
            return Cell(f"{counts.get((truth, answer), 0):,.0f}", "right" * (self.found.answers[truth] == answer))

        return Grid(
            ["True class", *(f"Given {quote(answer)}" for answer in given)],
            [[truth, *(count(truth, answer) for answer in given)] for truth in self.found.answers],
            f"The confusion matrix: how many items of each class get each answer.{rounding}",
        )

    def _group_blocks(self, by: str) -> list[Block]:
        gaps, labels = self._gaps(by), self._labels_by_interest(by)
        sentences = [self._gap_sentence(gap) for gap in gaps if gap.is_proven][:_MOST_SENTENCES]
        sentences += [self._no_gap(by)] * (not self._proven(by))

        shown = [gap for gap in gaps if gap.is_proven or gap.finding == "narrows" or gap.label in (None, labels[0])]

        def tables(policy: str) -> list[Block]:
            return _tabs("Class", {each: [self._group_table(by, policy, each, _MOST_ROWS)] for each in labels})

        return [
            Bullets(sentences) if len(sentences) > 1 else Paragraph(sentences[0]),
            *_tabs("Groups under", {_capital(name): tables(policy) for policy, name in self._subject_first.items()}),
            *([self._gap_table(shown)] if shown else []),
            Paragraph(_NOT_BY_CALIBRATION),
        ]

    def _group_table(self, by: str, policy: str, label: str, most: int) -> Grid:
        groups = [each for each in self.found.rates if (each.policy, each.by, each.metric) == (policy, by, "error")]
        caption = (
            f"Under {self.names[policy]}, with 95% intervals. False positives are a share of the items that are not "
            f"{quote(label)}, and false negatives a share of those that are."
        )
        if len(groups) > most:
            caption += f" Of {len(groups):,} groups, these {most} most clearly fare badly; the JSON has all."
            groups = sorted(groups, key=lambda rate: -rate.value.low)[:most]
        if len(self.found.answers) > MOST_CLASSES_BY_GROUP:
            caption += f" Only the {MOST_CLASSES_BY_GROUP} commonest classes were compared across groups."
        metrics: dict[str, tuple[Metric, str | None]] = {
            "Wrong answers": ("error", None),
            "False positives": ("false_positive_rate", label),
            "False negatives": ("false_negative_rate", label),
        }
        if (reviewed := self.found.rate(policy, "review_share")) and reviewed.value.estimate:
            metrics["Reviewed"] = ("review_share", None)
        rows: list[Row] = [
            [
                str(rate.group),
                f"{rate.count:,.0f}",
                *(self._cell(policy, *each, by, rate.group) for each in metrics.values()),
            ]
            for rate in groups
        ]
        return Grid([by, "Items", *metrics], rows, caption)

    def _gap_table(self, gaps: Sequence[Gap]) -> Grid:
        def row(gap: Gap) -> list[str | Cell]:
            cells: list[str | Cell] = [_capital(self._rate_name(gap).removeprefix("the ")), gap.higher, gap.lower]
            cells.append(cell(gap.gap, points))
            if self._rival and (gap.baseline_gap is None or gap.change is None):
                cells += ["", ""]
            elif self._rival:
                change = cell(gap.change, points)
                says_something = gap.change is not None and 0 < gap.change.high - gap.change.low < 2
                cells += [
                    cell(gap.baseline_gap, points),
                    Cell(str(gap.finding), f"{change.text} ({change.detail})" * says_something),
                ]
            return cells

        shown = gaps[:_MOST_ROWS]
        columns = ["Rate", "Higher in", "Lower in", "Gap, in points"]
        columns += [f"Gap under {self._rival_name}", "Change"] if self._rival else []
        caption = (
            f"Under {self.names[self.subject]}: for each rate, the two groups that differ most surely. The intervals "
            f"allow for all {counted(self.found.n_comparisons, 'comparison')}, so that equal groups show a gap in at "
            "most one log in twenty. Proven gaps are shaded."
        )
        caption += " Other classes are listed only where they show one." * (self.found.positive is None)
        proven = [at for at, gap in enumerate(shown) if gap.is_proven]
        return Grid(columns, [row(gap) for gap in shown], caption, n_text=3, faulty=proven)

    # What to show.

    @property
    def _subject_first(self) -> dict[str, str]:
        return {self.subject: self.names[self.subject], **self.names}

    @property
    def _under(self) -> str:
        """Names the subject, where a result speaks of several policies' gaps."""
        return f" under {self.names[self.subject]}" * any(gap.policy != self.subject for gap in self.found.gaps)

    @property
    def _others(self) -> dict[str, str]:
        return {policy: name for policy, name in self.names.items() if policy != self.subject}

    @property
    def _rival(self) -> str | None:
        """The baseline, where it is shown and is not the subject itself."""
        baseline = self.found.baseline
        return baseline if baseline in self.names and baseline != self.subject else None

    @property
    def _rival_name(self) -> str:
        return self.names[self.found.baseline]

    @property
    def _weak(self) -> list[str]:
        return [each.label for each in self.found.weak_classes if each.policy == self.subject]

    @property
    def _columns(self) -> list[str]:
        return list(dict.fromkeys(rate.by for rate in self.found.rates if rate.by is not None))

    def _gaps(self, by: str) -> list[Gap]:
        """The surest first, and those in mistakes before that in reviews, of which there is none without reviews."""
        gaps = [gap for gap in self.found.gaps if (gap.policy, gap.by) == (self.subject, by)]
        reviewed = self.found.rate(self.subject, "review_share")
        gaps = [gap for gap in gaps if gap.metric != "review_share" or (reviewed and reviewed.value.estimate)]
        return sorted(gaps, key=lambda gap: (not gap.is_proven, gap.metric == "review_share", -gap.gap.low))

    def _proven(self, by: str) -> list[Gap]:
        """The proven gaps in mistakes, the surest first."""
        return [gap for gap in self._gaps(by) if gap.is_proven and gap.metric != "review_share"]

    def _labels_by_interest(self, by: str) -> list[str]:
        """The classes to give false positives and negatives for: first those with a proven gap, then the weak ones."""
        if self.found.positive is not None:
            return [self.found.positive]
        gaps = [gap for gap in self._gaps(by) if gap.label is not None]
        with_rates = dict.fromkeys(rate.label for rate in self.found.rates if rate.by == by and rate.label is not None)
        ranked = [*(gap.label for gap in gaps if gap.is_proven), *self._weak, *with_rates]
        return [label for label in dict.fromkeys(ranked) if label in with_rates][:_MOST_TABS]

    def _cell(
        self, policy: str, metric: Metric, label: str | None, by: str | None = None, group: str | None = None
    ) -> Cell:
        rate = self.found.rate(policy, metric, label, by, group)
        return cell(rate.value if rate else None, share)

    def _brief(self, policy: str, metric: Metric, label: str) -> Cell:
        return Cell(self._cell(policy, metric, label).text)


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _tabs(label: str, tabs: Mapping[str, Sequence[Block]]) -> list[Block]:
    return [Tabs(label, tabs)] if len(tabs) > 1 else [block for blocks in tabs.values() for block in blocks]
