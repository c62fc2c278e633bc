"""Training play: picks the engine, hands out episode ids, and counts what is spent."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from evomarl.envs import Environment, Game
from evomarl.errors import SettingError
from evomarl.kernels.machine import require_memory
from evomarl.kernels.random import derive_seed
from evomarl.policies import Team
from evomarl.rollout.engine import Engine, Outcomes, Trajectories
from evomarl.rollout.fused import MOST_CARD_TABLES, FusedEngine, scratch_fits_a_card, table_bytes
from evomarl.rollout.meter import Meter
from evomarl.rollout.stepped import SteppedEngine

#: Up to this many episodes at once, asking how much memory is free would only cost time.
ALWAYS_FITS = 2**17


def make_engine(environment: Environment, team: Team, device: torch.device) -> Engine:
    """The fastest engine that can play this team in this environment."""
    if not isinstance(environment, Game):
        return SteppedEngine(environment, team, device)
    on_card = device.type == "cuda"
    if on_card and (size := table_bytes(environment)) > MOST_CARD_TABLES:
        raise SettingError(
            f"the game's tables take {size:,} bytes, and a card has room for {MOST_CARD_TABLES:,}; "
            "use smaller types in them, or device=cpu"
        )
    if team.architecture is not None and (not on_card or scratch_fits_a_card(environment, team)):
        return FusedEngine(environment, team, device)
    return SteppedEngine(environment, team, device)


class Arena:
    """All play that an algorithm learns from goes through here, so budgets are comparable.

    Play stops where the meter's budget ends, even within a generation.
    """

    def __init__(self, engine: Engine, seed: int = 0, meter: Meter | None = None) -> None:
        self.engine, self.seed = engine, seed
        self.environment, self.team, self.device = engine.environment, engine.team, engine.device
        self.meter = meter or Meter(self.environment)
        self._episode_seed = derive_seed(seed, "training")
        self._latest: Outcomes | None = None

    @property
    def episodes(self) -> int:
        return self.meter.episodes

    @property
    def env_steps(self) -> int:
        return self.meter.env_steps

    def require_room(self, teams: int, each: int) -> None:
        """Refuse a round of play whose outcomes would not fit in memory."""
        if teams * each > ALWAYS_FITS:
            game = self.environment
            seen = sum(agent.inputs for agent in game.agents)
            state = game.state_size if isinstance(game, Game) else seen
            what = f"playing {teams:,} teams in {each:,} episodes each"
            require_memory(teams * each * 8 * (state + 12), self.device, what)

    def new_episodes(self, count: int) -> Tensor:
        """Ids of episodes that no team has played yet."""
        first = self.meter.next_id
        self.meter.next_id += count
        return torch.arange(first, first + count, device=self.device)

    def play(self, weights: Tensor, rows: Tensor, episodes: Tensor) -> Outcomes:
        """Play `weights[rows[i]]` in the episode `episodes[i]`, for each i in turn.

        Those that the budget leaves unplayed return minus infinity, and so lose every comparison.
        """
        count, seed = rows.shape[0], self._episode_seed
        pieces = []
        for piece in self._pieces(count, at_least_one=self._latest is None):
            whole = piece == slice(0, count)
            part = (rows, episodes) if whole else (rows[piece], episodes[piece])
            started = self.meter.clock()
            pieces.append(self._count(self.engine.play(weights, *part, seed), started))
        if unplayed := count - sum(piece.returns.shape[0] for piece in pieces):
            assert self._latest is not None
            blank = Outcomes(*(f.new_zeros(unplayed, *f.shape[1:]) for f in self._latest))
            blank.returns.fill_(-math.inf)
            pieces.append(blank)
        return Outcomes.join(pieces)

    def sample(self, weights: Tensor, rows: Tensor, count: int) -> Tensor:
        """Returns, [rows, count], in fresh episodes that all the rows share."""
        return self.returns(weights, rows, self.new_episodes(count).expand(rows.shape[0], -1))

    def returns(self, weights: Tensor, rows: Tensor, episodes: Tensor) -> Tensor:
        """Returns for each row in its own line of `episodes`, [rows, count].

        A return that is not finite becomes minus infinity, so that it loses every comparison.
        """
        count = episodes.shape[1]
        played = self.play(
            weights, rows if count == 1 else rows.repeat_interleave(count), episodes.flatten()
        )
        return played.returns.nan_to_num_(-math.inf, -math.inf, -math.inf).view(-1, count)

    def record(
        self, weights: Tensor, count: int, exploration: float
    ) -> tuple[Outcomes, Trajectories]:
        """Play one team in `count` fresh episodes, or those that fit, and keep every step."""
        episodes, seed = self.new_episodes(count), self._episode_seed
        pieces, tapes = [], []
        for piece in self._pieces(count, at_least_one=True):
            started = self.meter.clock()
            outcomes, tape = self.engine.record(weights, episodes[piece], seed, exploration)
            pieces.append(self._count(outcomes, started))
            tapes.append(tape)
        return Outcomes.join(pieces), Trajectories.join(tapes)

    def _pieces(self, count: int, at_least_one: bool) -> Iterator[slice]:
        """The caller counts each piece before it asks for the next."""
        done = 0
        while done < count:
            size = max(self.meter.allow(count - done), int(at_least_one and done == 0))
            if size == 0:
                return
            yield slice(done, done + size)
            done += size

    def _count(self, outcomes: Outcomes, started: float) -> Outcomes:
        self.meter.count(outcomes, self.meter.clock() - started)
        self._latest = outcomes
        return outcomes
