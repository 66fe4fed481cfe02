"""Measures of calibration and discrimination, on arrays.

Labels are the indices of probability columns. Every function takes `sample_weight`, keeps tied scores
together, and ignores the order of rows.
"""

from .calibration._ece import calibration_error, ece, reliability, smooth_ece
from .calibration._information import generalized_calibration
from .calibration._ranking import augrc, aurc, auroc, error_auroc, risk_coverage, roc_curve
from .calibration._scores import brier, log_loss, score_split
from .calibration._significance import calibration_test
from .calibration._slices import worst_slices

__all__ = [
    "augrc",
    "aurc",
    "auroc",
    "brier",
    "calibration_error",
    "calibration_test",
    "ece",
    "error_auroc",
    "generalized_calibration",
    "log_loss",
    "reliability",
    "risk_coverage",
    "roc_curve",
    "score_split",
    "smooth_ece",
    "worst_slices",
]
