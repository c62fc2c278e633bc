"""A torch module of your own as the policy. From the project's folder:

python -m examples.gated_policy
"""

from torch import nn

import evomarl


class Gated(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.scores, self.gate = (
            nn.Linear(inputs, outputs, bias=False),
            nn.Linear(inputs, outputs, bias=False),
        )

    def forward(self, observations):
        return self.scores(observations) * self.gate(observations).sigmoid()


if __name__ == "__main__":
    result = evomarl.train(
        "policy._target_=examples.gated_policy.Gated",
        "budget.episodes=60000",
        env="compressed_checkers",
    )
    team = evomarl.load_policy(result["run_dir"], trust=True)
    print(f"A team of {team.size} weights earns {result['return']:.2f}.")
