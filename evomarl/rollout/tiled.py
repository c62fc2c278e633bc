"""Play with a tile of episodes stepping together, and one float32 product a layer for them all."""

import itertools
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from evomarl.envs import Game, emit
from evomarl.envs.game import REWARD_UNITS, RUNNING
from evomarl.envs.stepping.driver import TOTALS, action_dtype, make_driver
from evomarl.kernels import Kernel, bind, thread, unsigned
from evomarl.kernels.primitives import Array, Function
from evomarl.policies import Acting, Team, lanes
from evomarl.policies.acting import compile_acting
from evomarl.policies.cloud import Cloud
from evomarl.policies.lanes import WIDTH, clear, feed
from evomarl.policies.tiles import (
    LAYERS,
    PLACE,
    SCALING_AT,
    SEEN,
    can_tile,
    copy_scores,
    make_plan,
    share,
)
from evomarl.rollout.engine import Outcomes, acting_key
from evomarl.rollout.fused import FusedEngine, make_writer
from evomarl.spaces import AgentSpace, action_columns

_NO_NOISE = torch.empty(0, 0, 0)


def is_dense(team: Team) -> bool:
    """Without a hidden layer, the fused kernel's sparse sums are faster."""
    if not can_tile(team):
        return False
    architectures: Any = (network.architecture for network in team.networks)
    return all(each.hidden and not each.cell for each in architectures)


def _chooser(runs: list[tuple[AgentSpace, int]], softmax: bool, masked: bool) -> Function:
    """`compile_acting` for any agent. `runs` has each space, and the agent after its last."""
    (space, end), *others = runs
    choose = compile_acting(space, softmax, True, masked)
    choose_later = _chooser(others, softmax, masked) if others else _nobody

    def choose_for(agent: int, arguments: tuple[Array, ...]) -> None:
        scores, mask, actions, proposed, at, key, epsilon, sigma = arguments
        if agent < end:
            choose(scores, mask, actions, proposed, at, key, epsilon, sigma)
        else:
            choose_later(agent, arguments)

    return choose_for


def _nobody(agent: int, arguments: tuple[Array, ...]) -> None:
    """Ends the chain of choosers."""


