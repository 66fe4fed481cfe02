"""Cascades beside each other, or beside plain policies, under the one standard that `evaluate` compares by.

Costs are in the unit of the prices: an item's is that of its mistake, plus all that was spent on it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._base.arrays import Bools, Floats
from ...data import CascadeLog, ReviewLog
from ...policy.cascade._cascade import PERSON, Cascade
from ...policy.cascade._file import CascadeFile
from ...policy.cascade._trials import Trials
from .._inputs import design_of, observations_of
from .._losses import Prices
from .._policies import Contender, Scored, Standard, fitted_items, scored
from ._final_answers import Replayed, answer_weights, final_answers, losses_of

_OUTWEIGHING = 1000


def worth_of_a_mistake(cascade: Cascade, mistake_cost: float) -> float:
    """What the cascade would pay to avoid one. Under a limit on spending or on errors, its multiplier says so.

    Where prices counted for nothing, a mistake outweighs any of them.
    """
    dearest = max((source.price for source in cascade.sources), default=0)
    return mistake_cost / cascade.price_weight if cascade.price_weight else max(mistake_cost, _OUTWEIGHING * dearest)


def standard_for(
    log: ReviewLog,
    actions: tuple[str, ...],
    prices: Prices,
    belief: Floats,
    trials: Trials,
    plain: Sequence[Contender],
) -> Standard:
    """All share the trials' chances of a truth. Plain policies bring their own stand-ins for what the log lacks."""
    if plain:
        standard = replace(Standard.of(log, actions, prices, plain), belief=belief)
    else:
        design, answer = design_of(log, observations_of(log))[0], prices.costs.best(belief)
        # A cascade passes over a person whom the log could not have had, so it needs no bounds.
        design = replace(design, review_prob=np.where(design.review_prob > 0, design.review_prob, 1))
        standard = Standard(
            log, actions, prices, design, not len(log.votes), belief, answer, np.zeros((2, len(log))), topped_up=False
        )
    if standard.design.jointly_sampled.any() and plain:
        return standard
    chance = np.zeros(len(log))
    chance[trials.item] = trials.truth.chance
    design = replace(standard.design, truth_prob=chance, jointly_sampled=np.zeros(len(log), bool))
    return replace(standard, design=design)


def scored_cascade(name: str, parts: Sequence[Replayed], fitted: Bools | None, standard: Standard) -> Scored:
    log, costs, n = standard.log, standard.prices.costs, len(standard.log)

    def under_standard(part: Replayed) -> Replayed:
        trials = replace(part.paths.trials, stake=log.stake[part.paths.trials.item])
        return Replayed(replace(part.paths, trials=trials), standard.belief[trials.item])

    parts = [under_standard(part) for part in parts]
    losses, contender = (
        losses_of(parts, costs, n),
        Contender(name, "cascade", log.classes, standard.actions, [], fitted),
    )
    weights = answer_weights(parts, n, costs.n_actions)
    return Scored(contender, losses.priced(), weights, final_answers(parts, costs, n), float(losses.spend.mean()))


def scored_beside_cascades(contender: Contender, standard: Standard, model_price: Floats) -> Scored:
    """A plain policy pays for its models on every item."""
    plain = scored(contender, standard)
    spend = float((model_price + standard.prices.review * plain.losses.reviewed).mean())
    return replace(plain, losses=replace(plain.losses, cost=plain.losses.cost + model_price), spend=spend)


def fitted_by(policy: CascadeFile, log: CascadeLog) -> Bools | None:
    models = [source.name for source in policy.cascade.sources if source.name != PERSON]
    return None if policy.planned_on is None else fitted_items(policy.planned_on, log.scored_by(models))
