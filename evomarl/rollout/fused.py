"""Play whole episodes, network included, inside one kernel."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evomarl.envs import Game
from evomarl.envs.game import REWARD_UNITS, RUNNING
from evomarl.envs.stepping.driver import (
    EARNINGS,
    LANDMARK_NOTES,
    LANDMARKS,
    RETURN,
    TOTALS,
    Driver,
    action_dtype,
    can_skip_cycles,
    make_driver,
    state_dtype,
)
from evomarl.errors import SettingError
from evomarl.kernels import Kernel, coalesced, thread
from evomarl.kernels.linking import reachable
from evomarl.kernels.primitives import Array, Function
from evomarl.policies import Acting, Team
from evomarl.policies.cloud import Cloud
from evomarl.policies.quads import padded
from evomarl.rollout.engine import Engine, Inlined, Outcomes, Trajectories, acting_key
from evomarl.rollout.fused_team import Modes, make_actor
from evomarl.rollout.stepped import SteppedEngine, is_wide

#: A card reserves a kernel's scratch space for every thread that it can hold, about 270,000 on a
#: large one. This much for each is 2 GB.
MOST_CARD_SCRATCH = 8192
#: A card keeps a kernel's tables in its constant memory, which is this large.
MOST_CARD_TABLES = 2**16


def table_bytes(game: Game) -> int:
    values = (value for rule in game.rules for _, value in reachable(rule))
    return sum({id(v): v.nbytes for v in values if isinstance(v, np.ndarray)}.values())


def scratch_fits_a_card(game: Game, team: Team) -> bool:
    """Whether a thread of the fused kernel can afford the game's state and the networks' sums."""
    memory = make_actor(game, make_driver(game), team, Modes(False, False, False)).memory_end
    architectures: Any = (network.architecture for network in team.networks)
    sums = max(sum(width for _, width in each.layers.values()) for each in architectures)
    states = 1 + LANDMARKS * can_skip_cycles(game)
    return 8 * (sums + memory + states * game.state_size) <= MOST_CARD_SCRATCH


def make_writer(game: Game, driver: Driver) -> Function:
    """Build `write_down(state, steps, seen, masks, living, surveyed)`, for one step of a tape."""
    look, allow, alive, survey = driver.look, driver.allow, driver.alive, driver.survey
    agents, masked, surveys = len(game.agents), game.legal is not None, game.global_inputs > 0
    outputs = np.array([agent.outputs for agent in game.agents])

    def write_down(
        state: Array, steps: int, seen: Array, masks: Array, living: Array, surveyed: Array
    ) -> None:
        for agent in range(agents):
            look(state, agent, steps, seen[steps, agent], seen, 0)
            living[steps, agent] = alive(state, agent)
            if masked:
                allow(state, agent, masks[steps, agent, : outputs[agent]])
        if surveys:
            survey(state, surveyed[steps])

    return write_down


def centre_start(team: Team) -> int:
    """The weights that all episodes share are the encoders', and from here on any centre's."""
    return padded(sum(len(encoder.weights) for encoder in team.encoders) + 1)


def _episode_body(game: Game, team: Team, modes: Modes) -> Function:
    drawing, recording = modes.softmax or modes.explores, modes.recording
    driver = make_driver(game, skip_cycles=not (drawing or recording or team.has_memory))
    start, advance, skip = driver.start, driver.advance, driver.skip
    prepare, act, memory_size = make_actor(game, driver, team, modes)
    write_down, real = make_writer(game, driver), modes.real
    centred, centre_at = modes.rank is not None, centre_start(team)
    agents, action_type = len(game.agents), action_dtype(game)
    action_count = sum(agent.action_width for agent in game.agents)
    state_size, state_type = game.state_size, game.state_dtype
    landmark_size, memory_room = LANDMARKS * state_size, max(1, memory_size)

    def play_episode(
        i: int,
        lane: int,
        weights: Array,
        frozen: Array,
        rows: Array,
        episodes: Array,
        seed: int,
        epsilon: float,
        sigma: float,
        sums: Array,
        counts: Array,
        final_states: Array,
        seen: Array = None,
        masks: Array = None,
        living: Array = None,
        surveyed: Array = None,
        chosen: Array = None,
        earned: Array = None,
    ) -> None:
        state = thread.local.array(state_size, state_type)
        landmarks = thread.local.array(landmark_size, state_type)
        notes = thread.local.array(LANDMARK_NOTES, np.float64)
        memory = thread.local.array(memory_room, real)
        actions = thread.local.array(action_count, action_type)
        rewards = thread.local.array(agents, np.float64)
        totals = thread.local.array(TOTALS, np.float64)
        if centred:
            own = frozen[centre_at:], weights[rows[i] // 2], np.float32(1 - 2 * (rows[i] % 2))
        else:
            own = weights[rows[i]]
        brain, episode = (own, frozen, memory), episodes[i]
        start(state, seed, episode)
        for k in range(memory_size):
            memory[k] = 0.0
        prepare(brain)

        totals[RETURN] = totals[EARNINGS] = 0.0
        steps, simulated, ending = 0, 0, RUNNING
        while ending == RUNNING:
            steps = skip(state, landmarks, notes, steps, totals)
            key = acting_key(seed, episode, steps)
            if recording:
                act(state, steps, brain, actions, chosen[i, steps], key, epsilon, sigma)
                write_down(state, steps, seen[i], masks[i], living[i], surveyed[i])
            else:
                act(state, steps, brain, actions, actions, key, epsilon, sigma)
            ending = advance(state, actions, rewards, seed, episode, steps, totals)
            if recording:
                for agent in range(agents):
                    earned[i, steps, agent] = rewards[agent]
            steps += 1
            simulated += 1

        if recording:
            write_down(state, steps, seen[i], masks[i], living[i], surveyed[i])
        for k in range(TOTALS):
            sums[k, i] = totals[k] / REWARD_UNITS
        counts[0, i], counts[1, i], counts[2, i] = steps, simulated, ending
        for k in range(state_size):
            final_states[i, k] = state[k]

    return play_episode


def _read(frozen: Tensor, sums: Tensor, counts: Tensor, states: Tensor) -> Outcomes:
    (returns, earnings), (lengths, simulated, endings) = sums.unbind(), counts.unbind()
    return Outcomes(returns, earnings, lengths, simulated, endings, states)


class FusedEngine(Engine):
    """For a compiled game, and networks that are built in or can be traced."""

    name = "fused"
    environment: Game

    def __init__(self, game: Game, team: Team, device: torch.device) -> None:
        super().__init__(game, team, device)
        self._state_dtype = state_dtype(game)
        frozen = [encoder.weights for encoder in team.encoders]
        self._frozen = torch.cat([*frozen, frozen[0].new_zeros(1)]).to(device)  # Never empty.
        self._kernels: dict[tuple[Any, ...], Kernel] = {}

    def play(
        self, weights: Tensor, rows: Tensor, episodes: Tensor, seed: int, acting: Acting
    ) -> Outcomes:
        return self._launch(weights, rows, episodes, seed, acting, {}, rough=False)

    def train(
        self, weights: Tensor, rows: Tensor, episodes: Tensor, seed: int, acting: Acting
    ) -> Outcomes:
        return self._launch(weights, rows, episodes, seed, acting, {}, self.rough)

    def inlined(self) -> Inlined:
        body = _episode_body(self.environment, self.team, Modes(False, False, False, self.rough))

        def play(i: int, weights: Array, rows: Array, room: Array) -> float:
            frozen, sums, counts, states = room
            body(i, 0, weights, frozen, rows, rows, 0, 0.0, 0.0, sums, counts, states)
            return sums[RETURN, i]

        return Inlined(play, self._make_room, _read)

    def _make_room(self, count: int) -> tuple[Tensor, ...]:
        device, state_size = self.device, self.environment.state_size
        sums = torch.empty(TOTALS, count, dtype=torch.float64, device=device)
        counts = torch.empty(3, count, dtype=torch.int64, device=device)
        states = torch.empty(count, state_size, dtype=self._state_dtype, device=device)
        return self._frozen, sums, counts, states

    def skim(
        self, teams: Tensor | Cloud, rows: Tensor, episodes: Tensor, seed: int, acting: Acting
    ) -> Outcomes:
        if isinstance(teams, Cloud) and is_wide(self.team):
            return self._stepped.skim(teams, rows, episodes, seed, acting)
        return super().skim(teams, rows, episodes, seed, acting)

    @cached_property
    def _stepped(self) -> SteppedEngine:
        return SteppedEngine(self.environment, self.team, self.device)

    def record(
        self, weights: Tensor, episodes: Tensor, seed: int, acting: Acting
    ) -> tuple[Outcomes, Trajectories]:
        tape = self._blank_tape(len(episodes))
        return self._record(weights, episodes, seed, acting, self._logs(tape)), tape

    def _blank_tape(self, count: int) -> Trajectories:
        tape = self._blank_trajectories(count)
        if self.environment.legal:
            tape.allow_all(max(agent.outputs for agent in self.team.agents))
        return tape

    @staticmethod
    def _logs(tape: Trajectories) -> dict[str, Tensor]:
        """A tape, by the kernel's names for its parts."""
        return {
            "seen": tape.observations,
            "masks": tape.alive[..., None] if tape.masks is None else tape.masks,  # Then unused.
            "living": tape.alive,
            "surveyed": tape.rewards if tape.global_states is None else tape.global_states,
            "chosen": tape.actions,
            "earned": tape.rewards,
        }

    def _record(
        self, weights: Tensor, episodes: Tensor, seed: int, acting: Acting, logs: dict[str, Tensor]
    ) -> Outcomes:
        rows = torch.zeros_like(episodes)
        return self._launch(weights[None], rows, episodes, seed, acting, logs, self.rough)

    def _launch(
        self,
        weights: Tensor,
        rows: Tensor,
        episodes: Tensor,
        seed: int,
        acting: Acting,
        logs: dict[str, Tensor],
        rough: bool,
        rank: int | None = None,
    ) -> Outcomes:
        """With a `rank`, `weights` are a cloud's factors."""
        if rank is None and weights.shape[1] != self.team.size:  # The kernel would read past a row.
            raise SettingError(f"the team takes {self.team.size} weights, not {weights.shape[1]}")
        # One kernel serves a learner however far its exploration falls.
        explores = bool(logs or acting.epsilon or acting.sigma)
        modes = acting.softmax, explores, bool(logs), rough, rank
        if modes not in self._kernels:
            self._kernels[modes] = Kernel(_episode_body(self.environment, self.team, Modes(*modes)))
        frozen, sums, counts, states = self._make_room(rows.shape[0])
        self._kernels[modes](
            rows.shape[0],
            weights=coalesced(weights),
            frozen=frozen,
            rows=rows.contiguous(),
            episodes=episodes.contiguous(),
            seed=seed,
            epsilon=float(acting.epsilon),
            sigma=float(acting.sigma),
            sums=sums,
            counts=counts,
            final_states=states,
            **logs,
        )
        return _read(frozen, sums, counts, states)
