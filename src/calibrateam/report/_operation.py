"""What the operator of a running service or store is told."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from .._base.errors import quote
from .._base.words import amount, counted, percent, share
from ..monitoring._operation import FALSE_ALARMS, Alarm, Backlog, PolicyStatus, ReviewerStatus, Status
from ..policy._format import PolicyFile
from ..policy._pacing import Pace
from ..policy.cascade._file import CascadeFile
from ._document import Cell, Document, Grid, Paragraph, Row, Tile, in_paragraphs
from ._figures import cell, in_full, span

_DAY = 24 * 3600
_FEW_AUDITS = 20
_MOST_UNSORTED = 20
_LATEST_CHANGES = 10


def starting_notes(
    live: PolicyFile | CascadeFile, pace: Pace, store: str, url: str, *, is_given_live: bool
) -> list[str]:
    budget = pace.limit(live)
    if live.guarantee is not None:
        reviews = "The policy is certified, so it gets every review that it asks for, whatever the budget."
    else:
        reviews = "Reviews have no budget." if budget == 1 else f"Up to {share(budget)} of the items are reviewed."
    notes = [
        f"Serving on {url}, with the store {store}. Reviewers and the operator sign in at that address.",
        f"{reviews} About {share(pace.random_share(live))} are reviewed at random, and {share(pace.audit_share)} are "
        "drawn for an audit.",
    ]
    if not is_given_live:
        notes.append(
            "Note: The store has this policy already, but another is live, and stays so. To change that, use "
            "calibrateam store promote."
        )
    return notes


@dataclass(frozen=True)
class Overview:
    """A status in words and tables, for the operator's page and for a terminal."""

    status: Status
    verdict: str
    alarms: list[str]
    """One for each broken bound."""
    explanation: str
    warnings: list[str]
    tiles: list[Tile]
    bounds: Grid | None
    recall: Grid
    policies: Grid
    shadow: str
    changes: list[str]
    reviewers: Grid

    @classmethod
    def of(cls, status: Status) -> Self:
        live = _numbered(status, status.live)
        return cls(
            status=status,
            verdict=_verdict(status, live),
            alarms=[_alarm(each, live) for each in status.audited.alarms if each.is_broken],
            explanation=_explanation(status),
            warnings=_warnings(status, live),
            tiles=_tiles(status, live),
            bounds=_bounds(status),
            recall=_recall(status),
            policies=_policies(status),
            shadow=_shadow(status),
            changes=[
                f"{datetime.fromtimestamp(change.at, UTC):%Y-%m-%d %H:%M} UTC: policy {change.policy} "
                + {"rolled back": "was restored.", "shadowed": "went into shadow."}.get(
                    change.kind, f"was {change.kind}."
                )
                for change in status.changes[::-1][:_LATEST_CHANGES]
            ],
            reviewers=_reviewers(status),
        )

    def to_dict(self) -> dict[str, object]:
        """The status as the service gives it, after the sentences that a script may want to pass on."""
        words = {"verdict": self.verdict, "alarms": self.alarms, "warnings": self.warnings}
        return words | self.status.model_dump(mode="json")

    def document(self, store: str) -> Document:
        figures = [[tile.label, tile.value, tile.detail] for tile in self.tiles]
        blocks: list[Grid | Paragraph | None] = [self.bounds, self.recall, self.policies, Paragraph(self.shadow)]
        return Document(
            title="Operation",
            subtitle=f"The store {store} has {counted(self.status.n_items, 'item')}.",
            verdict=self.verdict,
            explanation=in_paragraphs(*self.alarms, self.explanation),
            warnings=self.warnings,
            tiles=(),
            sections=(),
            table=Grid([f"Policy {self.status.live}", "", ""], figures, n_text=3),
            chart=None,
            after_table=[*filter(None, blocks), *[self.reviewers] * bool(self.reviewers.rows)],
            notes=self.changes,
        )


def _numbered(status: Status, number: int) -> PolicyStatus:
    return next(policy for policy in status.policies if policy.number == number)


def _verdict(status: Status, live: PolicyStatus) -> str:
    audited = status.audited
    if n_broken := sum(alarm.is_broken for alarm in audited.alarms):
        return f"Alarm: audits prove that policy {live.number} has broken {counted(n_broken, 'bound')}."
    if not live.n_items:
        return f"Policy {live.number} is live, and has decided no item yet."
    calm = "No alarm. " * bool(audited.alarms)
    if audited.error is None:
        return f"{calm}Policy {live.number} has too few audits so far to measure its error."
    error = in_full(audited.error, percent)
    return f"{calm}In {counted(audited.n_done, 'audit')}, the error of policy {live.number} is {error}."


