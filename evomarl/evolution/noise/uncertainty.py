"""The uncertainty handling of UH-CMA-ES (Hansen, Niederberger, Guzzella and Koumoutsakos 2009)."""

import pydantic
import torch
from torch import Tensor

from evomarl.evolution.noise.contest import Contest, Noise, Share, Verdict
from evomarl.settings import Probability, Repeats

EPISODE_FACTOR = 1.5


def uncertainty(first: Tensor, second: Tensor, theta: float) -> float:
    """How much more a second evaluation moves ranks than is tolerated. Positive means too noisy.

    `second` scores the first few of the candidates again. Both are vectors.
    """
    size, again = len(first), len(second)
    new = torch.cat([second, first[again:]])
    # Interleaving keeps two equal scores of one candidate side by side, which is no change.
    ranks = (
        torch.stack([first, new], dim=1)
        .flatten()
        .argsort(stable=True)
        .argsort()
        .view(size, 2)[:again]
        + 1
    )
    moved = (ranks[:, 1] - ranks[:, 0]).abs() - 1
    own = ranks - (ranks > ranks.flip(1)).long()
    chance = (torch.arange(1, 2 * size, device=first.device) - own.unsqueeze(-1)).abs().double()
    tolerated = chance.quantile(theta / 2, dim=-1)
    return float((2 * moved - tolerated.sum(dim=1)).mean())


class Uncertainty(Noise):
    """Scores a few candidates twice, and adds episodes while that reorders them too much."""

    @pydantic.validate_call
    def __init__(
        self, *, theta: Probability, again: Probability, max_episodes: Repeats, share: Share
    ) -> None:
        super().__init__(episodes=1.0)
        self.theta, self.again, self.max_episodes, self.share = theta, again, max_episodes, share

    def judge(self, contest: Contest) -> Verdict:
        count, total = round(self.state["episodes"]), contest.rivals.numel()
        means = contest.sample(None, count, self.share).mean(dim=-1)
        again = max(2, round(self.again * total))
        repeated = (torch.arange(total, device=means.device) < again).view_as(means)
        second = contest.sample(repeated, count, self.share).mean(dim=-1)[repeated]
        noisy = uncertainty(means.flatten(), second, self.theta) > 0
        episodes = self.state["episodes"] * (EPISODE_FACTOR if noisy else 1 / EPISODE_FACTOR)
        self.state["episodes"] = float(min(max(episodes, 1), self.max_episodes))
        means[repeated] = (means[repeated] + second) / 2
        return Verdict(means, means)
