"""The post's two widgets: a bank sets a threshold on the probability that an applicant defaults."""

from dataclasses import replace

import numpy as np
from scipy.integrate import quad
from scipy.special import expit, logit, ndtr

from .._base.arrays import Floats, Ints
from ..diagnostics._thresholds import ThresholdSweep, class_sweep
from ..evaluation._validation import OUTER_FOLDS
from ..evaluation._without_votes import AnswerScores
from ..policy._rules import cost_threshold
from ..report._document import Explorer, Panels, Paragraph, Section, Tabs
from ..report.plan._thresholds import SweepLabels, profit_charts, profit_view, roc_charts, roc_view
from ..stats._folds import assign_folds
from ..teaming._costs import Costs
from ._reproduction import POST, Claim, ExperimentSummary, Reproduction, Settings

_RATE, _GAIN, _LOSS = 0.35, 18, 240
_COSTS = Costs(n_classes=2, matrix=np.array([[-_GAIN, 0], [_LOSS, 0]], float), names_classes=False)
_APPLICANTS = 50_000
_THRESHOLDS = [step / 100 for step in range(101)]
_SHOWN = 0.07
_TOLERANCE = 0.2

_SEPARATIONS = {"strong": 2.0, "weak": 1.2, "none": 0.0}
_SHIFTS = {"calibrated": 0.0, "underconfident": -1.5, "overconfident": 1.5}
_PUBLISHED = {"calibrated": (3.9, 4.0), "underconfident": (7.3, -0.1), "overconfident": (1.5, 2.4)}

_WORDS = SweepLabels(
    "profit", "Probability of default", "Refused", "defaulters", "repayers", _THRESHOLDS.index(_SHOWN), "nearest 18/258"
)


def exact_profits(separation: float, shift: float, threshold: float) -> tuple[float, float]:
    """The estimated and the realised profit an applicant, over the whole population. `separation` must be above 0."""
    estimated = realised = 0.0
    for y, share, profit in ((0, 1 - _RATE, _GAIN), (1, _RATE, -_LOSS)):
        centre = logit(_RATE) + separation**2 * (y - 0.5) + shift
        last_lent = (logit(threshold) - centre) / separation

        def promised(e: float, centre: float = centre) -> float:
            return float((_GAIN - (_GAIN + _LOSS) * expit(centre + separation * e)) * np.exp(-e * e / 2))

        estimated += share * quad(promised, -np.inf, last_lent)[0] / np.sqrt(2 * np.pi)
        realised += share * profit * ndtr(last_lent)
    return float(estimated), float(realised)


def _sweep(y: Ints, risk: Floats, folds: Ints) -> ThresholdSweep:
    probs, ones = np.column_stack([1 - risk, risk]), np.ones(len(y))
    return class_sweep("", probs, 1, _THRESHOLDS, AnswerScores(_COSTS, probs, y, ones, ones, np.arange(len(y))), folds)


def _claims(best: dict[str, dict[str, float]], blind: ThresholdSweep) -> list[Claim]:
    threshold = cost_threshold(_COSTS.expected(np.eye(2)))
    claims = [
        Claim(
            quantity="The threshold, from the costs alone",
            published="where 18(1 - p) - 240p = 0",
            where="prose",
            ours=f"{threshold:.4f}",
            agrees=abs(_GAIN * (1 - threshold) - _LOSS * threshold) < 1e-9,
        )
    ]
    for name, published in _PUBLISHED.items():
        found = exact_profits(_SEPARATIONS["strong"], _SHIFTS[name], _SHOWN)
        claims += [
            Claim(
                quantity=f"{name.capitalize()}: {kind} profit at {_SHOWN}",
                published=f"about {said:.1f}",
                where="first widget",
                ours=f"{ours:.2f}",
                agrees=abs(said - ours) <= _TOLERANCE,
            )
            for kind, said, ours in zip(("estimated", "realised"), published, found, strict=True)
        ]
    spread = max(float(np.ptp(list(row.values()))) for row in best.values())
    ranked = [row["calibrated"] for row in best.values()]
    most = 0 - min(*blind.estimated, *blind.curve.cost)
    statements = [
        ("Most that calibration changes the best profit", "nothing", f"{spread:.2f}", spread < 1e-9),
        (
            "Best profit with strong, weak and no discrimination",
            "falls with it",
            ", ".join(f"{profit:.2f}" for profit in ranked),
            ranked[0] > ranked[1] > ranked[2],
        ),
        ("Calibrated, no discrimination: most profit, estimated or realised", "none", f"{most:.2f}", abs(most) < 1e-9),
    ]
    return claims + [
        Claim(quantity=what, published=said, where="second widget", ours=ours, agrees=agrees)
        for what, said, ours, agrees in statements
    ]


