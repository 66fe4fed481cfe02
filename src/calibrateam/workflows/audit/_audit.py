"""audit: can these probabilities be trusted, for whom, and for what?"""

from collections.abc import Mapping, Sequence

from threadpoolctl import threadpool_limits

from ..._base.files import PathLike
from ..._base.options import as_name, as_names, as_whole
from ..._base.progress import steps
from ...data import LogLike, Wanted
from ...diagnostics._groupings import intersections
from ...evaluation._inputs import counts_of, design_of, observations_of
from ...policy._positive import positive_class
from ...teaming._learning import Observations
from ...teaming._sampling import Design
from ..diagnostics._diagnostics import diagnose, is_diagnosable
from ..diagnostics._summary import Diagnosis
from ..policy._option import as_policy
from ..policy._policy import Policy
from ._calibration import calibration_of
from ._discrimination import discrimination_of
from ._forecasts import of_model, of_team
from ._guarantee import bounds_of, n_unanswered
from ._notes import notes_of, warnings_of
from ._repair import repair_of
from ._request import AuditRequest, read_request
from ._result import Audit
from ._summary import AuditSummary
from ._team import deployed_team, fitted_team
from ._verdict import explanation, verdict


def audit(
    log: LogLike,
    by: str | Sequence[str] = (),
    *,
    features: str | Sequence[str] = (),
    hidden: str | Sequence[str] = (),
    policy: Policy | PathLike | None = None,
    cluster: str | None = None,
    abstentions: str | Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    seed: int = 0,
) -> Audit:
    """Check a model's probabilities against the truth and, where the log has votes, find why a team falls short.

    Args:
        log: A path or a data frame with the scores and at least some truths; or a list of them, joined on the item.
        by: Columns whose groups, and their intersections, are each tested.
        features: Columns, known before a review, to search for badly calibrated slices.
        hidden: Columns that a reviewer sees, and the model and the routing do not.
        policy: A policy, or the path of one. The deployed team is then audited instead of the model.
        cluster: A column, such as the patient, whose items depend on each other. By default, the policy's.
        abstentions: Votes, such as "unsure", that mean that the reviewer gave no answer.
        columns: Which column plays a role, where its name differs: `{"truth": "gold", "p_": "prob_"}`.
        seed: The random seed.

    Raises:
        InputError: The log or an option cannot be used. The message says where and why.

    >>> import polars as pl
    >>> result = audit(pl.DataFrame({"score": [0.25] * 1000, "truth": [0, 0, 0, 1] * 250}))
    >>> result.verdict.partition(".")[0]
    "The model's probabilities are calibrated and useless"
    """
    wanted = Wanted(
        columns={} if columns is None else columns,
        features=as_names(features, "features"),
        cluster=as_name(cluster, "cluster"),
        abstentions=as_names(abstentions, "abstentions"),
    )
    by, hidden, seed = as_names(by, "by"), as_names(hidden, "hidden"), as_whole(seed, "seed")
    # The matrices are small, so threads only slow the arithmetic down and vary its last digits.
    with threadpool_limits(1):
        return Audit(_summary(read_request(log, wanted, by, hidden, as_policy(policy), seed)))


def _summary(request: AuditRequest) -> AuditSummary:
    log, policy, seed = request.log, request.policy, request.seed
    observations = observations_of(log)
    design = design_of(log, observations)[0]
    deployment = None if policy is None else of_team(policy, log, design, seed)
    forecasts = of_model(log, design) if deployment is None else deployment.forecasts
    if forecasts is None:
        raise log.items.table.error(
            "the policy sends every item that has a truth for review, and none of them has a vote. Add the votes, or "
            "leave out --policy to audit the model."
        )
    asked = None if deployment is None else deployment.asked
    bounds = [] if policy is None or asked is None or n_unanswered(log, asked) else list(bounds_of(policy, forecasts))
    positive = None
    if forecasts.event == "class":
        positive = 0 if positive_class(log.classes, request.wanted.layout(log.items.table), policy) == 0 else 1
        forecasts = forecasts if positive else forecasts.swapped()

    groupings = [*request.by, *intersections(request.by)]
    features = None if request.values is None else (request.features, request.values)
    calibration = calibration_of(
        forecasts, log.classes, policy.actions if policy else log.classes, groupings, features, seed
    )
    [discrimination] = (
        discrimination_of(forecasts, calibration.overall, seed) for _ in steps("Measuring discrimination", [0])
    )
    [repair] = (
        repair_of(forecasts, observations.clusters, *request.repair_inputs(), request.by, seed)
        for _ in steps("Trying repairs", [0])
    )
    summary = AuditSummary(
        verdict="",
        explanation="",
        warnings=[],
        subject="model" if policy is None else "team",
        strategy=None if policy is None else policy.strategy,
        positive_class=None if positive is None else log.classes[positive],
        source=log.items.table.name,
        counts=counts_of(log),
        classes=list(log.classes),
        guarantee=bounds,
        calibration=calibration,
        discrimination=discrimination,
        repair=repair,
        diagnostics=_diagnostics(request, observations, design),
        notes=[],
    )
    words = {
        "verdict": verdict(summary),
        "explanation": explanation(summary),
        "warnings": warnings_of(request, design, summary, asked),
        "notes": notes_of(request, design, summary, asked),
    }
    return summary.model_copy(update=words)


def _diagnostics(request: AuditRequest, observations: Observations, design: Design) -> list[Diagnosis]:
    log, policy, seed = request.log, request.policy, request.seed
    if not is_diagnosable(log):
        return []
    held = fitted_team(log, observations, design, seed) if policy is None else deployed_team(policy, log, design)
    if held is None:
        return []
    used = set() if policy is None else {feature.name for feature in policy.features}
    [found] = (diagnose(held, request.visible, request.hidden, used, seed) for _ in steps("Diagnosing the team", [0]))
    return found