def _tile_kernel(game: Game, softmax: bool) -> Kernel:
    """One kernel serves every team. It records if given a tape, and adds noise if given any."""
    driver, masked, checked = make_driver(game), game.legal is not None, game.checked
    start, advance, allow, alive = driver.start, driver.advance, driver.allow, driver.alive
    look, write_down = bind(driver.look, {id(emit): lanes.add_input}), make_writer(game, driver)
    grouped = itertools.groupby(enumerate(game.agents, 1), key=lambda pair: pair[1])
    choose_for = _chooser([(space, max(run)[0]) for space, run in grouped], softmax, masked)
    columns = np.array([own.start for own in action_columns(game.agents)])
    outputs = np.array([agent.outputs for agent in game.agents])
    count, most_outputs = len(game.agents), int(outputs.max())
    width, action_type = sum(agent.action_width for agent in game.agents), action_dtype(game)
    action_room = WIDTH * width

    def play_part(
        part: int,
        lane: int,
        weights: Array,
        agents: Array,
        layers: Array,
        scalings: Array,
        factors: Array,
        members: Array,
        tiles: Array,
        lane_factors: Array,
        episodes: Array,
        seed: int,
        epsilon: float,
        sigma: float,
        totals: Array,
        counts: Array,
        states: Array,
        seen: Array,
        masks: Array,
        living: Array,
        surveyed: Array,
        chosen: Array,
        earned: Array,
    ) -> None:
        playing, acting = thread.local.array(WIDTH, np.int64), thread.local.array(WIDTH, np.int64)
        keys, signs = thread.local.array(WIDTH, np.uint64), thread.local.array(WIDTH, np.float32)
        actions = thread.local.array(action_room, action_type)
        proposed = thread.local.array(action_room, np.float32)
        scores = thread.local.array(most_outputs, np.float64)
        mask = thread.local.array(most_outputs, np.bool_)
        rewards = thread.local.array(count, np.float64)
        tile, noise, recording = tiles[part], lane_factors[part], len(seen) > 0
        waiting, end = share(len(episodes), part, len(tiles))
        for k in range(WIDTH):
            playing[k], signs[k] = -1, 0
        while True:
            busy = False
            for k in range(WIDTH):
                # A lane whose episode has ended takes the next one.
                while True:
                    i = playing[k]
                    if i >= 0 and recording:
                        write_down(
                            states[i], counts[0, i], seen[i], masks[i], living[i], surveyed[i]
                        )
                    if i >= 0 and counts[1, i] == RUNNING:
                        keys[k], busy = acting_key(seed, episodes[i], counts[0, i]), True
                        break
                    playing[k] = i = waiting if waiting < end else -1
                    if i < 0:
                        break
                    start(states[i], seed, episodes[i])
                    counts[0, i], counts[1, i], signs[k] = 0, RUNNING, 1 - 2 * (members[i] % 2)
                    for rank in range(len(noise)):
                        own = factors[members[i] // 2, rank]
                        for j in range(len(own)):
                            noise[rank, unsigned(j * WIDTH + k)] = own[unsigned(j)]
                    waiting += 1
            if not busy:
                return

            for index in range(count):
                agent, plan, present = agents[index], layers[index], 0
                for k in range(WIDTH):
                    i, acting[present] = playing[k], k
                    # As in the fused kernel, a user's rules and a tape get absent agents' actions.
                    present += i >= 0 and (checked or recording or alive(states[i], index))
                if not present:
                    continue
                clear(tile, agent, plan, scalings)
                scales = scalings[agent[SCALING_AT] + agent[SEEN] :]
                for j in range(present):
                    i = playing[acting[j]]
                    look(states[i], index, counts[0, i], tile, scales, acting[j])
                feed(tile, weights, agent, plan, noise, signs)
                for j in range(present):
                    k = acting[j]
                    copy_scores(tile, plan[agent[LAYERS], PLACE] * WIDTH + k, WIDTH, agent, scores)
                    if masked:
                        allow(states[playing[k]], index, mask[: outputs[index]])
                    given = scores, mask, actions[k * width :], proposed[k * width :]
                    choose_for(index, given + (columns[index], keys[k], epsilon, sigma))  # noqa: RUF005

            for k in range(WIDTH):
                i, taken = playing[k], actions[k * width : (k + 1) * width]
                if i < 0:
                    continue
                steps = counts[0, i]
                ending = advance(states[i], taken, rewards, seed, episodes[i], steps, totals[i])
                counts[0, i], counts[1, i] = steps + 1, ending
                if recording:
                    for j in range(width):
                        chosen[i, steps, j] = proposed[k * width + j]
                    for j in range(count):
                        earned[i, steps, j] = rewards[j]

    return Kernel(play_part)


class TiledEngine(FusedEngine):
    """Training's random play is tiled. All scores still come from the float64 fused kernel."""

    def __init__(self, game: Game, team: Team, device: torch.device) -> None:
        super().__init__(game, team, device)
        self._plan = make_plan(team)
        self._tile_size = WIDTH * self._plan.row_size
        self._tile_kernels: dict[bool, Kernel] = {}
        self._no_logs = {name: log[:0] for name, log in self._logs(self._blank_tape(1)).items()}

    def skim(
        self, teams: Tensor | Cloud, rows: Tensor, episodes: Tensor, seed: int, acting: Acting
    ) -> Outcomes:
        if isinstance(teams, Cloud):
            return self._tile(teams.centre, teams.factors, rows, episodes, seed, acting)
        order, (played, counts) = rows.argsort(stable=True), rows.unique(return_counts=True)
        pieces = [
            self._tile(teams[row], _NO_NOISE, ids, ids, seed, acting)
            for row, ids in zip(played, episodes[order].split(counts.tolist()), strict=True)
        ]
        places = order.argsort()
        return Outcomes(*(field[places] for field in Outcomes.join(pieces)))

    def _record(
        self, weights: Tensor, episodes: Tensor, seed: int, acting: Acting, logs: dict[str, Tensor]
    ) -> Outcomes:
        if acting.deterministic:
            return super()._record(weights, episodes, seed, acting, logs)
        return self._tile(weights, _NO_NOISE, episodes, episodes, seed, acting, logs)

    def _tile(
        self,
        weights: Tensor,
        factors: Tensor,
        members: Tensor,
        episodes: Tensor,
        seed: int,
        acting: Acting,
        logs: dict[str, Tensor] | None = None,
    ) -> Outcomes:
        if acting.softmax not in self._tile_kernels:
            self._tile_kernels[acting.softmax] = _tile_kernel(self.environment, acting.softmax)
        # No lane's sums depend on its neighbours, so the parts may suit the threads.
        count, (_, rank, numbers) = episodes.shape[0], factors.shape
        parts = min(count, numba.get_num_threads())
        totals = torch.zeros(count, TOTALS, dtype=torch.float64)
        counts = torch.empty(2, count, dtype=torch.int64)
        states = torch.empty(count, self.environment.state_size, dtype=self._state_dtype)
        self._tile_kernels[acting.softmax](
            parts,
            weights.reshape(self.team.size).contiguous(),
            *self._plan,
            factors=factors,
            members=members.contiguous(),
            tiles=torch.zeros(parts, self._tile_size),
            lane_factors=torch.zeros(parts, rank, numbers * WIDTH),
            episodes=episodes.contiguous(),
            seed=seed,
            epsilon=float(acting.epsilon),
            sigma=float(acting.sigma),
            totals=totals,
            counts=counts,
            states=states,
            **(logs or self._no_logs),
        )
        (returns, earnings), (lengths, endings) = totals.T.contiguous() / REWARD_UNITS, counts
        return Outcomes(returns, earnings, lengths, lengths, endings, states)