def run(settings: Settings) -> Reproduction:
    random = np.random.default_rng(settings.seed)
    y, noise = (random.random(_APPLICANTS) < _RATE).astype(np.int64), random.standard_normal(_APPLICANTS)
    folds = assign_folds(np.arange(_APPLICANTS), OUTER_FOLDS, settings.seed)
    sweeps = {
        (ranking, scale): _sweep(y, expit(logit(_RATE) + d**2 * (y - 0.5) + d * noise + shift), folds)
        for ranking, d in _SEPARATIONS.items()
        for scale, shift in _SHIFTS.items()
    }
    best = {
        ranking: {scale: 0 - cost.estimate for scale in _SHIFTS if (cost := sweeps[ranking, scale].best)}
        for ranking in _SEPARATIONS
    }
    by_scale = {r: [sweeps[r, s].model_copy(update={"name": s}) for s in _SHIFTS] for r in _SEPARATIONS}
    by_ranking = {s: [sweeps[r, s].model_copy(update={"name": r}) for r in _SEPARATIONS] for s in _SHIFTS}
    exact = {name: exact_profits(_SEPARATIONS["strong"], shift, _SHOWN) for name, shift in _SHIFTS.items()}
    honest, hopeful = exact["calibrated"], exact["underconfident"]
    findings = ExperimentSummary(
        name="loans",
        title="Calibration tells you the profit; discrimination makes it",
        source=f"the two widgets of {POST}",
        verdict=f"At the threshold {_SHOWN}, calibrated scores promise {honest[0]:.2f} dollars an applicant and earn "
        f"{honest[1]:.2f}; scores that understate the risk promise {hopeful[0]:.2f} and earn {hopeful[1]:.2f}. In a "
        f"sample whose labels set the threshold, they earn {best['strong']['calibrated']:.2f} and "
        f"{best['strong']['underconfident']:.2f}, and scores that cannot rank earn {best['none']['calibrated']:.2f}.",
        claims=_claims(best, sweeps["none", "calibrated"]),
        rule=f"Our profits at {_SHOWN} are exact. The post's are approximate, and agree if within {_TOLERANCE}.",
        notes=[
            f"The charts show {_APPLICANTS:,} simulated applicants, of whom {_RATE:.0%} default on average. A repaid "
            f"loan gains {_GAIN} dollars, a default loses {_LOSS}, and a refusal neither.",
            f"The score is sigmoid(logit({_RATE}) + d²(y - 0.5) + d·e + s), with e standard normal. Discrimination d "
            "is 2, 1.2 or 0. The shift s is 0 when calibrated, -1.5 when underconfident of default and 1.5 when "
            "overconfident.",
        ],
        numbers={
            "exact": {name: {"estimated": pair[0], "realised": pair[1]} for name, pair in exact.items()},
            "sweeps": {name: [each.model_dump(mode="json") for each in row] for name, row in by_scale.items()},
        },
    )
    first = Paragraph("Move the threshold to the top of the estimate. Only calibrated scores then earn what they said.")
    second = Paragraph("Switch the calibration: the circles move, but the curves and the best profits stay.")
    promises = _switched("Discrimination", {name: profit_view(row, _WORDS) for name, row in by_scale.items()})
    rankings = _switched("Calibration", {name: roc_view(row, _WORDS) for name, row in by_ranking.items()})
    sections = [
        Section("Estimated against realised profit", [first, promises]),
        Section("The ROC curve, and the best profit that it allows", [second, rankings]),
    ]
    curves = replace(roc_charts(by_ranking["calibrated"], _WORDS)[0], title="ROC curve, by discrimination")
    figure = Panels([*profit_charts(by_scale["strong"], _WORDS), curves])
    return Reproduction(findings, figure, sections, figure_on_page=False)


def _switched(label: str, views: dict[str, Explorer]) -> Explorer:
    """Several views under one slider, so that switching between them keeps the threshold."""
    tabs = Tabs(label, {name.capitalize(): view.blocks for name, view in views.items()})
    return replace(next(iter(views.values())), blocks=[tabs])
