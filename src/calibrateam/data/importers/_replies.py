"""A language model's reply: its tokens in the shapes that the APIs return, and where in its text the answer lies."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

Candidates: TypeAlias = list[tuple[bytes, float]]

REFUSED = "the model refused to answer."
FAILED = "the request failed."
NO_LOGPROBS = (
    "the reply has no log-probabilities. Ask with logprobs=true (in the Responses API, "
    "include=['message.output_text.logprobs']) and top_logprobs=20."
)
DAMAGED = "the reply's log-probabilities are incomplete. Save the reply as JSON text, and ask without echo."

MOST_MASS = 1.02
"""What the probabilities of the tokens for one place can sum to, once they are rounded."""

_WRAPPERS = ("response", "body", "choices", "candidates", "output", "response_metadata", "logprobs", "content")
_BLOCKED = ("content_filter", "SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST")
_DEEPEST = 8
_SPACES = str.maketrans("\u0120\u2581\u010a", "  \n")
"""The signs by which tokenizers show a space or a line end."""


@dataclass(frozen=True)
class Token:
    """One token of a reply. It is kept as bytes, since a token may hold only a part of a character."""

    text: bytes
    probability: float
    others: Candidates
    """The other tokens that were in the running, with their probabilities."""


Reply: TypeAlias = list[Token] | str
"""The tokens, or why there are none."""


def read_reply(cell: Any, depth: int = 0) -> Reply | None:
    """The first choice's final message in a reply, or in any part of one. None if this is no reply."""
    if depth > _DEEPEST or not isinstance(cell, dict | list):
        return None
    try:
        if (tokens := _tokens(cell)) is not None:
            return tokens or NO_LOGPROBS
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        return DAMAGED
    if isinstance(cell, list):
        parts = [part for part in cell if not _is_preamble(part)]
        if cell and not parts:
            return "the reply ends before its final answer. Allow more output tokens."
        parts = [part for part in parts if isinstance(part, dict) and part.get("type") == "message"][-1:] or parts
    elif fault := _fault(cell):
        return fault
    else:
        parts = [cell[key] for key in _WRAPPERS if key in cell]
    found = next((reply for part in parts if (reply := read_reply(part, depth + 1)) is not None), None)
    is_reply = isinstance(cell, dict) and (
        {"finish_reason", "finishReason"} & cell.keys() or cell.get("type") == "output_text"
    )
    return NO_LOGPROBS if found is None and is_reply else found


def _is_preamble(part: Any) -> bool:
    return isinstance(part, dict) and (part.get("type") == "reasoning" or part.get("phase") == "commentary")


def _field(part: Any, name: str) -> Any:
    """Gemini's SDK spells a name as finish_reason, and its HTTP API as finishReason."""
    first, _, second = name.partition("_")
    return part.get(name, part.get(first + second.title())) if isinstance(part, dict) else None


def _fault(part: dict[str, Any]) -> str | None:
    message = part["message"] if isinstance(part.get("message"), dict) else {}
    if part.get("refusal") or message.get("refusal") or _field(part, "finish_reason") in _BLOCKED:
        return REFUSED
    if _field(_field(part, "prompt_feedback"), "block_reason"):
        return REFUSED
    if isinstance(part.get("error"), dict) or (
        "body" in part and not str(part.get("status_code") or 200).startswith("2")
    ):
        return FAILED
    return None


def _tokens(cell: dict[str, Any] | list[Any]) -> list[Token] | None:
    if (
        isinstance(cell, dict)
        and isinstance(cell.get("tokens"), list)
        and {"top_logprobs", "token_logprobs"} & cell.keys()
    ):
        return _legacy_tokens(cell)
    if result := _field(cell, "logprobs_result"):
        return _gemini_tokens(result)
    entries = [cell] if isinstance(cell, dict) else cell
    if not (entries and isinstance(entries[0], dict) and {"token", "logprob"} <= entries[0].keys()):
        return None
    if "top_logprobs" in entries[0] or _follow_one_another(entries):
        return [_token(entry, entry.get("top_logprobs") or []) for entry in entries]
    return [_token(max(entries, key=lambda entry: float(entry["logprob"])), entries)]


def _follow_one_another(entries: list[dict[str, Any]]) -> bool:
    """Ollama omits an empty top_logprobs. Its tokens are then too probable together to be rivals for one place."""
    logprobs = [float(entry["logprob"]) for entry in entries if entry["logprob"] is not None]
    return max(logprobs) <= 0 and sum(map(math.exp, logprobs)) > MOST_MASS


def _legacy_tokens(logprobs: dict[str, Any]) -> list[Token]:
    """The Completions API has a list for each field, and a mapping of the top tokens."""
    texts, tokens = logprobs["tokens"], []
    tops = logprobs.get("top_logprobs") or [{}] * len(texts)
    own = logprobs.get("token_logprobs") or [top[text] for text, top in zip(texts, tops, strict=True)]
    for text, logprob, top in zip(texts, own, tops, strict=True):
        if top and text not in top and None in top.values():
            raise ValueError("a data frame has kept only the tokens of its first rows")
        listed = [{"token": other, "logprob": value} for other, value in (top or {}).items()]
        tokens.append(_token({"token": text, "logprob": logprob}, listed))
    return tokens


