"""Planning from the live policy: its options are the defaults, and it stays unless the new one is proven better."""

from dataclasses import replace

from ..._base.errors import InputError
from ...data import CostsLike, ReviewLog, Wanted, is_bare_output, is_score_role, score_columns
from ...evaluation._inputs import Request
from ...evaluation._losses import Prices
from ...evaluation._policies import LIVE, Contender, Standard, saved, scored
from ...evaluation._succession import Pair
from ...policy._format import PolicyFile
from ...policy._reading import read_for, wanted_by
from ...policy._terms import PolicyTerms
from .._evidence import comparable_evidence


def wanted_like(incumbent: PolicyFile, wanted: Wanted) -> Wanted:
    """The caller's wishes and, where there are none, the live policy's."""
    return replace(
        wanted,
        columns=incumbent.columns | dict(wanted.columns),
        lenient=incumbent.columns.keys() - wanted.columns.keys(),
        features=wanted.features or tuple(feature.name for feature in incumbent.features),
        cluster=wanted.cluster or incumbent.cluster,
        stake=wanted.stake or incumbent.stake,
        models=wanted.models or incumbent.models,
        abstentions=tuple(dict.fromkeys([*incumbent.abstentions, *wanted.abstentions])),
        # Whatever the new policy reads, the live one needs its own columns.
        others=(*wanted.others, *(feature.name for feature in incumbent.features), *filter(None, [incumbent.stake])),
    )


def costs_like(incumbent: PolicyTerms) -> CostsLike | None:
    if (matrix := incumbent.stated_costs.matrix) is None:
        return None
    rows = (dict(zip(incumbent.actions, row, strict=True)) for row in matrix.tolist())
    return dict(zip(incumbent.classes, rows, strict=True))


def reads_other_scores(incumbent: PolicyFile, request: Request) -> bool:
    """Whether every item also has the scores that the live policy reads, which it would go on reading if it stayed."""
    table, wanted = request.log.items.table, wanted_by(incumbent, Wanted())
    own = score_columns(table, wanted) - score_columns(table, request.wanted)
    is_renamed = any(is_score_role(role) for role in request.wanted.columns.keys() - request.wanted.lenient)
    is_whole = not any(table.frame[column].null_count() for column in own)
    return is_renamed and bool(own) and is_whole and not is_bare_output(table, wanted)


def live_contender(incumbent: PolicyFile, request: Request) -> Contender:
    """The live policy on the plan's log, at the plan's budget."""
    table, wanted = request.log.items.table, request.wanted
    own_columns = {role: name for role, name in wanted.columns.items() if role not in wanted.lenient}
    if unread := [f"{name}_" for name in wanted.models if name not in incumbent.models]:
        own_columns = {role: name for role, name in own_columns.items() if not role.startswith(tuple(unread))}
    if reads_other_scores(incumbent, request):
        own_columns = {role: name for role, name in own_columns.items() if not is_score_role(role)}
    try:
        log = read_for(incumbent, table, Wanted(own_columns, abstentions=wanted.abstentions), deciding=False)
    except InputError as error:
        raise InputError(f"The live policy cannot run on this log, so plan without --incumbent. {error}") from None
    return saved(LIVE, incumbent, log, request.log.items.of_row[log.items.first_row], request.budget)


def paired(live: Contender, challenger: Contender, request: Request, as_logged: ReviewLog) -> Pair:
    """The two on the truths and chances as they were logged, whatever the plan made of those for fitting."""
    log, _ = comparable_evidence(as_logged)
    standard = Standard.of(
        log, request.actions, Prices(request.costs, request.review_cost), [live, challenger], request.by
    )
    return Pair(standard, scored(live, standard), scored(challenger, standard))
