"""Play on a card with one set of dense networks for all episodes, and a cloud's noise on top."""

import torch
from torch import Tensor

from evomarl.envs import Game
from evomarl.policies import Acting, Team
from evomarl.policies.cloud import Cloud
from evomarl.policies.quads import padded, padded_places
from evomarl.rollout.engine import Outcomes
from evomarl.rollout.fused import FusedEngine, centre_start


class CentredEngine(FusedEngine):
    """To a card what the tiled engine is to a CPU. All scores still come from the fused kernel."""

    def __init__(self, game: Game, team: Team, device: torch.device) -> None:
        super().__init__(game, team, device)
        places = centre_start(team) + padded_places(team)
        room = padded(int(places[-1]) + 1) - len(self._frozen)
        self._frozen = torch.nn.functional.pad(self._frozen, (0, room))
        self._places, self._no_noise = places.to(device), torch.zeros(2, 2, device=device)

    def skim(
        self, teams: Tensor | Cloud, rows: Tensor, episodes: Tensor, seed: int, acting: Acting
    ) -> Outcomes:
        if not isinstance(teams, Cloud):
            return super().skim(teams, rows, episodes, seed, acting)
        self._frozen.index_copy_(0, self._places, teams.centre)
        factors, rank = teams.factors.flatten(1), teams.factors.shape[1]
        return self._launch(factors, rows, episodes, seed, acting, {}, True, rank)

    def _record(
        self, weights: Tensor, episodes: Tensor, seed: int, acting: Acting, logs: dict[str, Tensor]
    ) -> Outcomes:
        if not self.rough:
            return super()._record(weights, episodes, seed, acting, logs)
        self._frozen.index_copy_(0, self._places, weights)
        rows = torch.zeros_like(episodes)
        return self._launch(self._no_noise, rows, episodes, seed, acting, logs, True, 0)
