"""Figure 3d-f by Appendix E.2: four simulated experts, who share more or less of the model's evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from .. import metrics
from .._base.progress import steps
from .._base.words import counted, percent
from ..report._charts import BLUE, GREEN, ORANGE, PURPLE
from ..report._document import Grid, Section
from . import _sweep_report as report
from ._datasets import CREDITS, load_ham10000
from ._ham_experts import CALIBRATION, EXPERTS, TEST, WITHOUT_METADATA, HamExperts, read_own_scores, stand_ins
from ._reproduction import PAPER, Claim, ExperimentSummary, Reproduction, Settings
from ._sweep import METRICS, SplitRun, SweepScores, VotedRows, draw, equation_1, sweep

_RUNS, _CALIBRATION_VOTES = 5, 4
_IMAGE, _, _BOTH, _METADATA = EXPERTS.values()
_STAND_INS = [
    "No network was trained on the full images. The model and the Image expert are published scores, very likely "
    "made on that model's own training images. Weaker Image is a small network on 8x8 grey pixels. Image and Meta-Data "
    "is a logistic regression on the log scores, age, sex and site. Meta-Data Only is the paper's regression.",
]


def _run(cast: HamExperts, expert: str, random: np.random.Generator) -> SplitRun:
    parts = np.repeat(np.flatnonzero(cast.part == CALIBRATION), _CALIBRATION_VOTES), np.flatnonzero(cast.part == TEST)
    return SplitRun(
        *(VotedRows(cast.model[at], draw(cast.experts[expert][at], random), cast.truth[at]) for at in parts)
    )


def _alone(casts: Sequence[HamExperts], expert: str) -> dict[str, float]:
    """An expert's own quality on the test images."""
    scores = []
    for cast in casts:
        probs, truth = cast.experts[expert][cast.part == TEST], cast.truth[cast.part == TEST]
        vote = probs[np.arange(len(truth)), truth].mean()
        scores.append([(probs.argmax(axis=1) == truth).mean(), vote, metrics.log_loss(truth, probs)])
    return dict(zip(("accuracy", "vote_accuracy", "log_loss"), np.mean(scores, axis=0).tolist(), strict=True))


def _claims(sweeps: Mapping[str, SweepScores]) -> list[Claim]:
    said = {
        _METADATA: ["no"] * 3,
        _IMAGE: ["yes, by the worst", "yes, by the fifth-best", "yes, by the fifth-best"],
        _BOTH: ["yes, by the third-best"] * 3,
    }
    return [
        report.beaten_claim(f"{expert},", metric, sweeps[expert].optima()[metric], words != "no", words, "prose")
        for expert, statements in said.items()
        for metric, words in zip(METRICS, statements, strict=True)
    ]


def run(settings: Settings) -> Reproduction:
    n_runs, credit = settings.runs or _RUNS, CREDITS["ham10000"]
    seeds = [2**16 * settings.seed + number for number in range(n_runs)]
    if settings.scores:
        credit = replace(credit, authors="Tschandl et al. (2018), with your own scores")
        own = read_own_scores(settings.scores)
        casts, substitutions, notes = [own.cast(seed) for seed in seeds], [], own.notes
    else:
        images = load_ham10000(source=settings.data)
        casts, substitutions = [stand_ins(images, seed) for seed in steps("Fitting experts", seeds)], _STAND_INS
        notes = ["Each run splits the lesions 60/20/20 anew, to fit the experts, to estimate C and to test."]
    random = np.random.default_rng(settings.seed)
    sweeps = {
        expert: sweep(expert, [_run(cast, expert, random) for cast in casts], [equation_1()])[0]
        for expert in EXPERTS.values()
    }
    alone = {expert: _alone(casts, expert) for expert in casts[0].experts}
    if WITHOUT_METADATA in alone:
        both, bare, model = (percent(alone[name]["accuracy"]) for name in (_BOTH, WITHOUT_METADATA, _IMAGE))
        substitutions = [
            *substitutions,
            f"Our {_BOTH} expert is right on {both} of the images and the model on {model}, but without any metadata "
            f"the same regression reaches {bare}. That much of its lead comes from refitting the scores.",
        ]
    findings = ExperimentSummary(
        name="ham10000",
        title="Does a better-calibrated model make a better team? HAM10000",
        source=f"Figure 3d-f of {PAPER}",
        verdict=f"With the simulated {_IMAGE} expert, the best-calibrated model is clearly beaten "
        f"{report.beaten_on(sweeps[_IMAGE].optima())}; with {_BOTH}, {report.beaten_on(sweeps[_BOTH].optima())}; and "
        f"with {_METADATA}, {report.beaten_on(sweeps[_METADATA].optima())}. The paper has it beaten with the first "
        "two, and not with the last.",
        claims=_claims(sweeps),
        rule="Published statements are from the words of section 3.2, not its plots, and only their yes or no is "
        "compared. " + report.BEATEN,
        substitutions=[*substitutions, report.SMOOTHED],
        notes=[
            f"{counted(n_runs, 'run')} (the paper has {_RUNS}). Every expert is simulated: it draws "
            f"{_CALIBRATION_VOTES} votes on each calibration image, and one on each test image.",
            *notes,
            f"The paper names no measure for {_BOTH}, so all three are checked. It states no result for Weaker Image.",
            report.GRID,
            report.READING,
        ],
        credits=[str(credit)],
        numbers={
            "runs": n_runs,
            "teams": {expert: report.numbers(found) for expert, found in sweeps.items()},
            "experts": {expert: dict(scores) for expert, scores in alone.items()},
        },
    )
    colours = (ORANGE, GREEN, BLUE, PURPLE)
    lines = {
        name: report.SweepLine(found, colour) for (name, found), colour in zip(sweeps.items(), colours, strict=True)
    }
    quality = Grid(
        ["Simulated expert", "Top class is right", "A drawn vote is right", "Log loss"],
        [
            [name, percent(each["accuracy"]), percent(each["vote_accuracy"]), f"{each['log_loss']:.3f}"]
            for name, each in alone.items()
        ],
    )
    sections = [
        Section("Where the optima lie", [report.optima_table("Simulated expert", sweeps)]),
        Section("The experts alone", [quality]),
    ]
    return Reproduction(findings, report.panels(lines), sections)
