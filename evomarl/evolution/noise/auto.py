"""experimental"""

import math
import torch
from evomarl.evolution.noise.contest import Contest, Noise, Verdict, tiered


class Auto(Noise):
    def __init__(self, *, start=1, growth=0.1, power=1.0, stages=1, z=1.0, share="rivals"):
        super().__init__(generation=0)
        self.start, self.growth, self.power, self.stages, self.z, self.share = (
            start,
            growth,
            power,
            stages,
            z,
            share,
        )

    def judge(self, contest):
        self.state["generation"] += 1
        limit = self.start + (self.growth * self.state["generation"]) ** self.power
        count = max(1, round(limit / self.stages))
        returns = contest.sample(None, count, self.share)
        means = returns.mean(-1)
        if self.stages == 1:
            return Verdict(means, means)
        mu, size = contest.winners, means.shape[1]
        racing = torch.ones_like(means, dtype=torch.bool)
        for stage in range(1, self.stages):
            t = returns.shape[-1]
            if t >= 2:
                # paired against the racers' mean
                n = racing.sum(1, keepdim=True)
                centre = (returns * racing[..., None]).sum(1, keepdim=True) / n[..., None].clamp(
                    min=1
                )
                diff = (returns - centre) * racing[..., None]
                var = diff.var(-1).sum(1, keepdim=True) / (n - 1).clamp(min=1)
                se = (2 * var / t).sqrt()
                top = means.sort(1, descending=True).values
                above, below = top[:, mu - 1 : mu], top[:, mu : mu + 1]
                clear = (above - means > self.z * se) | (means - below > self.z * se) | (se == 0)
                racing = racing & ~clear
                racing = racing & (racing.sum(1, keepdim=True) > 1)
                if not racing.any():
                    break
            new = contest.sample(racing, count, self.share)
            n = racing.sum(1, keepdim=True).clamp(min=1)
            level = (means * racing).sum(1, keepdim=True) / n
            shock = new.sum(1, keepdim=True) / n[..., None] - level[..., None]
            new = torch.where(racing[..., None], new - shock, means[..., None])
            returns = torch.cat([returns, new], -1)
            means = returns.mean(-1)
        return Verdict(means, means)
