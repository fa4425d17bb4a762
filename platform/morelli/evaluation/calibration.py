"""Making probabilities mean what they say, from held-out labels."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from morelli.evaluation.metrics import Floats, Labels, wilson_interval
from morelli.models.attributes import AttributeHead


def calibrate(head: AttributeHead, inputs: Tensor, labels: Labels) -> None:
    for task, logits in enumerate(head.logits(inputs)):
        head.temperatures[task] = fit_temperature(logits.numpy(), labels[:, task])


def fit_temperature(logits: Floats, labels: Labels) -> float:
    """The divisor of the logits under which the labels are most likely.

    The labels are softened by one part in n + 2, as Platt does, or a few works without a mistake would teach certainty.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    logits, labels = logits[labels >= 0].astype(np.float64), labels[labels >= 0]
    if not len(labels):
        return 1
    doubt = 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        scores = log_softmax(logits / np.exp(log_temperature), axis=1)
        return float(-(1 - doubt) * scores[np.arange(len(labels)), labels].mean() - doubt * scores.mean())

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 3), method="bounded").x))


def confidence_threshold(confidence: Floats, right: NDArray[np.bool_], precision: float) -> float | None:
    """The lowest probability above which answers are right at least `precision` of the time; None if there is none.

    It goes by Wilson's lower bound at one standard error, so that a few lucky answers do not set it.
    """
    order = np.argsort(-confidence, kind="stable")
    confidence, count = confidence[order], np.arange(1.0, len(order) + 1)
    bound, _ = wilson_interval(np.cumsum(right[order]) / count, count, z=1)
    ends_tie = np.append(confidence[1:] < confidence[:-1], True)[: len(order)]
    reached = np.flatnonzero((bound >= precision - 1e-9) & ends_tie)
    return float(confidence[reached[-1]]) if len(reached) else None


def fit_weights(terms: Tensor, labels: Tensor, prior: Tensor) -> Tensor:
    """The sum of terms x works x classes that makes the labels most likely. Few labels keep it near `prior`."""
    terms, labels = terms[:, labels >= 0], labels[labels >= 0]
    if not len(labels) or terms.shape[2] < 2:
        return prior
    spread = terms.std(2).mean(1)
    step = torch.where(spread > 1e-4, 1 / spread, 0)  # so that one unit of each term moves the logits alike
    change = torch.zeros(len(terms), requires_grad=True)

    def loss() -> Tensor:
        logits = torch.tensordot(prior + step * change, terms, 1)
        return functional.cross_entropy(logits, labels) + change.square().sum() / len(labels)

    minimise(loss, [change])
    return prior + step * change.detach()


def fit_presence(logits: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """Platt's scaling of works x labels: one scale for all, and a shift for each, which few works keep near 0."""
    scale, shift = torch.ones((), requires_grad=True), torch.zeros(logits.shape[1], requires_grad=True)

    def loss() -> Tensor:
        likelihood = functional.binary_cross_entropy_with_logits(logits * scale + shift, truth, reduction="sum")
        return (likelihood + shift.square().sum() + (scale - 1).square()) / len(logits)

    minimise(loss, [scale, shift])
    return scale.detach(), shift.detach()


def minimise(loss: Callable[[], Tensor], parameters: list[Tensor]) -> None:
    optimizer = torch.optim.LBFGS(parameters, max_iter=40, line_search_fn="strong_wolfe")

    def step() -> Tensor:
        optimizer.zero_grad()
        (value := loss()).backward()
        return value

    with torch.enable_grad():
        optimizer.step(step)
