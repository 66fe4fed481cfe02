"""Worlds and logs whose faults are known exactly, for the tests of audit."""

import numpy as np
import polars as pl
from scipy.special import expit

from calibrateam import World
from calibrateam.diagnostics._trials import VoteTrials


def figure_2b():
    """The model sees x and the human z, which are independent causes of the class."""
    x, z = np.divmod(np.arange(16), 4)
    p = expit(-2 + 0.6 * x + 0.6 * z + x * z / 6)
    return World(np.c_[1 - p, p], model=x, human=z, features=x)


def independent(n_classes=3, seed=0):
    """The two members' cells are independent given the class."""
    rng = np.random.default_rng(seed)
    model, human = rng.dirichlet(np.full(6, 0.7), (2, n_classes))
    x, z = np.divmod(np.arange(36), 6)
    return World((model[:, x] * human[:, z]).T, model=x, human=z, features=x)


def echo(n_classes=3, seed=0):
    """The human sees just what the model sees, and so draws votes from its scores."""
    joint = np.random.default_rng(seed).dirichlet(np.full(n_classes, 0.6), 12)
    return World(joint, model=np.arange(12), human=np.arange(12))


def two_sites(*, hidden, clue=0.95):
    """At site 1 the human finds a clue that is right so often; at site 0, none. Returns the world and the sites."""
    x, site, z = (each.ravel() for each in np.indices((3, 2, 2)))
    prior = np.array([0.25, 0.65, 0.97])[x]
    says_one = np.where(site == 1, np.where(z == 1, clue, 1 - clue), 0.5)
    joint = np.c_[(1 - prior) * (1 - says_one), prior * says_one]
    return World(joint, model=x, human=np.c_[x, site, z], features=x if hidden else np.c_[x, site], rejector=x), site


def log_of(world, n, *, votes=1, seed=0, **columns):
    """A log drawn from a world. Each further column is given by state."""
    state, truth, said = world.sample(n, votes=votes, seed=seed)
    item, probs = np.repeat(np.arange(n), votes), world.predict(world.model)
    scores = {f"p_{k}": probs[state[item], k] for k in range(probs.shape[1])}
    further = {name: np.asarray(values)[state[item]] for name, values in columns.items()}
    return pl.DataFrame({"item": item, **scores, "human": said.ravel(), "truth": truth[item], **further})


def trials_from(world, n, *, votes=1, seed=0):
    """Votes as judged by the world's best team, and each one's state."""
    state, truth, said = world.sample(n, votes=votes, seed=seed)
    item, vote = np.repeat(np.arange(n), votes), said.ravel()
    state, y, nothing = state[item], truth[item], np.full(len(item), np.nan)
    after = world.best_combination()[state, vote]
    trials = VoteTrials(
        item=item,
        y=y,
        vote=vote,
        weights=np.ones(len(item)),
        clusters=item,
        probs=world.predict(world.model)[state],
        rho=world.human_accuracy(np.c_[world.rejector, world.model])[state],
        answer=after.argmax(axis=1),
        confidence=after.max(axis=1),
        loss=-np.log(after[np.arange(len(y)), y]),
        stated=nothing,
        support=nothing,
    )
    return trials, state


def scored(n, *, seed=0, shift=0.0, n_groups=4):
    """Two classes and no votes. The scores are calibrated, but for `shift` in the log odds of the group g0."""
    rng = np.random.default_rng(seed)
    logits, group = rng.normal(0, 1.5, n), rng.integers(n_groups, size=n)
    return pl.DataFrame(
        {
            "item": np.arange(n),
            "score": expit(logits),
            "truth": (rng.random(n) < expit(logits + shift * (group == 0))) * 1,
            "group": [f"g{code}" for code in group],
            "size": rng.random(n),
        }
    )


def diagnoses(audit):
    return {each["topic"]: each for each in audit.to_dict()["diagnostics"]}


def near(figure, exact):
    """Within one and a half times the interval's reach, which must itself be short."""
    reach = (figure.high - figure.low) / 2
    return abs(figure.estimate - exact) <= 1.5 * reach and reach < 0.012