def _alarm(alarm: Alarm, live: PolicyStatus) -> str:
    if alarm.of_class is None:
        fact = (
            f"Too many answers are wrong. The limit is {percent(alarm.bound)}, but for some or all of this "
            f"policy's run the error was above {percent(alarm.proven)}."
        )
    else:
        fact = (
            f"Too many items of the class {quote(alarm.of_class)} are missed. At least {percent(alarm.bound)} should "
            f"be caught, but for some or all of this policy's run it was under {percent(alarm.proven)}."
        )
    back = "" if live.replaced is None else f", or roll back to policy {live.replaced}"
    return f"{fact} Check whether the model, the traffic or the reviewers have changed. Then plan again{back}."


def _explanation(status: Status) -> str:
    if not status.audited.alarms:
        return "No alarm is set. Give a bound with --max-error or --min-recall, or run a certified policy."
    return (
        f"Look as often as you like: while the bounds hold, the chance of any alarm in a policy's whole life is at "
        f"most {share(FALSE_ALARMS)}. An alarm stays on for as long as its policy is live."
    )


def _warnings(status: Status, live: PolicyStatus) -> list[str]:
    found, audited, audits = [], status.audited, status.audits
    if status.model_version and status.planned_version and status.model_version != status.planned_version:
        void = " Its guarantee does not hold for this version." * live.is_certified
        found.append(
            f"The latest item was scored by version {quote(status.model_version)} of the model, but policy "
            f"{live.number} was planned for {quote(status.planned_version)}.{void} Plan again on the new scores."
        )
    n_open, age = audited.n_drawn - audited.n_done, audits.oldest_seconds or 0
    if age > _DAY or n_open >= max(_FEW_AUDITS, audited.n_drawn / 4):
        has_auditor = any(each.has_key and each.is_auditor for each in status.reviewers)
        remedy = "Give the auditors more time for them." if has_auditor else "Invite an auditor, or send truths."
        lag = (
            f"{counted(audits.n_waiting, 'item')} without a truth, the oldest for {_duration(age)}"
            if age > _DAY
            else f"{n_open:,} of the {audited.n_drawn:,} drawn items lack a truth or a final answer"
        )
        found.append(
            f"Audits are behind: {lag}. Only finished audits sound an alarm, so a problem would show late. " + remedy
        )
    recall = {each.name: each.recall for each in audited.recall}
    for alarm in (each for each in audited.alarms if not each.is_broken):
        seen = audited.error if alarm.of_class is None else recall[alarm.of_class]
        if seen and (seen.low > alarm.bound if alarm.of_class is None else seen.high < alarm.bound):
            subject = "error" if alarm.of_class is None else f"recall of {quote(alarm.of_class)}"
            found.append(
                f"The audited {subject} is {in_full(seen, percent)}, against a bound of {percent(alarm.bound)}. That "
                "is not yet enough for an alarm, which must allow for constant looking. More audits will settle it."
            )
    if audited.error and live.estimated_error is not None and live.estimated_error < audited.error.low:
        found.append(
            f"The team expects an error of {percent(live.estimated_error)}, but audits find "
            f"{in_full(audited.error, percent)}. Go by the audits, and plan again if the gap stays."
        )
    return found


