"""A team as a `torch.export` program, which runs with torch alone."""

import io
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from evomarl.policies import Team
from evomarl.runs.folder import write_together

MARK = "evomarl export"


class _Player(nn.Module):
    """One step of one episode, with all the agents' memory in one vector that starts as zeros."""

    empty_memory: Tensor

    def __init__(self, team: Team, blank: Tensor) -> None:
        super().__init__()
        self.team = team
        leaves, self._structure = tree_flatten(team(blank[None])[1])
        self._shapes = [None if leaf is None else leaf.shape for leaf in leaves]
        self._sizes = [0 if shape is None else shape.numel() for shape in self._shapes]
        self.register_buffer("empty_memory", torch.zeros(sum(self._sizes), dtype=torch.float64))
        self.register_buffer(
            "first_actions",
            torch.tensor(
                [n for agent in team.agents for n in (*agent.first_actions, *[0] * len(agent.low))]
            ),
        )

    def forward(
        self, observations: Tensor, memory: Tensor, allowed: Tensor
    ) -> tuple[Tensor, Tensor]:
        pieces = zip(memory.split(self._sizes), self._shapes, strict=True)
        held = tree_unflatten(
            [None if s is None else p.view(s) for p, s in pieces], self._structure
        )
        actions, held = self.team(observations[None], held, allowed[None])
        kept = [leaf.flatten() for leaf in tree_flatten(held)[0] if leaf is not None]
        return actions[0] + self.first_actions, torch.cat([memory[:0], *kept])


def write_export(team: Team, path: Path) -> None:
    agents = team.agents
    blank = torch.zeros(len(agents), max(agent.inputs for agent in agents))
    allowed = torch.ones(len(agents), max(agent.outputs for agent in agents), dtype=torch.bool)
    player = _Player(team.requires_grad_(False), blank)
    program, buffer = (
        torch.export.export(player, (blank, player.empty_memory.clone(), allowed)),
        io.BytesIO(),
    )
    torch.export.save(program, buffer, extra_files={"made_by": MARK})
    write_together({path: buffer.getvalue()})
