"""A team's scores over sequences of observations, with gradients."""

from typing import Any

import torch
from torch import Tensor

from evomarl.kernels.kernel import runs_on_threads
from evomarl.learning.backprop import DensePass, Rows
from evomarl.learning.memory import MemoryRows
from evomarl.learning.scan import Scan
from evomarl.policies import Team
from evomarl.policies.network import split_weights
from evomarl.policies.tiles import can_tile


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, dense: DensePass, rows: Rows) -> Tensor:
        ctx.dense = dense
        return dense.forward(weights.detach(), rows)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return ctx.dense.backward(gradients[0].contiguous()), None, None


class SequenceScorer:
    """Maps [agents, steps, sequences, inputs] to scores, [agents, steps, sequences, outputs].

    Memory starts empty, or as `memory`, [agents, sequences, `memory_size`]. An agent with fewer
    outputs than the others is padded with zeros. Only the latest call can be differentiated.
    """

    def __init__(self, team: Team, device: torch.device) -> None:
        self._team, self._rows = team.encoding_on(device), (torch.empty(0), torch.empty(0))
        self._layouts = [MemoryRows(team, agent) for agent in range(len(team.agents))]
        self.memory_size = max(layout.size for layout in self._layouts)
        self.can_store_memory = all(layout.fits for layout in self._layouts)
        fits = can_tile(team) and (team.architecture or not self.memory_size)
        self._dense = DensePass(team) if fits and runs_on_threads(device) else None

    def __call__(
        self, weights: Tensor, observations: Tensor, memory: Tensor | None = None
    ) -> Tensor:
        return self._run(weights, observations, memory, remembering=False)

    @torch.no_grad()
    def memories(self, weights: Tensor, observations: Tensor) -> Tensor:
        """The memory before each step, [agents, steps, sequences, `memory_size`]."""
        return self._run(weights, observations, None, remembering=True)

    def _run(
        self, weights: Tensor, observations: Tensor, memory: Tensor | None, remembering: bool
    ) -> Tensor:
        architecture, shape = self._team.architecture, observations.shape[:3]
        if self._dense and not self.memory_size:
            return self._tiled(weights, observations)
        if architecture is None:
            return self.agent_by_agent(weights, observations, memory, remembering)
        # Equal networks are stacked, so that each layer is one batched product for the whole team.
        stacked = weights.view(-1, architecture.size)
        if not architecture.cell:
            # One network is one plain product. Only then does a card split its gradient's long sum.
            x = self._inputs(observations)
            x, stacked = (x.flatten(0, 1), stacked[0]) if len(stacked) == 1 else (x, stacked)
            parameters = split_weights(stacked, architecture.shapes)
            return architecture.feed(parameters, x).view(*shape, -1)
        parameters = split_weights(stacked.expand(shape[0], -1), architecture.shapes)
        if self._dense:
            given = self._tiled(weights, observations)
        else:
            x = architecture.body(parameters, self._inputs(observations))
            given = architecture.affine(parameters, "cell", x).view(*shape, -1)
        bias = parameters.get("recurrent_bias", given.new_zeros(shape[0], 1, given.shape[-1]))
        if memory is None:
            memory = given.new_zeros(shape[0], shape[2], self.memory_size)
        weight = parameters["recurrent_weight"]
        x, before = Scan.apply(given, weight, bias.flatten(1), memory[..., 1:], architecture.cell)
        if remembering:
            rows = torch.nn.functional.pad(before, (1, 0))
            rows[:, 1:, :, 0] = 1
            return rows
        return architecture.head(parameters, x.flatten(1, 2)).view(*shape, -1)

    def _tiled(self, weights: Tensor, observations: Tensor) -> Tensor:
        agents, steps, sequences, _ = observations.shape
        seen = observations.permute(1, 2, 0, 3).contiguous().flatten(0, 1)
        if self._rows[1].shape[0] != steps * sequences:
            picks = torch.arange(steps * sequences)
            self._rows = torch.ones(len(picks), agents, dtype=torch.bool), picks
        scores = _Dense.apply(weights, self._dense, Rows(seen, *self._rows))
        return scores.view(steps, sequences, agents, -1).permute(2, 0, 1, 3)

    def _inputs(self, observations: Tensor) -> Tensor:
        x = [self._team.encode(agent, own) for agent, own in enumerate(observations.flatten(1, 2))]
        return torch.stack(x)

    def agent_by_agent(
        self,
        weights: Tensor,
        observations: Tensor,
        memory: Tensor | None = None,
        remembering: bool = False,
    ) -> Tensor:
        """The same through each agent's torch module, a step at a time."""
        team, results = self._team, []
        width = self.memory_size if remembering else max(agent.outputs for agent in team.agents)
        for agent, parameters in enumerate(team.split(weights)):
            layout, steps = self._layouts[agent], list[Tensor]()
            held: Any = None
            for seen in observations[agent]:
                before, (scores, held) = held, team.scores(agent, parameters, seen, held)
                if memory is not None and not steps:
                    # Only the module knows what no memory means, so it is run both ways.
                    begun = memory[agent, :, :1] > 0
                    later, kept = team.scores(agent, parameters, seen, layout.unpack(memory[agent]))
                    scores = later.where(begun, scores)
                    held = layout.unpack(
                        layout.pack(kept, seen).where(begun, layout.pack(held, seen))
                    )
                own = layout.pack(before, seen) if remembering else scores
                steps.append(torch.nn.functional.pad(own, (0, width - own.shape[-1])))
            results.append(torch.stack(steps))
        return torch.stack(results)
