"""What the plan of a cascade makes of a log's truths: whether they are a sample, and what a pilot's count for."""

from dataclasses import replace

import numpy as np

from ..._base.arrays import MISSING, Bools, Floats
from ...data import Answers, CascadeLog, ModelAnswers
from ...diagnostics._changes import are_alike
from ...diagnostics._log_checks import SeveralVersions
from ...diagnostics._truth_selection import in_complete_files
from ...evaluation.cascade._design import as_first_scored, trials_of
from ...evaluation.cascade._validation import CascadeRequest
from ...policy.cascade._deciding import calls_in
from ...report._cautions import worded
from ...report.cascade._gaps import SET_ASIDE
from .._evidence import comparable_evidence, with_pilot_pooled


def truth_cautions(request: CascadeRequest) -> list[str]:
    return [] if request.agree_with else comparable_evidence(as_first_scored(request.answers))[1]


def version_cautions(request: CascadeRequest) -> list[str]:
    versions = request.log.model_versions
    return worded([SeveralVersions(versions)] * (len(versions) > 1))


def with_its_pilot_pooled(request: CascadeRequest) -> tuple[CascadeRequest, Floats]:
    """Let a pilot and the audited items of later files be one sample, if those were put to every source.

    An answer that was bought by a small chance would otherwise outweigh many of the pilot's. Every model must look
    alike in both. The request's `answers` keep the chances as logged, and its `trials` get the pooled ones; the ratio
    of the two is returned too.
    """
    answers, log, sources = request.answers, as_first_scored(request.answers), request.trials.sources
    known, pooled = log.truth != MISSING, with_pilot_pooled(log)
    if (
        pooled is log
        or log.truth_prob is None
        or pooled.truth_prob is None
        or not calls_in(answers, sources)[:, known].all()
        or not all(_is_alike(answers, name, in_complete_files(log)) for name in answers.models)
    ):
        return request, np.ones(len(log))
    answers = replace(answers, log=replace(answers.log, notes=(*pooled.notes, SET_ASIDE)))
    trials, _ = trials_of(_drawn_with_truth(answers, known, pooled.truth_prob), sources, request.seed)
    trials, logged = (
        replace(trials, stake=request.mistake_cost * trials.stake),
        _drawn_with_truth(answers, known, log.truth_prob),
    )
    return replace(request, answers=logged, trials=trials), log.truth_prob / pooled.truth_prob


def _is_alike(log: CascadeLog, name: str, pilot: Bools) -> bool:
    """A change of confidence explains a change of accuracy only for a model whose confidence is known on every item."""
    own = log.models[name].answers
    if len(own) < len(log):
        log = log.with_answers(name, Answers(own.item, own.label, np.full(len(own), np.nan)))
    return are_alike(log.scored_by([name]), pilot)


def _drawn_with_truth(log: CascadeLog, known: Bools, chance: Floats) -> CascadeLog:
    """A source that did not see every item keeps only its answers on those with a truth, and shares their chance."""
    models = {
        name: model
        if len(model.answers) == len(log)
        else ModelAnswers(model.form, model.answers[known[model.answers.item]], chance)
        for name, model in log.models.items()
    }
    review, reviews = replace(log.log, truth_prob=chance), log.reviews
    if not review.reviewed.all():
        reviews = reviews[known[reviews.item]]
        votes, abstentions = (each[known[each.item]] for each in (review.votes, review.ballots.abstentions))
        review = replace(
            review, review_prob=chance, ballots=replace(review.ballots, votes=votes, abstentions=abstentions)
        )
    return replace(log, log=review, models=models, reviews=reviews)
