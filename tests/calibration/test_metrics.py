import dataclasses
import itertools

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics as sklearn_metrics

from calibrateam import InputError, metrics
from calibrateam.calibration import _inputs
from calibrateam.stats._bins import even_bins


def simulate(n, n_classes, seed=0, sharpen=1.5):
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=(n, n_classes)) * 1.5
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return y, softmax(logits * sharpen, axis=1), rng.exponential(size=n)


def numbers(result):
    """Every number in a result, as one vector."""
    if dataclasses.is_dataclass(result):
        result = dataclasses.astuple(result)
    if isinstance(result, tuple):
        return np.concatenate([[], *map(numbers, result)])
    return np.array([]) if result is None or isinstance(result, str) else np.ravel(result).astype(float)


POINT_METRICS = {
    "ece": metrics.ece,
    "width": lambda y, p, **more: metrics.ece(y, p, binning="width", norm=2, **more),
    "marginal": lambda y, p, **more: metrics.calibration_error(y, p, "marginal", **more),
    "classwise": lambda y, p, **more: metrics.calibration_error(y, p, "classwise", bins=4, **more),
    "smooth": metrics.smooth_ece,
    "log_loss": metrics.log_loss,
    "brier": metrics.brier,
    "split": metrics.score_split,
    "log_split": lambda y, p, **more: metrics.score_split(y, p, rule="log_loss", **more),
    "curve": metrics.risk_coverage,
    "aurc": metrics.aurc,
    "augrc": metrics.augrc,
}
EVERYTHING = POINT_METRICS | {
    "debiased": lambda y, p, **more: metrics.ece(y, p, debias=True, **more),
    "one class a group": lambda y, p, **more: metrics.ece(y, p, groups=y, **more),
    "by group": lambda y, p, **more: metrics.calibration_error(y, p, y, **more),
    "reliability": metrics.reliability,
    "test": lambda y, p, **more: metrics.calibration_test(y, p, groups=y, **more),
    "information": lambda y, p, **more: metrics.generalized_calibration(y, p, y, **more),
    "slices": lambda y, p, **more: metrics.worst_slices(y, p, y, **more),
}
Y, PROBS, _ = simulate(120, 3)
AWKWARD = {
    "zeros and ones": (Y, np.eye(3)[PROBS.argmax(axis=1)]),
    "separable": (Y % 2, Y % 2 * 1.0),
    "always wrong": (Y % 2, 1.0 - Y % 2),
    "constant": (Y, np.full((120, 3), 1 / 3)),
    "one class": (Y * 0, PROBS),
    "absent class": (Y % 2, PROBS),
    "float16": (Y, PROBS.astype(np.float16)),
    "float32": (Y, PROBS.astype(np.float32)),
    "rounded": (Y, PROBS.round(2)),
    "one row": (Y[:1], PROBS[:1]),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_input_gives_finite_answers_whatever_the_row_order(case):
    y, probs = AWKWARD[case]
    order = np.random.default_rng(0).permutation(len(y))
    for name, metric in EVERYTHING.items():
        answer = numbers(metric(y, probs))
        assert np.isfinite(answer).all(), name
        shuffled = numbers(metric(y[order], probs[order].astype(np.float64)))
        np.testing.assert_allclose(shuffled, answer, rtol=1e-6, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("case", AWKWARD)
def test_areas_under_roc_curves_count_pairs_or_say_that_there_are_none(case):
    def pairs_won(outcome, score):
        wins = (np.sign(score[:, None] - score) + 1) / 2
        return outcome @ wins @ (1 - outcome) / (outcome.sum() * (1 - outcome).sum())

    y, given = AWKWARD[case]
    probs = (given if given.ndim == 2 else np.column_stack([1 - given, given])).astype(float)
    on_top = probs == probs.max(axis=1, keepdims=True)
    right = on_top[np.arange(len(y)), y] / on_top.sum(axis=1)
    for rows in (slice(None), slice(None, None, -1)):
        if len(set(y)) > 1:
            expected = np.mean([pairs_won((y == k) * 1.0, probs[:, k]) for k in set(y)])
            assert metrics.auroc(y[rows], given[rows]) == pytest.approx(expected)
            curve = metrics.roc_curve(y[rows] == 1, probs[rows, 1])
            area = np.trapezoid(curve.true_positive_rate, curve.false_positive_rate)
            assert area == pytest.approx(pairs_won((y == 1) * 1.0, probs[:, 1]))
        else:
            with pytest.raises(InputError, match="only one class"):
                metrics.auroc(y[rows], given[rows])
        if 0 < right.mean() < 1:
            assert metrics.error_auroc(y[rows], given[rows]) == pytest.approx(pairs_won(right, probs.max(axis=1)))
        else:
            with pytest.raises(InputError, match="all right or all wrong"):
                metrics.error_auroc(y[rows], given[rows])


@pytest.mark.parametrize("binning", ["mass", "width"])
def test_the_quick_path_over_many_blocks_agrees_with_the_general_one(binning):
    y, probs, _ = simulate(70_001, 4)
    probs[50_000:] = probs[50_000:].round(2)
    general = metrics.ece(y, probs.tolist(), binning=binning, sample_weight=np.ones(len(y)))
    assert metrics.ece(y, probs, binning=binning) == pytest.approx(general, abs=1e-12)
    on_top = probs == probs.max(axis=1, keepdims=True)
    gap = (on_top[np.arange(len(y)), y] / on_top.sum(axis=1) - probs.max(axis=1)).mean()
    assert metrics.ece(y, probs, bins=1) == pytest.approx(abs(gap), abs=1e-12)


@pytest.mark.parametrize("n_classes", [2, 3, 8, 10, 40])
def test_the_top_label_is_the_same_in_any_layout_and_after_a_forgiven_rounding(n_classes, monkeypatch):
    monkeypatch.setattr(_inputs, "_CELLS_READ_AT_ONCE", 50 * n_classes)
    rng = np.random.default_rng(0)
    y, probs = rng.integers(n_classes, size=400), rng.multinomial(4, np.full(n_classes, 1 / n_classes), 400) / 4
    probs[300] = np.eye(n_classes)[0] * (1 + 1e-7)
    on_top = probs == probs.max(axis=1, keepdims=True)
    expected = on_top[np.arange(400), y] / on_top.sum(axis=1), probs.max(axis=1).clip(max=1)
    for layout in (probs, np.asfortranarray(probs), probs.repeat(2, axis=0)[::2], probs.astype(np.float32)):
        np.testing.assert_array_equal(_inputs.as_event(y, layout), expected)
    for fault, message in [(-0.25, "outside"), (np.nan, "NaN"), (0.9, "sums to")]:
        probs[399] = fault
        with pytest.raises(InputError, match=rf"y_prob\[399\].* {message}"):
            metrics.ece(y, probs, binning="width")


@pytest.mark.parametrize("bins", [1, 7, 15, 49, 100, 999_983])
def test_a_bin_of_even_width_holds_its_lower_edge_and_nothing_below(bins):
    edges = np.arange(1, bins) / bins
    scores = np.concatenate([[0, 1], edges, np.nextafter(edges, 0), np.nextafter(edges, 1)])
    np.testing.assert_array_equal(even_bins(scores, bins), edges.searchsorted(scores, "right"))


def test_a_nan_among_text_is_a_gap_and_not_a_name():
    y, score = [0, 1, 1], [0.5] * 3
    rows = metrics.calibration_test(y, score, groups=["a", np.nan, "nan"]).by_group
    assert [row.group for row in rows] == ["a", "nan", None]
    with pytest.raises(InputError, match=r"clusters\[1\] is empty"):
        metrics.reliability(y, score, clusters=["a", np.nan, "b"])


def test_extreme_cases_have_their_known_values():
    for name in ("ece", "smooth", "log_loss", "brier", "aurc", "augrc"):
        assert POINT_METRICS[name](*AWKWARD["separable"]) == 0
    for name in ("ece", "smooth", "brier", "aurc"):
        assert POINT_METRICS[name]([0, 0], [1.0, 1.0]) == pytest.approx(1)
    assert metrics.auroc(*AWKWARD["separable"]) == 1
    assert metrics.auroc(*AWKWARD["always wrong"]) == 0


def test_the_base_rate_is_calibrated_and_useless():
    y, score = np.arange(100) < 30, np.full(100, 0.3)
    assert metrics.ece(y, score) == pytest.approx(0)
    assert not metrics.calibration_test(y, score).significant
    assert dataclasses.astuple(metrics.score_split(y, score)) == pytest.approx((0.21, 0, 0, 0.21))
    assert metrics.auroc(y, score) == metrics.error_auroc(y, score) == 0.5
    assert metrics.aurc(y, score) == pytest.approx(0.3)


counts = st.lists(st.integers(0, 3), min_size=3, max_size=3).filter(any)


@given(st.lists(st.tuples(st.integers(0, 2), counts, st.integers(0, 3)), min_size=1, max_size=20))
def test_weights_are_repeated_rows_and_the_order_of_classes_breaks_no_tie(rows):
    y, tallies, weights = map(np.array, zip(*rows, strict=True))
    probs, weights[0] = tallies / tallies.sum(axis=1, keepdims=True), 1
    for name, metric in POINT_METRICS.items():
        weighted = numbers(metric(y, probs, sample_weight=weights * 1e-200))
        repeated = numbers(metric(np.repeat(2 - y, weights), np.repeat(probs[:, ::-1], weights, axis=0)))
        np.testing.assert_allclose(weighted, repeated, atol=1e-7, err_msg=name)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_scores_agree_with_scikit_learn(n_classes):
    y, probs, weights = simulate(500, n_classes)
    given = probs[:, 1].round(1) if n_classes == 2 else probs
    for ours, theirs in [
        (metrics.log_loss, sklearn_metrics.log_loss),
        (
            metrics.auroc,
            lambda *data, **more: sklearn_metrics.roc_auc_score(*data, multi_class="ovr", **more),
        ),
    ]:
        assert ours(y, given, sample_weight=weights) == pytest.approx(theirs(y, given, sample_weight=weights))
    classes = [1] if n_classes == 2 else range(n_classes)
    brier = sum(sklearn_metrics.brier_score_loss(y == k, probs[:, k], sample_weight=weights) for k in classes)
    assert metrics.brier(y, probs, sample_weight=weights) == pytest.approx(brier)
    detection = sklearn_metrics.roc_auc_score(probs.argmax(1) == y, probs.max(1), sample_weight=weights)
    assert metrics.error_auroc(y, probs, sample_weight=weights) == pytest.approx(detection)


def test_the_roc_curve_agrees_with_scikit_learn_on_ties():
    y, probs, weights = simulate(500, 2)
    score = probs[:, 1].round(1)
    theirs = sklearn_metrics.roc_curve(y, score, sample_weight=weights, drop_intermediate=False)
    np.testing.assert_allclose(dataclasses.astuple(metrics.roc_curve(y, score, sample_weight=weights)), theirs)


@pytest.mark.parametrize("norm", [1, 2])
def test_ece_agrees_with_torchmetrics(norm):
    torch = pytest.importorskip("torch")
    peer = pytest.importorskip("torchmetrics.functional.classification")
    y, probs, _ = simulate(9000, 10)
    theirs = peer.multiclass_calibration_error(torch.tensor(probs), torch.tensor(y), 10, norm=f"l{norm}")
    assert metrics.ece(y, probs, binning="width", norm=norm) == pytest.approx(float(theirs), abs=1e-5)
    theirs = peer.binary_calibration_error(torch.tensor(probs[:, 1]), torch.tensor(y == 1), norm=f"l{norm}")
    assert metrics.ece(y == 1, probs[:, 1], binning="width", norm=norm) == pytest.approx(float(theirs))


@pytest.mark.parametrize("sharpen", [0.5, 1, 1.5])
def test_smooth_ece_agrees_with_relplot(sharpen):
    relplot = pytest.importorskip("relplot")
    y, probs, _ = simulate(5000, 2, sharpen=sharpen)
    assert metrics.smooth_ece(y, probs[:, 1]) == pytest.approx(relplot.smECE(probs[:, 1], y), abs=1e-3)


def test_smooth_ece_is_the_fixed_point_of_its_definition_also_at_the_ends():
    y, probs, weights = simulate(300, 2, sharpen=4)
    score = probs[:, 1].round(2)
    width = metrics.smooth_ece(y, score, sample_weight=weights)
    points = (np.arange(2000)[:, None] + 0.5) / 2000
    kernel = sum(np.exp(-0.5 * ((points - image) / width) ** 2) for image in (score, -score, 2 - score))
    smoothed = kernel @ (weights * (y - score)) / weights.sum() / (width * np.sqrt(2 * np.pi))
    assert np.abs(smoothed).mean() == pytest.approx(width, abs=2e-5)


@pytest.mark.parametrize(("rule", "peer_rule"), [("brier", "SquaredError"), ("log_loss", "LogLoss")])
def test_the_split_agrees_with_model_diagnostics(rule, peer_rule):
    peer = pytest.importorskip("model_diagnostics.scoring")
    y, probs, weights = simulate(800, 2)
    score = probs[:, 1].round(2).clip(0.01, 0.99)
    theirs = peer.decompose(y, score, weights, scoring_function=getattr(peer, peer_rule)()).row(0, named=True)
    ours = metrics.score_split(y, score, rule=rule, sample_weight=weights)
    assert dataclasses.asdict(ours) == pytest.approx(theirs)


@pytest.mark.parametrize("rule", ["brier", "log_loss"])
def test_the_multiclass_split_adds_up_and_sharpening_is_miscalibration(rule):
    y, probs, _ = simulate(5000, 4, sharpen=1)
    honest, sharp = (metrics.score_split(y, p, rule=rule) for p in (probs, simulate(5000, 4, sharpen=3)[1]))
    base_rates = np.tile(np.bincount(y) / 5000, (5000, 1))
    assert honest.uncertainty == pytest.approx(getattr(metrics, rule)(y, base_rates))
    total = honest.miscalibration - honest.discrimination + honest.uncertainty
    assert total == pytest.approx(getattr(metrics, rule)(y, probs))
    assert sharp.miscalibration > 5 * honest.miscalibration
    assert sharp.discrimination == pytest.approx(honest.discrimination, rel=0.05)


def test_risk_areas_equal_their_direct_formulas():
    y, probs, _ = simulate(400, 4)
    wrong = (probs.argmax(axis=1) != y)[np.argsort(-probs.max(axis=1))]
    assert metrics.aurc(y, probs) == pytest.approx(np.mean(wrong.cumsum() / np.arange(1, 401)))
    error = wrong.mean()
    identity = (1 - metrics.error_auroc(y, probs)) * error * (1 - error) + error**2 / 2
    assert metrics.augrc(y, probs) == pytest.approx(identity)


def test_a_score_and_its_complement_are_equally_confident():
    assert metrics.risk_coverage([0, 0], [0.07, 0.93]).risk.tolist() == [0.5]


def test_grouped_ece_is_the_mass_weighted_mean_of_each_groups_own():
    y, probs, weights = simulate(600, 3)
    site, old = np.array(["a", "b", None] * 200), np.arange(600) < 100
    parts = [(site == name) & (old == flag) for name in ("a", "b", None) for flag in (True, False)]
    each = [metrics.ece(y[rows], probs[rows], sample_weight=weights[rows]) for rows in parts]
    expected = np.average(each, weights=[weights[rows].sum() for rows in parts])
    for table in (np.column_stack([site, old]), pl.DataFrame({"site": site.tolist(), "old": old})):
        assert metrics.ece(y, probs, groups=table, sample_weight=weights) == pytest.approx(expected)


def test_each_grouping_sees_its_own_kind_of_error():
    # The top class is right half the time, as claimed, but the other two classes are swapped.
    y, probs = [0] * 5 + [1] + [2] * 4, [[0.5, 0.4, 0.1]] * 10
    assert metrics.calibration_error(y, probs, "confidence") == pytest.approx(0)
    assert metrics.calibration_error(y, probs, "classwise") == pytest.approx(0.2)
    assert metrics.calibration_error(y, probs, "marginal") == pytest.approx(0.3)
    assert metrics.calibration_error(y, probs, lambda p: p.argmax(axis=1)) == pytest.approx(0.3)
    assert metrics.calibration_error(y, probs, range(10)) == pytest.approx(0.67)


def test_the_debiased_square_is_the_mean_product_over_pairs_of_clusters():
    y, score, cluster = np.array([1, 1, 1, 1, 0, 1]), np.full(6, 0.2), [0, 0, 1, 2, 2, 3]
    pairs = [(i, j) for i, j in itertools.permutations(range(6), 2) if cluster[i] != cluster[j]]
    expected = np.mean([(y[i] - 0.2) * (y[j] - 0.2) for i, j in pairs])
    assert metrics.ece(y, score, norm=2, debias=True, clusters=cluster) ** 2 == pytest.approx(expected)


def test_debiasing_removes_most_of_the_noise_and_keeps_the_signal():
    def mean_ece(sharpen, **options):
        return np.mean([metrics.ece(*simulate(1000, 3, seed, sharpen)[:2], **options) for seed in range(40)])

    assert mean_ece(1, debias=True) < 0.35 * mean_ece(1)
    assert mean_ece(2, debias=True) == pytest.approx(metrics.ece(*simulate(200_000, 3, 0, 2)[:2]), rel=0.1)


@pytest.mark.parametrize("value", [np.nan, np.inf, -0.1, 1.05, 0.5])
def test_a_bad_probability_deep_in_a_matrix_is_named(value):
    probs = np.eye(40)[np.zeros(3000, int)]
    probs[2500, 0] = value
    with pytest.raises(InputError, match=r"y_prob\[2500\]"):
        metrics.ece(np.zeros(3000, int), probs)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.auroc([1, 1], [0.2, 0.7]), "only one class"),
        (lambda: metrics.roc_curve([0, 1], [0.2, 0.7], sample_weight=[0, 1]), "only one class"),
        (lambda: metrics.roc_curve(Y, PROBS), "two classes"),
        (lambda: metrics.error_auroc([0, 1], [0.2, 0.7]), "all right or all wrong"),
        (lambda: metrics.ece(Y, PROBS, norm=3), "norm"),
        (lambda: metrics.ece(Y, PROBS, groups=[1, 2]), "groups has shape"),
        (lambda: metrics.ece(Y, PROBS, groups=[Y, Y]), "groups has shape"),
        (lambda: metrics.ece(Y, PROBS, groups=[[1], [1, 2]]), "different lengths"),
        (lambda: metrics.ece(Y + 1, PROBS), "no class"),
        (lambda: metrics.calibration_error(Y, PROBS, "top"), "classwise"),
        (lambda: metrics.score_split(Y, PROBS, rule="hinge"), "log_loss"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
