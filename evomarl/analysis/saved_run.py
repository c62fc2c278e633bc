"""A stored run's team, together with the game that it was trained on."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from evomarl.envs import Environment
from evomarl.errors import StoredFileError
from evomarl.policies import Team
from evomarl.runs.configs import Config, merged
from evomarl.runs.folder import CONFIG, RunFolder
from evomarl.runs.saved_team import load_team
from evomarl.runs.setup import make_environment, require_fit
from evomarl.runs.trust import require_trust


class SavedRun(NamedTuple):
    config: Config
    environment: Environment
    team: Team


def open_run(
    folder: RunFolder, trust: bool, env_changes: Mapping[str, Any] | None = None
) -> SavedRun:
    config = folder.read_config()
    if not isinstance(config.get("env"), dict):
        raise StoredFileError(f"{folder.path / CONFIG} names no env")
    require_trust({"env": config["env"]}, folder.path / CONFIG, trust)
    config["env"] = merged(config["env"], env_changes or {})
    environment, team = make_environment(config["env"]), load_team(folder, trust)
    require_fit(team, environment, folder.path)
    return SavedRun(config, environment, team)
