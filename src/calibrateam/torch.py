"""PyTorch losses that train a classifier and its rejector together. Needs `calibrateam[torch]`.

A network gives K + 1 outputs u for each item: one for each class, and a last one, u_defer, for deferring.
At the minimum of any of these losses, the largest output is the decision of Eq. 2 in "Human-AI Teaming
Through the Lens of Calibration": defer where P(h = y | x) > max P(y | x).
"""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

from ._base.arrays import MISSING
from ._base.errors import InputError, quote

try:
    import torch
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "calibrateam.torch needs PyTorch. Install it with: pip install 'calibrateam[torch]'", name="torch"
    ) from None

__all__ = ["AsymmetricSoftmaxLoss", "Decoded", "OneVsAllLoss", "SoftmaxLoss"]


class Decoded(NamedTuple):
    """What K + 1 outputs say about each item.

    Attributes:
        probs: (n, K) class probabilities; each row sums to 1.
        human_accuracy: (n,) rho, the chance that the human is right.
        defer: (n,) whether u_defer is above every class's output. It is read from the outputs, so it
            stays right where the probabilities round to 0 or 1.
    """

    probs: torch.Tensor
    human_accuracy: torch.Tensor
    defer: torch.Tensor


class _DeferralLoss(torch.nn.Module, ABC):
    """The checks, precision and reduction that the three losses share."""

    def __init__(self, *, reduction: Literal["mean", "sum", "none"] = "mean") -> None:
        super().__init__()
        if reduction not in ("mean", "sum", "none"):
            raise InputError(f"reduction is {quote(reduction)}. Choose 'mean', 'sum' or 'none'.")
        self.reduction = reduction

    def forward(self, logits: torch.Tensor, human: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """The loss in nats, in float32 or wider.

        Args:
            logits: (n, K + 1) raw outputs; the last column is for deferring.
            human: (n,) the human's votes as class indices. A row with -1 has no vote: it trains the
                classes and says nothing about the human.
            y: (n,) true classes, as indices.
        """
        logits = _as_logits(logits)
        truth = _as_classes(y, logits, "y", lowest=0)
        human = _as_classes(human, logits, "human", lowest=MISSING)
        losses = self._losses(logits, truth, voted=human != MISSING, right=human == truth)
        if self.reduction == "none":
            return losses
        return losses.mean() if self.reduction == "mean" else losses.sum()

    def decode(self, logits: torch.Tensor) -> Decoded:
        """Turn (n, K + 1) outputs trained with this loss into class probabilities, rho and the decision."""
        logits = _as_logits(logits)
        probs, rho = self._probabilities(logits)
        return Decoded(probs, rho, logits[:, -1] > logits[:, :-1].amax(dim=1))

    @abstractmethod
    def _losses(
        self, logits: torch.Tensor, truth: torch.Tensor, voted: torch.Tensor, right: torch.Tensor
    ) -> torch.Tensor: ...

    @abstractmethod
    def _probabilities(self, logits: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]: ...


class SoftmaxLoss(_DeferralLoss):
    """-log s_y - [h = y] log s_defer, where s is the softmax of all K + 1 outputs.

    Decodes to probs = s_k / (1 - s_defer) and rho = s_defer / (1 - s_defer). Away from the minimum that
    ratio has no upper bound, so it is cut off at 1. A row without a vote costs -log probs_y.

    Source: Mozannar and Sontag (2020), "Consistent Estimators for Learning to Defer to an Expert".

    >>> logits = torch.tensor([[0.4, 0.2, 0.4]]).log()
    >>> SoftmaxLoss()(logits, torch.tensor([0]), torch.tensor([0]))
    tensor(1.8326)
    >>> SoftmaxLoss().decode(logits).human_accuracy
    tensor([0.6667])
    """

    def _losses(
        self, logits: torch.Tensor, truth: torch.Tensor, voted: torch.Tensor, right: torch.Tensor
    ) -> torch.Tensor:
        # Left in the softmax, the last output of a row without a vote would learn that the human was wrong.
        last = logits[:, -1:].masked_fill(~voted[:, None], -torch.inf)
        log_shares = torch.cat([logits[:, :-1], last], dim=1).log_softmax(dim=1)
        return -_pick(log_shares, truth) - torch.where(right, log_shares[:, -1], 0.0)

    def _probabilities(self, logits: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return logits[:, :-1].softmax(dim=1), _log_odds_of_last(logits).clamp(max=0).exp()


class OneVsAllLoss(_DeferralLoss):
    """The sum of K + 1 logistic losses: u_k against [y = k], and u_defer against [h = y].

    Decodes to rho = sigmoid(u_defer), and probs = sigmoid(u_k) scaled to sum to 1, which at the minimum
    they already do. A row without a vote drops the last term.

    Source: Verma and Nalisnick (2022), "Calibrated Learning to Defer with One-vs-All Classifiers".

    >>> logits = torch.tensor([[0.7, 0.3, 0.9]]).logit()
    >>> OneVsAllLoss().decode(logits)
    Decoded(probs=tensor([[0.7000, 0.3000]]), human_accuracy=tensor([0.9000]), defer=tensor([True]))
    """

    def _losses(
        self, logits: torch.Tensor, truth: torch.Tensor, voted: torch.Tensor, right: torch.Tensor
    ) -> torch.Tensor:
        is_truth = truth[:, None] == torch.arange(logits.shape[1] - 1, device=logits.device)
        classes = _logistic_loss(logits[:, :-1], is_truth).sum(dim=1)
        return classes + torch.where(voted, _logistic_loss(logits[:, -1], right), 0.0)

    def _probabilities(self, logits: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.nn.functional.logsigmoid(logits[:, :-1]).softmax(dim=1), logits[:, -1].sigmoid()


class AsymmetricSoftmaxLoss(_DeferralLoss):
    """-log probs_y - [h = y] log rho - [h != y] log(1 - rho).

    probs is the softmax of the K class outputs, and rho is the share of u_defer in a softmax of all outputs
    but the largest class's. So rho stays within [0, 1], and exceeds max probs exactly when u_defer is the
    largest output. A row without a vote costs -log probs_y.

    Source: Cao, Mozannar, Feng, Wei and An (2023), "In Defense of Softmax Parametrization for Calibrated
    and Consistent Learning to Defer".

    >>> logits = torch.tensor([[3.0, 1.0, 4.0]]).log()
    >>> AsymmetricSoftmaxLoss().decode(logits)
    Decoded(probs=tensor([[0.7500, 0.2500]]), human_accuracy=tensor([0.8000]), defer=tensor([True]))
    """

    def _losses(
        self, logits: torch.Tensor, truth: torch.Tensor, voted: torch.Tensor, right: torch.Tensor
    ) -> torch.Tensor:
        classes = -_pick(logits[:, :-1].log_softmax(dim=1), truth)
        return classes + torch.where(voted, _logistic_loss(self._log_odds(logits), right), 0.0)

    def _probabilities(self, logits: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return logits[:, :-1].softmax(dim=1), self._log_odds(logits).sigmoid()

    @staticmethod
    def _log_odds(logits: torch.Tensor) -> torch.Tensor:
        # Mask the largest class: subtracting it from the sum would cancel every digit of the others.
        largest = logits[:, :-1].argmax(dim=1, keepdim=True)
        return _log_odds_of_last(logits.scatter(1, largest, -torch.inf))


def _log_odds_of_last(logits: torch.Tensor) -> torch.Tensor:
    """u_defer - log sum_k exp(u_k), with a large part that all outputs share taken out first."""
    centred = logits - logits[:, :-1].detach().amax(dim=1, keepdim=True)
    return centred[:, -1] - centred[:, :-1].logsumexp(dim=1)


def _logistic_loss(log_odds: torch.Tensor, happened: torch.Tensor) -> torch.Tensor:
    return -torch.nn.functional.logsigmoid(torch.where(happened, log_odds, -log_odds))


def _pick(values: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
    return values.gather(1, columns[:, None])[:, 0]


def _as_logits(logits: torch.Tensor) -> torch.Tensor:
    if not isinstance(logits, torch.Tensor) or not logits.is_floating_point():
        raise InputError("logits must be a tensor of floats: the network's raw outputs.")
    if logits.ndim != 2 or logits.shape[1] < 3:
        raise InputError(
            f"logits has shape {tuple(logits.shape)}. Give (n, K + 1): "
            "a column for each of two classes or more, then one for deferring."
        )
    # Half precision overflows at 65504, which a difference of two outputs or a batch's sum can pass.
    return logits if logits.dtype == torch.float64 else logits.float()


def _as_classes(labels: torch.Tensor, logits: torch.Tensor, name: str, lowest: int) -> torch.Tensor:
    n_rows, n_classes = len(logits), logits.shape[1] - 1
    remedy = f"Give class indices, 0 to {n_classes - 1}" + (", or -1 for no vote." if lowest < 0 else ".")
    if not isinstance(labels, torch.Tensor) or labels.is_floating_point() or labels.is_complex():
        raise InputError(f"{name} must be a tensor of integers. {remedy}")
    if labels.shape != (n_rows,):
        raise InputError(f"{name} has shape {tuple(labels.shape)}. Give one for each of the {n_rows} rows.")
    labels = labels.long()
    bad = (labels < lowest) | (labels >= n_classes)
    if bad.any():
        row = int(bad.nonzero()[0])
        raise InputError(
            f"{name}[{row}] is {int(labels[row])}, but logits has columns for {n_classes} classes "
            f"and one for deferring. {remedy}"
        )
    return labels
