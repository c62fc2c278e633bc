"""policy.pt: a team, with all that is needed to rebuild it and no game at hand."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from evomarl.errors import EvomarlError, StoredFileError
from evomarl.policies import Acting, Team, make_team
from evomarl.policies.encoder import Encoder
from evomarl.runs.folder import POLICY, RunFolder
from evomarl.runs.trust import require_trust
from evomarl.spaces import AgentSpace, Part


def describe_team(team: Team, policy: Mapping[str, Any]) -> dict[str, Any]:
    agents = [
        {**dataclasses.asdict(agent), "parts": [tuple(part) for part in agent.parts]}
        for agent in team.agents
    ]
    return {
        "policy": dict(policy),
        "acting": dataclasses.asdict(team.acting),
        "agents": agents,
        "encoders": [encoder.describe() for encoder in team.encoders],
        "networks": {
            name: tensor.cpu().clone() for name, tensor in team.networks.state_dict().items()
        },
    }


def rebuild_team(stored: Mapping[str, Any]) -> Team:
    agents = tuple(
        AgentSpace(**{**agent, "parts": tuple(Part(*part) for part in agent["parts"])})
        for agent in stored["agents"]
    )
    team = make_team(
        agents,
        stored["policy"],
        encoders=[Encoder(**e) for e in stored["encoders"]],
        acting=Acting(**stored["acting"]),
    )
    team.networks.load_state_dict(stored["networks"])
    return team


def load_team(folder: RunFolder, trust: bool) -> Team:
    return read_team(folder, trust)[0]


def read_team(folder: RunFolder, trust: bool) -> tuple[Team, dict[str, Any]]:
    """A folder's team, and the `policy` group that it was built from."""
    stored, path = folder.read_tensors(POLICY), folder.path / POLICY
    try:
        require_trust({"policy": dict(stored["policy"])}, path, trust)
        return rebuild_team(stored), dict(stored["policy"])
    except StoredFileError:
        raise
    except (EvomarlError, KeyError, TypeError, ValueError, RuntimeError) as error:
        reason = " ".join(str(error).split())[:200]
        raise StoredFileError(f"{path} does not hold a usable team: {reason}") from error
