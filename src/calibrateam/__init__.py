"""Find, prove and deploy the best way to team a classifier with human reviewers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import metrics as metrics
    from ._base.errors import InputError as InputError
    from ._base.errors import RunWarning as RunWarning
    from .calibration._estimators import AutoCalibration as AutoCalibration
    from .calibration._estimators import BetaCalibration as BetaCalibration
    from .calibration._estimators import IsotonicCalibration as IsotonicCalibration
    from .calibration._estimators import MatrixScaling as MatrixScaling
    from .calibration._estimators import Multicalibration as Multicalibration
    from .calibration._estimators import PlattScaling as PlattScaling
    from .calibration._estimators import TemperatureScaling as TemperatureScaling
    from .calibration._estimators import VectorScaling as VectorScaling
    from .experiments._simulation import simulate as simulate
    from .policy._rules import bayes_abstention as bayes_abstention
    from .policy._rules import bayes_action as bayes_action
    from .policy._rules import best_threshold as best_threshold
    from .policy._rules import cost_threshold as cost_threshold
    from .teaming._combiner_estimators import BucketCombiner as BucketCombiner
    from .teaming._combiner_estimators import ClassifierCombiner as ClassifierCombiner
    from .teaming._combiner_estimators import ConfusionCombiner as ConfusionCombiner
    from .teaming._combiner_estimators import JointCombiner as JointCombiner
    from .teaming._rejector import Rejector as Rejector
    from .teaming._rejector import bayes_deferral as bayes_deferral
    from .teaming._rejector import delegation_risk as delegation_risk
    from .teaming._world import World as World
    from .workflows._audit import Audit as Audit
    from .workflows._audit import audit as audit
    from .workflows._estimate import Estimate as Estimate
    from .workflows._estimate import estimate as estimate
    from .workflows._evaluate import Evaluation as Evaluation
    from .workflows._evaluate import evaluate as evaluate
    from .workflows._policy import Policy as Policy
    from .workflows._stores import export as export
    from .workflows.plan._plan import Plan as Plan
    from .workflows.plan._plan import plan as plan

# Each name is imported when it is first used, so that the command line starts without the numeric libraries.
_HOMES = {
    "Audit": "workflows._audit",
    "AutoCalibration": "calibration._estimators",
    "BetaCalibration": "calibration._estimators",
    "BucketCombiner": "teaming._combiner_estimators",
    "ClassifierCombiner": "teaming._combiner_estimators",
    "ConfusionCombiner": "teaming._combiner_estimators",
    "Estimate": "workflows._estimate",
    "Evaluation": "workflows._evaluate",
    "InputError": "_base.errors",
    "IsotonicCalibration": "calibration._estimators",
    "JointCombiner": "teaming._combiner_estimators",
    "MatrixScaling": "calibration._estimators",
    "Multicalibration": "calibration._estimators",
    "Plan": "workflows.plan._plan",
    "PlattScaling": "calibration._estimators",
    "Policy": "workflows._policy",
    "Rejector": "teaming._rejector",
    "RunWarning": "_base.errors",
    "TemperatureScaling": "calibration._estimators",
    "VectorScaling": "calibration._estimators",
    "World": "teaming._world",
    "audit": "workflows._audit",
    "bayes_abstention": "policy._rules",
    "bayes_action": "policy._rules",
    "bayes_deferral": "teaming._rejector",
    "best_threshold": "policy._rules",
    "cost_threshold": "policy._rules",
    "delegation_risk": "teaming._rejector",
    "estimate": "workflows._estimate",
    "evaluate": "workflows._evaluate",
    "export": "workflows._stores",
    "plan": "workflows.plan._plan",
    "simulate": "experiments._simulation",
}

__all__ = [*_HOMES, "metrics"]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    found = (
        import_module(".metrics", __name__)
        if name == "metrics"
        else getattr(import_module(f".{_HOMES[name]}", __name__), name)
    )
    globals()[name] = found
    return found


def __dir__() -> list[str]:
    return sorted(__all__)
