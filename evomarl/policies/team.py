"""A team of policies: one torch module, which packs into one row of weights."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map, tree_map_only

from evomarl.errors import EvomarlError, SettingError
from evomarl.kernels.random import derive_seed
from evomarl.policies.encoder import Encoder
from evomarl.policies.network import (
    LOWEST,
    MEMORY_GRID,
    MEMORY_OFFSET,
    TIE,
    Architecture,
    Network,
    Parameters,
    split_weights,
)
from evomarl.settings import checking, split_target
from evomarl.spaces import AgentSpace, Spaces, action_columns, action_mask, agent_name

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


def choose(space: AgentSpace, scores: Tensor, allowed: Tensor | None = None) -> Tensor:
    """The one rule for actions: [batch, outputs] of scores to [batch, action width]."""
    if space.continuous:
        rounded = scores.nan_to_num(0.0).float().double()
        return rounded.clamp(*rounded.new_tensor([space.low, space.high]))
    scores = scores.double().nan_to_num(LOWEST, math.inf, LOWEST)
    if allowed is not None:
        scores = scores.masked_fill(~allowed[:, : space.outputs], -math.inf)
    best = scores >= scores.amax(dim=-1, keepdim=True) - TIE
    return best.to(torch.uint8).argmax(dim=-1, keepdim=True)


class Team(nn.Module):
    """One network per agent, or one that all share.

    A network is any module that maps [batch, inputs] to [batch, outputs]. A recurrent one takes
    `(x, memory=None)` and returns `(scores, memory)`. Play is in float64, from float32 weights.
    """

    def __init__(
        self,
        agents: Spaces,
        networks: Sequence[nn.Module],
        encoders: Sequence[Encoder] | None = None,
    ) -> None:
        super().__init__()
        self.agents = agents
        self.networks = nn.ModuleList(networks)
        self.encoders: Any = nn.ModuleList(encoders or [Encoder(agent.inputs) for agent in agents])
        self.shared = len(networks) < len(agents)
        self._shapes = [{k: tuple(p.shape) for k, p in n.named_parameters()} for n in networks]
        self._sizes = [sum(map(math.prod, shapes.values())) for shapes in self._shapes]
        self.size = sum(self._sizes)
        built_in = [n.architecture if type(n) is Network else None for n in networks]
        #: The architecture, if all agents have the same built-in one.
        self.architecture = built_in[0] if all(a == built_in[0] for a in built_in) else None
        self.eval()
        self.reset()

    def pack(self) -> Tensor:
        """The agents' weights end to end: a row of a SolutionBatch."""
        return nn.utils.parameters_to_vector(self.networks.parameters()).detach()

    def unpack(self, weights: Tensor) -> None:
        """Copy a row of weights into the networks."""
        if weights.shape != (self.size,):
            raise SettingError(f"the team takes {self.size} weights, not {tuple(weights.shape)}")
        copy = torch.empty_like(self.pack()).copy_(weights)
        nn.utils.vector_to_parameters(copy, self.networks.parameters())

    def split(self, weights: Tensor) -> list[dict[str, Tensor]]:
        """Each agent's named parameters, as views of packed weights, [..., size]."""
        pieces = zip(weights.split(self._sizes, dim=-1), self._shapes, strict=True)
        parameters = [split_weights(piece, shapes) for piece, shapes in pieces]
        return parameters * len(self.agents) if self.shared else parameters

    @property
    def has_memory(self) -> bool:
        _, memory = self(
            torch.zeros(1, len(self.agents), max(agent.inputs for agent in self.agents))
        )
        return any(held is not None for held in memory)

    def network(self, agent: int) -> nn.Module:
        return self.networks[0 if self.shared else agent]

    def scores(
        self, agent: int, parameters: Parameters, observations: Tensor, memory: Memory
    ) -> tuple[Tensor, Memory]:
        """Run one agent's encoder and network with the given parameters."""
        network, x = self.network(agent), self.encoders[agent](observations)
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

    def choose(self, agent: int, scores: Tensor, masks: Tensor | None = None) -> Tensor:
        return choose(self.agents[agent], scores, None if masks is None else masks[:, agent])

    def forward(
        self, observations: Tensor, memory: list[Memory] | None = None, masks: Tensor | None = None
    ) -> tuple[Tensor, list[Memory]]:
        """Map observations, [batch, agents, inputs], to actions and each agent's new memory."""
        actions, kept = [], []
        for agent in range(len(self.agents)):
            parameters = {k: p.double() for k, p in self.network(agent).named_parameters()}
            held = None if memory is None else memory[agent]
            scores, held = self.scores(agent, parameters, observations[:, agent].double(), held)
            actions.append(self.choose(agent, scores, masks))
            kept.append(settle(held))
        return torch.cat(actions, dim=-1), kept

    def reset(self) -> None:
        """Forget the last episode."""
        self._memory: list[Memory] | None = None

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
        allowed = None if masks is None else [masks.get(name) for name in names]
        actions = self._act([observations.get(name) for name in names], allowed)
        return {n: action for n, action in zip(names, actions, strict=True) if n in observations}

    def _act(self, observations: Sequence[Any], masks: Sequence[Any] | None) -> list[Any]:
        count = len(self.agents)
        if len(observations) != count:
            raise SettingError(f"the team has {count} agents, and got {len(observations)} entries")
        seen = torch.zeros(1, count, max(agent.inputs for agent in self.agents))
        allowed = torch.ones(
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
                allowed[0, index, : agent.outputs] = torch.tensor(mask)
        device = next(self.parameters()).device
        actions, self._memory = self(seen.to(device), self._memory, allowed.to(device))
        row = actions[0].cpu().numpy()
        return [
            a.action(row[c]) for a, c in zip(self.agents, action_columns(self.agents), strict=True)
        ]


def _check_outputs(team: Team) -> None:
    if team.size == 0:
        raise SettingError("policy: the module has no parameters to train")
    parameters = tree_map(Tensor.double, team.split(team.pack()))
    for index, agent in enumerate(team.agents):
        blank = torch.zeros(1, agent.inputs, dtype=torch.float64)
        shape = tuple(team.scores(index, parameters[index], blank, None)[0].shape)
        if shape != (1, agent.outputs):
            raise SettingError(f"policy: the module should give (1, {agent.outputs}), not {shape}")


def unused_settings(policy: Mapping[str, Any]) -> set[str]:
    """The built-in network's settings that a user's module inherits from a preset, and lacks."""
    target, settings = split_target("policy", policy)
    if target is Network:
        return set()
    taken = inspect.signature(target).parameters
    takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in taken.values())
    inherited = {"bias"} if takes_any else Architecture.model_fields.keys()
    return (settings.keys() & inherited) - taken.keys()


def make_team(
    agents: Spaces,
    policy: Mapping[str, Any],
    seed: int = 0,
    encoders: Sequence[Encoder] | None = None,
) -> Team:
    """Build a team from a `policy` config group, whose `_target_` takes (inputs, outputs, ...)."""
    target: Callable[..., nn.Module]
    target, settings = split_target("policy", policy)
    shared = settings.pop("shared", False)
    if not isinstance(shared, bool):
        raise SettingError(f"policy.shared={shared!r}: should be true or false")
    for name in unused_settings(policy):
        del settings[name]
    inputs = [e.outputs for e in encoders] if encoders else [agent.inputs for agent in agents]
    sizes = [(width, agent.outputs) for width, agent in zip(inputs, agents, strict=True)]
    if shared and len(set(sizes)) > 1:
        raise SettingError("policy.shared=true: the agents have different spaces")
    try:
        with checking("policy"), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive_seed(seed, "weights"))
            networks = [target(*size, **settings) for size in (sizes[:1] if shared else sizes)]
        team = Team(agents, networks, encoders)
        _check_outputs(team)
    except EvomarlError:
        raise
    except Exception as error:
        raise SettingError(f"policy._target_={policy['_target_']}: {error!r}") from error
    return team
