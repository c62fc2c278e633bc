"""Play episodes a step at a time through torch, for any module and any environment."""

import contextlib
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numba
import torch
from torch import Tensor
from torch.utils._pytree import tree_map, tree_map_only

from evomarl.bridges.hosted import Hosted, HostedBatch
from evomarl.envs import Environment, Game
from evomarl.envs.game import REWARD_UNITS
from evomarl.envs.stepping.batch import EpisodeBatch, GameBatch
from evomarl.envs.stepping.driver import can_skip_cycles
from evomarl.kernels.machine import torch_threads
from evomarl.kernels.random import derive_seed
from evomarl.policies import Network, Team
from evomarl.policies.team import Memory, settle
from evomarl.rollout.engine import Engine, Outcomes, Trajectories
from evomarl.rollout.recorder import Recorder

HOSTED_COPIES = 256
WEIGHTS_PER_CHUNK = 2**24

Scorer = Callable[[Any, Tensor, Memory], tuple[Tensor, Memory]]


def open_batch(
    environment: Environment, device: torch.device, skip_cycles: bool = False
) -> EpisodeBatch:
    """`skip_cycles` is for play without memory or chance, and holds where the game allows it."""
    if isinstance(environment, Hosted):
        return HostedBatch(environment, device)
    assert isinstance(environment, Game)
    return GameBatch(environment, device, skip_cycles and can_skip_cycles(environment))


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
    """The batched engine on a compiled game, and the hosted engine on a Python environment."""

    def __init__(
        self, environment: Environment, team: Team, device: torch.device, skip_cycles: bool = True
    ) -> None:
        super().__init__(environment, team, device)
        self._scorers = [_population_scorer(team, agent) for agent in range(len(team.agents))]
        self._capacity = max(1, WEIGHTS_PER_CHUNK // team.size)
        self._skip_cycles = skip_cycles
        self._batch = open_batch(environment, device)
        self.name = "hosted" if isinstance(environment, Hosted) else "batched"
        if isinstance(environment, Hosted):
            self._capacity = min(self._capacity, HOSTED_COPIES)

    @cached_property
    def _fastest_batch(self) -> EpisodeBatch:
        if self._skip_cycles and isinstance(self.environment, Game) and not self.team.has_memory:
            return open_batch(self.environment, self.device, skip_cycles=True)
        return self._batch

    def play(self, weights: Tensor, rows: Tensor, episodes: Tensor, seed: int) -> Outcomes:
        parts = [
            self._run(self._fastest_batch, weights, rows[chunk], episodes[chunk], seed)
            for chunk in self._chunks(len(rows))
        ]
        return Outcomes.join(parts)

    def record(
        self, weights: Tensor, episodes: Tensor, seed: int, exploration: float
    ) -> tuple[Outcomes, Trajectories]:
        tape, parts = self._blank_trajectories(len(episodes)), []
        generator = torch.Generator(self.device)
        generator.manual_seed(derive_seed(seed, "exploration", int(episodes[0])))
        for chunk in self._chunks(len(episodes)):
            recorder = Recorder(self.team, tape, chunk.start, exploration, generator)
            ids = episodes[chunk]
            parts.append(self._run(self._batch, weights[None], ids * 0, ids, seed, recorder))
        return Outcomes.join(parts), tape

    def close(self) -> None:
        self._batch.close()

    def _chunks(self, count: int) -> Iterator[slice]:
        return (slice(first, first + self._capacity) for first in range(0, count, self._capacity))

    @torch.no_grad()
    def _run(
        self,
        batch: EpisodeBatch,
        weights: Tensor,
        rows: Tensor,
        episodes: Tensor,
        seed: int,
        recorder: Recorder | None = None,
    ) -> Outcomes:
        team, count = self.team, len(rows)
        batch.shows_endings = recorder is not None
        batch.reset(seed, episodes)
        totals, states = torch.empty_like(batch.totals), torch.empty_like(batch.states)
        lengths, simulated, endings = (torch.empty_like(batch.steps) for _ in range(3))
        live = torch.arange(count, device=self.device)
        # Built-in networks broadcast one team's weights over its episodes.
        single = len(weights) == 1 and team.architecture is not None
        parameters = team.split((weights[0] if single else weights[rows]).double())
        memory: list[Memory] = [None] * len(team.agents)
        step = 0
        # Actions do not depend on the order of a sum, so here torch may use all the run's threads.
        wide = self.name == "batched" and count >= 1024
        with torch_threads(numba.get_num_threads()) if wide else contextlib.nullcontext():
            if recorder:
                recorder.see(batch, live, step)
            while True:
                seen, actions = batch.observations.double(), []
                for agent, scorer in enumerate(self._scorers):
                    scores, held = scorer(
                        parameters[agent], seen[:, agent : agent + 1], memory[agent]
                    )
                    memory[agent] = None if held is None else settle(held)
                    if recorder:
                        actions.append(
                            recorder.choose(agent, scores[:, 0], batch.masks, live, step)
                        )
                    else:
                        actions.append(team.choose(agent, scores[:, 0], batch.masks))
                batch.step(actions[0] if len(actions) == 1 else torch.cat(actions, dim=-1))
                step += 1
                if recorder:
                    recorder.see(batch, live, step)
                if not batch.endings.any():
                    continue
                ended, going = batch.endings.nonzero()[:, 0], (batch.endings == 0).nonzero()[:, 0]
                done = live[ended]
                totals[done], states[done] = batch.totals[ended], batch.states[ended]
                lengths[done], endings[done] = batch.steps[ended], batch.endings[ended]
                simulated[done] = step
                if len(going) == 0:
                    returns, earnings = totals.T.contiguous() / REWARD_UNITS
                    return Outcomes(returns, earnings, lengths, simulated, endings, states)
                batch.keep(going)
                live, memory = live[going], _take(memory, going)
                if not single:
                    parameters = _take(parameters, going)


def _take(tree: Any, rows: Tensor) -> Any:
    return tree_map_only(Tensor, lambda tensor: tensor.index_select(0, rows), tree)