def _gemini_tokens(result: dict[str, Any]) -> list[Token]:
    """Gemini lists the chosen tokens apart from the top ones, and omits a log-probability of 0."""

    def entry(candidate: dict[str, Any]) -> dict[str, Any]:
        return {"token": candidate.get("token") or "", "logprob": _field(candidate, "log_probability") or 0}

    chosen = _field(result, "chosen_candidates") or []
    tops = [top["candidates"] for top in _field(result, "top_candidates") or []] or [[]] * len(chosen)
    return [_token(entry(own), list(map(entry, top))) for own, top in zip(chosen, tops, strict=True)]


def _token(chosen: dict[str, Any], listed: list[dict[str, Any]]) -> Token:
    """JSON has no minus infinity, so a listed token that is impossible has the log-probability null."""
    text, probability = _candidate(chosen)
    others = [_candidate(entry) for entry in listed if entry["logprob"] is not None]
    if own := [entry for entry in others if entry[0] == text]:
        others.remove(max(own))
        probability = max(own)[1]
    return Token(text, probability, [entry for entry in others if entry[1] > 0])


def _candidate(entry: dict[str, Any]) -> tuple[bytes, float]:
    """The API's -9999, for a token that is not among the likeliest, becomes a probability of 0."""
    text, logprob = str(entry["token"]), float(entry["logprob"])
    if math.isnan(logprob):
        raise ValueError("a log-probability is not a number")
    is_partial = ("\\x" in text or "\ufffd" in text) and isinstance(entry.get("bytes"), list)
    spelled = bytes(entry["bytes"]) if is_partial else text.translate(_SPACES).encode(errors="replace")
    return spelled, math.exp(min(logprob, 1))


@dataclass(frozen=True)
class Field:
    """A place in a reply's text where an answer may stand."""

    name: str
    """A JSON key with its parents, as in "result.label"; a caption; a tag; or "" for text that stands alone."""
    start: int
    """Just after the name, so quotes and spaces may come before the value."""
    end: int
    is_prose: bool = False
    """Whether more words may follow the class."""


_REASONING = r"(?:\w{1,20}:)?(?:think|thinking|thought|reasoning|scratchpad)"
_REASONING_ENDS = re.compile(
    rf"[<◁]/{_REASONING}[>▷]|\[/THINK\]|<channel\|>|<\|channel\|>\s*final\s*<\|message\|>", re.IGNORECASE
)
_REASONING_STARTS = re.compile(rf"[<◁]{_REASONING}[>▷]|\[THINK\]|<\|channel\|?>", re.IGNORECASE)
_STATEMENT = re.compile(
    r"\s*(?:(?:this(?: \w+)?|it|the (?:text|message|email|comment|post|review)) is"
    r"|I(?: would|'d)? (?:classify|label) (?:it|this|(?:this|the) \w+) as)\b",
    re.IGNORECASE,
)
_JSON_STARTS = re.compile(r"""\{\s*["']""")
_JSON_PARTS = re.compile(
    r"""(?P<text>"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?)(?P<colon>\s*:)?|[{}]|\[[^\[\]{}]*+\]|[^\s,:{}\[\]"']+""",
    re.DOTALL,
)
_CAPTIONS = re.compile(
    r"""(?:^|(?<=[.,;!?]\s))[\s*#"'`>-]{0,9}(?P<caption>\w[\w ]{0,29})[*"'`]*[ \t]*[:=]
    |<(?P<tag>\w{1,30})>
    |\\(?P<box>boxed)(?=\{)
    |\b(?P<subject>answer|label|class|classification|category|sentiment|verdict)\ is\b""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


def fields_of(text: str) -> list[Field] | None:
    """The places after any block of reasoning. None if the text ends within one."""
    start = max((found.end() for found in _REASONING_ENDS.finditer(text)), default=0)
    if _REASONING_STARTS.search(text, start):
        return None
    rest = text[start:]
    if opening := _JSON_STARTS.search(rest):
        return list(_json_fields(text, start + opening.start()))
    fields = [Field("", start, len(text), is_prose=True)]
    for found in _CAPTIONS.finditer(rest):
        fields.append(Field(found[found.lastgroup or 0].strip(), start + found.end(), len(text), is_prose=True))
    if statement := _STATEMENT.match(rest):
        fields.append(Field("", start + statement.end(), len(text)))
    before, _, last_line = rest.rstrip("` \r\n").rpartition("\n")
    if re.search(r"\w", before) and not before.rstrip("*` \r\n").endswith((":", ">")):
        fields.append(Field("", start + len(before) + 1, start + len(before) + 1 + len(last_line)))
    return fields


def _json_fields(text: str, start: int) -> Iterator[Field]:
    """A parser would not say where each value lies, nor read a reply that was cut off."""
    path: list[str] = []
    after_key = None
    for part in _JSON_PARTS.finditer(text, start):
        if part[0] == "{":
            path.append("")
        elif part[0] == "}":
            del path[-1:]
        elif part["colon"] and path:
            path[-1] = part["text"][1:-1]
        elif after_key is not None:
            yield Field(".".join(path), after_key, part.end())
        after_key = part.end() if part["colon"] and path else None
