"""From a language model's top log-probabilities to the probabilities of classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from ..._base.arrays import Floats
from ..._base.errors import listing, quote
from ..._base.words import counted
from .._labels import Names, in_natural_order, spelling
from .._table import Table
from ._replies import FAILED, MOST_MASS, REFUSED, Field, Reply, Token, fields_of

LEAST_MASS = 0.2
"""A reply whose classes together have less probability than this gives no scores."""
MOST_MISREAD = 0.2
"""A log is refused if a larger share of its replies names no class, since the rest would be no fair sample."""
_FEW = 5

EMPTY = "there is no reply."
_MARKS = re.compile(r"""(?:[\s"'`*_#>:=(\[{]|[-+](?=\s))*+""")
"""What may come before a class. A sign is a mark only as a bullet, since it may begin a class such as -1."""
_ENDS = " \t\r\n\"'`*.,:;!?()[]{}<"
_GOES_ON = re.compile(r"[^\W_]|[-'][^\W_]|(?<=\d)[.,]\d")
"""After a class, this makes it a part of something else: spammy, spam-free, 1.5."""
_RUNS_ON = re.compile(r" (?!(?:because|since|as|it|this)\b)\w")
_NEXT_IN_A_LIST = re.compile(r"[.)] .*\n\s*\w{1,2}[.)] ", re.DOTALL)
_WORD = re.compile(r"\b\w")
_DENIAL = re.compile(r"\W*(?:no|false|0)\W*")
_DOUBT = r"\b(?:not|free|unlikely)\b|n't\b|\?"
_OPENERS = frozenset({"a", "an", "as", "at", "be", "he", "i", "if", "in", "is", "it", "no", "not", "on", "so", "the"})
"""Words that more likely open a sentence than a class that begins like them."""
_ANSWER = re.compile(r"(?:.*[._ ])?(?:answer|label|class|classification|category|verdict|prediction|boxed)", re.I)
_ASIDE = re.compile(r"confiden|probab|certain|reason|expla|rationale|justif|\bwhy\b|thought|analysis|options", re.I)


class _NoScoresError(Exception):
    """One reply gives no scores. The message ends the sentence "It has no scores because"."""


def _plain(text: str) -> str:
    """Without the marks before it, its case, and its way of spacing words."""
    marks = _MARKS.match(text)
    return re.sub(r"[ \t_]+", " ", text[marks.end() if marks else 0 :].casefold())


def _decoded(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class _Classes:
    """Which classes a piece of text names or begins."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names, self._synonyms = tuple(names), Names(names)
        self.words = [_plain(name).rstrip() or name for name in names]
        self.begun_by = cache(self._begun_by)

    def leading(self, text: str) -> tuple[int, str] | None:
        """The class with which plain text starts, the longest if there are several, and the text after it."""
        found = [(len(word), index) for index, word in enumerate(self.words) if text.startswith(word)]
        if (word := re.match(r"[+-]?\w+(?:\.\d+)?", text)) and (index := self._synonyms.find(word[0])) is not None:
            found.append((word.end(), index))
        whole = [(end, index) for end, index in found if not _GOES_ON.match(text, end)]
        return (max(whole)[1], text[max(whole)[0] :]) if whole else None

    def continuing(self, text: str) -> tuple[int, ...]:
        """The classes whose names begin with plain text."""
        return tuple(index for index, word in enumerate(self.words) if _encoded(word).startswith(_encoded(text)))

    def _begun_by(self, text: bytes) -> tuple[int, ...]:
        """The classes that an answer which begins like this may turn out to be."""
        plain = _plain(_decoded(text))
        longer = self.continuing(plain)
        if (leading := self.leading(plain)) is None:
            if plain in _OPENERS:
                return tuple(index for index in longer if self.words[index].startswith(f"{plain} "))
            return longer
        # The token "1" is hardly the start of "10", but "spam" may be that of "spam link".
        return leading[0], *(index for index in longer if re.match(r"\W", self.words[index][len(plain) :]))

    def stated_in(self, text: str, place: Field) -> int | None:
        """The class that a field gives as its answer, if it does."""
        value = _plain(text[place.start : min(place.end, place.start + 500)])
        if (leading := self.leading(value)) is None:
            is_cut_off = place.end == len(text) and value
            return begun[0] if is_cut_off and len(begun := self.begun_by(_encoded(value))) == 1 else None
        index, rest = leading
        if not place.is_prose:
            return None if rest.strip(_ENDS) else index
        if not place.name and self._only_opens(rest):
            return None
        return None if self._takes_back(index, rest.partition("\n")[0]) else index

    def _only_opens(self, rest: str) -> bool:
        """Whether a class merely opens a list, or a sentence after which a class is named: "A close call, but B"."""
        if _NEXT_IN_A_LIST.match(rest):
            return True
        return bool(_RUNS_ON.match(rest)) and any(self.leading(rest[word.start() :]) for word in _WORD.finditer(rest))

    def _takes_back(self, index: int, rest: str) -> bool:
        """Whether the rest of a line shows that the class before it was no answer: "spam or ham", "Spam? No"."""
        joint = re.match(r"[\s\"'*]*(?:[,/|]|or\b|and\b)", rest)
        other = self.leading(_plain(rest[joint.end() :])) if joint else None
        if (other and other[0] != index and not re.match(r" \w", other[1])) or _DENIAL.fullmatch(rest):
            return True
        sentence = re.split(r"[.,;:!(]| - ", rest, maxsplit=1)[0]
        if spelling(self.names[index]) in ("0", "1") or not sentence:
            return "?" in sentence
        rivals = [rf"\b{re.escape(word)}\b" for word in self.words if word != self.words[index]]
        return bool(re.search("|".join([_DOUBT, *rivals]), sentence))


def _answer(text: str, classes: _Classes, question: str | None) -> tuple[Field, int]:
    """The field that holds the answer, and the class that it gives."""
    fields = fields_of(text)
    if fields is None:
        raise _NoScoresError("the reply ends within its reasoning. Allow more output tokens.")
    if question is not None:
        asked = [each for each in fields if f".{_plain(question)}." in f".{_plain(each.name)}."]
        if not asked:
            others = listing(dict.fromkeys(each.name for each in fields if each.name)) or "none"
            raise _NoScoresError(f"the reply has no field {quote(question)}. Its fields are {others}.")
        fields = asked
    else:
        fields = [each for each in fields if not (each.is_prose and _plain(each.name) in classes.words)]
        fields = [each for each in fields if not _ASIDE.search(each.name) or _ANSWER.fullmatch(each.name)]
        fields = [each for each in fields if _ANSWER.fullmatch(each.name) and not each.is_prose] or fields
    stated = [(each, index) for each in fields if (index := classes.stated_in(text, each)) is not None]
    stated = [(each, index) for each, index in stated if _ANSWER.fullmatch(each.name)] or stated
    if not stated:
        shown = text[fields[0].start : fields[0].end].strip() if len(fields) == 1 else text
        raise _NoScoresError(
            f"the answer {quote(shown.encode(errors='replace').decode())} is not one of the classes "
            f"{listing(classes.names)}. Ask the model for one of them alone."
        )
    # Prose may repeat its answer. The first time is when the model chose it.
    if len(stated) > 1 and not all(
        each.is_prose and index == stated[0][1] and (not each.name or _ANSWER.fullmatch(each.name))
        for each, index in stated
    ):
        names = list(dict.fromkeys(each.name for each, _ in stated if each.name))
        if len(names) < 2:
            raise _NoScoresError("the reply gives a class more than once. Ask the model for one answer.")
        raise _NoScoresError(
            f"the fields {listing(names)} each hold a class. Name one, as in --columns question={names[-1]}."
        )
    return stated[0]


@dataclass
class _Masses:
    """Where one reply's probability went."""

    by_class: Floats
    unlisted: float = 0.0
    """That of the tokens which were not listed."""
    least: float = 1.0
    """That of the last listed token."""
    strays: list[tuple[str, float]] = field(default_factory=list)
    stems: dict[str, int] = field(default_factory=dict)
    is_shared: bool = False
    """Whether a token begins several classes, and the reply does not show which would have followed."""
    has_others: bool = False


def _masses(tokens: Sequence[Token], start: int, given: int, classes: _Classes) -> _Masses:
    """Follow the reply from the byte `start` until only one class is left, by the chain rule.

    A token t that was listed after the answer's tokens a_1 ... a_j has the probability
    P(a_1) ... P(a_j | a_1 ... a_j-1) P(t | a_1 ... a_j), which goes to the class that a_1 ... a_j t begins.
    """
    masses, so_far, path = _Masses(np.zeros(len(classes.names))), b"", 1.0
    for token in tokens:
        name, start = token.text[: max(start, 0)], start - len(token.text)
        if start >= 0:
            continue
        if not token.probability:
            raise _NoScoresError(
                "the answer has the log-probability -9999, by which the API marks a token that was not among the "
                "likeliest. Ask again with temperature=0."
            )
        if not (total := token.probability + sum(share for _, share in token.others)) <= MOST_MASS:
            raise _NoScoresError(f"its tokens' probabilities sum to {total:.3g}. Give natural logarithms, as APIs do.")
        masses.unlisted += path * max(1 - total, 0)
        masses.has_others |= bool(token.others)
        own, going_on = so_far + token.text[len(name) :], token.probability
        written = _plain(_decoded(own))
        for text, share in token.others:
            other = so_far + text.removeprefix(name)
            if not (plain := _plain(_decoded(other))) and not written:
                going_on += share  # Another quote or space says nothing about the class.
            elif begun := classes.begun_by(other) if plain else ():
                masses.by_class[list(begun)] += path * share / len(begun)
                masses.is_shared |= len(begun) > 1 and path * share > 0.01
                if len(begun) == 1 and plain.rstrip(_ENDS) != classes.words[begun[0]]:
                    masses.stems[other.decode(errors="replace").strip()] = begun[0]
            else:
                masses.strays.append((other.decode(errors="replace"), path * share))
        if written and not _plain(_decoded(so_far)):
            masses.least = path * min([token.probability, *(share for _, share in token.others)])
        so_far, path = own, path * going_on
        if written and set(classes.continuing(written)) <= {given}:
            break
    else:
        masses.is_shared |= len(classes.begun_by(so_far)) > 1
    masses.by_class[given] += path
    if masses.has_others and masses.by_class.sum() < LEAST_MASS:
        raise _NoScoresError(
            f"the classes have under {LEAST_MASS:.0%} of the probability at its answer. Name them in the prompt, and "
            "ask for one of them alone."
        )
    return masses


@dataclass(frozen=True)
class ReplyScores:
    """What a column of replies says."""

    classes: tuple[str, ...]
    probs: Floats
    """(rows, classes). NaN in the rows without scores."""
    is_whole: bool
    """False where no reply lists other tokens. Each row then has only the probability of its answer."""
    why_unscored: list[str | None]
    notes: list[str]


def score_replies(
    table: Table, column: str, replies: Sequence[Reply], labels: Sequence[str], question: str | None, *, is_new: bool
) -> ReplyScores:
    """Score each reply over the classes `labels`. In a log that `is_new`, only a few may name no class."""
    if len(names := in_natural_order(set(labels))) < 2:
        problem = "tokens can be matched to classes only where the truth or the votes name two classes or more."
        raise table.error(f"{problem} Add some labelled rows.", column)
    classes, fields = _Classes(names), set()
    read: dict[int, _Masses] = {}
    reasons: list[str | None] = [reply if isinstance(reply, str) else None for reply in replies]
    for row, reply in enumerate(replies):
        if isinstance(reply, str):
            continue
        try:
            text = _decoded(b"".join(token.text for token in reply))
            place, given = _answer(text, classes, question)
            read[row] = _masses(reply, len(_encoded(text[: place.start])), given, classes)
            fields.add(place.name)
        except _NoScoresError as reason:
            reasons[row] = str(reason)
    if is_new:
        _refuse_many_misread(table, column, reasons)

    probs, is_whole = np.full((len(replies), len(names)), np.nan), any(each.has_others for each in read.values())
    where = f"the answer in the field {listing(sorted(fields - {''}))}" if fields - {""} else "its answer"
    notes = [f"Column {quote(column)} was read as a language model's log-probabilities, at {where}."]
    if is_whole:
        probs[list(read)] = _rescaled(list(read.values()), names, notes)
    elif read:
        probs[list(read)] = np.minimum([each.by_class for each in read.values()], 1)
        notes.append("No other tokens are listed, so only the answer and its probability were used.")
    return ReplyScores(names, probs, is_whole or not read, reasons, notes)


def _refuse_many_misread(table: Table, column: str, reasons: Sequence[str | None]) -> None:
    answered = {row: reason for row, reason in enumerate(reasons) if reason not in (REFUSED, FAILED, EMPTY)}
    misread = Counter(filter(None, answered.values()))
    if misread.total() > max(MOST_MISREAD * len(answered), _FEW):
        [(reason, _)] = misread.most_common(1)
        problem = f"{misread.total():,} of {len(answered):,} replies give no scores, which is too many to leave out."
        raise table.error(f"{problem} This one gives none because {reason}", column, reasons.index(reason))


def _rescaled(read: Sequence[_Masses], classes: Sequence[str], notes: list[str]) -> Floats:
    """Whole distributions, with notes on all that was assumed for them."""
    if stems := sorted({text: index for each in read for text, index in each.stems.items()}.items()):
        pairs = ", ".join(f"{quote(text)} as {quote(classes[index])}" for text, index in stems[:12])
        notes.append(f"Tokens read as a class of another spelling: {pairs}{', ...' * (len(stems) > 12)}.")
    if shared := sum(each.is_shared for each in read):
        notes.append(
            f"In {counted(shared, 'row')} a token begins several classes. Its probability was shared equally, or went "
            "to the answer if the reply ends there. Classes whose names start differently get exact scores."
        )
    masses, strays = np.array([each.by_class for each in read]), defaultdict[str, float](float)
    for each in read:
        for text, share in each.strays:
            strays[text] += share
    missing, likeliest = np.maximum(1 - masses.sum(axis=1), 0), sorted(strays, key=lambda text: (-strays[text], text))
    notes.append(
        f"Probability that went to no class: {missing.mean():.2%} on average, {missing.max():.2%} at most, and over "
        f"half in {(missing > 0.5).sum():,} rows. The classes were rescaled to sum to 1."
        + f" The likeliest other tokens are {listing(likeliest[:3])}."
        * bool(strays)
    )
    if (absent := (masses == 0).sum(axis=1)).any():
        least, unlisted = np.array([(each.least, each.unlisted) for each in read]).T
        bound = np.minimum(least, unlisted / np.maximum(absent, 1))
        masses = np.where(masses > 0, masses, bound[:, None])
        notes.append(
            f"In {np.count_nonzero(absent):,} rows a class is not among the listed tokens. It got an equal share "
            f"of the unlisted probability, but not above the last listed token: {bound[absent > 0].max():.2g} at most."
        )
    return np.asarray(masses / masses.sum(axis=1, keepdims=True))
