"""What a log observed, and its sampling design: how its items came to have a review and a truth."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.votes import Votes
from ..stats._bins import assign_bins
from ._earlier import EarlierVotes
from ._prior import Inputs, Prior
from ._strata import UNCERTAINTY, Stratum, TraitBound, outside_strata, trait_values, traits_of
from ._team import Team

FEWEST_TRUTHS = 50
"""Where most items lack a truth, fewer than this cannot correct an estimate: they would only add noise to it."""
_MOST_LEVELS = 30
_MOST_STRATA = 32
_FEWEST_ITEMS = 10
_STRAY_TRUTHS = 0.02


@dataclass(frozen=True)
class Observations:
    """Items with the votes on them. `fit_team` needs the truth of every one."""

    logged: Floats
    y: Ints
    votes: Votes
    n_reviewers: int
    clusters: Ints
    """Items that share a code never part across folds."""
    features: Floats | None = None
    categorical: tuple[bool, ...] = ()
    others: tuple[Floats, ...] = ()
    earlier: EarlierVotes | None = None
    """Those that share a cluster with an item that is left out are left out with it."""

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, items: Bools) -> "Observations":
        inputs, votes = self.inputs[items], self.votes.on(items)
        earlier = self.earlier and self.earlier.apart_from(np.setdiff1d(self.clusters, self.clusters[items]))
        return replace(
            self, **vars(inputs), y=self.y[items], votes=votes, clusters=self.clusters[items], earlier=earlier
        )

    def repeated(self, items: Ints) -> "Observations":
        """The items in any order and any number of times, each time with their votes."""
        inputs, counts = self.inputs[items], self.votes.counts(len(self))[items]
        item = np.repeat(np.arange(len(items)), counts)
        places = self.votes.item.searchsorted(items)[item] + np.arange(len(item)) - (np.cumsum(counts) - counts)[item]
        votes = replace(self.votes[places], item=item)
        return replace(self, **vars(inputs), y=self.y[items], votes=votes, clusters=self.clusters[items])

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.logged, self.features, self.others)

    def prior_under(self, team: Team) -> Prior:
        return team.prior(self.logged, self.features, self.others)


@dataclass(frozen=True)
class Design:
    """For each item, what a trial needs besides its scores, votes and truth."""

    stake: Floats
    clusters: Ints
    """The independent units, for intervals."""
    n_abstentions: Ints
    review_prob: Floats
    """0 where nothing is known of how a review would have gone. Times `truth_prob`, it is the chance of both."""
    truth_prob: Floats
    """0 where the truth can only be inferred."""
    reviewable: Bools
    """False in the strata that nobody ever reviewed, which a policy does not send for review."""

    jointly_sampled: Bools
    """True throughout where the truths were drawn from the reviewed items. `truth_prob` is then the chance of both."""

    def __getitem__(self, items: Ints | Bools) -> "Design":
        return Design(*(getattr(self, field.name)[items] for field in fields(self)))

    @classmethod
    def joined(cls, parts: "list[Design]") -> "Design":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


def infer_design(
    observations: Observations,
    stake: Floats,
    clusters: Ints,
    n_abstentions: Ints,
    review_prob: Floats | None,
    truth_prob: Floats | None,
    *,
    groups: Sequence[Ints] = (),
) -> tuple[Design, tuple[Stratum, ...]]:
    """Take the chances that were logged and estimate the others. Also return the strata that nobody reviewed.

    An estimated chance assumes that the choice looked only at what is in the log: for a review the scores,
    stake, features and `groups`; for a truth also whether anybody voted, and whether they agreed with the model.
    A policy cannot see the groups, so they bound no stratum.
    """
    n, votes = len(observations), observations.votes
    reviewed, known = votes.counts(n) + n_abstentions > 0, observations.y != MISSING
    traits, unreviewed = traits_of(observations.logged, stake, observations.features), tuple[Stratum, ...]()
    with_groups, categorical = np.column_stack([traits, *groups]), [*observations.categorical, *[True] * len(groups)]
    possible = reviewed if review_prob is None else review_prob > 0
    if possible.any() and not possible.all():
        rates = rates_by_stratum(traits, observations.categorical, possible, clusters)
        unreviewed = rates.never
        if review_prob is None:
            review_prob = (rates_by_stratum(with_groups, categorical, possible, clusters) if groups else rates).chance
    elif review_prob is None:
        review_prob = possible.astype(np.float64)

    is_logged = truth_prob is not None
    if known.sum() < min(FEWEST_TRUTHS, n / 2) or (known.all() and truth_prob is None):
        truth_prob = known.astype(np.float64)
    elif truth_prob is None:
        dissent = votes.mean(votes.label != observations.logged.argmax(axis=1)[votes.item], n)
        seen = np.column_stack([with_groups, reviewed, dissent])
        truth_prob = rates_by_stratum(seen, [*categorical, False, False], known, clusters).chance

    both, strays = known & reviewed, known & ~reviewed
    from_reviews = not strays.any() or (
        review_prob.all() and _are_strays(known, reviewed) and (not is_logged or (truth_prob[strays] == 1).all())
    )
    jointly_sampled = both.sum() >= FEWEST_TRUTHS and from_reviews and (review_prob[both] < 1).any()
    if jointly_sampled:
        truth_prob = np.where(strays, 1, _chance_of_both(review_prob, truth_prob, reviewed, both, is_logged))
        review_prob = np.ceil(review_prob)
    reviewable = outside_strata(unreviewed, traits)
    return Design(
        stake, clusters, n_abstentions, review_prob, truth_prob, reviewable, np.full(n, jointly_sampled)
    ), unreviewed


def _are_strays(known: Bools, reviewed: Bools) -> bool:
    """Whether the truths of unreviewed items are too rare to stand for the others, as a few appeals would be."""
    is_rare = known[~reviewed].sum() <= _STRAY_TRUTHS * known.sum()
    return bool(is_rare and known[~reviewed].mean() < known[reviewed].mean() / 10)


def _chance_of_both(review_prob: Floats, truth_prob: Floats, reviewed: Bools, known: Bools, is_logged: bool) -> Floats:
    """A logged chance of a truth may or may not include that of the review. The reading that adds up is taken."""
    # The 0 of an unreviewed item does not say what chance a review would have given it.
    given_review = np.where(reviewed | (is_logged & (truth_prob > 0)), truth_prob, truth_prob[reviewed].mean())
    readings = [review_prob * given_review, *([truth_prob * (review_prob > 0)] if is_logged else [])]
    return min(readings, key=lambda chance: abs(np.log((1 / chance[known]).sum() / (review_prob > 0).sum())))


@dataclass(frozen=True)
class StratumRates:
    chance: Floats
    """For each item, the share of its stratum to which it happened."""
    never: tuple[Stratum, ...]


def rates_by_stratum(traits: Floats, categorical: Sequence[bool], happened: Bools, clusters: Ints) -> StratumRates:
    """Grow a tree that splits only where the rate clearly changes, and take each leaf's rate.

    Escalation rules are steps, which a tree finds exactly, and weights from a leaf's own rate always add up to
    its size. A split must have a likelihood-ratio statistic that chance would rarely reach among so many cuts.
    """
    # A complete log needs no tree, and scikit-learn takes longer to import than a small one takes to plan.
    from sklearn.tree import DecisionTreeClassifier

    columns = list(_tree_columns(traits, categorical))
    design = np.column_stack([trait_values(traits, column, level) for column, level in columns]).astype(np.float32)
    # The tree takes values within 1e-7 of each other for equal, and uncertainties are often smaller than that.
    design[:, UNCERTAINTY] *= 2.0**60
    needed = (12 + np.log(len(traits)) + 2 * np.log(len(columns))) * _design_effect(happened, clusters)
    tree = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=_MOST_STRATA,
        min_samples_leaf=_FEWEST_ITEMS,
        min_impurity_decrease=needed / (2 * len(traits) * np.log(2)),
        random_state=0,
    ).fit(design, happened)
    leaf, nodes = tree.apply(design), tree.tree_
    rate = np.bincount(leaf, happened, nodes.node_count) / np.maximum(np.bincount(leaf, minlength=nodes.node_count), 1)

    def never(node: int, bounds: tuple[TraitBound, ...]) -> Iterator[Stratum]:
        if nodes.children_left[node] < 0:
            yield from [Stratum(bounds=bounds)] if rate[node] == 0 else []
            return
        (column, level), gaps_left = columns[nodes.feature[node]], bool(nodes.missing_go_to_left[node])
        cut = min(float(nodes.threshold[node]), 1e60) / (2.0**60 if column == UNCERTAINTY else 1)
        for child, above in ((nodes.children_left[node], False), (nodes.children_right[node], True)):
            yield from never(
                child, (*bounds, TraitBound(column=column, level=level, cut=cut, above=above, gaps=gaps_left != above))
            )

    return StratumRates(rate[leaf], tuple(never(0, ())))


def _tree_columns(traits: Floats, categorical: Sequence[bool]) -> Iterator[tuple[int, int | None]]:
    for column, has_levels in enumerate([False, True, False, *categorical]):
        values = traits[:, column]
        if has_levels:
            counts = np.bincount(values[~np.isnan(values)].astype(np.int64))
            yield from ((column, int(level)) for level in np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
        elif column == UNCERTAINTY or not (values == values[0]).all():
            yield column, None


def _design_effect(happened: Bools, clusters: Ints) -> float:
    """How many items count as one, where whole clusters are chosen together."""
    residuals = happened - happened.mean()
    sums = np.bincount(clusters, residuals)
    return max(1.0, float(sums @ sums) / max(float(residuals @ residuals), 1e-12))


def second_votes_follow_dissent(logged: Floats, votes: Votes, clusters: Ints) -> bool:
    """Whether, among items of like confidence, those with more votes also have a greater share against the model.

    An item's votes are then no fair sample of a first vote: the ones that followed were sought for a reason.
    """
    counts = votes.counts(len(logged))
    rows = np.flatnonzero(counts)
    if len(np.unique(counts[rows])) < 2:
        return False
    dissent = votes.mean(votes.label != logged.argmax(axis=1)[votes.item], len(logged))[rows]
    band = assign_bins(logged.max(axis=1)[rows], np.ones(len(rows)), 20)
    sizes = np.maximum(np.bincount(band), 1)
    more, against = (each - (np.bincount(band, each) / sizes)[band] for each in (np.log(counts[rows]), dissent))
    sums = np.bincount(clusters[rows], more * against)
    return bool(
        sums.sum() > 4 * np.linalg.norm(sums) and sums.sum() > 0.1 * np.linalg.norm(more) * np.linalg.norm(against)
    )
