"""A team of policies: one torch module, which packs into one row of weights."""

import copy
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from evomarl.errors import SettingError
from evomarl.policies.acting import GREEDY, Acting, clip, fresh_draws
from evomarl.policies.encoder import Encoder
from evomarl.policies.network import (
    MEMORY_GRID,
    MEMORY_OFFSET,
    Network,
    Parameters,
    split_weights,
)
from evomarl.policies.tracing import Program, trace
from evomarl.spaces import Spaces, action_columns, action_mask, agent_name

Memory = Any  # None, or whatever tensors a recurrent module returns.


def settle(memory: Memory) -> Memory:
    """Round recurrent state to the grid that every engine uses."""
    return tree_map_only(
        Tensor,
        lambda x: (
            (x * MEMORY_GRID + MEMORY_OFFSET).floor() / MEMORY_GRID if x.is_floating_point() else x
        ),
        memory,
    )


class Seat(NamedTuple):
    """Which network an agent uses, and its number among the `numbers` that are told theirs."""

    network: int
    number: int = 0
    numbers: int = 0


class Team(nn.Module):
    """One network per agent, or one for each group of like agents.

    A network is any module that maps [batch, inputs] to [batch, outputs]. A recurrent one takes
    `(x, memory=None)` and returns `(scores, memory)`. Play is in float64, from float32 weights.
    """

    def __init__(
        self,
        agents: Spaces,
        networks: Sequence[nn.Module],
        seats: Sequence[Seat],
        encoders: Sequence[Encoder],
        acting: Acting = GREEDY,
    ) -> None:
        super().__init__()
        self.agents, self.seats, self.acting = agents, seats, acting
        self.networks = nn.ModuleList(networks)
        self.encoders: Any = nn.ModuleList(encoders)
        self._shapes = [{k: tuple(p.shape) for k, p in n.named_parameters()} for n in networks]
        #: The number of weights of each network.
        self.sizes = [sum(map(math.prod, shapes.values())) for shapes in self._shapes]
        self.size = sum(self.sizes)
        built_in = [n.architecture if type(n) is Network else None for n in networks]
        #: Whether every network is built in, and so can be compiled.
        self.built_in = all(built_in)
        #: The architecture, if all agents have the same built-in one.
        self.architecture = built_in[0] if all(a == built_in[0] for a in built_in) else None
        self._generator = torch.Generator()
        self._generator.seed()
        self.eval()
        self.reset()

    def pack(self) -> Tensor:
        """The agents' weights end to end: a row of a SolutionBatch."""
        return nn.utils.parameters_to_vector(self.networks.parameters()).detach()

    def unpack(self, weights: Tensor) -> None:
        """Copy a row of weights into the networks."""
        if weights.shape != (self.size,):
            raise SettingError(f"the team takes {self.size} weights, not {tuple(weights.shape)}")
        own = torch.empty_like(self.pack()).copy_(weights)
        nn.utils.vector_to_parameters(own, self.networks.parameters())

    def split(self, weights: Tensor) -> list[dict[str, Tensor]]:
        """Each agent's named parameters, as views of packed weights, [..., size]."""
        pieces = zip(weights.split(self.sizes, dim=-1), self._shapes, strict=True)
        parameters = [split_weights(piece, shapes) for piece, shapes in pieces]
        return [parameters[seat.network] for seat in self.seats]

    def sharpened(self, weights: Tensor, factor: float) -> Tensor:
        """A row of built-in networks' weights whose choices have `factor` times the scores."""
        factors = torch.ones_like(weights)
        for space, parameters in zip(self.agents, self.split(factors), strict=True):
            for name in {"head_weight", "head_bias"} & parameters.keys():
                parameters[name][:, : sum(space.heads)] = factor
        return weights * factors

    @property
    def has_memory(self) -> bool:
        blank = torch.zeros(1, max(agent.inputs for agent in self.agents))
        own = (dict(self.network(agent).named_parameters()) for agent in range(len(self.agents)))
        with torch.no_grad():
            return any(self.scores(a, p, blank, None)[1] is not None for a, p in enumerate(own))

    @cached_property
    def programs(self) -> list[Program] | None:
        """Each network's, if they are the user's own modules and a kernel can run them all."""
        widths = {
            s.network: e.outputs + s.numbers for s, e in zip(self.seats, self.encoders, strict=True)
        }
        programs = []
        for index, network in enumerate(self.networks):
            if type(network) is Network or not (program := trace(network, widths[index])):
                return None
            programs.append(program)
        return programs

    def encoding_on(self, device: torch.device) -> "Team":
        """The team with its encoders there. Sending them at each use would wait for a card."""
        if device.type == "cpu":
            return self
        encoders = [copy.deepcopy(encoder).to(device) for encoder in self.encoders]
        return Team(self.agents, list(self.networks), self.seats, encoders, self.acting)

    def network(self, agent: int) -> nn.Module:
        return self.networks[self.seats[agent].network]

    def encode(self, agent: int, observations: Tensor) -> Tensor:
        """What an agent's network sees: the encoder's outputs, then the agent's number, one-hot."""
        x, seat = self.encoders[agent](observations), self.seats[agent]
        if not seat.numbers:
            return x
        number = (torch.arange(seat.numbers, device=x.device) == seat.number).to(x.dtype)
        return torch.cat([x, number.expand(*x.shape[:-1], -1)], dim=-1)

    def scores(
        self, agent: int, parameters: Parameters, observations: Tensor, memory: Memory
    ) -> tuple[Tensor, Memory]:
        """Run one agent's encoder and network with the given parameters."""
        network, x = self.network(agent), self.encode(agent, observations)
        if type(network) is Network:
            result = network.architecture.forward(parameters, x, memory)
        else:
            buffers = {
                name: buffer.to(x) if buffer.is_floating_point() else buffer.to(x.device)
                for name, buffer in network.named_buffers()
            }
            arguments = (x,) if memory is None else (x, memory)
            result = torch.func.functional_call(network, {**parameters, **buffers}, arguments)
        return result if isinstance(result, tuple) else (result, None)

    def forward(
        self,
        observations: Tensor,
        memory: list[Memory] | None = None,
        masks: Tensor | None = None,
        generator: torch.Generator | None = None,
    ) -> tuple[Tensor, list[Memory]]:
        """Map observations, [batch, agents, inputs], to actions and each agent's new memory.

        A team that samples draws from `generator`, or else from torch's own.
        """
        actions, kept = [], []
        for agent, space in enumerate(self.agents):
            parameters = {k: p.double() for k, p in self.network(agent).named_parameters()}
            held = None if memory is None else memory[agent]
            scores, held = self.scores(agent, parameters, observations[:, agent].double(), held)
            draws = None if self.acting.deterministic else fresh_draws(space, scores, generator)
            mask = None if masks is None else masks[:, agent]
            actions.append(clip(space, self.acting.propose(space, scores, mask, draws)))
            kept.append(settle(held))
        return torch.cat(actions, dim=-1), kept

    def reset(self, seed: int | None = None) -> None:
        """Forget the last episode. A seed fixes a sampling team's draws from here on."""
        self._memory: list[Memory] | None = None
        if seed is not None:
            self._generator.manual_seed(seed)

    @torch.no_grad()
    def act(self, observations: Any, masks: Any = None) -> Any:
        """One action per agent, from one observation per agent.

        Lists give a list, and have None for an absent agent. Dicts by agent's name, as PettingZoo
        has them, give a dict.
        """
        if not isinstance(observations, Mapping):
            return self._act(observations, masks)
        names = [agent_name(self.agents, index) for index in range(len(self.agents))]
        if strangers := [name for name in observations if name not in names]:
            raise SettingError(f"the team's agents are {names}, and got {strangers[0]!r}")
        listed = None if masks is None else [masks.get(name) for name in names]
        actions = self._act([observations.get(name) for name in names], listed)
        return {n: action for n, action in zip(names, actions, strict=True) if n in observations}

    def _act(self, observations: Sequence[Any], masks: Sequence[Any] | None) -> list[Any]:
        count = len(self.agents)
        if len(observations) != count:
            raise SettingError(f"the team has {count} agents, and got {len(observations)} entries")
        seen = torch.zeros(1, count, max(agent.inputs for agent in self.agents))
        team_mask = torch.ones(
            1, count, max(agent.outputs for agent in self.agents), dtype=torch.bool
        )
        for index, (agent, observation) in enumerate(zip(self.agents, observations, strict=True)):
            if observation is None:
                continue
            vector = agent.flatten(observation)
            if len(vector) != agent.inputs:
                raise SettingError(f"agent {index} takes {agent.inputs} inputs, not {len(vector)}")
            seen[0, index, : agent.inputs] = torch.tensor(vector)
            mask = action_mask(observation) if masks is None else masks[index]
            if mask is not None:
                team_mask[0, index, : len(mask)] = torch.tensor(mask)
        device = next(self.parameters()).device
        actions, self._memory = self(
            seen.to(device), self._memory, team_mask.to(device), self._generator
        )
        row = actions[0].cpu().numpy()
        return [
            a.action(row[c]) for a, c in zip(self.agents, action_columns(self.agents), strict=True)
        ]
