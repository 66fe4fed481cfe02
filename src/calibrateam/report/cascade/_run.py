"""What someone who runs a cascade is told about the run."""

from collections.abc import Sequence

from ..._base.errors import listing, quote
from ..._base.words import counted
from ...policy._decisions import GuaranteeVoid
from ...policy.cascade._file import CascadeFile
from .._run import run_caution


def guarantee_cautions(policy: CascadeFile, *, is_cut: bool, explores: bool) -> list[str]:
    is_void = policy.guarantee is not None and (is_cut or explores)
    return [run_caution(GuaranteeVoid(is_cut, ["--explore"] * explores))] if is_void else []


def unasked_cautions(n_items: int) -> list[str]:
    text = (
        f"{counted(n_items, 'item')} came with an answer that neither the cascade nor its exploring asked for. Its "
        "chance was written as 1, which may bias the next plan. Give the same --explore and --audit in every round."
    )
    return [text] if n_items else []


def failed_batch(source: str, n_items: int, error: BaseException) -> str:
    return (
        f"The function for {quote(source)} raised {type(error).__name__}({quote(error, 200)}), so it was passed over "
        f"for its whole batch of {counted(n_items, 'item')}. To fail one item only, return None in its place."
    )


def stray_answers(source: str, strays: Sequence[str], classes: Sequence[str]) -> str:
    return (
        f"For {counted(len(strays), 'item')}, {quote(source)} named something that is no class, such as "
        f"{listing(list(dict.fromkeys(strays))[:3])}, and was passed over. The classes are {listing(classes)}."
    )
