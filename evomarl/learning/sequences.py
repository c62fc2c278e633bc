"""A team's scores over sequences of observations, with gradients."""

import torch
from torch import Tensor

from evomarl.learning.scan import Scan
from evomarl.policies import Team
from evomarl.policies.network import split_weights


def sequence_scores(team: Team, weights: Tensor, observations: Tensor) -> Tensor:
    """Map [agents, steps, sequences, inputs] to [agents, steps, sequences, outputs].

    Memory starts empty. An agent with fewer outputs than the others is padded with zeros.
    """
    if team.architecture is None:
        return _agent_by_agent(team, weights, observations)
    architecture, (agents, steps, sequences, _) = team.architecture, observations.shape
    # Equal networks are stacked, so that each layer is one batched product for the whole team.
    stacked = weights.view(-1, architecture.size)
    parameters = split_weights(stacked.expand(agents, -1), architecture.shapes)
    x = observations.flatten(1, 2)
    if team.seats[0].numbers or any(e.kept or len(e.weights) for e in team.encoders):
        x = torch.stack([team.encode(agent, own) for agent, own in enumerate(x)])
    x = architecture.body(parameters, x)
    if architecture.cell:
        given = architecture.affine(parameters, "cell", x).view(agents, steps, sequences, -1)
        bias = (
            parameters["recurrent_bias"].flatten(1)
            if architecture.bias
            else given.new_zeros(agents, given.shape[-1])
        )
        x = Scan.apply(given, parameters["recurrent_weight"], bias, architecture.cell).flatten(1, 2)
    return architecture.head(parameters, x).view(agents, steps, sequences, -1)


def _agent_by_agent(team: Team, weights: Tensor, observations: Tensor) -> Tensor:
    widest, results = max(agent.outputs for agent in team.agents), []
    for agent, parameters in enumerate(team.split(weights)):
        memory, steps = None, []
        for seen in observations[agent]:
            scores, memory = team.scores(agent, parameters, seen, memory)
            steps.append(scores)
        results.append(torch.nn.functional.pad(torch.stack(steps), (0, widest - scores.shape[-1])))
    return torch.stack(results)
