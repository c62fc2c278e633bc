"""Training play: picks the engine, hands out episode ids, and counts what is spent."""

import math
from collections.abc import Callable, Iterator
from typing import Literal

import torch
from torch import Tensor

from evomarl.envs import Environment
from evomarl.errors import SettingError
from evomarl.kernels.kernel import runs_on_threads
from evomarl.kernels.machine import require_memory
from evomarl.kernels.random import derive_seed
from evomarl.policies import Acting, Team
from evomarl.policies.cloud import Cloud
from evomarl.rollout.centred import CentredEngine
from evomarl.rollout.engine import Engine, Outcomes, Trajectories, or_worst, plays_alike
from evomarl.rollout.fused import MOST_CARD_TABLES, FusedEngine, scratch_fits_a_card, table_bytes
from evomarl.rollout.meter import PICKING_SHARE, Meter
from evomarl.rollout.stepped import SteppedEngine
from evomarl.rollout.tiled import TiledEngine, is_dense

#: Up to this many episodes at once, asking how much memory is free would only cost time.
ALWAYS_FITS = 2**17

How = Literal["play", "train", "skim"]


def make_engine(environment: Environment, team: Team, device: torch.device) -> Engine:
    """The fastest engine that can play this team in this environment."""
    game, on_card = environment.compiled, device.type == "cuda"
    if game and on_card and (size := table_bytes(game)) > MOST_CARD_TABLES:
        raise SettingError(
            f"the game's tables take {size:,} bytes, and a card has room for {MOST_CARD_TABLES:,}; "
            "use smaller types in them, or device=cpu"
        )
    if game and team.built_in and (not on_card or scratch_fits_a_card(game, team)):
        for_dense = TiledEngine if runs_on_threads(device) else CentredEngine
        return (for_dense if is_dense(team) else FusedEngine)(game, team, device)
    if game and not on_card and team.programs:
        return FusedEngine(game, team, device)
    return SteppedEngine(environment, team, device)


class Arena:
    """All play that an algorithm learns from goes through here, so budgets are comparable.

    Play stops where the meter's budget ends, even within a generation. `blame` gives the share of
    each penalty that training counts just now, if that is not always the whole.
    """

    def __init__(
        self,
        engine: Engine,
        seed: int = 0,
        meter: Meter | None = None,
        blame: Callable[[], float] | None = None,
    ) -> None:
        self.engine, self.seed, self._blame = engine, seed, blame
        self.environment, self.team, self.device = engine.environment, engine.team, engine.device
        #: Whether one episode gives a team's score for good.
        self.exact = plays_alike(self.environment, self.team) and blame is None
        self.meter = meter or Meter(self.environment)
        self.meter.picking_share = 0.0 if self.exact else PICKING_SHARE
        self._episode_seed = derive_seed(seed, "training")
        self._latest: Outcomes | None = None

    def soften(self, totals: Tensor, earnings: Tensor) -> Tensor:
        """Sums of rewards as training should see them, given the sums of the positive ones.

        This is leniency (Panait, Tuyls and Luke 2008). While partners still act at random, their
        penalties would teach a team to stand still before it has found what pays. Until any reward
        is positive, it would only change their scale, and so is left out.
        """
        if self._blame is None or not self.meter.paid:
            return totals
        return earnings + self._blame() * (totals - earnings)

    @property
    def episodes(self) -> int:
        return self.meter.episodes

    @property
    def env_steps(self) -> int:
        return self.meter.env_steps

    def require_room(self, teams: int, each: int) -> None:
        """Refuse a round of play whose outcomes would not fit in memory."""
        if teams * each > ALWAYS_FITS:
            game = self.environment.compiled
            state = game.state_size if game else sum(agent.inputs for agent in self.team.agents)
            what = f"playing {teams:,} teams in {each:,} episodes each"
            require_memory(teams * each * 8 * (state + 12), self.device, what)

    def new_episodes(self, count: int) -> Tensor:
        """Ids of episodes that no team has played yet."""
        first = self.meter.next_id
        self.meter.next_id += count
        return torch.arange(first, first + count, device=self.device)

    def play(
        self, weights: Tensor | Cloud, rows: Tensor, episodes: Tensor, how: How = "train"
    ) -> Outcomes:
        """Play `weights[rows[i]]` in the episode `episodes[i]`, for each i in turn.

        Those that the budget leaves unplayed return minus infinity, and so lose every comparison.
        `how` names the engine's method. A cloud is always skimmed.
        """
        count, seed = rows.shape[0], self._episode_seed
        acting, clock = self.team.acting, self.meter.clock
        play = getattr(self.engine, "skim" if isinstance(weights, Cloud) else how)
        if self.meter.allow(count) == count:
            started = clock()
            return self.count(play(weights, rows, episodes, seed, acting), started)
        pieces = []
        for piece in self._pieces(count, at_least_one=self._latest is None):
            started = clock()
            outcomes = play(weights, rows[piece], episodes[piece], seed, acting)
            pieces.append(self.count(outcomes, started))
        if unplayed := count - sum(piece.returns.shape[0] for piece in pieces):
            assert self._latest is not None
            blank = Outcomes(*(f.new_zeros(unplayed, *f.shape[1:]) for f in self._latest))
            blank.returns.fill_(-math.inf)
            pieces.append(blank)
        return Outcomes.join(pieces)

    def sample(self, weights: Tensor, rows: Tensor, count: int) -> Tensor:
        """Training's returns, [rows, count], in fresh episodes that all the rows share."""
        return self.returns(weights, rows, self.new_episodes(count).expand(rows.shape[0], -1))

    def returns(self, weights: Tensor | Cloud, rows: Tensor, episodes: Tensor) -> Tensor:
        """Training's returns for each row in its own line of `episodes`, [rows, count]."""
        count = episodes.shape[1]
        played = self.play(
            weights, rows if count == 1 else rows.repeat_interleave(count), episodes.flatten()
        )
        returns = self.soften(played.returns, played.earnings)
        if self._blame and (bounds := self.environment.return_range):
            # Races rest on this range, which leniency must not take a return out of.
            returns = returns.minimum(played.returns.clamp(min=bounds[1]))
        return or_worst(returns).view(-1, count)

    def record(self, weights: Tensor, count: int, acting: Acting) -> tuple[Outcomes, Trajectories]:
        """Play one team in `count` fresh episodes, or those that fit, and keep every step."""
        episodes, seed = self.new_episodes(count), self._episode_seed
        pieces, tapes = [], []
        for piece in self._pieces(count, at_least_one=True):
            started = self.meter.clock()
            outcomes, tape = self.engine.record(weights, episodes[piece], seed, acting)
            pieces.append(self.count(outcomes, started))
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

    def count(self, outcomes: Outcomes, started: float) -> Outcomes:
        """Charge for play that began when the meter's clock showed `started`."""
        self.meter.count(outcomes, self.meter.clock() - started)
        self._latest = outcomes
        if self._blame and not self.meter.paid:
            self.meter.paid = bool(outcomes.earnings.any())
        return outcomes
