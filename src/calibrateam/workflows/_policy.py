"""The policy: a rule to deploy."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from .._base.errors import InputError, listing, quote
from .._base.files import PathLike, write_files
from .._base.forks import require_tables
from .._base.remarks import warn
from ..data import (
    LogLike,
    Table,
    TableLike,
    Wanted,
    check_output_path,
    check_renames,
    find_column,
    load_table,
    read_roster,
)
from ..policy._decisions import RunOptions, check_run, count_actions, decisions
from ..policy._format import PolicyFile
from ..policy._keeping import without_roles
from ..policy._pacing import Pace
from ..policy._reading import read_for, wanted_by
from ..policy._staffing import staffed_decisions
from ..policy._terms import PolicyTerms
from ..policy.cascade._file import CascadeFile
from ..report._run import remark_on, run_caution
from ._cascade import CascadeDecider, CascadeOptions, apply_cascade, refuse_for_cascade, write_cascade
from ._cascade_calls import run_cascade
from ._decide import Decider
from ._stores import apply_in_store, opened, policy_at, refuse_for_store, write_recorded
from ._streaming import Output, check_apart, stream, write_whole

if TYPE_CHECKING:
    from distributed import Client


class Policy:
    """Says who decides each new item, and what the answer is. Get one from `plan` or from `Policy.load`."""

    def __init__(self, _file: PolicyFile | CascadeFile) -> None:
        if not isinstance(_file, PolicyFile | CascadeFile):
            raise InputError("Get a policy from plan(...).policy or from Policy.load(path).")
        self._file = _file
        self._decider = CascadeDecider(_file) if isinstance(_file, CascadeFile) else Decider(_file)

    @classmethod
    def load(cls, path: PathLike) -> "Policy":
        """Open a saved policy, or the live one of a store. It is plain data; loading runs no code."""
        return cls(policy_at(path))

    def save(self, path: PathLike) -> None:
        """Write the policy as JSON, whole or not at all."""
        write_files({Path(path): self.to_json()})

    def to_json(self) -> str:
        """The text that `save` writes."""
        return self._file.to_json()

    @property
    def strategy(self) -> str:
        """The name of the way of teaming, such as "consult"."""
        return self._file.strategy

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes, in the order of the `p_<class>` columns of `apply`."""
        return self._file.classes

    @property
    def budget(self) -> float | None:
        """The largest share of items that it was planned to ask about; None for no limit."""
        return self._file.budget

    @property
    def guarantee(self) -> dict[str, Any] | None:
        """What was certified, as `max_error`, `min_recall` and `confidence`; None where nothing was."""
        return None if self._file.guarantee is None else self._file.guarantee.promise.model_dump()

    def apply(
        self,
        items: LogLike,
        budget: float | None = None,
        *,
        explore: float | None = None,
        max_reviews: int = 1,
        roster: TableLike | None = None,
        columns: Mapping[str, str] | None = None,
        audit: float | None = None,
        keep: str | Sequence[str] = (),
        store: PathLike | None = None,
    ) -> pl.DataFrame:
        """Decide items.

        Args:
            items: A path or data frame in the form of the log. A vote that is present is always used; a `truth`
                column never is.
            budget: The largest share of this batch to send for review. Without it, each item is decided alone,
                by the cutoff that was planned.
            explore: A share of the items to review at random, out of the budget. The result then also has
                `review_prob` and the scores as logged, so that with votes added it is a log to plan on.
            max_reviews: Ask again about an item, while another opinion is worth its cost, up to so many in all.
            roster: A table of `reviewer`, `capacity` and optionally `cost`. Reviews are then given to people for the
                greatest expected gain, never twice to the same one, and the result has a column `reviewer`.
            columns: Renames columns, as in `plan`. The plan's own renamings apply already.
            audit: A share of the items to get a truth for, drawn where that best narrows the next plan's figures.
                Half or more usually get a vote too, out of the budget. The result then has all that `explore` adds,
                `audit`, which is true for the drawn items, and `truth_prob`.
            keep: Columns of the items to carry into the result, as `model_version` always is. One whose name is
                taken gets the prefix `kept_`.
            store: A store's file or URL, in which to record the items with any votes and truths. The policy becomes
                its live one, and runs as in the service: the budget holds, and a few items are explored and audited.

        Returns:
            One row for each item, in input order: `item`; `action` ("auto", "ask" or "reviewed"); `label`, the
            best answer so far; `confidence`, the probability that it is right; `p_<class>`; and `priority`, the
            expected gain from a review, or under the strategy "threshold" 1 less the logged confidence.
            A cascade adds `source`: the model to call next, or "human". Its `explore` puts that share of the items to
            every source, and writes each one's chance in `<name>_prob`. Its `audit` draws evenly, by the same lot.

        Warns:
            RunWarning: The run differs from what was planned.
        """
        items = opened(items)
        if store is not None:
            refuse_for_store(roster=roster)
            return apply_in_store(self._file, items, store, Pace(budget, explore, audit, max_reviews), columns, keep)
        if isinstance(file := self._file, CascadeFile):
            refuse_for_cascade(max_reviews=None if max_reviews == 1 else True, roster=roster)
            return apply_cascade(file, items, CascadeOptions.checked(budget, explore, audit, keep), columns)
        options, wanted = _checked(file, budget, explore, max_reviews, columns, audit, keep)
        reading = wanted_by(file, wanted)
        people = None if roster is None else read_roster(roster, file.review_cost, reading.columns.get("reviewer"))
        log = read_for(file, load_table(items, "the items", reading), wanted, deciding=True)
        remark_on(file, log)
        decided = decisions(file, log, options) if people is None else staffed_decisions(file, log, options, people)
        warn(
            map(run_caution, check_run(file, count_actions([decided], options), options, has_roster=people is not None))
        )
        return decided

    def apply_to_file(
        self,
        items: LogLike,
        out: PathLike,
        budget: float | None = None,
        *,
        explore: float | None = None,
        max_reviews: int = 1,
        roster: TableLike | None = None,
        columns: Mapping[str, str] | None = None,
        client: "Client | None" = None,
        audit: float | None = None,
        keep: str | Sequence[str] = (),
        only: str | Sequence[str] = (),
        store: PathLike | None = None,
    ) -> dict[str, int]:
        """Write the table that `apply` would return, whole or not at all, for items that need not fit in memory.

        Args:
            items: As in `apply`, like the options not listed here. A path is read in batches, unless there is a roster
                or a store.
            out: A .csv, .tsv, .parquet or .jsonl file, or "-" for CSV on standard output.
            client: A Dask client, whose workers then read and decide the files of `items`.
            only: Write just the items to "ask" about, those to "audit", or both. The counts are still of all.

        Returns:
            How many `items` there are, and how many of them are `auto`, `ask` and `reviewed`. With audits, `audit`
            is how many need a truth. A cascade adds `ask_<source>` for each of its sources.
        """
        check_output_path(out)
        check_apart(out, items, store)
        items = opened(items)
        if store is not None:
            refuse_for_store(roster=roster, Dask=client)
            output = Output.checked(out, only, RunOptions(audit=0))
            pace = Pace(budget, explore, audit, max_reviews)
            return write_recorded(apply_in_store(self._file, items, store, pace, columns, keep), store, output)
        if isinstance(file := self._file, CascadeFile):
            refuse_for_cascade(max_reviews=None if max_reviews == 1 else True, roster=roster, Dask=client)
            return write_cascade(file, items, CascadeOptions.checked(budget, explore, audit, keep), columns, out, only)
        options, wanted = _checked(file, budget, explore, max_reviews, columns, audit, keep)
        output = Output.checked(out, only, options)
        check_apart(out, roster)
        if roster is not None:
            if client is not None:
                raise InputError(
                    "A roster needs all the items in one place. Leave out the roster, or run without Dask."
                )
            whole = self.apply(
                items,
                budget,
                explore=explore,
                max_reviews=max_reviews,
                roster=roster,
                columns=columns,
                audit=audit,
                keep=keep,
            )
            return write_whole(whole, options, output)
        counts = stream(file, items, wanted, options, output, client)
        warn(map(run_caution, check_run(file, counts, options, has_roster=False)))
        return counts

    def decide(self, item: Mapping[str, Any]) -> dict[str, Any]:
        """Decide one item, as `apply` does without a budget, but far quicker. It is safe to call from many threads.

        Args:
            item: One row of the table of items, such as `{"item": "a7", "p_spam": 0.9, "p_ham": 0.1}`.

        Returns:
            The item's row of what `apply` returns, as plain Python values.
        """
        return self._decider.decide(item)

    def run(
        self,
        items: LogLike,
        sources: Mapping[str, Callable[[pl.DataFrame], Any]],
        budget: float | None = None,
        *,
        explore: float | None = None,
        audit: float | None = None,
        keep: str | Sequence[str] = (),
        columns: Mapping[str, str] | None = None,
    ) -> pl.DataFrame:
        """Run a cascade over your own functions, giving each the items that it is to be asked about as one batch.

        Args:
            items: As in `apply`, like the options not listed here. Answers that they have are not asked for again.
            sources: A function for each model, by name, and optionally for "human". It takes a polars frame of some
                items' rows, and returns an entry for each: a class; a class and its confidence or rating, as a pair; a
                dict such as `{"p_spam": 0.9, "p_ham": 0.1}`; a Hugging Face pipeline's output; or an LLM's reply with
                log-probabilities. None or an exception in an entry's place is a failure, and the source is then passed
                over for that item. A model that the cascade does not use is called only on the explored items.

        Returns:
            What `apply` returns once nothing is left to call, with each item's `spend` and all the answers, in the
            columns of a log. Without a function for "human", the items that need a person have the action "ask".

        Raises:
            InputError: The policy is no cascade, a model has no function, or a function's result has the wrong shape.

        Warns:
            RunWarning: A function raised an error, which fails its whole batch, or it named something that is no class.
        """
        if not isinstance(self._file, CascadeFile):
            raise InputError("Only a cascade calls its sources. Plan with prices, or score the items and use apply.")
        return run_cascade(self._file, items, sources, CascadeOptions.checked(budget, explore, audit, keep), columns)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Policy) and self._file == other._file

    def __hash__(self) -> int:
        return hash(self.to_json())

    def __repr__(self) -> str:
        file = self._file
        facts = [f"strategy {quote(file.strategy)}", f"classes {listing(file.classes, 6)}"]
        facts += [] if file.budget is None else [f"budget {file.budget:g}"]
        if isinstance(file, CascadeFile):
            facts, needs = (
                [*facts, f"sources {listing([source.name for source in file.cascade.sources]) or 'none'}"],
                [],
            )
        else:
            facts += [f"review cost {file.review_cost:g}"] if file.review_cost else []
            needs = [feature.name for feature in file.features]
        facts += ["with a guarantee"] if file.guarantee else []
        needs += filter(None, [file.stake])
        facts += [f"needs the columns {listing(needs)}"] if needs else []
        return f"<Policy: {'; '.join(facts)}>"


