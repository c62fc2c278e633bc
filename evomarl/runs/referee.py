"""Every figure that a run gives of its team comes from here, checked by independent play."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from evomarl.envs import Game
from evomarl.envs.stepping.trial import play_plainly
from evomarl.errors import MismatchError, RulesError, TrainingError
from evomarl.kernels.random import derive_seed
from evomarl.rollout import Arena, Outcomes
from evomarl.rollout.engine import or_worst, plays_alike
from evomarl.runs.baselines import measure_baselines
from evomarl.runs.budget import meets
from evomarl.runs.scoring import (
    CLEAR,
    Score,
    episode_count,
    final_seed,
    independent_engine,
    play_team,
)
from evomarl.runs.setup import Evaluation

#: Two sums of the same rewards agree to this share.
AGREEMENT = 1e-6
#: Episodes that a check plays again: of a random compiled game, and of a hosted game.
COMPILED_REPLAYS, HOSTED_REPLAYS = 32, 2
#: A user's rules also play this many steps of the team's episode as plain Python.
PLAIN_STEPS = 1000
#: Under a time limit, a point of the curve and the final score take at most these shares of it,
#: unless that would leave fewer episodes than these.
CURVE_SHARE, FINAL_SHARE = 0.02, 0.1
LEAST_CURVE, LEAST_FINAL = 2, 5


def _agree(first: Tensor, second: Tensor) -> Tensor:
    return torch.isclose(or_worst(first), or_worst(second), rtol=AGREEMENT, atol=0)


class Referee:
    """None of its play counts against the budget. `saved` is its state in a checkpoint."""

    def __init__(
        self, arena: Arena, evaluation: Evaluation, saved: Mapping[str, Any] | None = None
    ) -> None:
        self._arena, self._environment, self._evaluation = arena, arena.environment, evaluation
        self._replayer = independent_engine(arena.environment, arena.team)
        self._alike = plays_alike(arena.environment, arena.team)
        self._saved = saved = saved or {}
        self.baselines = measure_baselines(
            arena.environment, arena.meter.limits, saved.get("baseline_episodes")
        )
        self.curve_episodes: int = saved.get("curve_episodes") or self._affordable(
            evaluation.curve_episodes, final=False
        )
        #: Whether a seed fixes an episode. A hosted game may draw from a generator of its own.
        self.repeatable: bool = saved.get("repeatable", True)
        self._curve_seed = derive_seed(arena.seed, "curve")
        self._curve: list[tuple[Tensor, Outcomes, Score]] = []
        self._checked: tuple[Tensor, Tensor] | None = None
        self._final: tuple[Tensor, Score] | None = None

    def close(self) -> None:
        self._replayer.close()

    def _affordable(self, asked: int | None, final: bool) -> int:
        usual, limit = (
            episode_count(self._environment, self._arena.team, asked, final),
            self._arena.meter.limits,
        )
        if asked or "seconds" not in limit or not self.baselines.episode_seconds:
            return usual
        share, least = (FINAL_SHARE, LEAST_FINAL) if final else (CURVE_SHARE, LEAST_CURVE)
        return min(
            usual, max(least, int(share * limit["seconds"] / self.baselines.episode_seconds))
        )

    def _on_curve(self, weights: Tensor) -> tuple[Outcomes, Score]:
        for known, outcomes, score in self._curve:
            if torch.equal(known, weights):
                return outcomes, score
        engine = self._arena.engine
        outcomes, score = play_team(engine, weights, self.curve_episodes, self._curve_seed)
        # A run weighs its incumbent against at most two older teams.
        self._curve = [(weights.clone(), outcomes, score), *self._curve[:3]]
        return outcomes, score

    def curve_score(self, weights: Tensor) -> Score:
        """Every point of a curve has the same episodes, so only a new team moves it."""
        return self._on_curve(weights)[1]

    def final_score(self, weights: Tensor) -> Score:
        if self._final is None or not torch.equal(self._final[0], weights):
            self._final = weights.clone(), self._fresh_score(weights, final_seed(self._arena.seed))
        return self._final[1]

    def _fresh_score(self, weights: Tensor, seed: int) -> Score:
        count = self._affordable(self._evaluation.final_episodes, final=True)
        return play_team(self._replayer, weights, count, seed)[1]

    def confirms(self, weights: Tensor, target: float) -> bool:
        """Whether a team that looks good enough on the curve clearly is, in other episodes."""
        seed = derive_seed(self._arena.seed, "target", self._arena.episodes)
        mean, stderr, *_ = self._fresh_score(weights, seed)
        return meets(mean - CLEAR * stderr, target) and meets(
            self.final_score(weights).mean, target
        )

    def finalist(self, teams: Sequence[Tensor]) -> tuple[Tensor, Score]:
        """The best of some teams in the final episodes, with its score. A tie goes to the first."""
        scored = [(weights, self.final_score(weights)) for weights in teams]
        finite = [pair for pair in scored if math.isfinite(pair[1].mean)]
        if not finite:
            raise TrainingError(f"the best team's return is {scored[0][1].mean}; check the rewards")
        return max(finite, key=lambda pair: pair[1].mean)

    def _replay(self, weights: Tensor) -> Outcomes:
        hosted = not self._environment.compiled
        count = HOSTED_REPLAYS if hosted else COMPILED_REPLAYS
        if not (hosted and self._alike):
            count = min(count, self.curve_episodes)
        episodes, replayer = torch.arange(count), self._replayer
        team, acting = weights[None].cpu(), replayer.team.acting
        return replayer.play(team, episodes * 0, episodes, self._curve_seed, acting)

    def check(self, weights: Tensor, believed: float) -> None:
        """Raise unless independent play gives a team the return that training believes it has."""
        if self._checked is not None and torch.equal(self._checked[0], weights):
            return
        game, replayed = self._environment, self._replay(weights)
        count = len(replayed.returns)
        if game.compiled and game.compiled.checked:
            self._play_plainly(game.compiled, weights)
        if self._alike:
            self._compare(replayed.returns.new_full((count,), believed), replayed.returns)
        elif not game.compiled:
            # The same code played both, so any difference is the environment's own.
            if game.seeds_each_episode:
                claimed = self._on_curve(weights)[0]
            else:  # With one seed for a batch, only a batch of the same size can agree.
                claimed = self._replay(weights)
            self.repeatable &= torch.allclose(
                claimed.final_states[:count].cpu(), replayed.final_states
            )
            self.repeatable &= bool(_agree(claimed.returns[:count].cpu(), replayed.returns).all())
        else:
            self._compare(self._on_curve(weights)[0].returns[:count].cpu(), replayed.returns)
        self._checked = weights.clone(), replayed.returns

    def _play_plainly(self, game: Game, weights: Tensor) -> None:
        team = self._arena.team
        team.unpack(weights)
        generator, memory = torch.Generator().manual_seed(0), None

        @torch.no_grad()
        def player(observations: Tensor, masks: Tensor | None) -> Tensor:
            nonlocal memory
            actions, memory = team(observations, memory, masks, generator)
            return actions

        play_plainly(game, player, self._arena.episodes, PLAIN_STEPS)

    def _compare(self, believed: Tensor, replayed: Tensor) -> None:
        game, wrong = self._environment, (~_agree(believed, replayed)).nonzero()[:, 0]
        real_valued = game.compiled and game.compiled.real_valued
        # A card rounds otherwise than a CPU does, and a chaotic game can blow that up. On one
        # device the same befalls only a rare episode, through the last bit of an action.
        if real_valued and self._arena.device.type != "cpu":
            return
        if len(wrong) <= (len(believed) // 16 if real_valued else 0):
            return
        if not game.compiled:
            cause = "the environment is random, so set env.deterministic=false"
        else:
            cause = (
                "the rules keep something outside `state`, or read scratch space before writing it"
            )
        if not self._arena.team.built_in:
            cause += "; or else the policy module is random, or keeps state outside its memory"
        raise MismatchError(
            f"training gave its team a return of {believed[wrong[0]]:.8g}, and independent play "
            f"{replayed[wrong[0]]:.8g}; most likely {cause}"
        )

    def check_same_game(self, weights: Tensor, believed: float) -> None:
        """Refuse to go on from a checkpoint whose scores were earned under other rules."""
        pairs = [
            (f"{name} play", before, self.baselines.scores[name].mean)
            for name, before in self._saved.get("baselines", {}).items()
            if name in self.baselines.scores
        ]
        if (before := self._saved.get("team")) is None and self._alike:
            before = believed
        if before is not None:
            pairs.append(("its team", before, float(self._replay(weights).returns.mean())))
        for player, before, now in pairs if self.repeatable else ():
            if not _agree(*torch.tensor([before, now], dtype=torch.float64)):
                raise RulesError(
                    f"the game has changed since this run was saved: {player} earned {before:.8g} "
                    f"then, and earns {now:.8g} now; start a new run from its team with init=DIR"
                )

    def state_dict(self) -> dict[str, Any]:
        """Call it after `check`, on the team that the checkpoint holds."""
        assert self._checked is not None
        return {
            "curve_episodes": self.curve_episodes,
            "repeatable": self.repeatable,
            "baseline_episodes": self.baselines.scores["random"].episodes,
            "baselines": {name: score.mean for name, score in self.baselines.scores.items()},
            "team": float(self._checked[1].mean()),
        }
