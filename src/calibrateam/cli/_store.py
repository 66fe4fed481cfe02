"""calibrateam export and calibrateam store."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, TypeAlias

import typer

from .._base.errors import InputError
from .._base.words import counted
from ._options import AlarmError, AlarmRecall, AsJson, Command, Keep, floors, names
from ._shell import say, show

if TYPE_CHECKING:
    from ..store._desk import Desk

store = typer.Typer(
    help="Look at a store, and change its policies and people. A running service follows at once.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
Address: TypeAlias = Annotated[str, typer.Argument(metavar="STORE", help="The store's file, or its PostgreSQL URL.")]


def export(
    address: Address,
    out: Annotated[
        str, typer.Option(metavar="FILE", help="A .csv, .parquet or .jsonl file; - is CSV on standard output.")
    ] = "-",
) -> None:
    """Write out all that a store holds, as a log."""
    from ..data import check_output_path, write_table
    from ..workflows import _stores
    from ..workflows._streaming import check_apart

    check_output_path(out)
    check_apart(out, address)
    write_table(log := _stores.export(address), out)
    if out != "-":
        say(f"{log['item'].n_unique():,} items in {len(log):,} rows. Wrote: {out}")


@contextmanager
def _desk(address: str) -> Iterator["Desk"]:
    from ..workflows._stores import open_store

    with open_store(address) as opened:
        from ..store._desk import Desk

        yield Desk(opened)


@store.command(cls=Command)
def status(
    address: Address,
    max_error: AlarmError = None,
    min_recall: AlarmRecall = None,
    as_json: AsJson = False,
) -> None:
    """Show the backlog, the spending, the error, the alarms, the policies and the reviewers.

    Unless you give bounds, the alarms watch those that the service was last started with.
    """
    with _desk(address) as desk:
        from ..report._operation import Overview
        from ..report._terminal import terminal_of
        from ..store._status import Bounds, status_of

        given = Bounds(max_error, floors(min_recall))
        bounds = Bounds.watched_in(desk.store) if given == Bounds() else given
        overview = Overview.of(status_of(desk.store, desk.policies, bounds))
    if as_json:
        print(json.dumps(overview.to_dict(), indent=1))
    else:
        show(terminal_of(overview.document(desk.store.name)))


@store.command(cls=Command)
def shadow(
    address: Address,
    policy: Annotated[str | None, typer.Argument(metavar="[POLICY]", help="Without one, shadowing stops.")] = None,
) -> None:
    """Run a policy beside the live one, without effect."""
    from ..workflows._stores import policy_at

    with _desk(address) as desk:
        desk.policies.shadow(None if policy is None else policy_at(policy))
    say("The policy runs in shadow. Compare the two with calibrateam evaluate." if policy else "None runs in shadow.")


@store.command("draw-audits", cls=Command)
def draw_audits(
    address: Address,
    n: Annotated[int, typer.Argument(metavar="N", min=1, help="How many labels the verdict of evaluate asks for.")],
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also list the items, for auditors who use another tool.")
    ] = None,
    keep: Keep = None,
) -> None:
    """Ask the auditors about N of the items on which the live and the shadow policy disagree."""
    from ..data import check_output_path, write_table
    from ..workflows._extra_audits import audit_disagreements
    from ..workflows._streaming import check_apart

    if out is not None:
        check_output_path(out)
        check_apart(out, address)
    elif keep:
        raise InputError("--keep adds columns to the list. Add --out FILE.")
    drawn = audit_disagreements(address, n, names(keep))
    if out is not None:
        write_table(drawn, out)
    done = f"{counted(len(drawn), 'item')} joined the auditors' queue."
    done += " None is asked about that has a truth, was drawn before, or came before either policy's plan." * (
        len(drawn) < n
    )
    say(done + f" Wrote: {out}" * (out not in (None, "-")), aside=out == "-")


@store.command(cls=Command)
def promote(
    address: Address,
    policy: Annotated[str | None, typer.Argument(metavar="[POLICY]", help="By default, the one in shadow.")] = None,
) -> None:
    """Let a policy decide all new items."""
    from ..workflows._stores import policy_at

    with _desk(address) as desk:
        replaced = desk.policies.promote(None if policy is None else policy_at(policy))
    say("The policy is live. calibrateam store roll-back undoes that." if replaced else "The policy was live already.")


@store.command("roll-back", cls=Command)
def roll_back(address: Address) -> None:
    """Return to the policy that the live one replaced."""
    with _desk(address) as desk:
        desk.policies.roll_back()
    say("The earlier policy is live again.")


@store.command(cls=Command)
def invite(
    address: Address,
    name: Annotated[str, typer.Argument(metavar="NAME", help="As in the log's column reviewer.")],
    auditor: Annotated[bool, typer.Option("--auditor", help="They give truths too.")] = False,
) -> None:
    """Print a new key for a reviewer. Any key that they had stops working."""
    with _desk(address) as desk:
        from ..store._people import issue_key

        say(issue_key(desk.store, name, is_auditor=auditor))
    say("They sign in with this key at the service's address. It cannot be shown again.", aside=True)


@store.command(cls=Command)
def revoke(address: Address, name: Annotated[str, typer.Argument(metavar="NAME", help="The reviewer.")]) -> None:
    """End a reviewer's access. Their votes stay."""
    with _desk(address) as desk:
        from ..store import _people

        _people.revoke(desk.store, name)
    say("The key no longer works.")


@store.command(cls=Command)
def erase(address: Address, items: Annotated[list[str], typer.Argument(metavar="ITEM...", help="Their ids.")]) -> None:
    """Delete items' text, image and every other column that no policy reads."""
    with _desk(address) as desk:
        from ..store._entries import as_name

        desk.erase([as_name(item, "The id") for item in items])
    say("The content is deleted. The scores, votes and truths stay.")
