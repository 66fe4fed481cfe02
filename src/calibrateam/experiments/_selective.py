"""The post's four confidence models for one classifier that is right half the time."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .. import metrics
from .._base.stored import Stored
from .._base.words import share
from ..report._charts import BLUE, GREY, ORANGE, as_percent
from ..report._document import Chart, Grid, Panels, Section
from ._reproduction import POST, Claim, ExperimentSummary, Reproduction, Settings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HALF = 10
"""Items in each half: enough to hold every accuracy exactly."""

# The confidence in each half of the items, the accuracy there, and the threshold.
_MODELS = {
    "Calibrated, 0.6 and 0.4": ((0.6, 0.4), (0.6, 0.4), 0.5),
    "Calibrated, always 0.5": ((0.5, 0.5), (0.8, 0.2), 0.5),
    "Calibrated, 0.8 and 0.2": ((0.8, 0.2), (0.8, 0.2), 0.5),
    "Overconfident, 0.9 and 0.7": ((0.9, 0.7), (0.8, 0.2), 0.8),
}


class _Selection(Stored):
    """The items whose confidence reaches a threshold."""

    threshold: float
    coverage: float
    estimated: float
    """Their mean confidence, which needs no truth."""
    accuracy: float


class _Model(Stored):
    ece: float
    auroc: float
    selected: _Selection
    """At the post's threshold."""
    curve: list[_Selection]
    """At each confidence, from the highest down."""


def _measure(confidences: tuple[float, float], accuracies: tuple[float, float], threshold: float) -> _Model:
    confidence = np.repeat(confidences, _HALF)
    right = np.concatenate([np.arange(_HALF) < round(_HALF * accuracy) for accuracy in accuracies]).astype(int)

    def select(lowest: float) -> _Selection:
        kept = confidence >= lowest
        return _Selection(
            threshold=lowest, coverage=kept.mean(), estimated=confidence[kept].mean(), accuracy=right[kept].mean()
        )

    return _Model(
        ece=metrics.ece(right, confidence),
        auroc=metrics.auroc(right, confidence),
        selected=select(threshold),
        curve=[select(level) for level in np.unique(confidence)[::-1]],
    )


def run(settings: Settings) -> Reproduction:
    models = {name: _measure(*given) for name, given in _MODELS.items()}
    mild, flat, sharp, bold = models.values()
    trusting = [each for each in bold.curve if each.estimated > 0.8 - 1e-9][-1]
    rates = [
        ("0.6 and 0.4: accuracy estimated without truth", 0.5, mild.curve[-1].estimated),
        ("0.6 and 0.4: accuracy of those selected at 0.5", 0.6, mild.selected.accuracy),
        ("Always 0.5: best accuracy at any threshold", 0.5, max(each.accuracy for each in flat.curve)),
        ("0.8 and 0.2: accuracy of those selected at 0.5", 0.8, sharp.selected.accuracy),
        ("0.9 and 0.7: accuracy of those selected at 0.8", 0.8, bold.selected.accuracy),
        ("0.9 and 0.7, trusted to give 80%: share selected", 1.0, trusting.coverage),
        ("0.9 and 0.7, trusted to give 80%: accuracy", 0.5, trusting.accuracy),
    ]
    findings = ExperimentSummary(
        name="selective",
        title="Calibration is not discrimination",
        source=f"the selective classifiers of {POST}",
        verdict=f"Three calibrated confidences select items that are {share(mild.selected.accuracy)}, "
        f"{share(flat.selected.accuracy)} and {share(sharp.selected.accuracy)} right. An overconfident one reaches "
        f"{share(bold.selected.accuracy)} too, but taken at its word it promises {share(trusting.estimated)} and "
        f"delivers {share(trusting.accuracy)}.",
        claims=[
            Claim(quantity=what, published=share(said), where="prose", ours=share(ours), agrees=abs(said - ours) < 1e-9)
            for what, said, ours in rates
        ],
        rule="Ours are exact, and agree only if they are equal.",
        notes=[
            "The classifier is right on half of the items. Each confidence model splits the items into two halves.",
            "An item is selected if its confidence is at least the threshold. Tied items stay together.",
        ],
        numbers={name: model.model_dump() for name, model in models.items()},
    )
    table = Grid(
        ["Confidence", "ECE", "AUROC", "Threshold", "Selected", "Estimated accuracy", "True accuracy"],
        [
            [name, f"{model.ece:.2f}", f"{model.auroc:.2f}", f"{at.threshold:g}"]
            + [share(value) for value in (at.coverage, at.estimated, at.accuracy)]
            for name, model in models.items()
            for at in [model.selected]
        ],
        "The ECE measures calibration. The AUROC measures how well confidence tells right answers from wrong ones.",
    )
    charts = [
        Chart(name, f"ECE {model.ece:.2f}, AUROC {model.auroc:.2f}.", partial(_draw, model), height=2.5)
        for name, model in models.items()
    ]
    return Reproduction(findings, Panels(charts), [Section("The four side by side", [table])])


def _draw(model: _Model, axes: "Axes") -> None:
    at = np.array([each.coverage for each in model.curve])
    for name, values, shift, colour in (
        ("Estimated without truth", [each.estimated for each in model.curve], -0.08, ORANGE),
        ("True", [each.accuracy for each in model.curve], 0.08, BLUE),
    ):
        axes.bar_label(axes.bar(at + shift, values, 0.15, color=colour, label=name), fmt=share, padding=2)
    axes.axhline(model.curve[-1].accuracy, color=GREY, linewidth=1, linestyle="--", zorder=0.9)
    axes.set(xlim=(0.25, 1.25), ylim=(0, 1.05), xticks=at, xlabel="Items selected", ylabel="Accuracy")
    as_percent(axes.xaxis)
    as_percent(axes.yaxis)