def _duration(seconds: float) -> str:
    for unit, length in (("day", _DAY), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length:
            return counted(int(seconds // length), unit)
    return counted(max(int(seconds), 0), "second")


def _backlog(name: str, backlog: Backlog) -> Tile:
    age = backlog.oldest_seconds
    detail = "nothing to do" if age is None else f"{backlog.n_held:,} in hand; the oldest has waited {_duration(age)}"
    return Tile(name, f"{backlog.n_waiting:,}", detail)


def _tiles(status: Status, live: PolicyStatus) -> list[Tile]:
    n, audited = live.n_items, status.audited
    if not n:
        allowed = "no items yet"
    elif live.reviews_allowed >= n:
        allowed = f"{live.n_reviews:,} for {counted(n, 'item')}, with no budget"
    else:
        free = "; a certified policy may go over" * live.is_certified
        allowed = f"{live.n_reviews:,} of the {live.reviews_allowed:,.0f} that the budget allows so far{free}"
    tiles = [
        _backlog("Reviews waiting", status.reviews),
        _backlog("Audits waiting", status.audits),
        Tile("Sent for review", percent(live.n_reviews / n) if n else "n/a", allowed),
    ]
    if n and (live.spend or live.max_spend is not None):
        limit = "" if live.max_spend is None else f"; planned within {amount(live.max_spend)}"
        tiles.append(Tile("Spend an item", amount(live.spend / n), f"{amount(live.spend)} in all{limit}"))
    error = audited.error
    return [
        *tiles,
        Tile("Estimated error", _estimated(live), f"the team's own view of {counted(live.n_answered, 'answer')}"),
        Tile(
            "Audited error",
            cell(error, percent).text,
            ("" if error is None else f"{span(error, percent)}, from ") + counted(audited.n_done, "audit"),
        ),
    ]


def _estimated(policy: PolicyStatus) -> str:
    return "n/a" if policy.estimated_error is None else percent(policy.estimated_error)


def _bounds(status: Status) -> Grid | None:
    alarms = status.audited.alarms
    rows = [
        [
            f"Error at most {percent(alarm.bound)}"
            if alarm.of_class is None
            else f"Recall of {quote(alarm.of_class)} at least {percent(alarm.bound)}",
            "Broken" if alarm.is_broken else "No alarm",
        ]
        for alarm in alarms
    ]
    faulty = [place for place, alarm in enumerate(alarms) if alarm.is_broken]
    caption = "The absence of an alarm does not prove that a bound holds. With few audits, a small breach stays hidden."
    return Grid(["Bound", "State"], rows, caption, n_text=2, faulty=faulty) if rows else None


def _recall(status: Status) -> Grid:
    classes = status.audited.recall
    caption = "The share of a class's items that got the right final answer. The 95% intervals hold for one look."
    if len(classes) > _MOST_UNSORTED:
        estimates = {each.name: each.recall.estimate for each in classes if each.recall}
        measured = sorted((each for each in classes if each.recall), key=lambda each: estimates[each.name])
        caption += " The lowest come first."
        if n_left := len(classes) - len(measured):
            caption += f" Left out, with fewer than two audits: {counted(n_left, 'class', 'classes')}."
        classes = measured
    broken = {alarm.of_class for alarm in status.audited.alarms if alarm.is_broken}
    rows: list[Row] = [[each.name, f"{each.n_audited:,}", cell(each.recall, percent)] for each in classes]
    faulty = [place for place, each in enumerate(classes) if each.name in broken]
    return Grid(["Class", "Audits", "Recall"], rows, caption, faulty=faulty)


def _policies(status: Status) -> Grid:
    roles, newest_first = {status.live: "live", status.shadow: "in shadow"}, status.policies[::-1]
    rows: list[Row] = [
        [
            Cell(
                f"{each.number}: {roles.get(each.number, 'not in use')}",
                each.strategy + ", certified" * each.is_certified,
            ),
            f"{each.n_items:,}",
            percent(each.n_reviews / each.n_items) if each.n_items else "n/a",
            _estimated(each),
        ]
        for each in newest_first
    ]
    caption = "Each policy had other items, so these figures do not compare them. An evaluation does."
    live = [place for place, each in enumerate(newest_first) if each.number == status.live]
    columns = ["Policy", "Items decided", "Sent for review", "Estimated error"]
    return Grid(columns, rows, caption * (len(rows) > 1), marked=live)


def _shadow(status: Status) -> str:
    if status.shadow is None:
        return "No policy runs in shadow."
    shadow = _numbered(status, status.shadow)
    text = f"Policy {shadow.number} runs in shadow, and has seen no item yet."
    if n := shadow.n_shadowed:
        text = (
            f"Policy {shadow.number} has seen {counted(n, 'item')} in shadow. Before any review, it would answer "
            f"{percent(shadow.n_shadow_differs / n)} of them differently, and it would ask about "
            f"{percent(shadow.n_shadow_asks / n)}."
        )
    if shadow.n_shadow_refused:
        text += (
            f" It could not read {counted(shadow.n_shadow_refused, 'item')}. If it were live, such items would be "
            "refused, so send the columns that it was planned on before you promote it."
        )
    return text


def _role(person: ReviewerStatus) -> str:
    return "no key" if not person.has_key else "auditor" if person.is_auditor else "reviewer"


def _accuracy(person: ReviewerStatus) -> Cell:
    if person.accuracy is None:
        return Cell("n/a")
    return Cell(f"{share(person.accuracy.estimate)} of {person.n_checked:,}", span(person.accuracy, share))


def _reviewers(status: Status) -> Grid:
    rows: list[Row] = [
        [
            Cell(each.name or "(no name)", _role(each)),
            *(f"{count:,}" for count in (each.n_votes, each.n_skips, each.n_truths)),
            _accuracy(each),
        ]
        for each in sorted(status.reviewers, key=lambda each: not each.has_key)
    ]
    caption = "Votes are checked on the items that have a truth. Those that go to reviewers are harder than most."
    return Grid(["Person", "Votes", "Skips", "Truths", "Right"], rows, caption)
