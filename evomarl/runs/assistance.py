"""What each `auto` means, from a game's properties. `assist=false` makes every one the plainest."""

from collections.abc import Callable, Mapping
from typing import Any

from evomarl.algorithm import AlgorithmSettings, Schedule
from evomarl.envs import Environment
from evomarl.errors import SettingError
from evomarl.policies import GREEDY, Acting, Network, make_team
from evomarl.policies.assembly import decided
from evomarl.runs.glimpse import glimpse
from evomarl.runs.setup import RunSettings
from evomarl.settings import split_target

#: The share of a run over which `leniency=auto` phases penalties in.
AUTO_LENIENCY = 0.5
#: Penalties always count for this much, so that they still break ties.
LEAST_BLAME = 0.01
#: Pay that comes this often between penalties rewards progress. If going back were then forgiven,
#: a team would learn to go back and forth.
DENSE_PAY = 0.15


def is_helped(settings: RunSettings, environment: Environment) -> bool:
    """A deterministic game is best served by exact scores and skipped cycles."""
    return settings.assist and not environment.deterministic


def choose_acting(
    settings: RunSettings,
    environment: Environment,
    recipe: AlgorithmSettings,
    policy: Mapping[str, Any],
) -> Acting:
    if settings.acting == "sample":
        return Acting.sampling(environment.agents)
    # Learning odds takes many episodes, and one agent alone has no partner to block.
    repays = environment.compiled or len(environment.agents) > 1
    able = recipe.learns_odds and (
        not recipe.scales_scores or split_target("policy", policy)[0] is Network
    )
    if settings.acting == "auto" and is_helped(settings, environment) and able and repays:
        # Agents without memory deadlock unless they can toss a coin. Noise on a real only hurts.
        return Acting(softmax=any(agent.heads for agent in environment.agents))
    return GREEDY


def choose_policy(
    settings: RunSettings,
    environment: Environment,
    recipe: AlgorithmSettings,
    policy: Mapping[str, Any],
    scaled: bool,
) -> dict[str, Any]:
    """Centred inputs need a bias, since they no longer hold a constant."""
    shared = helped = is_helped(settings, environment)
    bias = helped or (scaled and settings.assist)
    if shared and recipe.most_unshared_weights and environment.compiled:
        apart = make_team(environment.agents, decided(policy, bias=bias))
        shared = apart.size > recipe.most_unshared_weights
    return decided(policy, shared=shared, bias=bias)


def choose_blame(
    settings: RunSettings, environment: Environment, recipe: AlgorithmSettings, progress: Schedule
) -> Callable[[], float] | None:
    """The share of each penalty that training counts, as the run goes on. None is always all."""
    share = settings.leniency
    if share == "auto":
        # A saved team has found what pays already, and in some games nothing does.
        pays = environment.return_range is None or environment.return_range[1] > 0
        suits = recipe.takes_leniency and pays and settings.init is None
        suits = suits and is_helped(settings, environment)
        suits = suits and glimpse(environment).paid_after_penalties < DENSE_PAY
        share = AUTO_LENIENCY if suits else 0
    if share and not recipe.takes_leniency:
        raise SettingError("leniency would have no effect: this algorithm goes by true returns")
    return (lambda: min(max(progress() / share, LEAST_BLAME), 1.0)) if share else None
