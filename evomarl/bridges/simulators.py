"""VMAS, and Gymnasium's native vector environments, as a `Simulator`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from evomarl.bridges.frames import IMAGE
from evomarl.bridges.makers import require_package
from evomarl.errors import SettingError


class Vmas:
    """`scenario` is the name of one of the package's, or builds one of the user's own."""

    def __init__(
        self, scenario: str | Callable[[], Any], count: int, device: torch.device, **options: Any
    ) -> None:
        vmas = require_package("vmas")
        known = [*vmas.scenarios, *vmas.mpe_scenarios, *vmas.debug_scenarios]
        if isinstance(scenario, str) and scenario not in known:
            raise SettingError(f"VMAS has no such scenario; choose from {', '.join(known)}")
        self._env = vmas.make_env(
            scenario if isinstance(scenario, str) else scenario(),
            count,
            device,
            terminated_truncated=True,
            **options,
        )
        self.observation_spaces = self._env.observation_space.spaces
        self.action_spaces = self._env.action_space.spaces
        self.max_steps = self._env.max_steps

    def reset(self, seed: int) -> Any:
        return self._env.reset(seed=seed)

    def step(self, actions: list[Any]) -> Any:
        return self._env.step(actions)

    def render(self) -> np.ndarray:
        return self._env.render(mode=IMAGE)

    def close(self) -> None:
        if self._env.viewer:
            self._env.viewer.close()


def has_native_vector(env: Any, id: str) -> bool:
    """Whether `env` is the registry's own for this id, and has a batched version."""
    import gymnasium

    spec = gymnasium.registry.get(id.rpartition(":")[2])
    registered = spec and getattr(getattr(env, "spec", None), "id", None) == spec.id
    return bool(spec and registered and spec.vector_entry_point and not spec.additional_wrappers)


def _as_array(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy()


class GymnasiumVector:
    def __init__(self, id: str, max_steps: int, count: int, device: torch.device) -> None:
        import gymnasium

        self._env = gymnasium.make_vec(id, count, "vector_entry_point", max_episode_steps=max_steps)
        self.observation_spaces = [self._env.single_observation_space]
        self.action_spaces = [self._env.single_action_space]

    def reset(self, seed: int) -> Any:
        return [self._env.reset(seed=seed)[0]]

    def step(self, actions: list[Any]) -> Any:
        (own,) = actions
        # Walking a tree would take a tenth of a small batch's step.
        given = _as_array(own) if isinstance(own, Tensor) else tree_map_only(Tensor, _as_array, own)
        seen, rewards, terminated, truncated, info = self._env.step(given)
        # A key that starts with an underscore says which rows have the entry of that name.
        shown = {
            name: np.where(info[f"_{name}"], value, np.nan)
            for name, value in info.items()
            if f"_{name}" in info and np.ndim(value) == 1 and value.dtype.kind in "biuf"
        }
        return [seen], [rewards], terminated, truncated, shown

    def close(self) -> None:
        self._env.close()