def _checked(
    file: PolicyFile,
    budget: float | None,
    explore: float | None,
    max_reviews: int,
    columns: Mapping[str, str] | None,
    audit: float | None,
    keep: str | Sequence[str],
) -> tuple[RunOptions, Wanted]:
    require_tables()
    options, wanted = (
        RunOptions.checked(file, budget, explore, max_reviews, audit, keep),
        Wanted(columns or {}),
    )
    check_renames(wanted.columns, file.models)
    return options, replace(wanted, others=without_roles(options.keep or (), wanted_by(file, wanted)))


def as_any_policy(policy: Policy | PathLike | None) -> PolicyFile | CascadeFile | None:
    if isinstance(policy, str | os.PathLike):
        return policy_at(policy)
    if policy is not None and not isinstance(policy, Policy):
        raise InputError(f"policy must be a Policy or the path of one, not {type(policy).__name__}.")
    return None if policy is None else policy._file


def with_its_cluster(wanted: Wanted, policy: PolicyTerms | None, tables: Sequence[Table], notes: list[str]) -> Wanted:
    """The cluster that a policy was planned with, unless another was named or no table has it."""
    if policy is None or policy.cluster is None or wanted.cluster is not None:
        return wanted
    if any(find_column(table, policy.cluster) for table in tables):
        return replace(wanted, cluster=policy.cluster)
    notes.append(
        f"The policy was planned with the cluster {quote(policy.cluster)}. Without that column, items count as "
        "independent, and the intervals may be too narrow."
    )
    return wanted
