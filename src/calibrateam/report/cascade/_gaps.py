"""What a log lacks for judging a cascade, in sentences."""

from collections.abc import Iterator, Sequence

from ..._base.errors import quote
from ..._base.words import counted, share
from ...evaluation.cascade._design import Coverage
from ...evaluation.cascade._saved import Gaps
from ...policy.cascade._cascade import PERSON

SET_ASIDE = (
    "The pilot and the audited items have every source's answer. On the other items, only the sources that are always "
    "asked were used."
)


def coverage_cautions(coverage: Sequence[Coverage]) -> Iterator[str]:
    for each in coverage:
        what = {None: "a truth", PERSON: "a vote"}.get(each.name, f"an answer of {quote(each.name)}")
        column = {None: "truth_prob", PERSON: "review_prob"}.get(each.name, f"{each.name}_prob")
        if each.is_estimated:
            yield (
                f"Only {share(each.share)} of the items have {what}, and their chances of it had to be estimated. The "
                f"figures hold if the choice looked only at what is in the log. Give the chances in a column {column}; "
                "apply --audit writes them."
            )
        if each.name is None and each.n_without_chance:
            yield f"{counted(each.n_without_chance, 'item')} had no chance of a truth, so their mistakes are inferred."


def unlogged_cautions(who: str, n_items: float) -> list[str]:
    text = (
        f"For {counted(round(n_items), 'item')}, {who} asked for an answer that had no chance of being in the log. "
        "Those were scored as paid for and failed, which makes it look worse than it is. Run with --explore to log "
        "every model and one person on a random share of the items; only a pilot has further opinions at random."
    )
    return [text] if n_items >= 1 else []


def guessed_order_cautions(n_items: int) -> list[str]:
    text = (
        f"On {counted(n_items, 'item')}, further opinions were sought because of earlier ones, and the log does not "
        "say which vote came first. Dissenting votes were put first, so the figures for people are rough. Give each "
        "vote's time in a column voted_at."
    )
    return [text] if n_items else []


def gap_cautions(gaps: Gaps, *, named: bool) -> Iterator[str]:
    """Other cautions speak of the truths."""
    yield from coverage_cautions([each for each in gaps.coverage if each.name is not None])
    for name, n_items in gaps.n_unlogged.items():
        yield from unlogged_cautions(quote(name) if named else name, n_items)
    yield from guessed_order_cautions(gaps.n_guessed)
