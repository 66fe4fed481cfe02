"""The door of the search for slices."""

from numpy.typing import ArrayLike

from .._base.options import as_level, as_whole
from ._events import as_event
from ._features import FeatureReader
from ._slices import SliceSearch, search_slices


def worst_slices(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    features: ArrayLike,
    *,
    max_slices: int = 5,
    max_conditions: int = 3,
    min_rows: int = 30,
    sample_weight: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    level: float = 0.95,
    seed: int = 0,
) -> SliceSearch:
    """Find slices of the features in which the scores are worse calibrated than they are overall.

    A beam search on 60% of the clusters maximises the squared z-scores of a slice's gap and logit slope,
    less what the overall miscalibration would give them. The rows of each slice are set aside before the
    next is sought. On the other clusters a candidate must then both fail `calibration_test` and be further
    off than the rows outside it; its p-value is the larger of the two, with Holm's correction. This is done
    for two splits that hold out different clusters, each at half the level, so scores that are calibrated,
    or equally wrong everywhere, yield a confirmed slice with a chance of at most about 1 - level.

    Args:
        y_true: (n,) class indices.
        y_prob: (n,) probabilities of class 1, or (n, classes), which means top-label confidence.
        features: A data frame, or an (n, features) matrix whose columns are called x0, x1, ... Text columns are
            categories, and gaps are allowed.
        max_slices, max_conditions: The most candidates, and the most features in each.
        min_rows: The fewest searched rows in a candidate.
        sample_weight: (n,) weights. Only their ratios matter.
        clusters: (n,) ids. Rows that share one stay on one side.
        level: Confidence level of the intervals, and 1 less the chance of a false alarm.
        seed: Decides the split. Trying several and keeping the best voids the guarantee.

    >>> site = list("ABCD") * 100
    >>> y = [1, 1, 0, 1, 0, 1, 1, 0] * 50
    >>> search = worst_slices(y, [0.5] * 400, site)
    >>> [(found.description, round(found.held_out.gap, 2)) for found in search.confirmed]
    [('x0 = B', 0.5)]
    """
    reader, matrix = FeatureReader.learn(features, len(as_event(y_true, y_prob)[1]))
    return search_slices(
        y_true,
        y_prob,
        matrix,
        names=[feature.name for feature in reader.features],
        levels=[feature.levels for feature in reader.features],
        read=reader.read,
        max_slices=as_whole(max_slices, "max_slices", 1),
        max_conditions=as_whole(max_conditions, "max_conditions", 1, 100),
        min_rows=as_whole(min_rows, "min_rows", 1),
        sample_weight=sample_weight,
        clusters=clusters,
        level=as_level(level),
        seed=as_whole(seed, "seed"),
    )
