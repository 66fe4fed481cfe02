"""The finite worlds of the simulated experiments."""

import numpy as np
from scipy.special import expit

from .._base.arrays import Bools, Floats
from ..stats._softmax import softmax
from ..teaming._world import World, answer_chances

_DIRECTIONS, _STRENGTHS, HIDDEN_VALUES = 15, 8, 36
_SIGNAL = 5.0

HIDDEN_WORLD = (
    f"The world is ours, since the paper gives none. It has five classes, spaced evenly round a circle. The visible x "
    f"is one of {_DIRECTIONS} directions at one of {_STRENGTHS} strengths, and the hidden z is one of {HIDDEN_VALUES} "
    f"directions, independent of x. With hidden share s, class k has the logit {_SIGNAL:g} (√(1 - s) x + √s z) · u_k, "
    "where u_k is its direction. The model predicts P(y | x). The simulated human draws a vote from P(y | x, z)."
)


def figure2_world(*, shared: bool) -> World:
    """Section 3.1's simulation. Shared features are equal with probability 0.55, and otherwise independent."""
    x, z = np.divmod(np.arange(16), 4)
    chance = expit(-2 + 3 / 5 * x + 3 / 5 * z + x * z / 6)
    mass = 0.55 * (x == z) + 0.45 / 4 if shared else np.ones(16)
    return World(mass[:, None] * np.column_stack([1 - chance, chance]), model=x, human=z)


def hidden_world(share: float, n_classes: int = 5) -> World:
    """See HIDDEN_WORLD. `share` is z's part of the logits' variance. States run through z within each x."""
    # Off the classes' own directions, so that no two classes tie.
    direction, z = (2 * np.pi * (np.arange(count) + 0.2) / count for count in (_DIRECTIONS, HIDDEN_VALUES))
    strength = np.arange(_STRENGTHS) + 0.5
    x = np.outer(strength / np.sqrt(np.mean(strength**2)), np.exp(1j * direction)).ravel()
    evidence = np.add.outer(np.sqrt(1 - share) * x, np.sqrt(share) * np.exp(1j * z)).ravel()
    logits = _SIGNAL * np.outer(evidence, np.exp(-2j * np.pi * np.arange(n_classes) / n_classes)).real
    visible = np.repeat(np.arange(len(x)), HIDDEN_VALUES)
    return World(softmax(logits), model=visible, human=np.arange(len(visible)), features=visible)


def by_x(values: np.ndarray) -> Floats:
    """One value for each state of a hidden world, as (x, z)."""
    return np.asarray(values, np.float64).reshape(-1, HIDDEN_VALUES)


def truly_better(world: World) -> Bools:
    """The states in which the human is more often right than the model's answer: the least error of any rule."""
    model_accuracy = (answer_chances(world.predict(world.model)) * world.predict(world.states)).sum(axis=1)
    return np.asarray(world.human_accuracy(world.states) > model_accuracy)
