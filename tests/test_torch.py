import numpy as np
import pytest
from scipy.special import expit, softmax

from calibrateam import InputError, World

torch = pytest.importorskip("torch")

from calibrateam.torch import AsymmetricSoftmaxLoss, OneVsAllLoss, SoftmaxLoss  # noqa: E402

every_loss = pytest.mark.parametrize("kind", [SoftmaxLoss, OneVsAllLoss, AsymmetricSoftmaxLoss])


def batch(n_rows=24, n_classes=3):
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (n_rows, n_classes + 1))
    labels = random.integers(-1, n_classes, n_rows), random.integers(0, n_classes, n_rows)
    return torch.tensor(logits), *map(torch.tensor, labels)


def by_the_formula(kind, outputs, human, truth):
    voted, right = human >= 0, human == truth
    if kind is SoftmaxLoss:
        shares = softmax(outputs if voted else outputs[:-1])
        return -np.log(shares[truth]) - right * np.log(shares[-1])
    if kind is OneVsAllLoss:
        each = expit(outputs[:-1])
        chance, rho = each[truth] * np.delete(1 - each, truth).prod(), expit(outputs[-1])
    else:
        powers = np.exp(outputs)
        chance, rho = softmax(outputs[:-1])[truth], powers[-1] / (powers.sum() - powers[:-1].max())
    return -np.log(chance) - voted * np.log(rho if right else 1 - rho)


@every_loss
@pytest.mark.parametrize("n_classes", [2, 5])
def test_values_and_reductions_follow_the_formula(kind, n_classes):
    inputs = batch(n_classes=n_classes)
    expected = np.array([by_the_formula(kind, *row) for row in zip(*(t.numpy() for t in inputs), strict=True)])
    np.testing.assert_allclose(kind(reduction="none")(*inputs), expected)
    assert kind()(*inputs).item() == pytest.approx(expected.mean())
    assert kind(reduction="sum")(*inputs).item() == pytest.approx(expected.sum())


@every_loss
def test_gradients_match_finite_differences(kind):
    logits, human, truth = batch(12)
    loss = kind(reduction="none")
    assert torch.autograd.gradcheck(lambda outputs: loss(outputs, human, truth), logits.requires_grad_())
    assert torch.autograd.gradcheck(lambda outputs: loss.decode(outputs)[:2], logits)


@every_loss
def test_a_row_without_a_vote_trains_only_the_classes(kind):
    logits, _, truth = batch()
    kind()(logits.requires_grad_(), torch.full_like(truth, -1), truth).backward()
    assert (logits.grad[:, -1] == 0).all()
    assert (logits.grad[:, :-1] != 0).all()


def hidden_world(seed):
    """Six values of x by three of z. The human sees both, but z matters only for half of the x."""
    random = np.random.default_rng(seed)
    labels = 0.97 * random.dirichlet(np.full(3, 0.2), 18) + 0.01
    labels[:9] = np.repeat(labels[:3], 3, axis=0)
    features = np.arange(18) // 3
    return World(labels, model=features, human=np.arange(18), features=features)


def train(kind, world, reviewed):
    """Minimise the exact expected loss, with free outputs for each x and a share of items reviewed."""
    state, human, truth = np.indices(world.outcomes().shape).reshape(3, -1)
    weights, share = world.outcomes().ravel(), reviewed[world.features[state]]
    weights = torch.tensor(np.r_[weights * share, weights * (1 - share)])
    rows, truth = torch.tensor(np.tile(world.features[state], 2)), torch.tensor(np.tile(truth, 2))
    human = torch.tensor(np.r_[human, np.full_like(human, -1)])
    loss = kind(reduction="none")
    table = torch.zeros(6, 4, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([table], max_iter=300, tolerance_change=1e-14, line_search_fn="strong_wolfe")

    def step():
        optimizer.zero_grad()
        total = weights @ loss(table[rows], human, truth)
        total.backward()
        return total

    optimizer.step(step)
    return loss.decode(table.detach()[world.features.copy()])


@every_loss
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("reviewed", [np.ones(6), np.linspace(0.1, 0.9, 6)], ids=["all", "some"])
def test_training_reaches_equation_2_and_recovers_the_probabilities(kind, seed, reviewed):
    world = hidden_world(seed)
    assert 0 < world.oracle().mean() < 1
    probs, rho, defer = train(kind, world, reviewed)
    np.testing.assert_array_equal(defer, world.oracle())
    np.testing.assert_allclose(probs, world.predict(world.features), atol=1e-3)
    np.testing.assert_allclose(rho, world.human_accuracy(world.features), atol=1e-3)


@pytest.mark.parametrize("kind", [SoftmaxLoss, AsymmetricSoftmaxLoss])
def test_the_softmax_decisions_compare_rho_with_the_confidence_everywhere(kind):
    probs, rho, defer = kind().decode(batch(500)[0])
    assert torch.equal(defer, rho > probs.amax(dim=1))


@every_loss
@pytest.mark.parametrize(
    ("dtype", "size"), [(torch.float16, 6e4), (torch.bfloat16, 1e30), (torch.float32, 1e30)], ids=str
)
def test_extreme_outputs_stay_finite(kind, dtype, size):
    grid = torch.cartesian_prod(*[torch.tensor([-1.0, 0.0, 1.0])] * 4, torch.arange(3.0), torch.arange(-1.0, 3))
    logits = (size * grid[:, :4]).to(dtype).requires_grad_()
    losses = kind(reduction="none")(logits, grid[:, 5].long(), grid[:, 4].long())
    losses.sum().backward()
    assert losses.isfinite().all()
    assert (losses >= 0).all()
    assert logits.grad.abs().max() <= 2
    probs, rho, _ = kind().decode(logits.detach())
    np.testing.assert_allclose(probs.sum(dim=1), 1, rtol=1e-6)
    assert ((rho >= 0) & (rho <= 1)).all()


@every_loss
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_outputs_lose_no_further_digits(kind, dtype):
    logits, human, truth = batch()
    rounded = logits.to(dtype)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = kind()(rounded, human, truth)
    assert loss.item() == pytest.approx(kind()(rounded.double(), human, truth).item(), rel=1e-5)


def test_the_asymmetric_rho_survives_a_dominant_class_and_a_shared_offset():
    logits = torch.tensor([[200.0, 0, 0, 0], [1e8, 1e8, 1e8, 1e8]])
    np.testing.assert_allclose(AsymmetricSoftmaxLoss().decode(logits).human_accuracy, 1 / 3, rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"logits": torch.zeros(2, 2)}, r"Give \(n, K \+ 1\)"),
        ({"logits": np.zeros((2, 3))}, "tensor of floats"),
        ({"y": torch.tensor([0, 2])}, r"y\[1\] is 2.*one for deferring"),
        ({"y": torch.tensor([-1, 0])}, r"y\[0\] is -1"),
        ({"human": torch.tensor([0, -100])}, "-1 for no vote"),
        ({"human": torch.tensor([0.0, 1.0])}, "tensor of integers"),
        ({"human": torch.tensor([[0], [1]])}, "each of the 2 rows"),
    ],
)
def test_bad_input_is_named(change, message):
    good = {"logits": torch.zeros(2, 3), "y": torch.tensor([0, 1]), "human": torch.tensor([0, -1])}
    with pytest.raises(InputError, match=message):
        SoftmaxLoss()(**good | change)


def test_an_unknown_reduction_is_refused():
    with pytest.raises(InputError, match="'mean', 'sum' or 'none'"):
        OneVsAllLoss(reduction="average")
