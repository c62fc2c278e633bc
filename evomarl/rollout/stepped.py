"""Play episodes a step at a time through torch, for any module and any environment."""

import contextlib
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, NamedTuple

import numba
import torch
from torch import Tensor
from torch.utils._pytree import tree_map, tree_map_only

from evomarl.envs import Environment
from evomarl.envs.game import REWARD_UNITS, RUNNING, Figures
from evomarl.envs.stepping.batch import EpisodeBatch
from evomarl.kernels import Kernel
from evomarl.kernels.machine import torch_threads
from evomarl.kernels.primitives import Array
from evomarl.policies import Acting, Network, Team
from evomarl.policies.acting import clip, keyed_draw
from evomarl.policies.cloud import Cloud, NoisyMatrix
from evomarl.policies.team import Memory, settle
from evomarl.rollout.engine import WEIGHTS_PER_CHUNK, Engine, Outcomes, Trajectories, acting_key
from evomarl.rollout.recorder import Recorder
from evomarl.spaces import action_columns

Scorer = Callable[[Any, Tensor, Memory], tuple[Tensor, Memory]]

#: From this many weights, a shared product and a correction cost less than a member's own matrix.
WIDE_NETWORK = 4096
#: On a card, a compiled game plays this many steps between looks at whether all have ended.
STEPS_BETWEEN_WAITS = 128


def is_wide(team: Team) -> bool:
    return team.built_in and max(team.sizes) >= WIDE_NETWORK


class Players(NamedTuple):
    parameters: list[dict[str, Any]]  # Each agent's.
    #: Whether they have a row for each episode, or are one team's.
    by_episode: bool
    dtype: torch.dtype


def _draw(
    i: int, lane: int, draws: Array, reals: Array, episodes: Array, seed: int, step: int
) -> None:
    key = acting_key(seed, episodes[i], step)
    for column in range(len(reals)):
        draws[i, column] = keyed_draw(key, column, reals[column])


