"""A team's scores at some steps of a tape, and the gradient that goes back through them."""

from typing import Protocol

import torch
from torch import Tensor

from evomarl.kernels import Kernel
from evomarl.kernels.kernel import runs_on_threads
from evomarl.kernels.primitives import Function
from evomarl.learning.backprop import DensePass, Rows
from evomarl.learning.sequences import SequenceScorer
from evomarl.policies import Team
from evomarl.policies.tiles import can_tile


class Pass(Protocol):
    """Its loss is a kernel's body, `loss(i, lane, scores, d_scores, picks, *facts)`.

    That fills in the slopes of the scores of the i-th pick, and may overwrite those scores.
    """

    def forward(self, weights: Tensor, rows: Rows) -> Tensor:
        """Scores, [picks, agents, most outputs]."""

    def gradient(self, weights: Tensor, rows: Rows, *facts: Tensor) -> Tensor:
        """The gradient of the loss with respect to the weights."""


class AutogradPass:
    """For any module, on any device. Each `span` rows are an episode, with memory of its own."""

    def __init__(self, team: Team, device: torch.device, loss: Function, span: int) -> None:
        self._score, self._loss, self._span = SequenceScorer(team, device), Kernel(loss), span

    def forward(self, weights: Tensor, rows: Rows) -> Tensor:
        seen, alive, picks = rows
        if self._span == 1:  # Sorting the picks into episodes would wait for a card.
            scores = self._score(weights, seen[picks].transpose(0, 1)[:, None])[:, 0]
            return (scores.transpose(0, 1) * alive[picks, :, None]).contiguous()
        episodes, places = (picks // self._span).unique(return_inverse=True)
        steps = picks % self._span
        whole = seen.unflatten(0, (-1, self._span))[episodes, : int(steps.max()) + 1]
        scores = self._score(weights, whole.permute(2, 1, 0, 3))
        return (scores[:, steps, places].transpose(0, 1) * alive[picks, :, None]).contiguous()

    def gradient(self, weights: Tensor, rows: Rows, *facts: Tensor) -> Tensor:
        weights = weights.detach().requires_grad_()
        scores = self.forward(weights, rows)
        d_scores = torch.zeros_like(scores)
        self._loss(len(scores), scores.detach().clone(), d_scores, rows.picks, *facts)
        return torch.autograd.grad(scores, weights, d_scores)[0]


def open_pass(team: Team, device: torch.device, loss: Function, episode_rows: int = 1) -> Pass:
    if team.has_memory:
        return AutogradPass(team, device, loss, episode_rows)
    if can_tile(team) and runs_on_threads(device):
        return DensePass(team, loss)
    return AutogradPass(team, device, loss, 1)
