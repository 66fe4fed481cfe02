"""Planning a cascade from the live policy, which stays unless the cascade is proven better."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..._base.errors import InputError, quote
from ...data import Wanted, is_score_role
from ...evaluation._policies import LIVE, NEW
from ...evaluation._succession import Pair, succession
from ...evaluation.cascade._contenders import scored_cascade, worth_of_a_mistake
from ...evaluation.cascade._final_answers import Replayed, guess_by_item
from ...evaluation.cascade._saved import belief_in_common
from ...evaluation.cascade._validation import CascadeRequest
from ...policy._format import PolicyFile
from ...policy.cascade._cascade import PERSON
from ...policy.cascade._deciding import forms_of
from ...policy.cascade._file import CascadeFile
from ...report.cascade._gaps import unlogged_cautions
from ...report.cascade._plan import CascadeSummary, beyond_limits_note, worth_note
from ...report.plan._incumbent import with_succession
from .._cascade_comparison import Terms, compared
from ._incumbent import wanted_like

_SLACK = 1.1
"""A limit holds on average, so a live policy may exceed one by so much and still count as keeping it."""


def prices_like(
    live: CascadeFile, prices: Mapping[str, float | str] | None, review_cost: float
) -> Mapping[str, float | str]:
    """The given prices and, where there are none, those of the live cascade's sources."""
    own = {PERSON: live.review_price} | {each.name: each.price_column or each.price for each in live.cascade.sources}
    if review_cost:
        own.pop(PERSON, None)
    if prices is not None and not isinstance(prices, Mapping):
        return prices
    if live.agree_with and live.agree_with not in own | dict(prices or {}):
        raise InputError(
            f"The live cascade agrees with a model that it never asks. Give its price: {live.agree_with}=PRICE."
        )
    return own | dict(prices or {})


def wanted_beside(live: PolicyFile | CascadeFile, wanted: Wanted, models: Iterable[str]) -> Wanted:
    """The caller's wishes and, where there are none, those of the live policy's that a cascade can have."""
    if isinstance(live, PolicyFile):
        # A plain policy may have been planned on the columns of what is now a priced source.
        stems = tuple(f"{name}_" for name in models)
        own = {r: c for r, c in live.columns.items() if not (is_score_role(r) and c.startswith(stems))}
        return replace(wanted_like(live.model_copy(update={"columns": own}), wanted), features=())
    return replace(
        wanted,
        columns=live.columns | dict(wanted.columns),
        lenient=live.columns.keys() - wanted.columns.keys(),
        cluster=wanted.cluster or live.cluster,
        stake=wanted.stake or live.stake,
        abstentions=tuple(dict.fromkeys([*live.abstentions, *wanted.abstentions])),
    )


def against_live(
    live: PolicyFile | CascadeFile,
    request: CascadeRequest,
    summary: CascadeSummary,
    policy: CascadeFile,
    parts: Sequence[Replayed],
) -> tuple[CascadeSummary, PolicyFile | CascadeFile, Pair | None]:
    """Both pay the plan's prices. The new cascade is scored only on items that it was not fitted on."""
    sources = {source.name: source for source in request.trials.sources}
    if isinstance(live, CascadeFile):
        if changed := [name for name, form in forms_of(live).items() if request.answers.models[name].form != form]:
            raise InputError(
                f"The live cascade takes the answers of {quote(changed[0])} in another form than this log has. "
                "Plan without --incumbent."
            )
        for own in live.cascade.sources:
            shared = sources.get(own.name, own)
            sources[own.name] = shared.model_copy(update={"times": max(own.times, shared.times)})
    worth = worth_of_a_mistake(policy.cascade, request.mistake_cost)
    review = sources[PERSON].price if PERSON in sources else worth * getattr(live, "review_cost", 0)
    terms = Terms(request.wanted, [*sources.values()], request.actions, request.costs, worth, review, request.seed)
    belief = (
        belief_in_common([live], request.answers)
        if isinstance(live, CascadeFile)
        else guess_by_item(parts, len(request.log))
    )
    found = compared(request.answers, {LIVE: live}, terms, belief)
    [incumbent], aim = found.results, request.aim
    if (incumbent.spend or 0) > _SLACK * aim.max_spend or incumbent.losses.reviewed.mean() > _SLACK * aim.budget:
        note = beyond_limits_note(summary, incumbent.spend or 0, float(incumbent.losses.reviewed.mean()))
        return summary.model_copy(update={"notes": [*summary.notes, note]}), policy, None
    challenger = scored_cascade(NEW, parts, np.zeros(len(request.log), bool), found.standard)
    outcome = succession(pair := Pair(found.standard, incumbent, challenger), request.seed)
    cautions = unlogged_cautions("the live policy", found.gaps.n_unlogged.get(LIVE, 0))
    notes = [*summary.notes, *found.notes, *[worth_note(worth)] * (worth != request.mistake_cost)]
    summary = summary.model_copy(update={"warnings": [*cautions, *summary.warnings], "notes": notes})
    return with_succession(summary, outcome, summary.budget), policy if outcome.replaces else live, pair
