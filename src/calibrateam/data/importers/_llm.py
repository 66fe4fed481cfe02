"""From a language model's top log-probabilities to the probabilities of classes."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ..._base.arrays import Floats
from ..._base.errors import listing, quote
from .._labels import Names, in_natural_order
from .._table import Table

_WRAPPERS = ("response", "body", "choices", "output", "logprobs", "content")
_PUNCTUATION = " \t\r\n\"'`*.,:;!?()[]{}\u0120\u2581"
"""Also the signs by which tokenizers show a leading space."""
_LEAD_IN = re.compile(r"""[^\w+-]*+(?:json\s[^\w+-]*+)?(?P<caption>[\w ]{1,30}["'*]*\s*:[^\w+-]*+)?""")
"""What may come before the answer: marks, and a caption as in `Answer: ` or `{"label": "`."""
_SHORTEST_STEM = 3
_HOW_TO_ASK = (
    "Ask with logprobs=true (in the Responses API, include=['message.output_text.logprobs']) and top_logprobs=20"
)


@dataclass(frozen=True)
class _Step:
    """One token of a reply, and the probability of each token that was in the running."""

    token: str
    top: list[tuple[str, float]]


def holds_logprobs(cell: Any) -> bool:
    """Whether this is a reply, or some part of one that has its log-probabilities."""
    return _steps(cell) is not None


def _steps(cell: Any, depth: int = 0) -> list[_Step] | None:
    """The first reply's tokens: none if it has no log-probabilities, and None if this is no reply."""
    try:
        if isinstance(cell, dict) and isinstance(cell.get("tokens"), list) and "top_logprobs" in cell:
            return _legacy_steps(cell)
        entries = [cell] if isinstance(cell, dict) else cell
        if isinstance(entries, list) and entries and {"token", "logprob"} <= entries[0].keys():
            if "top_logprobs" in entries[0]:
                return [_step(entry) for entry in entries]
            top = [_entry(entry["token"], entry["logprob"]) for entry in entries]
            return [_Step(max(top, key=lambda entry: entry[1])[0], top)]
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        return None
    if depth > 8 or not isinstance(cell, dict | list):
        return None
    inner = cell if isinstance(cell, list) else [cell[key] for key in _WRAPPERS if key in cell]
    found = next((steps for part in inner if (steps := _steps(part, depth + 1)) is not None), None)
    is_reply = isinstance(cell, dict) and ("finish_reason" in cell or cell.get("type") == "output_text")
    return [] if found is None and is_reply else found


def _legacy_steps(logprobs: dict[str, Any]) -> list[_Step]:
    """The Completions API has a list for each field, and a mapping of the top tokens."""
    tokens, steps = logprobs["tokens"], []
    tops = logprobs["top_logprobs"] or [{}] * len(tokens)
    own = logprobs.get("token_logprobs") or [top[token] for token, top in zip(tokens, tops, strict=True)]
    for token, logprob, top in zip(tokens, own, tops, strict=True):
        if top and token not in top and None in top.values():
            raise ValueError("a data frame has kept only the tokens of its first rows")
        others = [{"token": text, "logprob": value} for text, value in (top or {}).items() if value is not None]
        steps.append(_step({"token": token, "logprob": logprob, "top_logprobs": others}))
    return steps


def _entry(token: Any, logprob: Any) -> tuple[str, float]:
    return str(token), math.exp(min(float(logprob), 1))


def _step(entry: dict[str, Any]) -> _Step:
    top = [_entry(other["token"], other["logprob"]) for other in entry.get("top_logprobs") or []]
    chosen = _entry(entry["token"], entry["logprob"])
    is_listed = any(token == chosen[0] for token, _ in top)
    return _Step(chosen[0], top if is_listed or (top and chosen[1] == 0) else [*top, chosen])


def _word(text: str) -> str:
    return re.sub(r"[\s_]+", " ", text.strip(_PUNCTUATION).casefold())


class _Tokens:
    """Which classes a token may stand for."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.names, self.words = Names(classes), [_word(name) for name in classes]
        self.classes_of = cache(self._classes_of)

    def _classes_of(self, token: str) -> tuple[int, ...]:
        """The class that it spells and any whose first word it is, or else all whose names it begins."""
        word = _word(token)
        if not word:
            return ()
        spelled = [self.names.find(form) for form in (token.strip(), token.strip(_PUNCTUATION))]
        exact = [index for index in spelled if index is not None][:1]
        if exact := exact or [index for index, name in enumerate(self.words) if name == word]:
            return (*exact, *(i for i, name in enumerate(self.words) if name.startswith((f"{word} ", f"{word}-"))))
        return tuple(i for i, name in enumerate(self.words) if name.startswith(word) and len(word) >= _SHORTEST_STEM)

    def answer(self, steps: list[_Step]) -> tuple[_Step, tuple[int, ...]]:
        """The step at which a reply starts to name its class, and the classes that its token begins."""
        reply = "".join(step.token for step in steps).replace("\u0120", " ").replace("\u2581", " ")
        lead = _LEAD_IN.match(reply)
        assert lead is not None
        start = lead.end()
        if lead["caption"] and _word(lead["caption"]) in self.words:
            start = lead.start("caption")
        rest = _word(reply[start:])
        for step in steps:
            start -= len(step.token)
            if start < 0:
                break
        # A stem such as "N" or "Ne" counts only where the reply goes on to spell the class.
        spelled = [i for i, name in enumerate(self.words) if name and re.match(rf"{re.escape(name)}\b", rest)]
        begun = self.classes_of(step.token)
        if spelled and not set(spelled) <= set(begun):
            begun = tuple(i for i, name in enumerate(self.words) if name.startswith(_word(step.token)))
        return step, begun


def class_masses(
    table: Table, column: str, cells: list[Any], labels: Sequence[str]
) -> tuple[tuple[str, ...], Floats, bool, list[str]]:
    """The classes, their (rows, classes) probabilities, whether those are whole distributions, and notes.

    Where no reply lists alternatives, each row has only the probability of its answer.
    """
    classes = in_natural_order(set(labels))
    if len(classes) < 2:
        problem = "tokens can be matched to classes only where the truth or the votes name two classes or more."
        raise table.error(f"{problem} Add some labelled rows.", column)
    tokens, shape = _Tokens(classes), (len(cells), len(classes))
    masses, listed = np.zeros(shape), np.zeros(shape, bool)
    total, least, longest = np.zeros(len(cells)), np.zeros(len(cells)), 0
    strays: dict[str, float] = defaultdict(float)
    stems: dict[str, str] = {}
    for row, cell in enumerate(cells):
        steps = _steps(cell)
        if not steps:
            raise table.error(f"there are no log-probabilities. {_HOW_TO_ASK}, or drop the row.", column, row)
        step, begun = tokens.answer(steps)
        if len(begun) > 1:
            problem = f"the token {quote(step.token)} begins each of {listing(classes[i] for i in begun)}."
            raise table.error(f"{problem} Give the classes names that start differently, such as A and B.", column, row)
        for token, probability in step.top:
            found = begun if token == step.token else tokens.classes_of(token)
            if len(found) == 1:
                masses[row, found[0]] += probability
                listed[row, found[0]] |= probability > 0
                if _word(token) != tokens.words[found[0]]:
                    stems[token.strip()] = classes[found[0]]
            else:
                strays[token] += probability
        shares = [probability for _, probability in step.top]
        total[row], least[row] = sum(shares), min(filter(None, shares), default=0)
        longest = max(longest, len(shares))
        if not total[row] <= 1.02:
            problem = f"the tokens' probabilities sum to {total[row]:.3g}. Give natural logarithms, as the API does."
            raise table.error(problem, column, row)
        if not masses[row].any():
            reply = "".join(step.token for step in steps)
            problem = f"the reply {quote(reply)} does not start with one of the classes {listing(classes)}."
            raise table.error(f"{problem} Ask the model for the class alone, or drop the row.", column, row)

    notes = [f"Column {quote(column)} was read as a language model's log-probabilities, at its answer's first token."]
    if stems:
        pairs = [f"{quote(token)} as {quote(name)}" for token, name in sorted(stems.items())]
        notes.append(
            f"Tokens read as a class of another spelling: {', '.join(pairs[:12])}{', ...' * (len(pairs) > 12)}."
        )
    if longest == 1:
        notes.append("No other tokens are listed, so only the answer and its probability were used.")
        return classes, np.minimum(masses, 1), False, notes
    missing = np.maximum(1 - masses.sum(axis=1), 0)
    heaviest = (
        f" The likeliest other tokens are {listing(sorted(strays, key=lambda x: (-strays[x], x))[:3])}."
        if strays
        else ""
    )
    notes.append(
        f"Probability that went to no class: {missing.mean():.2%} on average, {missing.max():.2%} at most, and over "
        f"half in {(missing > 0.5).sum():,} rows. The classes were rescaled to sum to 1.{heaviest}"
    )
    absent = (~listed).sum(axis=1)
    if absent.any():
        bound = np.minimum(least, np.maximum(1 - total, 0) / np.maximum(absent, 1))
        masses = np.where(listed, masses, bound[:, None])
        notes.append(
            f"In {np.count_nonzero(absent):,} rows a class is not among the listed tokens. It got an equal share "
            f"of the unlisted probability, but not above the last listed token: {bound[absent > 0].max():.2g} at most."
        )
    return classes, masses / masses.sum(axis=1, keepdims=True), True, notes
