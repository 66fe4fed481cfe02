"""Figure 5 by Appendix E.3: real votes, flattened to make a weaker human."""

import numpy as np

from .._base.words import counted, percent
from ..report._document import Section
from . import _sweep_report as report
from ._datasets import CREDITS, load_cifar10h
from ._reproduction import PAPER, Claim, ExperimentSummary, Reproduction, Settings
from ._sweep import METRICS, VotedItems, equation_1, sweep

_RUNS, _HUMAN_TEMPERATURE, _CALIBRATION_ITEMS = 5, 2.0, 5_000


def run(settings: Settings) -> Reproduction:
    n_runs = settings.runs or _RUNS
    strong, weak = (VotedItems.of(load_cifar10h(model, source=settings.data)) for model in ("resnet110", "weak"))
    runs, weak_runs = (
        items.runs(n_runs, settings.seed, _HUMAN_TEMPERATURE, _CALIBRATION_ITEMS) for items in (strong, weak)
    )
    lines = report.three_teams(runs)
    main, optima = lines["Eq. 1"].sweep, lines["Eq. 1"].sweep.optima()
    others = {
        "ResNet-110, raw counts in C": sweep("Raw counts", runs, [equation_1(0)])[0],
        "The weaker published model": sweep("Weaker model", weak_runs, [equation_1()])[0],
    }
    human_accuracy = float(np.mean([each.test.votes == each.test.truth for each in runs]))
    beaten = [best.beaten for best in optima.values()]
    findings = ExperimentSummary(
        name="cifar10h",
        title="Does a better-calibrated model make a better team? CIFAR-10H",
        source=f"Figure 5 of {PAPER}",
        verdict=f"The best-calibrated model, with an ECE of {min(main.curve().model_ece):.3f}, is clearly beaten "
        f"{report.beaten_on(optima)}. The team's optima all lie at a model ECE of "
        f"{max(best.model_ece for best in optima.values()):.3f} or less. " + report.joint_sentence(lines),
        claims=[
            Claim(
                quantity="The best-calibrated model need not make the best team",
                published="yes",
                where="Appendix E.3",
                ours=f"it is clearly beaten {report.beaten_on(optima)}",
                agrees=True if True in beaten else None if None in beaten else False,
            ),
            *(
                report.beaten_claim("Team", metric, optima[metric], True, '"similar" to ImageNet-16H', "section 3.2")
                for metric in METRICS
            ),
        ],
        rule="The paper's words give no numbers for this figure. " + report.BEATEN,
        substitutions=[
            "The model is ResNet-110, since the paper's ResNet-18 is not published with it.",
            report.SMOOTHED,
        ],
        notes=[
            f"{counted(n_runs, 'run')} (the paper has {_RUNS}), each a stratified 70/30 split in which "
            f"{_CALIBRATION_ITEMS:,} images give C.",
            f"One vote an image is drawn from the real votes' shares, flattened by a temperature of "
            f"{_HUMAN_TEMPERATURE:g}. It is right on {percent(human_accuracy)} of the images.",
            report.GRID,
            report.READING,
        ],
        credits=[str(CREDITS["cifar10h"])],
        numbers={
            "runs": n_runs,
            "human_accuracy": human_accuracy,
            "teams": {name: report.numbers(line.sweep) for name, line in lines.items()},
            "variants": {name: report.numbers(found) for name, found in others.items()},
        },
    )
    table = report.optima_table("Eq. 1 with", {"ResNet-110": main, **others})
    return Reproduction(findings, report.panels(lines), [Section("Do the substitutions matter?", [table])])