def _population_scorer(team: Team, agent: int) -> Scorer:
    """`Team.scores` for parameters, observations and memory that all have a row per episode."""
    one = partial(team.scores, agent)
    if type(team.network(agent)) is Network:
        return one

    def boxed(parameters: Any, x: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        scores, memory = one(parameters, x, memory)
        return scores, () if memory is None else (memory,)  # vmap cannot return None.

    def mapped(parameters: Any, x: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        dims = (0, 0, None if memory is None else 0)
        scores, box = torch.func.vmap(boxed, in_dims=dims)(parameters, x, memory)
        return scores, box[0] if box else None

    def looped(*arguments: Any) -> tuple[Tensor, Memory]:
        rows = range(len(arguments[1]))
        results = [one(*tree_map_only(Tensor, itemgetter(r), arguments)) for r in rows]
        return tree_map(lambda *ts: None if ts[0] is None else torch.stack(ts), *results)

    parameters = team.split(team.pack().double().expand(2, -1))[agent]
    blank = torch.zeros(2, 1, team.agents[agent].inputs, dtype=torch.float64)
    try:
        mapped(parameters, blank, mapped(parameters, blank, None)[1])
    except RuntimeError:  # vmap refuses branches on data, and some of torch's fused layers.
        return looped
    return mapped


class SteppedEngine(Engine):
    """The hosted engine on copies of a Python environment, and else the batched engine."""

    def __init__(
        self, environment: Environment, team: Team, device: torch.device, skip_cycles: bool = True
    ) -> None:
        super().__init__(environment, team, device)
        here = team.encoding_on(device)
        self._scorers = [_population_scorer(here, agent) for agent in range(len(team.agents))]
        self._capacity = self._fitting(team.size)
        self._skip_cycles = skip_cycles
        self._batch = environment.open_batch(device)
        self.name = "hosted" if environment.slow else "batched"
        self._columns, self._draw = action_columns(team.agents), Kernel(_draw)
        reals = [k >= len(a.heads) for a in team.agents for k in range(a.action_width)]
        self._reals = torch.tensor(reals, device=device)

    @cached_property
    def _fastest_batch(self) -> EpisodeBatch:
        if self._skip_cycles and self.environment.compiled and not self.team.has_memory:
            return self.environment.open_batch(self.device, skip_cycles=True)
        return self._batch

    def play(
        self, weights: Tensor, rows: Tensor, episodes: Tensor, seed: int, acting: Acting
    ) -> Outcomes:
        seat = partial(self._players, weights)
        return self._play(seat, self._capacity, rows, episodes, seed, acting)

    def train(
        self, weights: Tensor, rows: Tensor, episodes: Tensor, seed: int, acting: Acting
    ) -> Outcomes:
        seat = partial(self._players, weights, rough=self.rough)
        return self._play(seat, self._capacity, rows, episodes, seed, acting)

    def skim(
        self, teams: Tensor | Cloud, rows: Tensor, episodes: Tensor, seed: int, acting: Acting
    ) -> Outcomes:
        if not (isinstance(teams, Cloud) and is_wide(self.team)):
            return super().skim(teams, rows, episodes, seed, acting)

        def seat(members: Tensor) -> Players:
            return Players(teams.parameters(self.team, members), True, torch.float32)

        capacity = self._fitting(teams.factors[0].numel())
        return self._play(seat, capacity, rows, episodes, seed, acting)

    def _play(
        self,
        seat: Callable[[Tensor], Players],
        capacity: int,
        rows: Tensor,
        episodes: Tensor,
        seed: int,
        acting: Acting,
    ) -> Outcomes:
        """`seat` gives the players of some rows."""
        batch = self._fastest_batch if acting.deterministic else self._batch
        on_card = self.environment.compiled and self.device.type != "cpu"
        run = self._run_without_waiting if on_card else self._run
        chunks = _chunks(len(rows), capacity)
        return Outcomes.join(
            [run(batch, seat(rows[own]), episodes[own], seed, acting) for own in chunks]
        )

    def examine(
        self, weights: Tensor, episodes: Tensor, seed: int, acting: Acting
    ) -> tuple[Outcomes, list[Figures]]:
        self._batch.figures = from_infos = list[Figures]()
        try:
            outcomes, from_states = super().examine(weights, episodes, seed, acting)
        finally:
            self._batch.figures = None
        return outcomes, from_states or from_infos

    def record(
        self, weights: Tensor, episodes: Tensor, seed: int, acting: Acting
    ) -> tuple[Outcomes, Trajectories]:
        tape, parts = self._blank_trajectories(len(episodes)), []
        for chunk in _chunks(len(episodes), self._capacity):
            ids, recorder = episodes[chunk], Recorder(tape, chunk.start)
            players = self._players(weights[None], ids * 0, self.rough)
            parts.append(self._run(self._batch, players, ids, seed, acting, recorder))
        return Outcomes.join(parts), tape

    def close(self) -> None:
        self._batch.close()

    def _fitting(self, numbers: int) -> int:
        """The most episodes to play at once, if each needs this many numbers of its own."""
        return int(min(max(1, WEIGHTS_PER_CHUNK // numbers), self.environment.widest_batch))

    def _players(self, weights: Tensor, rows: Tensor, rough: bool = False) -> Players:
        # Built-in networks broadcast one team's weights over its episodes.
        single = len(weights) == 1 and self.team.built_in
        dtype = torch.float32 if rough else torch.float64
        parameters = self.team.split((weights[0] if single else weights[rows]).to(dtype))
        return Players(parameters, not single, dtype)

    def _draws(self, episodes: Tensor, seed: int, step: int) -> Tensor:
        draws = torch.empty(
            len(episodes), len(self._reals), dtype=torch.float64, device=self.device
        )
        self._draw(len(episodes), draws, self._reals, episodes.contiguous(), seed, step)
        return draws

    def propose(
        self,
        batch: EpisodeBatch,
        episodes: Tensor,
        players: Players,
        memory: list[Memory],
        acting: Acting,
        draws: Tensor | None,
    ) -> list[Tensor]:
        """Each agent's actions in the live episodes. It updates `memory`."""
        proposed = []
        for agent, scorer in enumerate(self._scorers):
            seen = batch.observations[:, agent : agent + 1].to(players.dtype)
            scores, held = scorer(players.parameters[agent], seen, memory[agent])
            memory[agent] = None if held is None else settle(held)
            mask = None if batch.masks is None else batch.masks[:, agent]
            own = None if draws is None else draws[:, self._columns[agent]]
            proposed.append(acting.propose(self.team.agents[agent], scores[:, 0], mask, own))
        return proposed

    def _step(
        self,
        batch: EpisodeBatch,
        episodes: Tensor,
        players: Players,
        memory: list[Memory],
        acting: Acting,
        draws: Tensor | None,
    ) -> list[Tensor]:
        """Play what `propose` gives."""
        proposed = self.propose(batch, episodes, players, memory, acting, draws)
        actions = list(map(clip, self.team.agents, proposed))
        batch.step(actions[0] if len(actions) == 1 else torch.cat(actions, dim=-1))
        return proposed

    @torch.no_grad()
    def _run_without_waiting(
        self, batch: EpisodeBatch, players: Players, episodes: Tensor, seed: int, acting: Acting
    ) -> Outcomes:
        """A compiled game leaves an ended episode as it is, so no row has to be dropped."""
        memory: list[Memory] = [None] * len(self.team.agents)
        batch.shows_endings, simulated = False, torch.zeros_like(episodes)
        batch.reset(seed, episodes)
        for step in range(self.environment.max_steps):
            if step % STEPS_BETWEEN_WAITS == 0 and step and batch.endings.all():
                break
            simulated += batch.endings == RUNNING
            draws = None if acting.deterministic else self._draws(episodes, seed, step)
            self._step(batch, episodes, players, memory, acting, draws)
        returns, earnings = batch.totals.T.contiguous() / REWARD_UNITS
        return Outcomes(returns, earnings, batch.steps, simulated, batch.endings, batch.states)

    @torch.no_grad()
    def _run(
        self,
        batch: EpisodeBatch,
        players: Players,
        episodes: Tensor,
        seed: int,
        acting: Acting,
        recorder: Recorder | None = None,
    ) -> Outcomes:
        team, count = self.team, len(episodes)
        batch.shows_endings = recorder is not None
        batch.reset(seed, episodes)
        totals, states = torch.empty_like(batch.totals), torch.empty_like(batch.states)
        lengths, simulated, endings = (torch.empty_like(batch.steps) for _ in range(3))
        live = torch.arange(count, device=self.device)
        memory: list[Memory] = [None] * len(team.agents)
        step = 0
        # Actions do not depend on the order of a sum, so here torch may use all the run's threads.
        wide = not self.environment.slow and count >= 1024
        with torch_threads(numba.get_num_threads()) if wide else contextlib.nullcontext():
            if recorder:
                recorder.see(batch, live, step)
            while True:
                draws = None if acting.deterministic else self._draws(episodes, seed, step)
                proposed = self._step(batch, episodes, players, memory, acting, draws)
                step += 1
                if self.pulse:
                    self.pulse(len(live) / self.environment.max_steps, len(live))
                if recorder:
                    recorder.note(torch.cat(proposed, dim=-1), live, step - 1)
                    recorder.see(batch, live, step)
                if not batch.endings.any():
                    continue
                ended, going = batch.endings.nonzero()[:, 0], (batch.endings == 0).nonzero()[:, 0]
                done = live[ended]
                totals[done], states[done] = batch.totals[ended], batch.states[ended]
                lengths[done], endings[done] = batch.steps[ended], batch.endings[ended]
                simulated[done] = step
                if self.pulse:
                    self.pulse(len(done) * (1 - step / self.environment.max_steps), 0)
                if len(going) == 0:
                    returns, earnings = totals.T.contiguous() / REWARD_UNITS
                    return Outcomes(returns, earnings, lengths, simulated, endings, states)
                batch.keep(going)
                live, episodes, memory = live[going], episodes[going], _take(memory, going)
                if players.by_episode:
                    players = players._replace(parameters=_take(players.parameters, going))


def _chunks(count: int, size: int) -> Iterator[slice]:
    return (slice(first, first + size) for first in range(0, count, size))


def _take(tree: Any, rows: Tensor) -> Any:
    return tree_map_only((Tensor, NoisyMatrix), lambda leaf: leaf.index_select(0, rows), tree)
